/* Changes the set of events. Every step that can fail runs first; then each CPU is updated. */
#include "../lib/atomic.h"
#include "../lib/bytes.h"
#include "state.h"

struct pmu_update {
	uint32_t opened, zeroed;
	bool new_session;
};

/* The allocation of each CPU's state. It outlives the pointer in kprof_pmu.cpu_states. */
static struct pmu_cpu_state *pmu_pages[CONFIG_KPROF_MAX_CPUS];

static void pmu_free_pages(void)
{
	for (unsigned cpu = 0; cpu < CONFIG_KPROF_MAX_CPUS; cpu++) {
		if (pmu_pages[cpu])
			kprof_page_free(pmu_pages[cpu]);
		pmu_pages[cpu] = NULL;
	}
}

static int pmu_allocate_pages(struct kprof_error *error)
{
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		if (pmu_pages[cpu])
			continue;
		pmu_pages[cpu] = kprof_page_alloc();
		if (!pmu_pages[cpu])
			return kprof_set_error(
				error, KPROF_NO_MEMORY,
				"out of memory: the PMU state needs %d bytes per CPU",
				KPROF_PAGE_SIZE);
		kprof_memset(pmu_pages[cpu], 0, sizeof(struct pmu_cpu_state));
	}
	return KPROF_OK;
}

/* Acquires this CPU's counters while they are `needed`, and otherwise restores the PMU. */
static void pmu_set_counters_acquired(struct pmu_cpu_state *cpu_state, bool needed)
{
	enum kprof_pmu_route route = kprof_pmu.irq ? KPROF_PMU_IRQ : KPROF_PMU_NMI;

	if (needed && !cpu_state->acquired_counters) {
		cpu_state->acquired_counters = kprof_pmu.usable;
		cpu_state->saved_state =
			kprof_pmu.driver->acquire_counters(cpu_state->acquired_counters);
		cpu_state->route = route;
		kprof_compiler_barrier();
		kprof_store_relaxed(&cpu_state->handle_interrupt,
				    kprof_pmu.driver->handle_interrupt);
		kprof_port_pmu_route(route);
	} else if (!needed && cpu_state->acquired_counters) {
		/* First, or the handler would unmask the interrupt again. */
		kprof_store_relaxed(&cpu_state->handle_interrupt, NULL);
		kprof_compiler_barrier();
		kprof_port_pmu_route(KPROF_PMU_OFF);
		kprof_pmu.driver->release_counters(cpu_state->acquired_counters,
						   cpu_state->saved_state);
		cpu_state->acquired_counters = 0;
	}
}

static void pmu_update_cpu_event(struct pmu_cpu_event *hw, unsigned index,
				 const struct pmu_update *update)
{
	struct pmu_event *event = &kprof_pmu.events[index];

	if (update->opened & PMU_BIT(index))
		kprof_memset(hw, 0, sizeof(*hw));
	if (update->zeroed & PMU_BIT(index)) {
		hw->base = -(uint64_t)hw->value;
		hw->enabled = hw->running = 0;
		hw->baseline_count = hw->baseline_running = 0;
	}
	hw->event = (uint8_t)index;
	hw->number = event->number;
	hw->min_period = event->min_period;
	if (update->new_session || !hw->period)
		kprof_pmu_reset_period(hw);
	event->totals.count += hw->base + (uint64_t)hw->value;
	event->totals.enabled += hw->enabled;
	event->totals.running += hw->running;
	event->totals.throttle_count += hw->throttle_count;
}

