/* kprof_port_check(): observes the port's ticks briefly, and prints each failed check. */
#include "../../lib/bytes.h"
#include "../../lib/printf.h"
#include "../core/arch.h"
#include "../core/lock.h"
#include "../core/state.h"
#include "selftest_workload.h"
#include "timer.h"

#define CHECK_TICKS 20
#define CHECK_MAX_STALLED_READS 20000000
#define CHECK_MAX_FRAME_SIZE (1u << 20)

/*
 * Conditions observed in a CPU's ticks. They are counters, since they are written without a lock.
 */
enum check_condition {
	CHECK_TICKED,
	CHECK_TOO_SOON,
	CHECK_TOO_LATE,
	CHECK_NO_PC,
	CHECK_NO_BOUNDS,
	CHECK_OFF_STACK,
	CHECK_CONDITIONS,
};

static struct {
	uint32_t is_observing, invalid_cpu, failure_count;
	uint32_t period; /* in clock ticks; 0 if it is not to be checked */
	bool uses_sparse_stacks;
	uint32_t last_tick[CONFIG_KPROF_MAX_CPUS];
	uint32_t condition_counts[CONFIG_KPROF_MAX_CPUS][CHECK_CONDITIONS];
} check;

static bool is_context_on_stack(const struct kprof_context *context)
{
	if (KPROF_IS_ENABLED(DWARF) && check.uses_sparse_stacks)
		return context->sp >= context->stack_low && context->sp <= context->stack_high;
	return kprof_is_frame_on_stack(context, context->fp);
}

void kprof_check_tick(const struct kprof_context *context)
{
	if (KPROF_IS_ENABLED(CHECK))
		kprof_handle_selftest_tick(context);
	/* Acquire: pairs with observe_ticks(), which has zeroed the counters. */
	if (!kprof_load_acquire(&check.is_observing))
		return;

	unsigned cpu = kprof_port_cpu();

	if (cpu >= kprof_host.cpus) {
		kprof_store_relaxed(&check.invalid_cpu, cpu);
		return;
	}

	uint32_t now = (uint32_t)kprof_read_clock(), interval = now - check.last_tick[cpu];
	bool first = !kprof_load_relaxed(&check.condition_counts[cpu][CHECK_TICKED]);
	bool unwinds = (KPROF_FRAME_HAS_CHAIN || check.uses_sparse_stacks) && context &&
		       !(context->flags & KPROF_USER);
	bool holds[CHECK_CONDITIONS] = {
		[CHECK_TICKED] = true,
		[CHECK_TOO_SOON] = check.period && (first || interval < check.period >> 1),
		[CHECK_TOO_LATE] = check.period && (first || interval >> 1 > check.period),
		[CHECK_NO_PC] = context && !context->pc,
		[CHECK_NO_BOUNDS] = unwinds && !context->stack_high,
		[CHECK_OFF_STACK] = unwinds && context->stack_high && !is_context_on_stack(context),
	};

	check.last_tick[cpu] = now;
	for (int i = 0; i < CHECK_CONDITIONS; i++)
		kprof_add_relaxed(&check.condition_counts[cpu][i], holds[i]);
}

/* `format` may use `number` once. */
static void report_failed_check(const char *format, unsigned number)
{
	char line[120];
	struct kprof_text text = {line, sizeof line - 1, 0, 0, false, NULL};

	kprof_text_format(&text, "kprof: ");
	kprof_text_format(&text, format, number);
	line[text.length++] = '\n';
	kprof_port_write(line, text.length);
	check.failure_count++;
}

static bool have_all_cpus_ticked(void)
{
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++)
		if (kprof_is_cpu_online(cpu) &&
		    kprof_load_relaxed(&check.condition_counts[cpu][CHECK_TICKED]) < CHECK_TICKS)
			return false;
	return true;
}

/* Waits for CHECK_TICKS ticks, or twice their time plus a second. False if the clock is invalid. */
static bool wait_for_ticks(uint64_t period)
{
	uint64_t last = kprof_read_clock(), start = last;

	for (uint32_t stalled_reads = 0; last == start || !have_all_cpus_ticked();
	     stalled_reads++) {
		uint64_t now = kprof_read_clock();

		if (now < last || stalled_reads == CHECK_MAX_STALLED_READS) {
			report_failed_check(
				now < last ? "clock is not monotonic: if it wraps, set clock_bits"
					   : "clock does not advance",
				0);
			return false;
		}
		if (now - start > kprof_multiply_u64(period, 2 * CHECK_TICKS) + kprof_host.clock_hz)
			break;
		if (now != last)
			stalled_reads = 0;
		last = now;
	}
	return true;
}

