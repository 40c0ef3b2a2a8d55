/*
 * PMU events, and their per-CPU state.
 *
 * Events change only under the profiler's lock, and a CPU applies a change in a cross-CPU call. The
 * fields that a CPU reads are constant while it uses the event. A CPU's state is accessed by that
 * CPU alone: with interrupts disabled, or in the overflow handler, which accesses only
 * `live_counters`. Other code removes a counter from that mask before accessing it.
 *
 * A per-task event has one bit of state in each task. Each CPU counts while it runs a task with
 * that bit, and the total is the sum over the CPUs.
 */
#ifndef KPROF_PMU_STATE_H
#define KPROF_PMU_STATE_H

#include "../event/inherit.h"
#include "../lib/printf.h"
#include "../prof/core/events.h"
#include "../prof/core/jitter.h"
#include "../prof/core/lock.h"
#include "../prof/core/state.h"
#include "../prof/sample/sample.h"
#include "driver.h"
#include "hooks.h"

#define PMU_MAX_EVENTS 32
#define PMU_NONE 0xff
#define PMU_PERIOD_MAX 1000000000u /* with jitter, it stays below 2^31 */

enum pmu_perf_type {
	PMU_PERF_HARDWARE = 0,
	PMU_PERF_SOFTWARE = 1,
	PMU_PERF_RAW = 4,
};

/* Times are in clock ticks. */
struct pmu_totals {
	uint64_t count, enabled, running;
	uint32_t throttle_count;
};

struct pmu_event {
	struct kprof_event_attr attr;
	struct kprof_event description;
	uint64_t code;
	uint32_t counters; /* those that can count it; 0 for task-clock, which needs none */
	uint32_t group;	   /* mask of the group's members, including this event */
	uint8_t number;	   /* in the dump, if it is a sampling event */
	uint8_t min_period;
	const char *unsupported_reason; /* why `counters` is empty; may be NULL */
	uint64_t initial_count;
	struct pmu_totals totals;
};

/* The state of one event on one CPU (perf: hw_perf_event). */
struct pmu_cpu_event {
	uint64_t base;	   /* the count is base + value */
	uint64_t interval; /* the weight of the next sample */
	int64_t value;	   /* relative to the overflow; valid while it is on no counter */
	uint32_t period, random;
	uint32_t samples_left; /* samples until the next adjustment; 0 while it only counts */
	uint8_t batch_size;    /* samples between two adjustments */
	uint8_t event, number, min_period;
	uint8_t counter, aux_counter;
	bool throttled;
	uint32_t throttle_count;
	uint32_t cost, previous_cost; /* clock ticks that the last two timed samples took */
	/* While the event is enabled or running, the total is the field plus the clock. */
	uint64_t enabled, running;
	/* time of the last adjustment or, if throttled, when throttling ends */
	uint64_t adjusted_at;
	uint64_t baseline_count, baseline_running; /* at the last period change */
};

struct pmu_cpu_state {
	bool (*handle_interrupt)(struct kprof_context *context, struct pmu_cpu_state *cpu_state);
	uint32_t live_counters;
	/* Event masks. */
	uint32_t per_cpu_events, per_task_events; /* started on this CPU */
	uint32_t sampling;			  /* those of them that the session samples */
	uint32_t requested, assigned;
	uint8_t rotation_start; /* the index at which counter assignment starts */
	bool needs_tick;
	enum kprof_pmu_route route;
	uint32_t acquired_counters;
	uint64_t saved_state;
	struct pmu_cpu_event *counter_events[PMU_MAX_COUNTERS];
	struct pmu_cpu_event cpu_events[PMU_MAX_EVENTS];
};

_Static_assert(sizeof(struct pmu_cpu_state) <= KPROF_PAGE_SIZE,
	       "struct pmu_cpu_state exceeds KPROF_PAGE_SIZE");

struct pmu_type {
	char text[80];
};

