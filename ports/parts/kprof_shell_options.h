/* Parses the options of `prof start`, `record` and `stat`. Only kprof_shell.c includes it. */
#ifndef KPROF_SHELL_OPTIONS_H
#define KPROF_SHELL_OPTIONS_H

#include "kprof_shell_text.h"

#define MAX_EVENTS 8
#define MAX_SECONDS 86400
#define MAX_NUMBER 1000000000
#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

struct options {
	struct slice events[MAX_EVENTS], unwind;
	size_t event_count;
	uint32_t period, frequency, pid, milliseconds;
	bool off_cpu, timer;
};

/* Parses a number with up to `decimals` fractional digits, scaled by 10^decimals: 1 to `max`. */
static bool parse_number(struct slice token, int decimals, uint32_t max, uint32_t *number)
{
	bool after_point = false;

	*number = 0;
	for (size_t i = 0; i < token.length || decimals; i++) {
		int byte = i < token.length ? token.data[i] : '0';

		if (byte == '.' && decimals && !after_point) {
			after_point = true;
			continue;
		}
		if (byte < '0' || byte > '9' || *number > MAX_NUMBER / 10)
			return false;
		if ((after_point || i >= token.length) && !decimals--)
			return false;
		*number = *number * 10 + (uint32_t)(byte - '0');
	}
	return *number && *number <= max;
}

static int parse_event_list(struct options *options, struct slice list)
{
	struct slice lookahead = list;

	if (!consume_token(&lookahead, ',').length)
		return set_error_with_token(KPROF_INVALID, "-e: no event name in", list);
	for (struct slice name; (name = consume_token(&list, ',')).length;) {
		if (is_token(name, "cpu-clock") && options->timer)
			return set_error_with_token(KPROF_INVALID,
						    "-e: there is one timer, so specify only once",
						    name);
		if (is_token(name, "cpu-clock"))
			options->timer = true;
		else if (options->event_count == MAX_EVENTS)
			return set_error_with_token(KPROF_INVALID, "-e: more than 8 events at",
						    name);
		else
			options->events[options->event_count++] = name;
	}
	return KPROF_OK;
}

static int parse_unwind_mode(struct options *options, struct slice mode)
{
	if (!is_token(mode, "fp") && !is_token(mode, "dwarf"))
		return set_error_with_token(KPROF_INVALID, "--call-graph expects fp or dwarf, not",
					    mode);
	options->unwind = mode;
	return KPROF_OK;
}

/* The value is the rest of the token, as in -F99 and --call-graph=fp, or else the next token. */
static int parse_option(struct options *options, struct slice token, struct slice *rest)
{
	static const char names[][2][13] = {{"-c", "--count"},
					    {"-F", "--freq"},
					    {"-p", "--pid"},
					    {"-e", "--event"},
					    {"--call-graph", "--call-graph"}};
	uint32_t *numbers[] = {&options->period, &options->frequency, &options->pid};
	struct slice value = token;
	size_t index = 0;

	while (index < ARRAY_LENGTH(names) && !skip_prefix(&value, names[index][0], false) &&
	       !skip_prefix(&value, names[index][1], false))
		index++;
	if (index == ARRAY_LENGTH(names))
		return set_error_with_token(KPROF_INVALID, "unknown option", token);
	skip_prefix(&value, "=", false);
	if (!value.length && !(value = consume_token(rest, ' ')).length)
		return set_error_with_token(KPROF_INVALID, "missing value for option", token);
	if (index == ARRAY_LENGTH(numbers))
		return parse_event_list(options, value);
	if (index > ARRAY_LENGTH(numbers))
		return parse_unwind_mode(options, value);
	if (numbers[index] == &options->pid && options->pid)
		return set_error_with_token(KPROF_INVALID, "-p accepts one id; unexpected", value);
	if (parse_number(value, 0, MAX_NUMBER, numbers[index]))
		return KPROF_OK;

	struct string_buffer message;

	init_buffer(&message, names[index][0]);
	append_text(&message, " expects an integer from 1 to 1000000000, not");
	return set_error_with_token(KPROF_INVALID, message.text, value);
}

static struct slice strip_seconds_suffix(struct slice seconds)
{
	seconds.length -= seconds.data[seconds.length - 1] == 's';
	return seconds;
}

static int parse_options(struct options *options, struct slice rest, bool requires_seconds)
{
	static const char seconds[] = "expected SECONDS from 0.001 to 86400, not";

	__builtin_memset(options, 0, sizeof *options);
	for (struct slice token; (token = consume_token(&rest, ' ')).length;) {
		if (is_token(token, "--off-cpu")) {
			options->off_cpu = true;
		} else if (is_token(token, "-g") || is_token(token, "-a") ||
			   is_token(token, "-ag") || is_token(token, "-ga")) {
			/* Accepted for compatibility with perf. They are always in effect. */
		} else if (*token.data == '-') {
			if (parse_option(options, token, &rest) < 0)
				return KPROF_INVALID;
		} else if (!requires_seconds || options->milliseconds) {
			return set_error_with_token(KPROF_INVALID, "unexpected argument", token);
		} else if (!parse_number(strip_seconds_suffix(token), 3, MAX_SECONDS * 1000,
					 &options->milliseconds)) {
			return set_error_with_token(KPROF_INVALID, seconds, token);
		}
	}
	if (options->period && options->frequency)
		return set_error(KPROF_INVALID, "-c and -F are mutually exclusive");
	if (options->period && !options->event_count)
		return set_error(
			KPROF_INVALID,
			"-c needs -e with an event other than cpu-clock, whose rate is set by -F");
	if (requires_seconds && !options->milliseconds)
		return set_error(KPROF_INVALID, "missing argument SECONDS (0.001 to 86400)");
	return KPROF_OK;
}

#endif
