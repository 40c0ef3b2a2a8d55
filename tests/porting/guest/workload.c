/*
 * Tiny functions, so that most instructions are in leaves, prologues and epilogues. Each has one
 * caller, and so one expected stack. test_frames.py has the call tree.
 */
#include "kernel.h"
#include "kprof.h"

#define SAMPLES 2500
#define FUNCTION __attribute__((noinline)) void

volatile unsigned sink;

FUNCTION run_frameless_leaf(void)
{
	sink++;
}

FUNCTION use_locals(void)
{
	volatile unsigned locals[3];

	locals[1] = sink;
	sink = locals[1];
}

FUNCTION use_many_registers(void)
{
	unsigned a = sink, b = sink, c = sink, d = sink, e = sink, f = sink, g = sink, h = sink;
	unsigned i = sink, j = sink, k = sink, l = sink;

	sink = l, sink = k, sink = j, sink = i, sink = h, sink = g;
	sink = f, sink = e, sink = d, sink = c, sink = b, sink = a + 1;
}

FUNCTION call_leaves(void)
{
	run_frameless_leaf();
	use_locals();
	sink++;
}

FUNCTION save_registers(void)
{
	unsigned a = sink, b = sink, c = sink;

	call_leaves();
	use_many_registers();
	sink = a, sink = b, sink = c;
}

FUNCTION run_rare_leaf(void)
{
	sink += 2;
}

/* Compilers build this frame only on the path that needs it. */
FUNCTION return_early(unsigned turn)
{
	if (turn & 1)
		return;
	run_rare_leaf();
	sink++;
}

FUNCTION run_indirect_callee(void)
{
	sink += 3;
}

void (*volatile pointer)(void) = run_indirect_callee;

FUNCTION use_large_frame(void)
{
	volatile uint8_t bytes[5000];

	bytes[sink & 1] = 1;
	pointer();
	sink = bytes[0];
}

/* As a timer callback with no trap frame would. */
FUNCTION sample_caller(bool bounds_known)
{
	struct kprof_context context = {.pid = 1 + bounds_known, .tid = 1 + bounds_known};

	if (bounds_known) {
		context.stack_low = current->stack_low;
		context.stack_high = current->stack_high;
	}
	kprof_context_from_frame(&context, __builtin_frame_address(0));
	kprof_tick(&context);
}

FUNCTION request_samples(void)
{
	sample_caller(false);
	sample_caller(true);
	sink++;
}

void workload(void)
{
	uint32_t end = ticks + SAMPLES;

	for (unsigned turn = 0; ticks < end; turn++) {
		save_registers();
		return_early(turn);
		use_large_frame();
		if (run_complex_frames)
			run_complex_frames(turn);
		if (raise_exceptions)
			raise_exceptions();
	}
	stop_ticks();
	request_samples();
	sink++;
}
