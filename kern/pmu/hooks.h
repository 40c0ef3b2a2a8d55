/* The PMU functions that the rest of the profiler calls, only with CONFIG_KPROF_PMU. */
#ifndef KPROF_PMU_HOOKS_H
#define KPROF_PMU_HOOKS_H

#include <kprof/kprof.h>

/* The maximum `frequency` of a sampling event, in Hz. */
unsigned kprof_pmu_get_max_frequency(void);

/* Under the lock. While a sampling event is open, a plain `start` leaves the timers off. */
bool kprof_pmu_has_sampling_events(void);
/* Under the lock, after a session has begun and before it ends. */
void kprof_pmu_set_session_running(bool running);

/*
 * Under the lock, while `cpu` responds to kprof_port_pmu_call(): after it has come online, or
 * before it goes offline. Its counts stay in the totals, and its PMU state is restored.
 */
void kprof_pmu_set_cpu_online(unsigned cpu, bool online);

/* Atomic context, while KPROF_HOOK_COUNTERS is set. */
void kprof_pmu_switch_task(struct kprof_task *previous, struct kprof_task *next);
/* Any context. Makes `task` inherit the PMU events of `parent`, which may be NULL. */
void kprof_pmu_task_init(struct kprof_task *task, const struct kprof_task *parent);

#endif
