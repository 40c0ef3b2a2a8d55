/*
 * A workload with a known callchain, for `kprof2perf --check`: see docs/port-check.md. One thread
 * at a time runs it, without the lock, and with interrupts enabled.
 */
#ifndef KPROF_SELFTEST_WORKLOAD_H
#define KPROF_SELFTEST_WORKLOAD_H

#include <kprof/format.h>
#include <kprof/kprof.h>

struct kprof_selftest_workload {
	void (*yield)(void);		    /* may be NULL */
	struct kprof_software_event *event; /* emitted once per round; may be NULL */
	uint64_t round_time;		    /* in clock ticks; set by the dry run */
};

/*
 * With the timers enabled and no session. Runs the workload until enough ticks have interrupted it,
 * and fills in `results`, indexed by enum kprof_check_field, from those ticks and the clock.
 * `start_time` is the clock's value at the start of the check.
 */
void kprof_dry_run_selftest(struct kprof_selftest_workload *work, uint64_t start_time,
			    uint64_t *results);

/* During a session. Runs the workload for as long as the dry run did. */
void kprof_known_run(struct kprof_selftest_workload *work);

/* Atomic context. Handles a tick outside a session. */
void kprof_handle_selftest_tick(const struct kprof_context *context);

#endif
