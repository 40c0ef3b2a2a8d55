/* Opens, reads and closes events: PMU events in /prof/counters, software events in /prof/events. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "prof.h"

#define KERNEL_NAME_MAX 63

static bool has_open_software_events;

/* A group member inherits `cpu_list`, `pid` and the owner from its leader. */
static void append_open_command(struct string_buffer *buffer, const struct event *event,
				bool is_member, const char *cpu_list, pid_t pid)
{
	const char *suffix = get_mode_suffix(event->modes);

	append_format(buffer, "%s %s%s", is_member ? "join" : "open",
		      event->software ? event->software->name : event->kernel_name,
		      get_mode_suffix(event->counted_modes));
	if (!event->software && strcmp(event->name, event->kernel_name) != 0)
		append_format(buffer, " name %.*s%s", KERNEL_NAME_MAX - (int)strlen(suffix),
			      event->name, suffix);
	if (event->period)
		append_format(buffer, " period %" PRIu64, event->period);
	if (event->frequency)
		append_format(buffer, " frequency %" PRIu64, event->frequency);
	if (!is_member && cpu_list)
		append_format(buffer, " cpu %s", cpu_list);
	if (!is_member && pid)
		append_format(buffer, " pid %d", (int)pid);
	append_format(buffer, is_member ? "\n" : event->software ? " owned\n" : " owned stopped\n");
}

/* If one member of a group is unsupported, no member of that group is opened. */
void start_events(int counters_fd, struct event_list *list, const char *cpu_list, pid_t pid)
{
	struct event *events = list->events;
	struct string_buffer pmu_commands = {0}, software_commands = {0};

	for (size_t first = 0, end; first < list->count; first = end) {
		bool is_supported = !events[first].unsupported_reason, has_leader = false;

		for (end = first + 1; end < list->count && events[end].is_group_member; end++)
			is_supported &= !events[end].unsupported_reason;
		for (size_t i = first; is_supported && i < end; i++) {
			bool is_pmu = !events[i].software;

			events[i].opened = true;
			append_open_command(is_pmu ? &pmu_commands : &software_commands, &events[i],
					    is_pmu && has_leader, cpu_list, pid);
			has_leader |= is_pmu;
		}
	}
	has_open_software_events = software_commands.length;
	if (has_open_software_events)
		send_commands(get_software_events_fd(), software_commands.text);
	if (pmu_commands.length) {
		append_format(&pmu_commands, "start all\n");
		send_commands(counters_fd, pmu_commands.text);
	}
}

void close_software_events(void)
{
	/* On a file that owns no event, this command would close the unowned events. */
	if (has_open_software_events)
		send_commands(get_software_events_fd(), "close all");
	has_open_software_events = false;
}

/* Returns the number after `key` in a line of key-value pairs, or 0. A value may equal a key. */
static uint64_t parse_line_field(const char *line, const char *key)
{
	size_t length = strlen(key);

	for (bool is_key = true; *line && *line != '\n'; is_key = !is_key) {
		if (is_key && !strncmp(line, key, length) && line[length] == ' ')
			return strtoull(line + length, NULL, 10);
		line += strcspn(line, " \n");
		line += *line == ' ';
	}
	return 0;
}

/* Reads the opened events of one class. Its file has a line for each, in the order of `list`. */
static void read_event_class(int fd, bool is_software, const struct event_list *list,
			     const char *command, struct counter_value *values)
{
	char *text = NULL;
	const char *line = NULL;

	for (size_t i = 0; i < list->count; i++) {
		if (!list->events[i].opened || (list->events[i].software != NULL) != is_software)
			continue;
		if (!text) {
			send_commands(fd, command);
			line = text = read_text(fd);
		}
		line = strstr(line, is_software ? "\nwatch " : "\nevent ");
		if (!line)
			exit_with_error("%s has no line for event '%s'",
					is_software ? EVENTS_FILE : COUNTERS, list->events[i].name);
		line++;
		/* A software event is never multiplexed, so it runs whenever it is enabled. */
		values[i] = (struct counter_value){
			parse_line_field(line, "count"), parse_line_field(line, "enabled"),
			parse_line_field(line, is_software ? "enabled" : "running"),
			parse_line_field(line, "throttled")};
	}
	free(text);
}

void read_events(int counters_fd, const struct event_list *list, const char *command,
		 struct counter_value *values)
{
	memset(values, 0, list->count * sizeof(*values));
	read_event_class(counters_fd, false, list, command, values);
	if (has_open_software_events)
		read_event_class(get_software_events_fd(), true, list, command, values);
}

uint64_t get_scaled_count(const struct counter_value *value)
{
	if (!value->running)
		return 0;
	return (uint64_t)((unsigned __int128)value->count * value->enabled / value->running);
}