/* Sets the event masks of `cpu`, and returns whether a started event needs a counter. */
static bool pmu_classify_events(struct pmu_cpu_state *cpu_state, unsigned cpu)
{
	uint32_t counters = 0;

	cpu_state->per_cpu_events = cpu_state->per_task_events = cpu_state->sampling = 0;
	KPROF_FOR_EACH_BIT (index, kprof_pmu.started) {
		const struct pmu_event *event = &kprof_pmu.events[index];

		if (!kprof_cpuset_has_cpu(&event->attr.cpus, cpu))
			continue;
		*(event->attr.pid ? &cpu_state->per_task_events : &cpu_state->per_cpu_events) |=
			PMU_BIT(index);
		if (kprof_pmu.session && kprof_is_sampling_event(&event->attr))
			cpu_state->sampling |= PMU_BIT(index);
		counters |= event->counters;
	}
	return counters != 0;
}

/*
 * The tick is needed to unthrottle and adjust sampling events, to multiplex, and to poll counters
 * that wrap with no interrupt.
 */
static bool pmu_needs_tick(const struct pmu_cpu_state *cpu_state)
{
	uint32_t started = cpu_state->per_cpu_events | cpu_state->per_task_events;
	struct pmu_assignment assignment;

	kprof_pmu_assign_events(&assignment, started, cpu_state);
	return cpu_state->acquired_counters &&
	       (cpu_state->sampling || assignment.assigned != started ||
		cpu_state->acquired_counters & kprof_pmu.hardware.polled_counters);
}

static void pmu_request_tick(struct pmu_cpu_state *cpu_state, bool needed)
{
	if (kprof_pmu.set_tick && needed != cpu_state->needs_tick)
		kprof_pmu.set_tick(needed);
	cpu_state->needs_tick = needed;
}

void kprof_pmu_tickless(void (*set_tick)(bool needed))
{
	kprof_pmu.set_tick = set_tick;
}

static void pmu_update_cpu_events(struct pmu_cpu_state *cpu_state, const struct pmu_update *update)
{
	KPROF_FOR_EACH_BIT (index, kprof_pmu.open)
		pmu_update_cpu_event(&cpu_state->cpu_events[index], index, update);
}

static void pmu_update_local_cpu(void *update)
{
	unsigned cpu = kprof_port_cpu();
	struct pmu_cpu_state *cpu_state = pmu_pages[cpu];
	struct kprof_context context;

	kprof_pmu_schedule_events(cpu_state, 0, 0);
	pmu_update_cpu_events(cpu_state, update);
	kprof_store_relaxed(&kprof_pmu.cpu_states[cpu], kprof_pmu.open ? cpu_state : NULL);
	/*
	 * With a different PMU type the events are never scheduled, so their running time stays 0.
	 */
	pmu_set_counters_acquired(cpu_state, pmu_classify_events(cpu_state, cpu) &&
						     kprof_pmu_is_local_cpu_compatible());
	pmu_request_tick(cpu_state, pmu_needs_tick(cpu_state));
	kprof_memset(&context, 0, sizeof(context));
	kprof_port_this_context(&context);
	kprof_pmu_schedule_events(cpu_state, kprof_pmu_get_active_events(cpu_state, context.task),
				  0);
}

static void pmu_update_all_cpus(struct pmu_update update)
{
	bool has_per_task_events = false;

	KPROF_FOR_EACH_BIT (index, kprof_pmu.open) {
		struct pmu_event *event = &kprof_pmu.events[index];

		kprof_memset(&event->totals, 0, sizeof(event->totals));
		has_per_task_events |= event->attr.pid && kprof_pmu.started & PMU_BIT(index);
	}
	/* The switch hook must be enabled before any CPU counts for a task. */
	if (has_per_task_events)
		kprof_set_switch_hook(KPROF_HOOK_COUNTERS, true);
	for (unsigned cpu = 0; cpu < CONFIG_KPROF_MAX_CPUS; cpu++) {
		if (!pmu_pages[cpu])
			continue;
		if (kprof_cpuset_has_cpu(&kprof_pmu.offline, cpu))
			pmu_update_cpu_events(pmu_pages[cpu], &update);
		else
			kprof_port_pmu_call(cpu, pmu_update_local_cpu, &update);
	}
	if (!has_per_task_events)
		kprof_set_switch_hook(KPROF_HOOK_COUNTERS, false);
}

