/*
 * The self-test workload: see selftest_workload.h. The converter looks up kprof_known_leaf, _loop,
 * _rounds and _run by name, so none may be renamed, inlined, or end in a tail call.
 */
#include "selftest_workload.h"

#include "../../lib/bytes.h"
#include "../core/arch.h"
#include "../core/settings.h"
#include "../core/state.h"

#define SELFTEST_ROUNDS 4
#define SELFTEST_TICKS_PER_ROUND 8
#define SELFTEST_LEAF_ITERATIONS 400
#define SELFTEST_MAX_LEAF_CALLS 32  /* between two clock reads */
#define SELFTEST_LEAF_SIZE 128	    /* bytes; an upper bound for any compiler */
#define SELFTEST_STALL_LIMIT 200000 /* leaf calls without a clock change */
#define SELFTEST_MAX_OVERRUN 4096   /* maximum bytes above the bounds on the same stack */

static struct {
	uint32_t in_dry_run, in_leaf, round;
	/* Two addresses on the thread's stack, and the workload's outermost frame. */
	uintptr_t low, high, frame;
	uint64_t last_clock, clock_before_wrap;
	/* Only ticks in the leaf write these, and the leaf runs on one CPU at a time. */
	uint32_t ticks, tid, flags;
	uintptr_t bounds_error;
} selftest;

/* Compares each value with the previous one, to detect a wrap even between two loops. */
static uint64_t read_clock_detecting_wrap(void)
{
	uint64_t now = kprof_read_clock();

	if (now < selftest.last_clock >> 1)
		selftest.clock_before_wrap = selftest.last_clock;
	selftest.last_clock = now;
	return now;
}

static KPROF_NOINLINE void kprof_known_leaf(void)
{
	kprof_store_relaxed(&selftest.in_leaf, 1);
	for (unsigned i = 0; i < SELFTEST_LEAF_ITERATIONS; i++)
		__asm__ __volatile__("" ::: "memory");
	kprof_store_relaxed(&selftest.in_leaf, 0);
}

static KPROF_NOINLINE void kprof_known_loop(const struct kprof_selftest_workload *work)
{
	uint32_t target_ticks = kprof_load_relaxed(&selftest.ticks) + SELFTEST_TICKS_PER_ROUND,
		 stalled_count = 0;
	uint64_t start = read_clock_detecting_wrap(), last = start;
	uint32_t leaf_calls = 1;

	selftest.low = (uintptr_t)__builtin_frame_address(0) - 2 * KPROF_WORD_SIZE;
	while (last - start < work->round_time && stalled_count < SELFTEST_STALL_LIMIT &&
	       kprof_load_relaxed(&selftest.ticks) < target_ticks) {
		for (uint32_t i = 0; i < leaf_calls; i++)
			kprof_known_leaf();

		uint64_t now = read_clock_detecting_wrap();

		stalled_count = now == last ? stalled_count + leaf_calls : 0;
		/*
		 * An emulator tends to deliver interrupts at device reads, so read the clock
		 * rarely.
		 */
		if (leaf_calls < SELFTEST_MAX_LEAF_CALLS && now - last <= work->round_time >> 8)
			leaf_calls *= 2;
		last = now;
	}
}

static KPROF_NOINLINE void kprof_known_rounds(const struct kprof_selftest_workload *work)
{
	/* Stale return addresses, which an unwinder must skip. */
	volatile uintptr_t stale_addresses[4];

	for (size_t i = 0; i < KPROF_ARRAY_SIZE(stale_addresses); i++)
		stale_addresses[i] = (uintptr_t)__builtin_return_address(0);
	for (uint32_t round = 0; round < SELFTEST_ROUNDS; round++) {
		kprof_store_relaxed(&selftest.round, round);
		kprof_known_loop(work);
		if (KPROF_IS_ENABLED(EVENTS) && work->event)
			kprof_report(work->event, 1, 0);
		if (work->yield)
			work->yield();
	}
	(void)stale_addresses[0];
}

KPROF_NOINLINE void kprof_known_run(struct kprof_selftest_workload *work)
{
	selftest.frame = (uintptr_t)__builtin_frame_address(0);
	selftest.high = (uintptr_t)work; /* it is in the caller's frame */
	kprof_known_rounds(work);
	__asm__ __volatile__("");
}

