/* The software events that /prof/events declares. A kernel without that file has none. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <kprof/kprof.h>

#include "prof.h"

int get_software_events_fd(void)
{
	static int fd = -1;

	return fd >= 0 ? fd : (fd = open(EVENTS_FILE, O_RDWR | O_CLOEXEC));
}

static struct software_event *read_declarations(void)
{
	char *text = get_software_events_fd() < 0 ? "" : read_text(get_software_events_fd());
	struct software_event *events = calloc(KPROF_SOFTWARE_EVENTS_MAX + 1, sizeof(*events));
	char *line;

	if (!events)
		exit_with_error("out of memory");
	for (size_t i = 0; i < KPROF_SOFTWARE_EVENTS_MAX && !strncmp(text, "event ", 6); i++) {
		line = strsep(&text, "\n");
		events[i].name = line + strlen("event ");
		events[i].description = strstr(line, " about ") + strlen(" about ");
		events[i].unit = strstr(line, " unit ") + strlen(" unit ");
		*strstr(events[i].unit, " tag ") = 0;
		*strchr(events[i].name, ' ') = 0;
	}
	return events;
}

const struct software_event *get_software_events(void)
{
	static struct software_event *events;

	return events ? events : (events = read_declarations());
}

const struct software_event *find_software_event(const char *name)
{
	/* perf's short names. */
	static const char *const aliases[][2] = {
		{"faults", "page-faults"},
		{"cs", "context-switches"},
		{"migrations", "cpu-migrations"},
	};

	for (const struct software_event *event = get_software_events(); event->name; event++)
		if (is_same_name(name, event->name))
			return event;
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
		for (const struct software_event *event = get_software_events(); event->name;
		     event++)
			if (!strcasecmp(name, aliases[i][0]) && !strcmp(event->name, aliases[i][1]))
				return event;
	return NULL;
}
