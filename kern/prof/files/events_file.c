/*
 * /prof/events: lists the kernel's software events, and accepts commands that count and sample
 * them. A write is validated completely before it is applied. If an `open` still fails, the
 * counters that the same write opened are closed again.
 */
#include "../../event/file_commands.h"
#include "../session/software_events.h"
#include "file.h"

struct swevent_transaction {
	const struct kprof_file *file;
	bool apply;
	uint32_t opened; /* mask of counters */
};

static uint32_t swevent_get_open_mask(void)
{
	uint32_t open = 0;

	for (unsigned index = 0; index < CONFIG_KPROF_WATCHES; index++)
		open |= (uint32_t)(kprof_swevent_counters[index].event != NULL) << index;
	return open;
}

static uint32_t swevent_get_accessible_mask(const struct kprof_file *file)
{
	return kprof_get_accessible_events(kprof_swevent_get_attr, swevent_get_open_mask(), file);
}

static int swevent_run_open_command(struct swevent_transaction *transaction,
				    struct kprof_token rest, struct kprof_error *error)
{
	const struct kprof_event_limits limits = {UINT32_MAX, KPROF_WATCH_FREQUENCY_MAX};
	struct kprof_token name = kprof_read_token(&rest);
	struct kprof_swevent_counter config = {0};
	int status = kprof_parse_event_modifier(&name, &config.attr, error);

	if (status == KPROF_OK)
		status = kprof_find_software_event(name.data, name.length, &config.event, error);
	kprof_cpuset_add_all(&config.attr.cpus);
	for (struct kprof_token option;
	     status == KPROF_OK && (option = kprof_read_token(&rest)).length;)
		status = kprof_parse_event_option(option, &rest, limits, transaction->file,
						  &config.attr, error);
	if (status == KPROF_OK && transaction->apply &&
	    (status = kprof_swevent_open_counter(&config, error)) >= 0)
		transaction->opened |= 1u << status;
	return status;
}

static int swevent_run_command(struct swevent_transaction *transaction, struct kprof_token command,
			       struct kprof_error *error)
{
	enum {
		OPEN,
		STOP,
		CLOSE
	};
	int verb =
		kprof_parse_choice(kprof_read_token(&command), "events", "open|stop|close", error);
	struct kprof_software_event *selected_event = NULL;

	if (verb <= OPEN)
		return verb < 0 ? verb : swevent_run_open_command(transaction, command, error);

	struct kprof_token name = kprof_read_token(&command);
	int status =
		kprof_token_equals(name, "all")
			? KPROF_OK
			: kprof_find_software_event(name.data, name.length, &selected_event, error);
	uint32_t accessible =
		transaction->apply ? swevent_get_accessible_mask(transaction->file) : 0;

	if (status < 0 || (status = kprof_parse_end(command, error)) < 0)
		return status;
	KPROF_FOR_EACH_BIT (index, accessible) {
		if (selected_event && kprof_swevent_counters[index].event != selected_event)
			continue;
		kprof_swevent_stop_counter(index);
		if (verb == CLOSE) {
			kprof_swevent_close_counter(index);
			transaction->opened &= ~(1u << index);
		}
	}
	return KPROF_OK;
}

static int swevent_write_file(struct kprof_file *file, const char *text, size_t length,
			      struct kprof_error *error)
{
	struct swevent_transaction transaction = {file, false, 0};
	int status = KPROF_OK;

	for (int pass = 0; pass < 2 && status >= 0; pass++, transaction.apply = true) {
		struct kprof_token rest = {text, length}, command;

		while ((status = kprof_read_command(&rest, &command, error)) > 0)
			if ((status = swevent_run_command(&transaction, command, error)) < 0)
				break;
	}
	KPROF_FOR_EACH_BIT (index, status < 0 ? transaction.opened : 0)
		kprof_swevent_close_counter(index);
	return status;
}

static void swevent_show_file(struct kprof_file *file, struct kprof_text *out)
{
	static const char units[][12] = {"", "count", "bytes", "nanoseconds"};
	static const char tags[][8] = {"none", "address", "number"};
	uint32_t accessible = swevent_get_accessible_mask(file);

	for (const struct kprof_software_event *event = kprof_software_events; event;
	     event = event->next)
		kprof_text_format(out, "event %s unit %s tag %s about %s\n", event->name,
				  units[event->unit], tags[event->tag],
				  event->about ? event->about : "");
	KPROF_FOR_EACH_BIT (index, accessible) {
		const struct kprof_swevent_counter *counter = &kprof_swevent_counters[index];
		uint64_t end =
			kprof_swevent_is_started(index) ? kprof_read_clock() : counter->stopped;

		kprof_text_format(
			out, "watch %s count %llu enabled %llu period %u frequency %u state %s\n",
			counter->event->name, (unsigned long long)kprof_swevent_read_count(index),
			(unsigned long long)kprof_mul_div_u64(end - counter->opened, 1000000000,
							      kprof_host.clock_hz),
			(unsigned)counter->attr.period, (unsigned)counter->attr.frequency,
			kprof_swevent_is_started(index) ? "on" : "stopped");
	}
}

static void swevent_close_file(struct kprof_file *file)
{
	KPROF_FOR_EACH_BIT (index, kprof_get_owned_events(kprof_swevent_get_attr,
							  swevent_get_open_mask(), file))
		kprof_swevent_close_counter(index);
}

const struct kprof_file_ops kprof_events_ops = {
	.show_text = swevent_show_file,
	.write = swevent_write_file,
	.close = swevent_close_file,
};
