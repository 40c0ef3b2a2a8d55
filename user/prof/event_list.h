/* Parses the argument of -e, and suggests similar names. Uses neither the kernel nor libpfm4. */
#ifndef PROF_EVENT_LIST_H
#define PROF_EVENT_LIST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EVENTS_MAX 32
#define EVENT_TEXT_MAX 200
#define MAX_SUGGESTIONS 3

enum event_mode {
	MODE_USER = 1,
	MODE_KERNEL = 2,
	MODE_BOTH = 3,
};

struct event {
	char name[EVENT_TEXT_MAX + 1]; /* without :u and :k */
	unsigned modes;		       /* 0 if there is no modifier */
	bool is_group_member;	       /* of the previous event's group */
	uint64_t period, frequency;
	/* From resolve_event(). */
	char kernel_name[32];
	unsigned counted_modes;
	const char *unsupported_reason;	       /* why it is not supported, or NULL */
	const struct software_event *software; /* NULL for a PMU event */
	bool opened;			       /* by start_events() */
};

struct event_list {
	struct event events[EVENTS_MAX];
	size_t count;
};

/* Appends the events of `text`, such as `a,{b,c}:u,d/period=9/`. Returns NULL, or an error text. */
const char *parse_event_list(struct event_list *list, const char *text);
/* "", ":u" or ":k". */
const char *get_mode_suffix(unsigned modes);
bool is_clock_event(const struct event *event);
/* Ignores letter case, and treats `_` as `-`. */
bool is_same_name(const char *a, const char *b);

/* Zero it and add every valid name; `names` then holds the most similar ones, followed by NULLs. */
struct name_suggestions {
	const char *names[MAX_SUGGESTIONS];
	size_t distances[MAX_SUGGESTIONS];
};

void add_name_candidate(struct name_suggestions *suggestions, const char *input,
			const char *candidate);

#endif
