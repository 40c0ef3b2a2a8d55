/* The kernel's software events, and the macro that emits one. */
#ifndef EVENTS_H
#define EVENTS_H

enum kernel_event {
	EVENT_FAULTS,
	EVENT_SWITCHES,
	EVENT_MIGRATIONS,
	EVENT_SYSCALLS,
	EVENT_SYSCALL_TIME,
	EVENT_USER_TIME,
	EVENT_LOCK_WAIT,
	EVENT_KMALLOC,
	KERNEL_EVENTS,
};

extern struct kprof_software_event kernel_events[KERNEL_EVENTS];
/* True if EVENT_SWITCHES or EVENT_MIGRATIONS is open. Guarded by scheduler_lock. */
extern bool switch_events_open;

#define IS_EVENT_OPEN(event)                                                                       \
	(IS_ENABLED(CONFIG_KPROF_EVENTS) && kprof_is_watched(&kernel_events[event]))
#define EMIT_EVENT(event, weight, tag)                                                             \
	CALL_IF_ENABLED(CONFIG_KPROF_EVENTS,                                                       \
			kprof_report(&kernel_events[event], weight, (uintptr_t)(tag)))

#endif
