/* The task filter and off-CPU sampling. Under the lock. */
#ifndef KPROF_TASKS_H
#define KPROF_TASKS_H

#include <kprof/kprof.h>

#include "../core/settings.h"

/*
 * Finds the threads of `task_filter`, or its processes and their descendants, using one page. With
 * `apply`, only they are sampled from now on; an empty filter selects every task.
 */
int kprof_apply_task_filter(const struct kprof_task_filter *task_filter, bool apply,
			    struct kprof_error *error);

/* During a session. The second also records the unfinished off-CPU intervals. */
void kprof_start_offcpu_sampling(void);
void kprof_stop_offcpu_sampling(void);

#endif
