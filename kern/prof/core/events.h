/*
 * The event table, indexed by the event number of a sample. Under the lock, unless stated
 * otherwise. dump/metadata.c writes the table into the dump.
 */
#ifndef KPROF_EVENTS_H
#define KPROF_EVENTS_H

#include <kprof/format.h>
#include <kprof/kprof.h>

#include "../../lib/features.h"

#define KPROF_EVENT_NAME_MAX 63

/* As in perf_event_attr. */
#define KPROF_PERF_SOFTWARE 1
#define KPROF_PERF_CPU_CLOCK 0
#define KPROF_PERF_DUMMY 9

/* The table has only the entries that this configuration can use. */
#define KPROF_DEFINES_EVENTS (KPROF_IS_ENABLED(PMU) || KPROF_IS_ENABLED(EVENTS))
#define KPROF_EVENT_TABLE_SIZE                                                                     \
	(KPROF_IS_ENABLED(PMU)	    ? KPROF_MAX_EVENTS                                             \
	 : KPROF_IS_ENABLED(EVENTS) ? KPROF_EVENT_FIRST_COUNTER + CONFIG_KPROF_WATCHES             \
	 : KPROF_IS_ENABLED(TASKS) || KPROF_IS_ENABLED(FILES) ? KPROF_EVENT_FIRST_COUNTER          \
							      : 1)

struct kprof_event {
	char name[KPROF_DEFINES_EVENTS ? KPROF_EVENT_NAME_MAX + 1 : sizeof "offcpu-time"];
	uint32_t flags; /* enum kprof_event_flag */
	uint32_t perf_type;
	uint64_t perf_config;
	uint64_t period, frequency;
#ifdef CONFIG_KPROF_EVENTS
	const struct kprof_software_event *declaration;
#endif
};

/* Returns the event's software event declaration, or NULL if it has none. */
#ifdef CONFIG_KPROF_EVENTS
#define kprof_get_event_declaration(event) ((event)->declaration)
#else
#define kprof_get_event_declaration(event)                                                         \
	((void)(event), (const struct kprof_software_event *)NULL)
#endif

struct kprof_event_entry {
	struct kprof_event event;
	uint32_t reference_count;
	uint32_t throttle_count; /* incremented in any context */
	bool in_session;
};

extern struct kprof_event_entry kprof_event_table[KPROF_EVENT_TABLE_SIZE];
/* The session has an event that its dump does not yet describe. */
extern bool kprof_events_changed;

/* Removes the last session's events, except those with references. */
void kprof_events_reset(void);
/* Makes the running session describe the timer, offcpu-time or manual. */
void kprof_add_builtin_event(enum kprof_event_number number);

/* Returns the event number for the samples of `event`, or an error. */
int kprof_event_define(const struct kprof_event *event, struct kprof_error *error);
/* Call it when no CPU can sample the event. It stays in the running session's metadata. */
void kprof_event_release(unsigned number);
/* Atomic context. */
void kprof_event_count_throttle(unsigned number);

#endif
