/* prof list and prof cpucaps. */
#include <fcntl.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <perfmon/pfmlib.h>

#include "prof.h"

#define NOT_SUPPORTED " [not supported]"

struct listing {
	regex_t pattern;
	int counters_fd;       /* -1 with --pmu */
	bool hide_unsupported; /* omit the events that cannot be counted */
	size_t shown_count, hidden_count;
};

static bool matches_pattern(const struct listing *listing, const char *name)
{
	return regexec(&listing->pattern, name, 0, NULL, 0) == 0;
}

static void list_generic_events(struct listing *listing)
{
	for (const struct generic_event *generic = generic_events; generic->name; generic++) {
		bool is_clock = strstr(generic->name, "-clock");

		if (!matches_pattern(listing, generic->name))
			continue;

		bool is_supported =
			is_clock || is_event_supported(listing->counters_fd, generic->name);

		if (!is_supported && listing->hide_unsupported) {
			listing->hidden_count++;
			continue;
		}
		printf("%s%s\n    %s\n", generic->name, is_supported ? "" : NOT_SUPPORTED,
		       generic->description);
		listing->shown_count++;
	}
}

static void list_software_events(struct listing *listing)
{
	for (const struct software_event *event = get_software_events(); event->name; event++) {
		if (!matches_pattern(listing, event->name))
			continue;
		printf("%s [software, %s]\n    %s\n", event->name, event->unit, event->description);
		listing->shown_count++;
	}
}

static bool is_event_countable(const struct listing *listing, const char *name)
{
	struct encoding encoding;

	return encode_event(name, &encoding) == PFM_SUCCESS && !encoding.unsupported_reason &&
	       (listing->counters_fd < 0 || is_event_supported(listing->counters_fd, encoding.raw));
}

/* An event that needs a unit mask has no code of its own. */
static void print_code(const struct listing *listing, const char *name)
{
	struct encoding encoding;

	if (encode_event(name, &encoding) == PFM_SUCCESS)
		printf(" (%s)%s", encoding.raw,
		       is_event_countable(listing, name) ? "" : NOT_SUPPORTED);
}

/* Counts the unit masks that match, or all of them with `all`. Prints them if `print` is set. */
static size_t list_masks(const struct listing *listing, const pfm_event_info_t *event,
			 const char *event_name, bool all, bool print)
{
	size_t count = 0;

	for (int i = 0; i < event->nattrs; i++) {
		pfm_event_attr_info_t mask = {.size = sizeof(mask)};
		char name[2 * EVENT_TEXT_MAX];

		if (pfm_get_event_attr_info(event->idx, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
		    mask.type != PFM_ATTR_UMASK)
			continue;
		snprintf(name, sizeof(name), "%s:%s", event_name, mask.name);
		if ((!all && !matches_pattern(listing, strstr(name, "::") + 2)) ||
		    (listing->hide_unsupported && !is_event_countable(listing, name)))
			continue;
		count++;
		if (!print)
			continue;
		printf("    :%s", mask.name);
		print_code(listing, name);
		printf("%s\n        %s\n", mask.is_dfl ? " [default]" : "", mask.desc);
	}
	return count;
}

static void list_event(struct listing *listing, int index)
{
	pfm_event_info_t event = {.size = sizeof(event)};
	pfm_pmu_info_t pmu = {.size = sizeof(pmu)};
	char name[EVENT_TEXT_MAX];

	if (pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS ||
	    pfm_get_pmu_info(event.pmu, &pmu) != PFM_SUCCESS)
		return;
	snprintf(name, sizeof(name), "%s::%s", pmu.name, event.name);

	bool all = matches_pattern(listing, name) || matches_pattern(listing, event.name);

	if (!all && !list_masks(listing, &event, name, false, false))
		return;
	if (listing->hide_unsupported && !is_event_countable(listing, name) &&
	    !list_masks(listing, &event, name, all, false)) {
		listing->hidden_count++;
		return;
	}
	fputs(name, stdout);
	print_code(listing, name);
	printf("\n    %s\n", event.desc);
	list_masks(listing, &event, name, all, true);
	listing->shown_count++;
}

int run_list(struct options *options)
{
	const char *pattern =
		options->argument_count && *options->arguments[0] ? options->arguments[0] : ".";
	struct listing listing = {.counters_fd = -1};
	int regex_status = regcomp(&listing.pattern, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB);

	if (regex_status) {
		char message[128];

		regerror(regex_status, &listing.pattern, message, sizeof(message));
		exit_with_usage("'%s' is not a regular expression: %s", pattern, message);
	}

	const char *model = init_libpfm(options->pmu);

	if (options->pmu && !model)
		exit_with_error("libpfm4 has no model '%s' for this architecture", options->pmu);
	if (!options->pmu) {
		/* An event that matches an explicit pattern is listed even if it is unsupported. */
		listing.hide_unsupported = !options->all && !options->argument_count;
		listing.counters_fd = open_file_or_exit(COUNTERS, O_RDWR);
		list_generic_events(&listing);
		list_software_events(&listing);
	}
	for (int index = -1; (index = get_next_libpfm_event(index)) >= 0;)
		list_event(&listing, index);
	if (!model)
		log_message("libpfm4 has no model for this CPU; only generic and raw (rXXXX) "
			    "events are "
			    "available");
	if (listing.hidden_count)
		log_message("%u more events are unavailable on this PMU%s%s; --all lists them",
			    (unsigned)listing.hidden_count, get_pmu_probe_error() ? ": " : "",
			    get_pmu_probe_error() ? get_pmu_probe_error() : "");
	if (!listing.shown_count)
		exit_with_error("no event matches '%s'", pattern);
	return 0;
}

int run_cpucaps(struct options *options)
{
	const char *model = init_libpfm(NULL);
	char *text = read_file(COUNTERS), *events = strstr(text, "\nevent ");

	(void)options;
	if (events)
		events[1] = 0;
	printf("%slibpfm4 %s\n", text, model ? model : "unknown");
	free(text);
	return 0;
}
