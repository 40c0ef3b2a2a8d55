/*
 * Every `batch_size` samples, adjusts `period` to the requested frequency, and throttles the event
 * if its interrupt rate exceeds the limit. A throttled event continues to count.
 */
#include "../event/period.h"
#include "../lib/atomic.h"
#include "state.h"

#define PMU_BATCH_SIZE 32
#define PMU_LOW_RATE_BATCH_SIZE 128 /* for a fixed period whose rate is well below the limit */
#define PMU_OVERDUE_BATCH_SIZE 4    /* the minimum after an overdue adjustment */
#define PMU_INITIAL_PERIOD 10000    /* an estimate, which the first sample corrects */
#define PMU_MAX_WEIGHT_FACTOR                                                                      \
	128		  /* periods; twice what a steady rate counts until it is overdue          \
			   */
#define PMU_COST_FACTOR 4 /* sampling may use a quarter of a CPU */

static uint64_t pmu_get_frequency(const struct pmu_cpu_event *hw)
{
	return pmu_get_attr(hw->event)->frequency;
}

static void pmu_save_baseline(struct pmu_cpu_event *hw, uint64_t now)
{
	hw->baseline_count = hw->base + (uint64_t)hw->value;
	hw->baseline_running = hw->running + now;
}

void kprof_pmu_reset_period(struct pmu_cpu_event *hw)
{
	uint32_t seed = kprof_load_relaxed(&kprof_jitter_seed);

	hw->random = (seed + (kprof_port_cpu() << 5) + hw->event) * 0x9e3779b9u;
	hw->period = pmu_get_attr(hw->event)->period;
	if (!hw->period)
		hw->period = PMU_INITIAL_PERIOD;
	hw->batch_size = pmu_get_frequency(hw) ? 1 : PMU_BATCH_SIZE;
	hw->samples_left = 0;
	hw->throttled = false;
}

/* Sets the period that would have produced the requested frequency since the baseline. */
static void pmu_recalculate_period(struct pmu_cpu_event *hw, uint64_t now)
{
	uint64_t count = hw->base + (uint64_t)hw->value - hw->baseline_count;
	uint64_t time = hw->running + now - hw->baseline_running;

	pmu_save_baseline(hw, now);
	if (!count)
		return; /* no occurrence on this CPU, so the rate is unknown */

	uint64_t old_period = hw->period;
	/* Both times are multiplied by the frequency, which saves a division. */
	uint64_t period =
		kprof_calculate_period(count, (time ? time : 1) * pmu_get_frequency(hw),
				       kprof_host.clock_hz, hw->min_period, PMU_PERIOD_MAX);

	hw->period = (uint32_t)period;
	if (period > 4 * old_period || 4 * period < old_period)
		hw->batch_size = 1;
	else if (hw->batch_size < PMU_BATCH_SIZE)
		hw->batch_size *= 2;
}

/* Returns whether an adjustment is long overdue, because the event's rate has dropped. */
static bool pmu_is_adjustment_overdue(const struct pmu_cpu_event *hw, uint64_t now)
{
	uint64_t time = hw->running + now - hw->baseline_running;

	return time * pmu_get_frequency(hw) > (2u * hw->batch_size + 2) * kprof_host.clock_hz;
}

bool kprof_pmu_needs_restart(const struct pmu_cpu_event *hw, uint64_t now)
{
	return hw->throttled ? now >= hw->adjusted_at : pmu_is_adjustment_overdue(hw, now);
}

static void pmu_start_batch(struct pmu_cpu_event *hw, uint64_t now)
{
	hw->samples_left = hw->batch_size;
	hw->adjusted_at = now;
}

/*
 * Applies a lower period to the current interval. The end of a burst may have counted many times
 * that period, which is discarded: the next sample would attribute it to the code after the burst.
 */
static void pmu_shorten_interval(struct pmu_cpu_event *hw)
{
	int64_t remaining = (int64_t)kprof_apply_jitter(&hw->random, hw->period);

	if (remaining < -hw->value)
		pmu_set_remaining_interval(hw, remaining);
	if (hw->interval > (uint64_t)PMU_MAX_WEIGHT_FACTOR * hw->period)
		hw->interval = (uint64_t)-hw->value;
}

void kprof_pmu_start_period(struct pmu_cpu_event *hw, bool sampling, uint64_t now)
{
	if (hw->throttled && now >= hw->adjusted_at)
		hw->throttled = false;
	if (!sampling || hw->throttled) {
		hw->samples_left = 0;
		pmu_set_value(hw, -PMU_MAX_INTERVAL);
	} else if (!hw->samples_left) {
		hw->interval = kprof_apply_jitter(&hw->random, hw->period);
		pmu_set_value(hw, -(int64_t)hw->interval);
		pmu_save_baseline(hw, now);
		pmu_start_batch(hw, now);
	} else if (hw->value >= 0) {
		pmu_set_remaining_interval(hw, 1);
	} else if (pmu_is_adjustment_overdue(hw, now)) {
		pmu_recalculate_period(hw, now);
		/* The time until one sample would measure only the next short burst, not the mean
		 * rate. */
		if (hw->batch_size < PMU_OVERDUE_BATCH_SIZE)
			hw->batch_size = PMU_OVERDUE_BATCH_SIZE;
		pmu_start_batch(hw, now);
		pmu_shorten_interval(hw);
	}
}

/*
 * Returns the minimum duration of a batch. Neither jitter at the maximum frequency nor one sample
 * that a hypervisor stalled may cause throttling.
 */
static uint64_t pmu_get_min_batch_time(const struct pmu_cpu_event *hw, unsigned sampler_count)
{
	uint64_t cost = hw->cost < hw->previous_cost ? hw->cost : hw->previous_cost;
	uint64_t rate_bound = kprof_pmu.min_interval - (kprof_pmu.min_interval >> 2);
	uint64_t cost_bound = cost * PMU_COST_FACTOR * sampler_count;

	return hw->batch_size * (rate_bound > cost_bound ? rate_bound : cost_bound);
}

void kprof_pmu_adjust_period(struct pmu_cpu_event *hw, unsigned sampler_count, uint64_t now)
{
	uint64_t min_time = pmu_get_min_batch_time(hw, sampler_count),
		 earliest_end = hw->adjusted_at + min_time;
	bool exceeds_rate_limit = hw->batch_size >= PMU_BATCH_SIZE && now < earliest_end;

	if (pmu_get_frequency(hw))
		pmu_recalculate_period(hw, now);
	else
		hw->batch_size =
			now >= earliest_end + min_time ? PMU_LOW_RATE_BATCH_SIZE : PMU_BATCH_SIZE;
	/* A large period change, which sets batch_size to 1, has already corrected the rate. */
	if (!exceeds_rate_limit || hw->batch_size == 1) {
		pmu_start_batch(hw, now);
		return;
	}
	hw->throttled = true;
	hw->adjusted_at = earliest_end;
	hw->throttle_count++;
	kprof_event_count_throttle(hw->number);
}
