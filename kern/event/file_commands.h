/* The syntax and the ownership rules that /prof/counters and /prof/events share. Under the lock. */
#ifndef KPROF_EVENT_FILE_COMMANDS_H
#define KPROF_EVENT_FILE_COMMANDS_H

#include "../lib/parse.h"
#include "attributes.h"

/* The options that kprof_parse_event_option() accepts. */
#define KPROF_EVENT_OPTIONS "period|frequency|cpu|pid|owned"

struct kprof_event_limits {
	uint32_t max_period, max_frequency;
};

/* Parses `all`, or a list such as 0,2-3. */
int kprof_parse_cpu_list(struct kprof_token list, struct kprof_cpuset *cpus,
			 struct kprof_error *error);

/* Removes the modifier from a *name such as `cycles:u`, and stores it in `attr`. */
int kprof_parse_event_modifier(struct kprof_token *name, struct kprof_event_attr *attr,
			       struct kprof_error *error);

/* Stores `option` in `attr`, and consumes its value from *command. `owned` sets `file` as the
 * owner. */
int kprof_parse_event_option(struct kprof_token option, struct kprof_token *command,
			     struct kprof_event_limits limits, const void *file,
			     struct kprof_event_attr *attr, struct kprof_error *error);

/* Returns the subset of `events` that belongs to `owner`. */
uint32_t kprof_get_owned_events(kprof_attr_getter *get_attr, uint32_t events, const void *owner);

/* Returns the subset that `file` may control: its own events or, if it has none, the unowned ones.
 */
uint32_t kprof_get_accessible_events(kprof_attr_getter *get_attr, uint32_t events,
				     const void *file);

#endif
