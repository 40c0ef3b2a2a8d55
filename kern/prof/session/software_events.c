/* Registers the kernel's software events, and opens and closes counters for them. */
#include "software_events.h"

#include "../../lib/bytes.h"
#include "../../lib/printf.h"
#include "../core/events.h"
#include "../core/lock.h"
#include "../dump/poll.h"
#include "memory_limits.h"

struct kprof_software_event *kprof_software_events;

static char swevent_fold_character(char character)
{
	if (character >= 'A' && character <= 'Z')
		return (char)(character - 'A' + 'a');
	return (char)(character == '_' ? '-' : character);
}

/* Returns how many characters of the longer name are outside the common prefix and suffix. */
static size_t swevent_get_name_distance(const char *name, size_t length, const char *candidate)
{
	size_t candidate_length = kprof_strlen(candidate);
	size_t min_length = kprof_min(length, candidate_length), prefix_length = 0,
	       suffix_length = 0;

	while (prefix_length < min_length &&
	       swevent_fold_character(name[prefix_length]) ==
		       swevent_fold_character(candidate[prefix_length]))
		prefix_length++;
	while (prefix_length + suffix_length < min_length &&
	       swevent_fold_character(name[length - 1 - suffix_length]) ==
		       swevent_fold_character(candidate[candidate_length - 1 - suffix_length]))
		suffix_length++;
	return kprof_max(length, candidate_length) - prefix_length - suffix_length;
}

int kprof_find_software_event(const char *name, size_t length, struct kprof_software_event **found,
			      struct kprof_error *error)
{
	int printed_length = (int)kprof_min(length, KPROF_SOFTWARE_NAME_MAX);
	size_t min_distance = 2 + (length >> 1);
	const char *nearest = NULL;

	for (*found = kprof_software_events; *found; *found = (*found)->next) {
		size_t distance = swevent_get_name_distance(name, length, (*found)->name);

		if (!distance)
			return KPROF_OK;
		if (distance < min_distance) {
			min_distance = distance;
			nearest = (*found)->name;
		}
	}
	if (!swevent_get_name_distance(name, length, "offcpu-time"))
		return kprof_set_error(
			error, KPROF_NOT_FOUND,
			"event 'offcpu-time' is enabled by writing `offcpu on` to kpctl");
	if (nearest)
		return kprof_set_error(error, KPROF_NOT_FOUND,
				       "unknown event '%.*s'; did you mean %s?", printed_length,
				       name, nearest);
	return kprof_set_error(error, KPROF_NOT_FOUND,
			       "unknown event '%.*s': no declared event has a similar name",
			       printed_length, name);
}

static bool swevent_is_valid_name(const char *name)
{
	size_t length = name ? kprof_strlen(name) : 0;

	for (size_t i = 0; i < length; i++) {
		char character = swevent_fold_character(name[i]);

		if ((character < 'a' || character > 'z') && (character < '0' || character > '9') &&
		    character != '-' && character != '.')
			return false;
	}
	return length && length <= KPROF_SOFTWARE_NAME_MAX;
}

static int swevent_validate_declaration(const struct kprof_software_event *event,
					size_t declared_count, struct kprof_error *error)
{
	static const char reserved_names[][12] = {"cpu-clock", "task-clock", "offcpu-time",
						  "manual", "all"};
	struct kprof_software_event *duplicate;
	const char *name = event->name;

	if (!swevent_is_valid_name(name))
		return kprof_set_error(
			error, KPROF_INVALID,
			"invalid event name '%.60s': expected 1 to %d letters, digits or -_.",
			name ? name : "", KPROF_SOFTWARE_NAME_MAX);
	for (size_t i = 0; i < KPROF_ARRAY_SIZE(reserved_names); i++)
		if (!swevent_get_name_distance(name, kprof_strlen(name), reserved_names[i]))
			return kprof_set_error(error, KPROF_INVALID,
					       "event name '%s' is reserved by kprof", name);
	if (kprof_find_software_event(name, kprof_strlen(name), &duplicate, NULL) == KPROF_OK)
		return kprof_set_error(error, KPROF_INVALID, "event '%s' is declared twice", name);
	if (event->unit < KPROF_TIMES || event->unit > KPROF_NANOSECONDS)
		return kprof_set_error(
			error, KPROF_INVALID,
			"event '%s' has unit %d; expected KPROF_TIMES, KPROF_BYTES or "
			"KPROF_NANOSECONDS",
			name, (int)event->unit);
	if ((unsigned)event->tag > KPROF_BY_NUMBER || event->tag_name_count > KPROF_TAG_NAMES_MAX ||
	    (event->tag_name_count && (!event->tag_names || event->tag != KPROF_BY_NUMBER)))
		return kprof_set_error(
			error, KPROF_INVALID,
			"event '%s': tag_names requires the tag KPROF_BY_NUMBER and a "
			"tag_name_count of at most %d",
			name, KPROF_TAG_NAMES_MAX);
	if (declared_count == KPROF_SOFTWARE_EVENTS_MAX)
		return kprof_set_error(error, KPROF_BUSY,
				       "too many events to declare '%s': the limit is %d", name,
				       KPROF_SOFTWARE_EVENTS_MAX);
	return KPROF_OK;
}

