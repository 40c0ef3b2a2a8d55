/* Schedules one CPU's events on its counters. An NMI can occur between any two statements. */
#include "../lib/atomic.h"
#include "state.h"

static uint32_t pmu_get_counter_bit(uint8_t counter)
{
	return counter == PMU_NONE ? 0 : PMU_BIT(counter);
}

static void pmu_stop_events(struct pmu_cpu_state *cpu_state, uint32_t events, uint64_t now)
{
	const struct pmu_driver *driver = kprof_pmu.driver;
	uint32_t counters = 0, aux_counters = 0;

	KPROF_FOR_EACH_BIT (index, events) {
		counters |= pmu_get_counter_bit(cpu_state->cpu_events[index].counter);
		aux_counters |= pmu_get_counter_bit(cpu_state->cpu_events[index].aux_counter);
	}
	if (counters) {
		driver->disable_counters(counters | aux_counters);
		if (driver->get_overflows(counters))
			kprof_pmu_expect_nmis(cpu_state, true);
		kprof_compiler_barrier();
		kprof_store_relaxed(&cpu_state->live_counters,
				    cpu_state->live_counters & ~counters);
		/* The handler now ignores these events. A value >= 0 is an unhandled overflow. */
		kprof_compiler_barrier();
		KPROF_FOR_EACH_BIT (counter, counters)
			cpu_state->counter_events[counter]->value = driver->read_counter(counter);
		driver->clear_overflows(counters | aux_counters);
	}
	KPROF_FOR_EACH_BIT (index, events)
		cpu_state->cpu_events[index].running += now;
	cpu_state->assigned &= ~events;
}

static void pmu_program_counter(struct pmu_cpu_state *cpu_state, struct pmu_cpu_event *hw,
				uint64_t now)
{
	const struct pmu_event *event = &kprof_pmu.events[hw->event];

	kprof_pmu_start_period(hw, cpu_state->sampling & PMU_BIT(hw->event), now);
	kprof_pmu.driver->configure_counter(hw->counter, event->code,
					    event->description.flags | PMU_INTERRUPTS);
	if (hw->aux_counter != PMU_NONE)
		kprof_pmu.driver->configure_counter(hw->aux_counter, event->code,
						    event->description.flags);
	kprof_pmu_load_counter(hw);
	cpu_state->counter_events[hw->counter] = hw;
}

static void pmu_start_events(struct pmu_cpu_state *cpu_state,
			     const struct pmu_assignment *assignment, uint64_t now)
{
	uint32_t counters = 0, aux_counters = 0;

	KPROF_FOR_EACH_BIT (index, assignment->assigned & ~cpu_state->assigned) {
		struct pmu_cpu_event *hw = &cpu_state->cpu_events[index];

		hw->counter = assignment->counter[index];
		hw->aux_counter = assignment->aux_counter[index];
		hw->running -= now;
		if (hw->counter != PMU_NONE)
			pmu_program_counter(cpu_state, hw, now);
		counters |= pmu_get_counter_bit(hw->counter);
		aux_counters |= pmu_get_counter_bit(hw->aux_counter);
	}
	cpu_state->assigned = assignment->assigned;
	if (!counters)
		return;
	/* The handler must see initialized events, and see them before they can overflow. */
	kprof_compiler_barrier();
	kprof_store_relaxed(&cpu_state->live_counters, cpu_state->live_counters | counters);
	kprof_compiler_barrier();
	kprof_pmu.driver->enable_counters(counters | aux_counters);
}

void kprof_pmu_schedule_events(struct pmu_cpu_state *cpu_state, uint32_t requested,
			       uint32_t restart)
{
	struct pmu_assignment assignment;

	kprof_pmu_assign_events(&assignment, requested, cpu_state);
	KPROF_FOR_EACH_BIT (index, cpu_state->assigned & assignment.assigned)
		if (assignment.counter[index] != cpu_state->cpu_events[index].counter ||
		    assignment.aux_counter[index] != cpu_state->cpu_events[index].aux_counter)
			restart |= kprof_pmu.events[index].group;

	uint64_t now = kprof_read_clock();

	pmu_stop_events(cpu_state, cpu_state->assigned & (restart | ~assignment.assigned), now);
	KPROF_FOR_EACH_BIT (index, requested ^ cpu_state->requested)
		cpu_state->cpu_events[index].enabled += requested & PMU_BIT(index) ? -now : now;
	cpu_state->requested = requested;
	pmu_start_events(cpu_state, &assignment, now);
}

uint32_t kprof_pmu_get_active_events(const struct pmu_cpu_state *cpu_state,
				     const struct kprof_task *task)
{
	return cpu_state->per_cpu_events |
	       kprof_get_attached_events(task, KPROF_CLASS_PMU, pmu_get_attr,
					 cpu_state->per_task_events);
}

void kprof_pmu_task_init(struct kprof_task *task, const struct kprof_task *parent)
{
	kprof_inherit_events(task, parent, KPROF_CLASS_PMU);
}

void kprof_pmu_switch_task(struct kprof_task *previous, struct kprof_task *next)
{
	struct pmu_cpu_state *cpu_state = pmu_get_local_state();

	(void)previous;
	if (!cpu_state)
		return;

	uint32_t requested = kprof_pmu_get_active_events(cpu_state, next);

	if (requested != cpu_state->requested)
		kprof_pmu_schedule_events(cpu_state, requested, 0);
}

/* Multiplexing: the first unassigned group gets counters first in the next assignment. */
static void pmu_rotate_groups(struct pmu_cpu_state *cpu_state, uint32_t unassigned)
{
	uint32_t leaders = 0;

	KPROF_FOR_EACH_BIT (index, unassigned)
		leaders |= PMU_BIT(kprof_find_first_bit(kprof_pmu.events[index].group));

	uint32_t later = leaders & ~(PMU_BIT(cpu_state->rotation_start) - 1);

	cpu_state->rotation_start = (uint8_t)kprof_find_first_bit(later ? later : leaders);
}

void kprof_pmu_tick(void)
{
	unsigned cpu = kprof_port_cpu();
	struct pmu_cpu_state *cpu_state = pmu_get_local_state();

	if (cpu < CONFIG_KPROF_MAX_CPUS)
		/* it would have arrived by now */
		kprof_store_relaxed(&kprof_pmu.nmi_expected[cpu], false);
	if (!cpu_state)
		return;

	uint32_t unassigned = cpu_state->requested & ~cpu_state->assigned, restart = 0;

	KPROF_FOR_EACH_BIT (index, cpu_state->assigned & cpu_state->sampling)
		if (kprof_pmu_needs_restart(&cpu_state->cpu_events[index], kprof_read_clock()))
			restart |= kprof_pmu.events[index].group;
	KPROF_FOR_EACH_BIT (counter, cpu_state->live_counters & kprof_pmu.hardware.polled_counters)
		if (kprof_pmu.driver->read_counter(counter) >= 0)
			restart |=
				kprof_pmu.events[cpu_state->counter_events[counter]->event].group;
	if (unassigned)
		pmu_rotate_groups(cpu_state, unassigned);
	if (unassigned || restart)
		kprof_pmu_schedule_events(cpu_state, cpu_state->requested, restart);
}
