/* Attaches per-task events to the threads of their processes: see inherit.h. */
#include "inherit.h"

#include <kprof/port.h>

#include "../lib/printf.h"

#if KPROF_DEFINES_EVENTS

struct event_attachment {
	enum kprof_event_class event_class;
	kprof_attr_getter *get_attr;
	uint32_t generation;
	uint32_t per_task_events, attached_events;
};

/* Also clears the stale bits, which the new generation would make valid. */
static void attach_events_to_task(struct kprof_task *task, uint32_t parent_pid,
				  struct kprof_context *offcpu_context, void *argument)
{
	struct event_attachment *attachment = argument;
	enum kprof_event_class event_class = attachment->event_class;
	uint32_t mask =
		kprof_get_attached_events(task, event_class, attachment->get_attr, UINT32_MAX);

	(void)parent_pid, (void)offcpu_context;
	KPROF_FOR_EACH_BIT (index, attachment->per_task_events)
		if (attachment->get_attr(index)->pid == task->pid)
			mask |= (uint32_t)1 << index;
	attachment->attached_events |= mask;
	kprof_store_relaxed(KPROF_GET_TASK_MASK(task, event_class), mask);
	kprof_store_release(KPROF_GET_TASK_GENERATION(task, event_class), attachment->generation);
}

int kprof_attach_events(enum kprof_event_class event_class, kprof_attr_getter *get_attr,
			uint32_t new_events, struct kprof_error *error)
{
	static uint32_t generations[KPROF_CLASS_COUNT];
	struct event_attachment attachment = {event_class, get_attr, ++generations[event_class], 0,
					      0};

	KPROF_FOR_EACH_BIT (index, new_events) {
		get_attr(index)->generation = attachment.generation;
		if (get_attr(index)->pid)
			attachment.per_task_events |= (uint32_t)1 << index;
	}
	if (!KPROF_IS_ENABLED(TASKS) || !attachment.per_task_events)
		return KPROF_OK;
	kprof_port_each_task(attach_events_to_task, &attachment);

	uint32_t unattached = attachment.per_task_events & ~attachment.attached_events;

	if (!unattached)
		return KPROF_OK;
	return kprof_set_error(error, KPROF_NOT_FOUND, "no process has pid %u",
			       (unsigned)get_attr(kprof_find_first_bit(unattached))->pid);
}

#endif
