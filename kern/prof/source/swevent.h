/*
 * Software event counters. Each one counts one event, and may also sample it. swevent.c updates
 * them from any context; session/software_events.c opens and closes them.
 */
#ifndef KPROF_SWEVENT_H
#define KPROF_SWEVENT_H

#include "../../event/inherit.h"
#include "../core/cpu.h"
#include "stratified_sampling.h"

_Static_assert(CONFIG_KPROF_WATCHES >= 1 && CONFIG_KPROF_WATCHES <= 29,
	       "CONFIG_KPROF_WATCHES is from 1 to 29");

/* Constant while the counter's bit is set in event->watches. */
struct kprof_swevent_counter {
	struct kprof_software_event *event; /* NULL if this entry is free */
	struct kprof_event_attr attr;
	unsigned number;	   /* in the table of events; 0 if it only counts */
	uint64_t ticks_per_sample; /* with a frequency */
	uint64_t opened, stopped;  /* times; `stopped` is valid only after a stop */
};

extern struct kprof_swevent_counter kprof_swevent_counters[CONFIG_KPROF_WATCHES];

static inline struct kprof_event_attr *kprof_swevent_get_attr(unsigned index)
{
	return &kprof_swevent_counters[index].attr;
}

/* All of these are called under the lock. */

/* Starts an initialized counter from 0. */
void kprof_swevent_start_counter(unsigned index);
/* Returns once no CPU is using the counter. The count is retained. */
void kprof_swevent_stop_counter(unsigned index);
bool kprof_swevent_is_started(unsigned index);
uint64_t kprof_swevent_read_count(unsigned index);

bool kprof_swevent_has_sampling_counters(void);
/* After a session has begun, and before it ends. */
void kprof_swevent_set_session_running(bool running);

#endif
