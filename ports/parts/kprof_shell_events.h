/*
 * Opens the events of -e: software events with kprof_watch_open(), and PMU events through
 * /prof/counters. Only kprof_shell.c includes it.
 */
#ifndef KPROF_SHELL_EVENTS_H
#define KPROF_SHELL_EVENTS_H

#include "kprof_shell_options.h"

/* The events that one `start` or `stat` has opened. */
struct event_set {
	/* by index in options->events; negative if not a software event */
	int software_handles[MAX_EVENTS];
	size_t count;
	struct kprof_file *counters;
};

#ifdef CONFIG_KPROF_EVENTS
static int open_software_event(struct slice name, const struct kprof_watch_options *attributes)
{
	struct string_buffer terminated;

	init_buffer(&terminated, "");
	append_slice(&terminated, name);
	return kprof_watch_open(terminated.text, attributes, &shell_error);
}
#else
#define open_software_event(name, attributes)                                                      \
	((void)(attributes), set_error_with_token(KPROF_NOT_FOUND, "unknown event", name))
#define kprof_watch_read(watch) 0
#define kprof_watch_close(watch) ((void)0)
#endif

#ifdef CONFIG_KPROF_PMU
static int open_counter(struct event_set *event_set, struct slice name,
			const struct kprof_watch_options *attributes)
{
	unsigned access = KPROF_READ | KPROF_WRITE | KPROF_PRIVILEGED;
	int status = event_set->counters ? KPROF_OK
					 : kprof_file_open(&event_set->counters, "counters", access,
							   &shell_error);
	struct string_buffer command;

	if (status < 0)
		return status;
	init_buffer(&command, "open ");
	append_slice(&command, name);
	append_text(&command, " owned");
	if (attributes->period)
		append_number(&command, " period ", attributes->period);
	if (attributes->frequency)
		append_number(&command, " frequency ", attributes->frequency);
	if (attributes->pid)
		append_number(&command, " pid ", attributes->pid);
	return (int)kprof_file_write(event_set->counters, command.text, command.length,
				     &shell_error);
}

/* Prints the count in a line "event N name NAME count N enabled NS running NS ...". */
static void print_counter(struct slice line)
{
	struct slice words[10];
	struct string_buffer out;

	for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
		words[i] = consume_token(&line, ' ');
	if (!is_token(words[0], "event"))
		return;
	init_buffer(&out, "");
	append_slice(&out, words[3]);
	append_text(&out, " ");
	append_slice(&out, words[5]);
	if (words[7].length != words[9].length ||
	    __builtin_memcmp(words[7].data, words[9].data, words[7].length) != 0) {
		append_text(&out, " (counted for only ");
		append_slice(&out, words[9]);
		append_text(&out, " of ");
		append_slice(&out, words[7]);
		append_text(&out, " ns)");
	}
	print_buffer(&out);
}

static int print_counters(struct kprof_file *counters)
{
	long count = kprof_file_write(counters, "stop all", sizeof "stop all" - 1, &shell_error);
	struct string_buffer line;
	char byte;

	init_buffer(&line, "");
	while (count > 0 && (count = kprof_file_read(counters, &byte, 1, &shell_error)) > 0) {
		append_slice(&line, (struct slice){&byte, 1});
		if (byte == '\n') {
			print_counter((struct slice){line.text, line.length});
			line.length = 0;
		}
	}
	return (int)count;
}
#else
#define open_counter(event_set, name, attributes) KPROF_NOT_FOUND
#define print_counters(counters) KPROF_OK
#define kprof_file_close(file) ((void)0)
#endif

static void close_events(struct event_set *event_set)
{
	for (size_t i = 0; i < event_set->count; i++)
		if (event_set->software_handles[i] >= 0)
			kprof_watch_close(event_set->software_handles[i]);
	if (event_set->counters)
		kprof_file_close(event_set->counters);
	event_set->count = 0;
	event_set->counters = NULL;
}

/* Each name is tried as a software event, and then as a PMU event. */
static int open_events(struct event_set *event_set, const struct options *options)
{
	struct kprof_watch_options attributes = {options->period, options->frequency, options->pid,
						 0, 0};

	for (size_t i = 0; i < options->event_count; i++) {
		int status = event_set->software_handles[event_set->count++] =
			open_software_event(options->events[i], &attributes);

		if (status == KPROF_NOT_FOUND)
			status = open_counter(event_set, options->events[i], &attributes);
		if (status < 0)
			return status;
	}
	return KPROF_OK;
}

#endif
