#include "event_list.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define QUOTE_TOKEN(number) #number
#define STRINGIFY_VALUE(macro) QUOTE_TOKEN(macro)

static void skip_spaces(const char **text)
{
	while (isspace((unsigned char)**text))
		++*text;
}

static bool consume_token(const char **text, const char *token)
{
	skip_spaces(text);
	if (strncasecmp(*text, token, strlen(token)) != 0)
		return false;
	*text += strlen(token);
	return true;
}

/* Consumes the letters u and k at *text, and returns the modes that they select. */
static unsigned consume_modes(const char **text)
{
	unsigned modes = 0;

	for (;; ++*text) {
		int character = tolower((unsigned char)**text);

		if (character != 'u' && character != 'k')
			return modes;
		modes |= character == 'u' ? MODE_USER : MODE_KERNEL;
	}
}

/* Other words after a colon are libpfm4's unit masks and modifiers. */
static void strip_modes(struct event *event)
{
	for (char *colon; (colon = strrchr(event->name, ':')); *colon = 0) {
		const char *rest = colon + 1;
		unsigned modes = consume_modes(&rest);

		if (!modes || *rest)
			return;
		event->modes |= modes;
	}
}

static const char *parse_term(const char **text, struct event *event)
{
	static const char error[] = "invalid term: expected /period=N/ or /freq=N/ with N > 0";
	uint64_t *value = consume_token(text, "period=") ? &event->period
			  : consume_token(text, "freq=") ? &event->frequency
							 : NULL;
	char *end;

	if (!value || !isdigit((unsigned char)**text))
		return error;
	*value = strtoull(*text, &end, 10);
	*text = end;
	if (!*value || !consume_token(text, "/"))
		return error;
	consume_token(text, ":");
	event->modes |= consume_modes(text);
	return NULL;
}

static const char *parse_event(const char **text, struct event_list *list)
{
	size_t length = 0;

	skip_spaces(text);
	while (isalnum((unsigned char)(*text)[length]) ||
	       ((*text)[length] && strchr("_-.:=", (*text)[length])))
		length++;
	if (length > EVENT_TEXT_MAX)
		return "event name too long: at most " STRINGIFY_VALUE(EVENT_TEXT_MAX) " bytes";
	if (list->count == EVENTS_MAX)
		return "too many events: the limit is " STRINGIFY_VALUE(EVENTS_MAX);

	struct event *event = &list->events[list->count++];

	memset(event, 0, sizeof(*event));
	memcpy(event->name, *text, length);
	*text += length;
	strip_modes(event);
	if (!event->name[0])
		return **text == '{' ? "nested groups are not supported" : "event name is missing";
	return consume_token(text, "/") ? parse_term(text, event) : NULL;
}

static const char *parse_group(const char **text, struct event_list *list)
{
	size_t first = list->count;
	unsigned modes = 0;

	do {
		const char *error = parse_event(text, list);

		if (error)
			return error;
	} while (consume_token(text, ","));
	if (!consume_token(text, "}"))
		return "expected ',' or '}' after a group member";
	if (consume_token(text, ":") && !(modes = consume_modes(text)))
		return "invalid group modifier: expected :u or :k";
	for (size_t i = first; i < list->count; i++) {
		list->events[i].is_group_member = i > first;
		list->events[i].modes |= modes;
	}
	return NULL;
}

const char *parse_event_list(struct event_list *list, const char *text)
{
	do {
		const char *error = consume_token(&text, "{") ? parse_group(&text, list)
							      : parse_event(&text, list);

		if (error)
			return error;
	} while (consume_token(&text, ","));
	return *text ? "expected ',' between events; a name has only letters, digits and _-.:="
		     : NULL;
}

const char *get_mode_suffix(unsigned modes)
{
	return modes == MODE_USER ? ":u" : modes == MODE_KERNEL ? ":k" : "";
}

bool is_clock_event(const struct event *event)
{
	return !strcasecmp(event->name, "cpu-clock") || !strcasecmp(event->name, "task-clock");
}

static int fold_character(char character)
{
	return character == '-' ? '_' : tolower((unsigned char)character);
}

bool is_same_name(const char *a, const char *b)
{
	while (*a && fold_character(*a) == fold_character(*b))
		a++, b++;
	return !*a && !*b;
}

/* Returns the Levenshtein distance between `input` and `candidate`. */
static size_t compute_edit_distance(const char *input, size_t length, const char *candidate)
{
	size_t row[EVENT_TEXT_MAX + 1];

	for (size_t i = 0; i <= length; i++)
		row[i] = i;
	for (; *candidate; candidate++) {
		size_t diagonal = row[0]++;

		for (size_t i = 1; i <= length; i++) {
			size_t changed = diagonal + (fold_character(input[i - 1]) !=
						     fold_character(*candidate));
			size_t shifted = (row[i] < row[i - 1] ? row[i] : row[i - 1]) + 1;

			diagonal = row[i];
			row[i] = changed < shifted ? changed : shifted;
		}
	}
	return row[length];
}

void add_name_candidate(struct name_suggestions *suggestions, const char *input,
			const char *candidate)
{
	const char *prefix = strstr(input, "::");

	input = prefix ? prefix + 2 : input;

	size_t length = strcspn(input, ":");

	if (length > EVENT_TEXT_MAX)
		return;

	size_t distance = compute_edit_distance(input, length, candidate);
	bool is_prefix = length >= 3 && !strncasecmp(input, candidate, length);

	if (!is_prefix && distance > 1 + length / 4)
		return;
	for (size_t i = 0; i < MAX_SUGGESTIONS; i++) {
		if (suggestions->names[i] && suggestions->distances[i] <= distance)
			continue;
		for (size_t later = MAX_SUGGESTIONS - 1; later > i; later--) {
			suggestions->names[later] = suggestions->names[later - 1];
			suggestions->distances[later] = suggestions->distances[later - 1];
		}
		suggestions->names[i] = candidate;
		suggestions->distances[i] = distance;
		return;
	}
}