struct pmu_state {
	struct pmu_cpu_state *cpu_states[CONFIG_KPROF_MAX_CPUS]; /* NULL while no event is open */
	/* An overflow that has been handled may still send this CPU an NMI. */
	bool nmi_expected[CONFIG_KPROF_MAX_CPUS];
	/* With late NMIs: any number of them may arrive until this time. */
	uint64_t nmi_deadline[CONFIG_KPROF_MAX_CPUS];

	struct kprof_cpuset offline;
	void (*set_tick)(bool needed); /* NULL if the kernel always ticks */

	const struct pmu_driver *driver; /* NULL until it is first needed */
	struct pmu_hardware hardware;
	const char *probe_error; /* why there are no counters, if there are none */
	unsigned probed_cpu;
	struct pmu_type type;
	struct kprof_cpuset checked_cpus, incompatible_cpus;
	bool emulated, verified;
	uint32_t min_interval;	  /* clock ticks between two samples */
	uint64_t max_nmi_latency; /* clock ticks from an overflow to its last late NMI */

	/* Counter masks. */
	uint32_t reserved, in_use_counters, user_programmed, usable;
	const char *owners[PMU_MAX_COUNTERS];

	bool session, irq;
	uint32_t open, started;
	struct pmu_event events[PMU_MAX_EVENTS];
};

extern struct pmu_state kprof_pmu;

static inline struct kprof_event_attr *pmu_get_attr(unsigned index)
{
	return &kprof_pmu.events[index].attr;
}

#define PMU_NOT_PRESENT "this processor has no PMU"

/* ---- probe.c: under the lock ---- */

/* Selects the driver at the first call. */
void kprof_pmu_probe_driver(void);
/* Within kprof_port_pmu_call(). Returns whether this CPU has the PMU type that was probed. */
bool kprof_pmu_is_local_cpu_compatible(void);
/* Runs `function` on one CPU that has the probed PMU type. */
void kprof_pmu_call_on_any_cpu(void (*function)(void *argument), void *argument);
void kprof_pmu_get_type(unsigned cpu, struct pmu_type *type);
/* After a scan. Fails, naming both types, if one of `cpus` has a different PMU type. */
int kprof_pmu_check_compatible_cpus(const struct kprof_cpuset *cpus, struct kprof_error *error);

/* ---- reservation.c: under the lock ---- */

/* Finds the counters that others use. While events are open, the previous result stays. */
void kprof_pmu_scan_counters_in_use(void);
/* Checks that a counter retains a value, which a hypervisor's may not. */
int kprof_pmu_verify_counters(struct kprof_error *error);
/* Returns the name of the owner of `counter`, or NULL. */
const char *kprof_pmu_get_counter_owner(unsigned counter);
/* Fails, naming the owner, if an event is open or one of `counters` is in use. */
int kprof_pmu_check_counters_free(uint32_t counters, uint32_t ignored, struct kprof_error *error);

/* ---- parse.c: under the lock ---- */

const char *kprof_pmu_get_generic_name(enum pmu_generic generic);
/* Sets the name, flags, code and counters of a zeroed `event` from a token such as `cycles:u`. */
int kprof_pmu_parse_event(struct kprof_token token, struct pmu_event *event,
			  struct kprof_error *error);
/* Call it again once the period is known: sampling may restrict the counters. */
int kprof_pmu_find_counters(struct pmu_event *event, struct kprof_error *error);
int kprof_pmu_parse_name(struct kprof_token token, struct pmu_event *event,
			 struct kprof_error *error);

/* ---- events.c: under the lock ---- */

/* The requested state. New events are already initialized in free entries of the table. */
struct pmu_config {
	uint32_t open, started;
	uint32_t written; /* events whose count is set to their element of `values` */
	const uint64_t *values;
	bool irq;
};