static bool observe_ticks(void)
{
	uint64_t period = kprof_convert_us_to_ticks(kprof_get_setting(KPROF_PERIOD_US));

	check.period = period >> 31 ? 0 : (uint32_t)period;
	if (KPROF_IS_ENABLED(DWARF))
		check.uses_sparse_stacks = kprof_uses_sparse_stacks();
	/* Release: pairs with kprof_check_tick(). */
	kprof_store_release(&check.is_observing, 1);
	for (unsigned cpu = 0; KPROF_IS_ENABLED(TIMER) && cpu < kprof_host.cpus; cpu++)
		kprof_set_timer(cpu, true);

	bool clock_works = wait_for_ticks(period);

	for (unsigned cpu = 0; KPROF_IS_ENABLED(TIMER) && cpu < kprof_host.cpus; cpu++)
		kprof_set_timer(cpu, false);
	kprof_store_relaxed(&check.is_observing, 0);
	return clock_works;
}

/* A check fails only if its condition held on every tick. */
static void report_cpu_checks(unsigned cpu)
{
	static const char *const messages[CHECK_CONDITIONS] = {
		[CHECK_TOO_SOON] = "CPU %u ticks faster than tick_us at clock_hz",
		[CHECK_TOO_LATE] = "CPU %u ticks slower than tick_us at clock_hz",
		[CHECK_NO_PC] = "CPU %u: context pc is 0",
		[CHECK_NO_BOUNDS] = "CPU %u: no stack bounds, so samples have no callers",
		[CHECK_OFF_STACK] = "CPU %u: frame pointer is never within the stack bounds",
	};
	const char *sp_off_stack = "CPU %u: sp is never within the stack bounds";
	uint32_t ticks = kprof_load_relaxed(&check.condition_counts[cpu][CHECK_TICKED]);

	if (!ticks && kprof_is_cpu_online(cpu))
		report_failed_check("no tick on CPU %u", cpu);
	if (ticks > 1 && !kprof_is_cpu_online(cpu))
		report_failed_check("CPU %u ticks while offline: call kprof_cpu_set_online()", cpu);
	for (int i = CHECK_TICKED + 1; ticks > 1 && i < CHECK_CONDITIONS; i++)
		if (kprof_load_relaxed(&check.condition_counts[cpu][i]) >= ticks)
			report_failed_check(i == CHECK_OFF_STACK && kprof_uses_sparse_stacks()
						    ? sp_off_stack
						    : messages[i],
					    cpu);
}

static KPROF_NOINLINE uintptr_t get_caller_frame(void)
{
	uintptr_t (*saved_fp)(const void *) = kprof_saved_fp;

	KPROF_OPTIMIZER_HIDE_VAR(
		saved_fp); /* force a call: a leaf's frame may have another layout */

	uintptr_t frame = saved_fp(__builtin_frame_address(0));

	KPROF_OPTIMIZER_HIDE_VAR(frame); /* prevent a tail call, which would pop the frame first */
	return frame;
}

static bool is_caller_frame(uintptr_t outer, uintptr_t inner)
{
	return outer - inner - 1 < CHECK_MAX_FRAME_SIZE &&
	       !((outer | inner) & (KPROF_WORD_SIZE - 1));
}

/* This function has its own frame, below `outer`, only if every function has one. */
static KPROF_NOINLINE bool has_own_frame(uintptr_t outer)
{
	return is_caller_frame(outer, get_caller_frame());
}

/* Inlined, so that `frame` is the nearest one. */
static inline __attribute__((__always_inline__)) void check_frame_pointers(const void *frame)
{
	if (!has_own_frame((uintptr_t)frame))
		report_failed_check("built without frame pointers: use -fno-omit-frame-pointer", 0);
	else if (!is_caller_frame(kprof_saved_fp(frame), (uintptr_t)frame))
		report_failed_check("the caller has no frame pointer: use -fno-omit-frame-pointer",
				    0);
}

KPROF_NOINLINE int kprof_port_check(void)
{
	kprof_lock();
	kprof_memset(check.condition_counts, 0, sizeof check.condition_counts);
	check.failure_count = 0;
	kprof_store_relaxed(&check.invalid_cpu, 0);
	if (!kprof_initialised || kprof_session.running) {
		report_failed_check("port check requires kprof_init() and no running session", 0);
	} else if (observe_ticks()) {
		unsigned invalid_cpu = kprof_port_cpu() < kprof_host.cpus
					       ? kprof_load_relaxed(&check.invalid_cpu)
					       : kprof_port_cpu();

		if (invalid_cpu)
			report_failed_check("CPU %u is out of range: it must be below `cpus`",
					    invalid_cpu);
		for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++)
			report_cpu_checks(cpu);
	}
	if (KPROF_FRAME_HAS_CHAIN && !kprof_uses_sparse_stacks())
		check_frame_pointers(__builtin_frame_address(0));

	int failure_count = (int)check.failure_count;

	kprof_unlock();
	return failure_count;
}