/* Returns the bytes by which the frame pointer chain extends above the stack bounds, or 0. */
static uintptr_t measure_chain_overrun(const struct kprof_context *context)
{
	uintptr_t fp = selftest.frame, previous = 0;

	for (; fp > previous && kprof_is_frame_on_stack(context, fp);
	     fp = kprof_saved_fp((const void *)fp))
		previous = fp;

	uintptr_t overrun = kprof_get_frame_record(fp) + 2 * KPROF_WORD_SIZE - context->stack_high;

	return fp > previous && !(fp & (KPROF_WORD_SIZE - 1)) && overrun <= SELFTEST_MAX_OVERRUN
		       ? overrun
		       : 0;
}

static void validate_stack_bounds(const struct kprof_context *context)
{
	uintptr_t low = context->sp ? context->sp : selftest.low, bounds_error = 0;
	uint32_t flag = KPROF_CHECK_TOP_TOO_LOW;

	if (context->stack_high <= low || context->stack_low >= selftest.high) {
		flag = kprof_load_relaxed(&selftest.round) &&
				       !(selftest.flags & KPROF_CHECK_OTHER_STACK)
			       ? KPROF_CHECK_OTHER_STACK_LATER
			       : KPROF_CHECK_OTHER_STACK;
	} else if (context->stack_low > low) {
		flag = KPROF_CHECK_BOTTOM_TOO_HIGH;
		bounds_error = context->stack_low - low;
	} else {
		if (KPROF_FRAME_HAS_CHAIN && !kprof_uses_sparse_stacks())
			bounds_error = measure_chain_overrun(context);
		if (context->stack_high < selftest.high)
			bounds_error = kprof_max(bounds_error, selftest.high - context->stack_high);
		if (!bounds_error)
			return;
	}
	selftest.flags |= flag;
	selftest.bounds_error = kprof_max(selftest.bounds_error, bounds_error);
}

void kprof_handle_selftest_tick(const struct kprof_context *context)
{
	/* Acquire: pairs with kprof_dry_run_selftest(), which has zeroed the results. */
	if (!context || !kprof_load_acquire(&selftest.in_dry_run) ||
	    !kprof_load_relaxed(&selftest.in_leaf) || (context->flags & KPROF_USER) ||
	    (context->pc | 1) - (uintptr_t)kprof_known_leaf >= SELFTEST_LEAF_SIZE)
		return;
	if (selftest.ticks && context->tid != selftest.tid)
		selftest.flags |= KPROF_CHECK_ID_CHANGED;
	selftest.tid = context->tid;
	validate_stack_bounds(context);
	kprof_add_relaxed(&selftest.ticks, 1);
}

/* If a 16-, 24- or 32-bit counter would wrap within two seconds, waits to see if the clock does. */
static void wait_for_clock_wrap(void)
{
	uint64_t last = read_clock_detecting_wrap();

	for (uint64_t wrap = 1 << 16; !kprof_host.clock_bits && wrap >> 33 == 0; wrap <<= 8) {
		for (uint32_t stalled_count = 0;
		     last < wrap && (wrap - last) >> 1 <= kprof_host.clock_hz;) {
			uint64_t now = read_clock_detecting_wrap();

			stalled_count = now == last ? stalled_count + 1 : 0;
			if (now < last || stalled_count == SELFTEST_STALL_LIMIT * 100)
				return;
			last = now;
		}
	}
}

void kprof_dry_run_selftest(struct kprof_selftest_workload *work, uint64_t start_time,
			    uint64_t *results)
{
	uint64_t period = kprof_convert_us_to_ticks(kprof_get_setting(KPROF_PERIOD_US)),
		 start = kprof_read_clock();
	uint64_t nominal_time = kprof_multiply_u64(period, SELFTEST_TICKS_PER_ROUND);

	kprof_memset(&selftest, 0, sizeof selftest);
	selftest.last_clock = start_time;
	work->round_time = (nominal_time << 1) + (kprof_host.clock_hz >> 2);
	/* Release: pairs with kprof_handle_selftest_tick(). */
	kprof_store_release(&selftest.in_dry_run, 1);
	kprof_known_run(work);
	kprof_store_release(&selftest.in_dry_run, 0);

	/* A busy machine needs longer than usual for its ticks, and will need that again. */
	uint64_t measured_time =
		kprof_divide_u64(kprof_read_clock() - start, SELFTEST_ROUNDS, NULL);

	work->round_time = measured_time > nominal_time && measured_time < work->round_time
				   ? measured_time
				   : nominal_time;
	wait_for_clock_wrap();
	results[KPROF_CHECK_FLAGS] = selftest.flags;
	results[KPROF_CHECK_LEAF] = (uintptr_t)kprof_known_leaf;
	results[KPROF_CHECK_TID] = selftest.tid;
	results[KPROF_CHECK_MISSED_BY] = selftest.bounds_error;
	results[KPROF_CHECK_CLOCK_DROP] = selftest.clock_before_wrap;
}