/* Returns a configuration that changes nothing. */
struct pmu_config kprof_pmu_get_config(void);
/* Applies all of `config` and updates the totals of every event, or fails with no effect. */
int kprof_pmu_commit_config(const struct pmu_config *config, struct kprof_error *error);

/* ---- format_status.c: under the lock ---- */

void kprof_pmu_show_status(struct kprof_text *out, uint32_t events);

/* ---- assign.c ---- */

struct pmu_assignment {
	uint32_t assigned; /* events */
	uint32_t free;	   /* counters */
	uint8_t counter[PMU_MAX_EVENTS], aux_counter[PMU_MAX_EVENTS];
};

/* Assigns counters to all of `group`, or leaves both masks unchanged. `cpu_state` may be NULL. */
bool kprof_pmu_assign_group(struct pmu_assignment *assignment, uint32_t group,
			    const struct pmu_cpu_state *cpu_state);
void kprof_pmu_assign_events(struct pmu_assignment *assignment, uint32_t requested,
			     const struct pmu_cpu_state *cpu_state);

/* ---- schedule.c: with interrupts disabled ---- */

/* Runs as many of `requested` as fit. One that keeps its counter continues, unless in `restart`. */
void kprof_pmu_schedule_events(struct pmu_cpu_state *cpu_state, uint32_t requested,
			       uint32_t restart);

/* Returns the started events that count while this CPU runs `task`, which may be NULL. */
uint32_t kprof_pmu_get_active_events(const struct pmu_cpu_state *cpu_state,
				     const struct kprof_task *task);

/* Atomic context. Returns NULL while no event is open. */
KPROF_HOT struct pmu_cpu_state *pmu_get_local_state(void)
{
	unsigned cpu = kprof_port_cpu();

	return KPROF_LIKELY(cpu < CONFIG_KPROF_MAX_CPUS) ? kprof_pmu.cpu_states[cpu] : NULL;
}

/* ---- overflow.c: atomic context ---- */

/* Writes hw->value to the counter, after extending an interval that is below min_period. */
void kprof_pmu_load_counter(struct pmu_cpu_event *hw);
/* Clears the overflow status of `counters`, takes their samples and reloads them. */
void kprof_pmu_handle_overflows(struct kprof_context *context, struct pmu_cpu_state *cpu_state,
				uint32_t counters);
/* Call it after handling an overflow. `is_nmi_pending`: its own NMI may still arrive. */
void kprof_pmu_expect_nmis(const struct pmu_cpu_state *cpu_state, bool is_nmi_pending);
/* Returns true if an NMI was expected for an overflow that has been handled. */
bool kprof_pmu_consume_expected_nmi(void);

/* ---- period.c: atomic context, with exclusive access to `hw` ---- */

#define PMU_MAX_INTERVAL 0x7fffffff

static inline void pmu_set_value(struct pmu_cpu_event *hw, int64_t value)
{
	hw->base += (uint64_t)(hw->value - value);
	hw->value = value;
}

/* Ends the interval `remaining` events from now. The sample's weight is the whole interval. */
static inline void pmu_set_remaining_interval(struct pmu_cpu_event *hw, int64_t remaining)
{
	hw->interval += (uint64_t)(hw->value + remaining);
	pmu_set_value(hw, -remaining);
}

/* Reseeds the jitter, and restores the initial period. */
void kprof_pmu_reset_period(struct pmu_cpu_event *hw);
/* Makes hw->value negative before the event is scheduled in. */
void kprof_pmu_start_period(struct pmu_cpu_event *hw, bool sampling, uint64_t now);
/* When samples_left reaches 0: adjusts the period, and starts a new batch or throttles. */
void kprof_pmu_adjust_period(struct pmu_cpu_event *hw, unsigned sampler_count, uint64_t now);
/* Returns whether a running event should be restarted. The result is only a hint. */
bool kprof_pmu_needs_restart(const struct pmu_cpu_event *hw, uint64_t now);

#endif
