/* The declared software events, and the opening and closing of counters. Under the lock. */
#ifndef KPROF_SOFTWARE_EVENTS_H
#define KPROF_SOFTWARE_EVENTS_H

#include "../source/swevent.h"

/* The head of a list, in the order of declaration. */
extern struct kprof_software_event *kprof_software_events;

/* Ignores letter case, and treats `_` as `-`. The error suggests a similar name. */
int kprof_find_software_event(const char *name, size_t length, struct kprof_software_event **found,
			      struct kprof_error *error);

/* Opens a counter with the `event` and `attr` of `config`. Returns its index, or an error. */
int kprof_swevent_open_counter(const struct kprof_swevent_counter *config,
			       struct kprof_error *error);
void kprof_swevent_close_counter(unsigned index);

#endif
