/* Parses event attributes, and applies the ownership rules: see file_commands.h. */
#include "file_commands.h"

#include "../prof/core/port_info.h"

#if KPROF_DEFINES_EVENTS && KPROF_IS_ENABLED(FILES)

/* In the order of KPROF_EVENT_OPTIONS. */
enum event_option {
	EVENT_OPTION_PERIOD,
	EVENT_OPTION_FREQUENCY,
	EVENT_OPTION_CPU,
	EVENT_OPTION_PID,
	EVENT_OPTION_OWNED,
};

/* As kprof_split_token(), but returns whether *token contained `separator`. */
static bool split_at_separator(struct kprof_token *token, char separator,
			       struct kprof_token *prefix)
{
	size_t length = token->length;

	*prefix = kprof_split_token(token, separator);
	return prefix->length < length;
}

int kprof_parse_cpu_list(struct kprof_token list, struct kprof_cpuset *cpus,
			 struct kprof_error *error)
{
	bool is_all = kprof_token_equals(list, "all");

	kprof_memset(cpus, is_all ? 0xff : 0, sizeof(*cpus));
	for (bool has_more = !is_all; has_more;) {
		struct kprof_token range, start;
		uint64_t first, last;

		has_more = split_at_separator(&list, ',', &range);
		if (!split_at_separator(&range, '-', &start))
			range = start;
		if (kprof_parse_number(start, "cpu", 0, kprof_host.cpus - 1, &first, error) < 0 ||
		    kprof_parse_number(range, "cpu range end", first, kprof_host.cpus - 1, &last,
				       error) < 0)
			return KPROF_INVALID;
		for (unsigned cpu = (unsigned)first; cpu <= last; cpu++)
			kprof_cpuset_assign_cpu(cpus, cpu, true);
	}
	return KPROF_OK;
}

int kprof_parse_event_modifier(struct kprof_token *name, struct kprof_event_attr *attr,
			       struct kprof_error *error)
{
	struct kprof_token modifier = *name;

	if (!split_at_separator(&modifier, ':', name))
		return KPROF_OK;

	int choice = kprof_parse_choice(modifier, "event modifier", "u|k|uk|ku", error);

	attr->exclude_kernel = choice == 0;
	attr->exclude_user = choice == 1;
	return choice < 0 ? choice : KPROF_OK;
}

static int parse_attr_value(struct kprof_token *command, const char *option, uint32_t max,
			    uint32_t *field, struct kprof_error *error)
{
	uint64_t value = 0;
	int status = kprof_parse_number(kprof_read_token(command), option, 1, max, &value, error);

	*field = (uint32_t)value;
	return status;
}

int kprof_parse_event_option(struct kprof_token option, struct kprof_token *command,
			     struct kprof_event_limits limits, const void *file,
			     struct kprof_event_attr *attr, struct kprof_error *error)
{
	switch (kprof_parse_choice(option, "event option", KPROF_EVENT_OPTIONS, error)) {
	case EVENT_OPTION_PERIOD:
		return parse_attr_value(command, "period", limits.max_period, &attr->period, error);
	case EVENT_OPTION_FREQUENCY:
		return parse_attr_value(command, "frequency", limits.max_frequency,
					&attr->frequency, error);
	case EVENT_OPTION_CPU:
		return kprof_parse_cpu_list(kprof_read_token(command), &attr->cpus, error);
	case EVENT_OPTION_PID:
		return parse_attr_value(command, "pid", UINT32_MAX - 1, &attr->pid, error);
	case EVENT_OPTION_OWNED:
		attr->owner = file;
		return KPROF_OK;
	default:
		return KPROF_INVALID;
	}
}

uint32_t kprof_get_owned_events(kprof_attr_getter *get_attr, uint32_t events, const void *owner)
{
	KPROF_FOR_EACH_BIT (index, events)
		if (get_attr(index)->owner != owner)
			events &= ~((uint32_t)1 << index);
	return events;
}

uint32_t kprof_get_accessible_events(kprof_attr_getter *get_attr, uint32_t events, const void *file)
{
	uint32_t owned = kprof_get_owned_events(get_attr, events, file);

	return owned ? owned : kprof_get_owned_events(get_attr, events, NULL);
}

#endif
