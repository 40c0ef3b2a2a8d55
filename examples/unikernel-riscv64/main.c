/* Hart 0 starts the profiler, both harts run a workload, and hart 0 prints the dump. */
#include "kernel.h"

#ifdef EVENT /* QEMU then runs 16 times as many instructions in a second */
#define WORK_TIME (3 * (uint64_t)CLOCK_HZ / 10)
#else
#define WORK_TIME (2 * (uint64_t)CLOCK_HZ)
#endif

_Alignas(16) char stacks[HARTS][STACK_SIZE];

static _Atomic unsigned started, finished;

void hart_handle_tick(void)
{
#ifdef EVENT
	counters_handle_tick();
#endif
}

void hart_handle_trap(uintptr_t cause, struct kprof_context *context)
{
#ifdef EVENT
	if (counters_handle_trap(cause, context))
		return;
#endif
	(void)cause, (void)context;
	handle_unexpected_trap();
}

static void wait_until(const _Atomic unsigned *count, unsigned expected)
{
	while (*count < expected)
		__asm__ volatile("wfi");
}

static void print_stack_usage(unsigned hart)
{
	unsigned unused = 0;

	while (!stacks[hart][unused])
		unused++;
	print_text("hart ");
	print_number(hart);
	print_text(" used ");
	print_number(STACK_SIZE - unused);
	print_text(" bytes of stack\n");
}

void hart_main(unsigned hart)
{
	hart_enable_traps();
	if (hart == 0) {
		profiler_start();
		started = 1;
	}
	wait_until(&started, 1);
	for (uint64_t end = kprof_port_clock() + WORK_TIME; kprof_port_clock() < end;) {
		if (hart == 0)
			handle_requests();
		else
			scrub_memory();
	}
	finished++;
	if (hart != 0)
		return;
	wait_until(&finished, HARTS);
	profiler_finish();
	for (unsigned index = 0; index < HARTS; index++)
		print_stack_usage(index);
	power_off(0);
}
