/* Assigns events to counters (perf: perf_assign_events). It accesses no register. */
#include "state.h"

/* Prefers a fixed counter, which few events can use, then the current one, to avoid a restart. */
static unsigned pmu_select_counter(uint32_t candidates, unsigned index,
				   const struct pmu_cpu_state *cpu_state)
{
	if (candidates & kprof_pmu.hardware.fixed)
		return kprof_find_first_bit(candidates & kprof_pmu.hardware.fixed);
	if (cpu_state && cpu_state->assigned & PMU_BIT(index) &&
	    candidates & PMU_BIT(cpu_state->cpu_events[index].counter))
		return cpu_state->cpu_events[index].counter;
	return kprof_find_first_bit(candidates);
}

static unsigned pmu_find_most_constrained_event(uint32_t events)
{
	unsigned most_constrained = 0, min_candidates = PMU_MAX_COUNTERS + 1;

	KPROF_FOR_EACH_BIT (index, events) {
		unsigned candidates = pmu_count_bits(kprof_pmu.events[index].counters);

		if (candidates < min_candidates) {
			min_candidates = candidates;
			most_constrained = index;
		}
	}
	return most_constrained;
}

bool kprof_pmu_assign_group(struct pmu_assignment *assignment, uint32_t group,
			    const struct pmu_cpu_state *cpu_state)
{
	uint32_t free = assignment->free;

	for (uint32_t remaining = group; remaining;) {
		unsigned index = remaining & (remaining - 1)
					 ? pmu_find_most_constrained_event(remaining)
					 : kprof_find_first_bit(remaining);
		uint32_t counters = kprof_pmu.events[index].counters;

		remaining &= ~PMU_BIT(index);
		assignment->counter[index] = assignment->aux_counter[index] = PMU_NONE;
		if (!counters)
			continue;
		if (!(counters & free))
			return false;

		unsigned counter = pmu_select_counter(counters & free, index, cpu_state);

		assignment->counter[index] = (uint8_t)counter;
		free &= ~PMU_BIT(counter);
	}
	assignment->free = free;
	assignment->assigned |= group;
	return true;
}

/*
 * QEMU workaround: an auxiliary counter counts the same event and overflows just after the sampling
 * counter. See kprof_pmu_emulated().
 */
static void pmu_assign_aux_counters(struct pmu_assignment *assignment, uint32_t events)
{
	KPROF_FOR_EACH_BIT (index, events) {
		uint32_t general = kprof_pmu.events[index].counters & kprof_pmu.hardware.general;

		if (general & PMU_BIT(assignment->counter[index]) && general & assignment->free) {
			assignment->aux_counter[index] =
				(uint8_t)kprof_find_first_bit(general & assignment->free);
			assignment->free &= ~PMU_BIT(assignment->aux_counter[index]);
		}
	}
}

static void pmu_assign_groups(struct pmu_assignment *assignment, uint32_t events,
			      const struct pmu_cpu_state *cpu_state)
{
	KPROF_FOR_EACH_BIT (index, events)
		if (index == kprof_find_first_bit(kprof_pmu.events[index].group))
			kprof_pmu_assign_group(assignment, kprof_pmu.events[index].group,
					       cpu_state);
}

void kprof_pmu_assign_events(struct pmu_assignment *assignment, uint32_t requested,
			     const struct pmu_cpu_state *cpu_state)
{
	uint32_t earlier = PMU_BIT(cpu_state->rotation_start) - 1;

	assignment->assigned = 0;
	assignment->free = cpu_state->acquired_counters;
	pmu_assign_groups(assignment, requested & ~earlier, cpu_state);
	pmu_assign_groups(assignment, requested & earlier, cpu_state);
	if (kprof_pmu.emulated && kprof_pmu.driver->needs_aux_counters)
		pmu_assign_aux_counters(assignment, assignment->assigned & cpu_state->sampling);
}
