/*
 * Handles counter overflows, possibly in an NMI. It takes no lock, and writes no PMU register but
 * the overflowed counters and their status bits.
 */
#include "../lib/atomic.h"
#include "state.h"

#define PMU_AUX_COUNTER_DELAY 4

void kprof_pmu_load_counter(struct pmu_cpu_event *hw)
{
	if (hw->value > -(int64_t)hw->min_period)
		pmu_set_remaining_interval(hw, hw->min_period);
	kprof_pmu.driver->write_counter(hw->counter, hw->value);
	if (hw->aux_counter != PMU_NONE)
		kprof_pmu.driver->write_counter(hw->aux_counter,
						hw->samples_left ? hw->value - PMU_AUX_COUNTER_DELAY
								 : hw->value);
}

/* Starts the next interval, and returns the weight of the one that has ended. */
static uint64_t pmu_rearm_counter(struct pmu_cpu_event *hw)
{
	uint64_t weight = hw->interval;
	int64_t next = PMU_MAX_INTERVAL;

	if (hw->samples_left)
		next = (int64_t)kprof_apply_jitter(&hw->random, hw->period);
	hw->interval = (uint64_t)next;
	/* Read as late as possible: events between here and the write are not counted. */
	hw->value = kprof_pmu.driver->read_counter(hw->counter);
	if (hw->samples_left && hw->value < next) {
		pmu_set_value(hw, hw->value - next);
	} else {
		weight += (uint64_t)hw->value;
		pmu_set_value(hw, -next);
	}
	kprof_pmu_load_counter(hw);
	return weight;
}

static void pmu_handle_overflow(struct kprof_context *context,
				const struct pmu_cpu_state *cpu_state, struct pmu_cpu_event *hw)
{
	hw->value = kprof_pmu.driver->read_counter(hw->counter);
	if (hw->value < 0)
		return; /* a stale status bit */
	if (!hw->samples_left) {
		pmu_rearm_counter(hw);
	} else if (--hw->samples_left) {
		kprof_record_sample_now(context, hw->number, pmu_rearm_counter(hw));
	} else {
		kprof_pmu_adjust_period(hw,
					pmu_count_bits(cpu_state->assigned & cpu_state->sampling),
					kprof_read_clock());

		uint64_t start_time = kprof_read_clock();

		kprof_record_sample_now(context, hw->number, pmu_rearm_counter(hw));
		hw->previous_cost = hw->cost;
		hw->cost = (uint32_t)(kprof_read_clock() - start_time);
	}
}

void kprof_pmu_handle_overflows(struct kprof_context *context, struct pmu_cpu_state *cpu_state,
				uint32_t counters)
{
	kprof_pmu.driver->clear_overflows(counters);
	KPROF_FOR_EACH_BIT (counter, counters)
		pmu_handle_overflow(context, cpu_state, cpu_state->counter_events[counter]);
}

/*
 * Outside the handler this runs while the overflowed counter is still live. An NMI that interrupts
 * the store to nmi_deadline therefore handles that counter, and does not read the deadline.
 */
void kprof_pmu_expect_nmis(const struct pmu_cpu_state *cpu_state, bool is_nmi_pending)
{
	unsigned cpu = kprof_port_cpu();

	if (is_nmi_pending)
		kprof_store_relaxed(&kprof_pmu.nmi_expected[cpu], true);
	if (kprof_pmu.hardware.late_nmis && cpu_state->route == KPROF_PMU_NMI)
		kprof_pmu.nmi_deadline[cpu] = kprof_read_clock() + kprof_pmu.max_nmi_latency;
}

KPROF_NOINLINE bool kprof_pmu_consume_expected_nmi(void)
{
	unsigned cpu = kprof_port_cpu();

	if (cpu >= CONFIG_KPROF_MAX_CPUS)
		return false;
	if (!kprof_load_relaxed(&kprof_pmu.nmi_expected[cpu]))
		return kprof_pmu.nmi_deadline[cpu] &&
		       kprof_read_clock() < kprof_pmu.nmi_deadline[cpu];
	kprof_store_relaxed(&kprof_pmu.nmi_expected[cpu], false);
	return true;
}

#ifndef PMU_ONLY_ARMV8
bool kprof_pmu_interrupt(struct kprof_context *context)
{
	struct pmu_cpu_state *cpu_state = pmu_get_local_state();

	if (KPROF_LIKELY(cpu_state && cpu_state->handle_interrupt))
		return cpu_state->handle_interrupt(context, cpu_state);
	return kprof_pmu_consume_expected_nmi();
}
#endif
