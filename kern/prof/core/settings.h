/*
 * The settings, which persist across sessions. They are read under the lock, and changed only by
 * kprof_session_configure(). files/setting_commands.c has their names and ranges.
 */
#ifndef KPROF_SETTINGS_H
#define KPROF_SETTINGS_H

#include "../../lib/features.h"
#include "../../lib/math64.h"
#include "port_info.h"

enum kprof_setting_id {
	KPROF_PERIOD_US,
	KPROF_SOURCE_IS_NMI,
	KPROF_DEPTH,
	KPROF_JITTER,
	KPROF_SEED,
	KPROF_OVERWRITE,
	KPROF_OFFCPU,
	KPROF_PID, /* 0: all. Otherwise the first id of `task_filter` */
	KPROF_SCOPE,
	KPROF_QLIMIT_KB,
	KPROF_CPUBUF_KB,
	KPROF_RESERVE_KB,
	KPROF_UNWIND_DWARF,
	KPROF_STACK_KB,
	KPROF_MIN_WAIT_US,
	KPROF_SETTING_COUNT,
};

enum kprof_scope {
	KPROF_SCOPE_ALL,
	KPROF_SCOPE_KERNEL,
	KPROF_SCOPE_USER,
};

#define KPROF_TASK_FILTER_MAX 16

/* The pids to sample with their descendants, or the tids to sample without them. */
struct kprof_task_filter {
	uint32_t ids[KPROF_IS_ENABLED(TASKS) ? KPROF_TASK_FILTER_MAX : 1];
	uint8_t count; /* 0: every task is sampled */
	bool are_threads;
};

struct kprof_settings {
	uint32_t value[KPROF_SETTING_COUNT];
	struct kprof_task_filter task_filter;
	uint32_t timers[(CONFIG_KPROF_MAX_CPUS + 31) / 32]; /* a bit for each CPU */
	/* A bit for each CPU whose off-CPU intervals are not recorded. */
	uint32_t offcpu_excluded[KPROF_IS_ENABLED(TASKS) ? (CONFIG_KPROF_MAX_CPUS + 31) / 32 : 1];
	bool timers_implied; /* `start` enabled all timers, for this session only */
};

extern struct kprof_settings kprof_settings;

/* Copies of three settings, for a relaxed load in any context. */
extern uint32_t kprof_period_us, kprof_jitter_on, kprof_jitter_seed;

/* The defaults of the period and the queue limit depend on the port: see session/init.c. */
static const uint32_t kprof_default_settings[KPROF_SETTING_COUNT] = {
	[KPROF_DEPTH] = 128,
	[KPROF_JITTER] = KPROF_IS_ENABLED(TIMER) || KPROF_IS_ENABLED(PMU),
	[KPROF_SEED] = 1,
	[KPROF_CPUBUF_KB] = 64,
	[KPROF_RESERVE_KB] = CONFIG_KPROF_RESERVE_KB,
	[KPROF_UNWIND_DWARF] = KPROF_IS_ENABLED(DWARF),
	[KPROF_STACK_KB] = 32,
};

/* Without commands most settings are constants, so the code for other values is eliminated. */
KPROF_INLINE uint32_t kprof_get_setting(enum kprof_setting_id setting)
{
	bool is_fixed = !KPROF_IS_ENABLED(COMMANDS) && setting != KPROF_PERIOD_US &&
			setting != KPROF_QLIMIT_KB;

	return is_fixed ? kprof_default_settings[setting] : kprof_settings.value[setting];
}

/* Macros, so that even an unoptimized build has no reference to a disabled feature. */
#define kprof_is_overwrite_mode() (KPROF_IS_ENABLED(COMMANDS) && kprof_get_setting(KPROF_OVERWRITE))
#define kprof_uses_sparse_stacks()                                                                 \
	(KPROF_IS_ENABLED(DWARF) && kprof_get_setting(KPROF_UNWIND_DWARF))

static inline bool kprof_is_timer_selected(const struct kprof_settings *settings, unsigned cpu)
{
	return settings->timers[cpu >> 5] >> (cpu & 31) & 1;
}

static inline bool kprof_is_offcpu_excluded(const struct kprof_settings *settings, unsigned cpu)
{
	return KPROF_IS_ENABLED(TASKS) && settings->offcpu_excluded[cpu >> 5] >> (cpu & 31) & 1;
}

#define KPROF_MAX_PERIOD_US 10000000

/* Returns the maximum period at which, with jitter, a narrow clock is read twice per wrap. */
static inline uint32_t kprof_get_max_period_us(void)
{
	uint64_t us = KPROF_MAX_PERIOD_US;

	if (kprof_host.clock_bits) {
		uint32_t quarter_wrap = 1u << (kprof_host.clock_bits - 2);

		/* Otherwise clang makes the product a 64-bit shift, which calls a helper. */
		KPROF_OPTIMIZER_HIDE_VAR(quarter_wrap);
		us = kprof_divide_u64(kprof_multiply_u64(quarter_wrap, KPROF_IS_ENABLED(TIMER)
									       ? 1333333
									       : 2000000),
				      kprof_host.clock_hz, NULL);
	}
	return us < KPROF_MAX_PERIOD_US ? (uint32_t)us : KPROF_MAX_PERIOD_US;
}

/* Any context, but slow. Returns `period_us` in ticks, rounded to nearest. */
static inline uint64_t kprof_convert_us_to_ticks(uint32_t period_us)
{
	return kprof_divide_u64(kprof_multiply_u64(period_us, kprof_host.clock_hz) + 500000,
				1000000, NULL);
}

/* Any context, but slow. Returns a timer sample's weight: the period after rounding to ticks. */
static inline uint64_t kprof_get_period_ns(uint32_t period_us)
{
	if (!KPROF_IS_ENABLED(TIMER))
		return kprof_multiply_u64(period_us, 1000);

	uint64_t ticks = kprof_convert_us_to_ticks(period_us);

	return (kprof_mul_div_u64(ticks, 2000000000, kprof_host.clock_hz) + 1) >> 1;
}

#endif
