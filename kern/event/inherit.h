/*
 * Per-task events. For each class, a task has a mask of the events that are attached to it, and a
 * child inherits the mask of its parent.
 *
 * A task that is being created is on no list, so it can keep the bit of an event that has been
 * closed. That bit is stale if the task's generation is older than that of the entry's new event.
 */
#ifndef KPROF_EVENT_INHERIT_H
#define KPROF_EVENT_INHERIT_H

#include "../lib/atomic.h"
#include "../lib/compiler.h"
#include "attributes.h"

enum kprof_event_class {
	KPROF_CLASS_PMU,
	KPROF_CLASS_SOFTWARE,
	KPROF_CLASS_COUNT,
};

/* Macros, so that the pointer is const if `task` is. */
#define KPROF_GET_TASK_MASK(task, event_class)                                                     \
	((event_class) == KPROF_CLASS_PMU ? &(task)->counters : &(task)->watches)
#define KPROF_GET_TASK_GENERATION(task, event_class)                                               \
	((event_class) == KPROF_CLASS_PMU ? &(task)->counters_stamp : &(task)->watches_stamp)

/* Acquire: pairs with the release in attach_events_to_task(); the mask is at least this new. */
KPROF_HOT uint32_t kprof_load_task_generation(const struct kprof_task *task,
					      enum kprof_event_class event_class)
{
	return kprof_load_acquire(KPROF_GET_TASK_GENERATION(task, event_class));
}

/* Any context. Returns whether entry `index`, which has `attr`, is attached to `task`. */
KPROF_HOT bool kprof_task_has_event(const struct kprof_task *task,
				    enum kprof_event_class event_class, unsigned index,
				    const struct kprof_event_attr *attr)
{
	return task &&
	       (int32_t)(kprof_load_task_generation(task, event_class) - attr->generation) >= 0 &&
	       kprof_load_relaxed(KPROF_GET_TASK_MASK(task, event_class)) >> index & 1;
}

/* Any context. Returns the subset of `events` that is attached to `task`, which may be NULL. */
KPROF_HOT uint32_t kprof_get_attached_events(const struct kprof_task *task,
					     enum kprof_event_class event_class,
					     kprof_attr_getter *get_attr, uint32_t events)
{
	events &= task ? kprof_load_relaxed(KPROF_GET_TASK_MASK(task, event_class)) : 0;
	KPROF_FOR_EACH_BIT (index, events)
		if (!kprof_task_has_event(task, event_class, index, get_attr(index)))
			events &= ~((uint32_t)1 << index);
	return events;
}

/* Any context, before `task` first runs. `parent` may be NULL. */
static inline void kprof_inherit_events(struct kprof_task *task, const struct kprof_task *parent,
					enum kprof_event_class event_class)
{
	*KPROF_GET_TASK_GENERATION(task, event_class) =
		parent ? kprof_load_task_generation(parent, event_class) : 0;
	*KPROF_GET_TASK_MASK(task, event_class) =
		parent ? kprof_load_relaxed(KPROF_GET_TASK_MASK(parent, event_class)) : 0;
}

/*
 * Under the lock. Assigns a generation to `new_events`, and attaches each one that has a pid to the
 * threads of that process. Fails if such a process does not exist.
 */
int kprof_attach_events(enum kprof_event_class event_class, kprof_attr_getter *get_attr,
			uint32_t new_events, struct kprof_error *error);

#endif