static uint32_t pmu_get_sampling_events(uint32_t events)
{
	KPROF_FOR_EACH_BIT (index, events)
		if (!kprof_is_sampling_event(pmu_get_attr(index)))
			events &= ~PMU_BIT(index);
	return events;
}

static void pmu_release_numbers(uint32_t events)
{
	KPROF_FOR_EACH_BIT (index, pmu_get_sampling_events(events))
		kprof_event_release(kprof_pmu.events[index].number);
}

static int pmu_define_numbers(uint32_t events, bool irq, struct kprof_error *error)
{
	KPROF_FOR_EACH_BIT (index, pmu_get_sampling_events(events)) {
		struct pmu_event *event = &kprof_pmu.events[index];

		event->description.flags |= irq ? 0 : KPROF_EVENT_NMI;

		int number = kprof_define_sampling_event(&event->attr, &event->description, error);

		if (number < 0) {
			pmu_release_numbers(events & (PMU_BIT(index) - 1));
			return number;
		}
		event->number = (uint8_t)number;
	}
	return KPROF_OK;
}

static int pmu_prepare_events(uint32_t opened, bool irq, struct kprof_error *error)
{
	int status = kprof_attach_events(KPROF_CLASS_PMU, pmu_get_attr, opened, error);

	KPROF_FOR_EACH_BIT (index, opened)
		if (status == KPROF_OK && kprof_pmu.events[index].counters)
			status = kprof_pmu_verify_counters(error);
	if (status == KPROF_OK)
		status = pmu_allocate_pages(error);
	return status < 0 ? status : pmu_define_numbers(opened, irq, error);
}

struct pmu_config kprof_pmu_get_config(void)
{
	return (struct pmu_config){kprof_pmu.open, kprof_pmu.started, 0, NULL, kprof_pmu.irq};
}

int kprof_pmu_commit_config(const struct pmu_config *config, struct kprof_error *error)
{
	uint32_t opened = config->open & ~kprof_pmu.open, closed = kprof_pmu.open & ~config->open;
	int status = opened ? pmu_prepare_events(opened, config->irq, error) : KPROF_OK;

	if (status == KPROF_OK) {
		kprof_pmu.irq = config->irq;
		kprof_pmu.open = config->open;
		kprof_pmu.started = config->started & config->open;
		KPROF_FOR_EACH_BIT (index, config->written)
			kprof_pmu.events[index].initial_count = config->values[index];
		if (kprof_pmu.open | closed)
			pmu_update_all_cpus((struct pmu_update){opened, config->written, false});
		pmu_release_numbers(closed);
	}
	if (!kprof_pmu.open)
		pmu_free_pages();
	return status;
}

static void pmu_stop_local_cpu(void *cpu_state)
{
	kprof_pmu_schedule_events(cpu_state, 0, 0);
	kprof_store_relaxed(&kprof_pmu.cpu_states[kprof_port_cpu()], NULL);
	pmu_set_counters_acquired(cpu_state, false);
	pmu_request_tick(cpu_state, false);
}

void kprof_pmu_set_cpu_online(unsigned cpu, bool online)
{
	kprof_cpuset_assign_cpu(&kprof_pmu.offline, cpu, !online);
	if (!online && pmu_pages[cpu])
		kprof_port_pmu_call(cpu, pmu_stop_local_cpu, pmu_pages[cpu]);
	/* If the allocation fails, it is retried when the next event is opened. */
	if (online && kprof_pmu.open) {
		pmu_allocate_pages(NULL);
		pmu_update_all_cpus((struct pmu_update){0, 0, false});
	}
}

bool kprof_pmu_has_sampling_events(void)
{
	return pmu_get_sampling_events(kprof_pmu.open) != 0;
}

void kprof_pmu_set_session_running(bool running)
{
	kprof_pmu.session = running;
	if (kprof_pmu_has_sampling_events())
		pmu_update_all_cpus((struct pmu_update){0, 0, running});
}
