/* Parses event names, and finds the counters that can count an event. */
#include "../event/file_commands.h"
#include "../lib/bytes.h"
#include "state.h"

#define PMU_PERF_TASK_CLOCK 1

static const struct {
	const char *name, *alias;
} pmu_generic_names[PMU_GENERIC_COUNT] = {
	{"cycles", "cpu-cycles"},
	{"instructions", NULL},
	{"cache-references", NULL},
	{"cache-misses", NULL},
	{"branches", "branch-instructions"},
	{"branch-misses", NULL},
	{"bus-cycles", NULL},
	{"stalled-cycles-frontend", "idle-cycles-frontend"},
	{"stalled-cycles-backend", "idle-cycles-backend"},
	{"ref-cycles", NULL},
};

const char *kprof_pmu_get_generic_name(enum pmu_generic generic)
{
	return pmu_generic_names[generic].name;
}

static bool pmu_find_generic_event(struct kprof_token token, struct pmu_event *event)
{
	for (unsigned generic = 0; generic < PMU_GENERIC_COUNT; generic++) {
		const char *alias = pmu_generic_names[generic].alias;

		if (kprof_token_equals(token, pmu_generic_names[generic].name) ||
		    (alias && kprof_token_equals(token, alias))) {
			event->description.perf_type = PMU_PERF_HARDWARE;
			event->description.perf_config = generic;
			event->code = kprof_pmu.hardware.generic[generic];
			return true;
		}
	}
	return false;
}

static bool pmu_find_raw_event(struct kprof_token token, struct pmu_event *event)
{
	if (!token.length || (token.data[0] != 'r' && token.data[0] != 'R'))
		return false;
	token = (struct kprof_token){token.data + 1, token.length - 1};
	if (kprof_parse_hex(token, "", UINT64_MAX, &event->code, NULL) < 0)
		return false;
	event->code &= ~kprof_pmu.hardware.ignored_bits;
	event->description.perf_type = PMU_PERF_RAW;
	event->description.perf_config = event->code;
	return true;
}

static const char *pmu_format_code_mask_error(void)
{
	static char reason[64]; /* constant after the probe, and written under the lock */
	struct kprof_text text = {.buffer = reason, .size = sizeof(reason) - 1};

	kprof_text_format(&text, "the raw code has bits outside the mask 0x%llx",
			  (unsigned long long)kprof_pmu.hardware.code_bits);
	reason[text.length] = 0;
	return reason;
}

int kprof_pmu_find_counters(struct pmu_event *event, struct kprof_error *error)
{
	const struct pmu_hardware *hardware = &kprof_pmu.hardware;
	const char *name = event->description.name;
	bool raw = event->description.perf_type == PMU_PERF_RAW;
	struct pmu_request request = {event->code, event->description.flags,
				      kprof_is_sampling_event(&event->attr)};
	struct pmu_constraint constraint = {0, 0, NULL};

	if (!hardware->general && !hardware->fixed)
		constraint.reason = kprof_pmu.probe_error;
	else if (raw && event->code & ~hardware->code_bits)
		constraint.reason = pmu_format_code_mask_error();
	else if (raw || event->code)
		constraint = kprof_pmu.driver->get_constraint(&request);
	event->unsupported_reason = constraint.counters ? NULL : constraint.reason;
	if (!constraint.counters)
		return kprof_set_error(error, KPROF_UNSUPPORTED, "event '%s' is not supported%s%s",
				       name, constraint.reason ? ": " : " by this processor",
				       constraint.reason ? constraint.reason : "");
	if (event->attr.period && event->attr.period < constraint.min_period)
		return kprof_set_error(
			error, KPROF_INVALID,
			"period %u of event '%s' must be at least %u on this processor",
			(unsigned)event->attr.period, name, constraint.min_period);
	event->counters = constraint.counters;
	event->min_period = constraint.min_period;
	return KPROF_OK;
}

int kprof_pmu_parse_name(struct kprof_token token, struct pmu_event *event,
			 struct kprof_error *error)
{
	if (!token.length || token.length > KPROF_EVENT_NAME_MAX)
		return kprof_set_error(error, KPROF_INVALID,
				       "event name has %zu bytes; expected 1 to %d", token.length,
				       KPROF_EVENT_NAME_MAX);
	for (size_t i = 0; i < token.length; i++)
		if ((unsigned char)token.data[i] < ' ' || token.data[i] == 0x7f)
			return kprof_set_error(
				error, KPROF_INVALID,
				"event name has the control character 0x%x at offset %zu",
				(unsigned)token.data[i], i);
	kprof_memcpy(event->description.name, token.data, token.length);
	event->description.name[token.length] = 0;
	return KPROF_OK;
}

int kprof_pmu_parse_event(struct kprof_token token, struct pmu_event *event,
			  struct kprof_error *error)
{
	int status = kprof_pmu_parse_name(token, event, error);

	if (status < 0)
		return status;
	/* These names are case-insensitive, and perf uses lower case. */
	for (char *character = event->description.name; *character; character++)
		if (*character >= 'A' && *character <= 'Z')
			*character += 'a' - 'A';
	if ((status = kprof_parse_event_modifier(&token, &event->attr, error)) < 0)
		return status;
	event->description.flags = kprof_get_mode_flags(&event->attr);
	if (pmu_find_generic_event(token, event) || pmu_find_raw_event(token, event))
		return kprof_pmu_find_counters(event, error);
	if (!kprof_token_equals(token, "task-clock"))
		return kprof_set_error(
			error, KPROF_INVALID,
			"unknown event '%.*s': expected a generic name such as cycles, "
			"task-clock, or a raw code rHEX",
			KPROF_FORMAT_TOKEN(token));
	if (event->description.flags)
		return kprof_set_error(error, KPROF_INVALID,
				       "event 'task-clock' accepts no modifier");
	event->description.perf_type = PMU_PERF_SOFTWARE;
	event->description.perf_config = PMU_PERF_TASK_CLOCK;
	return KPROF_OK;
}