int kprof_declare_events(struct kprof_software_event *events, size_t count,
			 struct kprof_error *error)
{
	struct kprof_software_event **end = &kprof_software_events, **link;
	size_t declared = 0;
	int status = KPROF_OK;

	kprof_lock();
	for (; *end; end = &(*end)->next)
		declared++;
	link = end;
	for (size_t i = 0; i < count; i++) {
		if ((status = swevent_validate_declaration(&events[i], declared++, error)) < 0) {
			*end = NULL;
			break;
		}
		events[i].next = NULL;
		*link = &events[i];
		link = &events[i].next;
	}
	kprof_unlock();
	return status;
}

/* Assigns an event number to the samples of `counter`, and describes that event in the dump. */
static int swevent_define_sampling_event(struct kprof_swevent_counter *counter,
					 struct kprof_error *error)
{
	const struct kprof_event_attr *attr = &counter->attr;
	struct kprof_event description = {
		.perf_type = KPROF_PERF_SOFTWARE,
		.perf_config = KPROF_PERF_DUMMY,
		.declaration = counter->event,
	};
	struct kprof_text name = {description.name, sizeof description.name - 1, 0, 0, false, NULL};

	kprof_text_format(&name, "%s%s", counter->event->name,
			  attr->exclude_kernel ? ":u"
			  : attr->exclude_user ? ":k"
					       : "");

	int number = kprof_define_sampling_event(attr, &description, error);

	if (number < 0)
		return number;
	counter->number = (unsigned)number;
	if (attr->frequency)
		counter->ticks_per_sample =
			kprof_divide_u64(kprof_host.clock_hz, attr->frequency, NULL) + 1;
	/* The tag names increase the metadata that `stop` must write. */
	kprof_update_memory_limits();
	kprof_update_queue(false);
	return KPROF_OK;
}

static int swevent_validate_attr(const struct kprof_event_attr *attr, struct kprof_error *error)
{
	if (kprof_validate_event_attr(attr, error) < 0)
		return KPROF_INVALID;
	if (attr->frequency > KPROF_WATCH_FREQUENCY_MAX)
		return kprof_set_error(error, KPROF_INVALID,
				       "frequency %u exceeds the maximum of %d",
				       (unsigned)attr->frequency, KPROF_WATCH_FREQUENCY_MAX);
	return kprof_require_initialization(error);
}

int kprof_swevent_open_counter(const struct kprof_swevent_counter *config,
			       struct kprof_error *error)
{
	int status = swevent_validate_attr(&config->attr, error);
	unsigned index = 0;

	if (status < 0)
		return status;
	while (index < CONFIG_KPROF_WATCHES && kprof_swevent_counters[index].event)
		index++;
	if (index == CONFIG_KPROF_WATCHES)
		return kprof_set_error(
			error, KPROF_BUSY,
			"too many open software events: the limit is %d (CONFIG_KPROF_WATCHES)",
			CONFIG_KPROF_WATCHES);

	struct kprof_swevent_counter *counter = &kprof_swevent_counters[index];

	kprof_memcpy(counter, config, sizeof *counter);
	status = kprof_attach_events(KPROF_CLASS_SOFTWARE, kprof_swevent_get_attr, 1u << index,
				     error);
	if (status == KPROF_OK && kprof_is_sampling_event(&counter->attr))
		status = swevent_define_sampling_event(counter, error);
	if (status < 0) {
		counter->event = NULL;
		return status;
	}
	kprof_swevent_start_counter(index);
	return (int)index;
}

void kprof_swevent_close_counter(unsigned index)
{
	kprof_swevent_stop_counter(index);
	if (kprof_swevent_counters[index].number)
		kprof_event_release(kprof_swevent_counters[index].number);
	kprof_swevent_counters[index].event = NULL;
}

int kprof_watch_open(const char *name, const struct kprof_watch_options *options,
		     struct kprof_error *error)
{
	/* No open file has this address, so no command can close the counter. */
	struct kprof_swevent_counter config = {.attr.owner = kprof_swevent_counters};

	if (options) {
		config.attr.period = options->period;
		config.attr.frequency = options->frequency;
		config.attr.pid = options->pid;
		config.attr.exclude_kernel = options->no_kernel;
		config.attr.exclude_user = options->no_user;
	}
	kprof_cpuset_add_all(&config.attr.cpus);
	kprof_lock();

	int result = kprof_find_software_event(name, kprof_strlen(name), &config.event, error);

	if (result == KPROF_OK)
		result = kprof_swevent_open_counter(&config, error);
	kprof_unlock();
	return result;
}

static bool swevent_is_valid_handle(int handle)
{
	return handle >= 0 && handle < CONFIG_KPROF_WATCHES &&
	       kprof_swevent_counters[handle].event &&
	       kprof_swevent_counters[handle].attr.owner == kprof_swevent_counters;
}

uint64_t kprof_watch_read(int watch)
{
	kprof_lock();

	uint64_t count =
		swevent_is_valid_handle(watch) ? kprof_swevent_read_count((unsigned)watch) : 0;

	kprof_unlock();
	return count;
}

void kprof_watch_close(int watch)
{
	kprof_lock();
	if (swevent_is_valid_handle(watch))
		kprof_swevent_close_counter((unsigned)watch);
	kprof_unlock();
}
