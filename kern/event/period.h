/* Period adjustment for an event that samples at a frequency (perf: perf_calculate_period). */
#ifndef KPROF_EVENT_PERIOD_H
#define KPROF_EVENT_PERIOD_H

#include "../lib/integers.h"
#include "../lib/math64.h"

/*
 * Returns the period that yields one sample per `interval` if the event occurs `count` times per
 * `elapsed`, clamped to `min_period` and `max_period`. Both times are in the same unit.
 */
static inline uint32_t kprof_calculate_period(uint64_t count, uint64_t elapsed, uint64_t interval,
					      uint32_t min_period, uint64_t max_period)
{
	uint64_t period = kprof_mul_div_u64(count, interval, elapsed);

	if (period > max_period)
		period = max_period;
	return period > UINT32_MAX   ? UINT32_MAX
	       : period < min_period ? min_period
				     : (uint32_t)period;
}

#endif
