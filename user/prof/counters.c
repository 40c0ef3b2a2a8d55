/* Resolves event names to software events, or to names that /prof/counters accepts. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <perfmon/pfmlib.h>

#include "prof.h"

const char default_unsupported_reason[] = "this processor cannot count it";

const char *get_pmu_probe_error(void)
{
	static char reason[160];
	char *text = read_file(COUNTERS);
	const char *value = find_value(text, "absent");

	if (value)
		snprintf(reason, sizeof(reason), "%.*s", (int)strcspn(value, "\n"), value);
	free(text);
	return reason[0] ? reason : NULL;
}

/* Only raw codes and ref-cycles begin with an r. */
static bool is_generic_event(const char *kernel_name)
{
	return (kernel_name[0] | 0x20) != 'r' || strchr(kernel_name, '-');
}

/* Prints, once, the kernel's accuracy warnings for raw events. */
static void print_accuracy_warnings(void)
{
	static bool warned;

	if (warned)
		return;
	warned = true;

	char *text = read_file(COUNTERS);

	for (const char *line = text; (line = strstr(line, "\nnote "));) {
		line += strlen("\nnote ");
		log_message("%.*s", (int)strcspn(line, "\n"), line);
	}
	free(text);
}

/* Returns why the last `check` written to `counters` failed. */
static const char *read_unsupported_reason(int counters_fd)
{
	char *status = read_text(counters_fd);
	const char *reason = find_value(status, "unsupported");
	struct string_buffer text = {0};

	if (reason)
		append_format(&text, "%.*s%s", (int)strcspn(reason, "\n"), reason,
			      find_value(status, "absent") ? "; use the timer event cpu-clock"
							   : "");
	free(status);
	return text.length ? strdup(text.text) : default_unsupported_reason;
}

bool is_event_supported(int counters_fd, const char *kernel_name)
{
	char command[64];

	snprintf(command, sizeof(command), "check %s", kernel_name);
	return try_send_commands(counters_fd, command);
}

static _Noreturn void exit_with_unknown_event(const char *name)
{
	struct name_suggestions suggestions = {0};
	struct string_buffer names = {0};

	if (is_same_name(name, "offcpu-time") || is_same_name(name, "off-cpu"))
		exit_with_error("event '%s' cannot be counted; use `prof record --off-cpu`", name);
	for (const struct software_event *event = get_software_events(); event->name; event++)
		add_name_candidate(&suggestions, name, event->name);
	add_name_candidate(&suggestions, name, "offcpu-time");
	for (const struct generic_event *generic = generic_events; generic->name; generic++)
		add_name_candidate(&suggestions, name, generic->name);
	for (int index = -1; (index = get_next_libpfm_event(index)) >= 0;) {
		pfm_event_info_t info = {.size = sizeof(info)};

		if (pfm_get_event_info(index, PFM_OS_NONE, &info) == PFM_SUCCESS)
			add_name_candidate(&suggestions, name, info.name);
	}
	for (size_t i = 0; i < MAX_SUGGESTIONS && suggestions.names[i]; i++)
		append_format(&names, "%s%s", i ? " or " : "", suggestions.names[i]);
	if (names.length)
		exit_with_error("unknown event '%s'; did you mean %s?", name, names.text);
	exit_with_error("unknown event '%s'; `prof list` shows the events", name);
}

static void resolve_in_libpfm(struct event *event)
{
	struct encoding encoding;

	init_libpfm(NULL);

	int status = encode_event(event->name, &encoding);

	if (status == PFM_ERR_NOTFOUND || status == PFM_ERR_NOINIT || status == PFM_ERR_NOTSUPP)
		exit_with_unknown_event(event->name);
	if (status != PFM_SUCCESS)
		exit_with_error("event '%s': %s; `prof list` shows each event's unit masks",
				event->name, pfm_strerror(status));
	snprintf(event->kernel_name, sizeof(event->kernel_name), "%s", encoding.raw);
	event->unsupported_reason = encoding.unsupported_reason;
	event->counted_modes &= encoding.modes;
	if (!event->counted_modes)
		exit_with_error("event '%s' excludes both user mode and kernel mode", event->name);
}

/* The kernel resolves the generic and raw events, so they need no libpfm4 model. */
static bool is_kernel_event_name(int counters_fd, const char *name)
{
	return !strchr(name, ':') && (is_event_supported(counters_fd, name) || errno == ENOTSUP);
}

void resolve_event(int counters_fd, struct event *event)
{
	const char *name = is_clock_event(event) ? "task-clock" : event->name;
	size_t length = strlen(name);

	event->counted_modes = event->modes && !is_clock_event(event) ? event->modes : MODE_BOTH;
	event->software = find_software_event(name);
	if (event->software)
		return;
	if (length < sizeof(event->kernel_name) && is_kernel_event_name(counters_fd, name))
		memcpy(event->kernel_name, name, length + 1);
	else
		resolve_in_libpfm(event);
	if (!event->unsupported_reason && !is_event_supported(counters_fd, event->kernel_name))
		event->unsupported_reason = read_unsupported_reason(counters_fd);
	if (!event->unsupported_reason && !is_generic_event(event->kernel_name))
		print_accuracy_warnings();
}
