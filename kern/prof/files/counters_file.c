/* /prof/counters. Each write is a transaction, which is committed completely or not at all. */
#include "../../event/file_commands.h"
#include "../../lib/bytes.h"
#include "../../pmu/state.h"
#include "file.h"

/* Stored in the file's state, since a kernel's stack may be small. */
struct pmu_transaction {
	struct pmu_config config;
	const struct kprof_file *file;
	uint32_t used_entries; /* entries of the event table */
	uint32_t group;	       /* the group that `join` extends */
	struct pmu_event checked_event;
	uint64_t values[PMU_MAX_EVENTS];
};

_Static_assert(sizeof(struct pmu_transaction) <= KPROF_FILE_STATE_SIZE,
	       "struct pmu_transaction exceeds KPROF_FILE_STATE_SIZE");

/* ---- Opening ---- */

/* A group member accepts only these options, and inherits the others from its leader. */
#define PMU_MEMBER_OPTIONS "name|period|frequency"
#define PMU_LEADER_OPTIONS "name|" KPROF_EVENT_OPTIONS "|stopped"

static int pmu_parse_options(struct pmu_transaction *transaction, unsigned index,
			     struct kprof_token command, struct kprof_error *error)
{
	struct pmu_event *event = &kprof_pmu.events[index];
	const char *options = transaction->group ? PMU_MEMBER_OPTIONS : PMU_LEADER_OPTIONS;
	struct kprof_event_limits limits = {PMU_PERIOD_MAX, kprof_pmu_get_max_frequency()};

	for (struct kprof_token token; (token = kprof_read_token(&command)).length;) {
		int status = kprof_parse_choice(token, "event option", options, error);

		if (status < 0)
			return status;
		if (kprof_token_equals(token, "stopped"))
			transaction->config.started &= ~PMU_BIT(index);
		else if (kprof_token_equals(token, "name"))
			status = kprof_pmu_parse_name(kprof_read_token(&command), event, error);
		else
			status = kprof_parse_event_option(token, &command, limits,
							  transaction->file, &event->attr, error);
		if (status < 0)
			return status;
	}
	if (kprof_validate_event_attr(&event->attr, error) < 0)
		return KPROF_INVALID;
	if (kprof_is_sampling_event(&event->attr) && !event->counters)
		return kprof_set_error(
			error, KPROF_INVALID,
			"event 'task-clock' accepts no period or frequency; to sample time, "
			"use the kpctl timer");
	return KPROF_OK;
}

static int pmu_check_schedulable(uint32_t group, struct kprof_error *error)
{
	const char *name = kprof_pmu.events[kprof_find_first_bit(group)].description.name;
	uint32_t all = kprof_pmu.hardware.general | kprof_pmu.hardware.fixed, eligible = 0;
	struct pmu_assignment assignment;

	assignment.assigned = 0;
	assignment.free = kprof_pmu.usable;
	if (kprof_pmu_assign_group(&assignment, group, NULL))
		return KPROF_OK;
	assignment.free = all;
	KPROF_FOR_EACH_BIT (index, group)
		eligible |= kprof_pmu.events[index].counters;
	if (!kprof_pmu_assign_group(&assignment, group, NULL))
		return kprof_set_error(
			error, KPROF_INVALID,
			"cannot schedule the group of '%s': its first %u events cannot all be "
			"assigned to the %u eligible counters",
			name, pmu_count_bits(group), pmu_count_bits(eligible));

	unsigned counter = kprof_find_first_bit(eligible & ~kprof_pmu.usable);
	const char *owner = kprof_pmu_get_counter_owner(counter);

	return kprof_set_error(error, KPROF_BUSY,
			       "cannot schedule %s '%s': counter %u is reserved by %s",
			       group & (group - 1) ? "the group of" : "event", name, counter,
			       owner ? owner : "its previous owner until every event is closed");
}

static int pmu_add_event(struct pmu_transaction *transaction, struct kprof_token command,
			 struct kprof_error *error)
{
	if (transaction->used_entries == UINT32_MAX)
		return kprof_set_error(error, KPROF_BUSY,
				       "too many open PMU events: the limit is %d", PMU_MAX_EVENTS);

	unsigned index = kprof_find_first_bit(~transaction->used_entries);
	struct pmu_event *event = &kprof_pmu.events[index];

	kprof_memset(event, 0, sizeof(*event));
	kprof_cpuset_add_all(&event->attr.cpus);
	if (transaction->group) {
		const struct pmu_event *leader =
			&kprof_pmu.events[kprof_find_first_bit(transaction->group)];

		event->attr.cpus = leader->attr.cpus;
		event->attr.pid = leader->attr.pid;
		event->attr.owner = leader->attr.owner;
	}
	transaction->used_entries |= PMU_BIT(index);
	transaction->config.open |= PMU_BIT(index);
	if (!transaction->group || transaction->config.started & transaction->group)
		transaction->config.started |= PMU_BIT(index);

	int status = kprof_pmu_parse_event(kprof_read_token(&command), event, error);

	if (status < 0 || (status = pmu_parse_options(transaction, index, command, error)) < 0)
		return status;
	if (event->counters &&
	    ((status = kprof_pmu_find_counters(event, error)) < 0 ||
	     (status = kprof_pmu_check_compatible_cpus(&event->attr.cpus, error)) < 0))
		return status;
	transaction->group |= PMU_BIT(index);
	KPROF_FOR_EACH_BIT (member, transaction->group)
		kprof_pmu.events[member].group = transaction->group;
	return pmu_check_schedulable(transaction->group, error);
}

/* ---- Other commands ---- */

static bool pmu_event_has_name(const struct pmu_event *event, struct kprof_token token)
{
	const char *name = event->description.name;

	for (size_t i = 0; i < token.length; i++) {
		bool is_letter = (name[i] | 0x20) >= 'a' && (name[i] | 0x20) <= 'z';

		if (!name[i] || (name[i] ^ token.data[i]) & (is_letter ? ~0x20 : ~0))
			return false;
	}
	return !name[token.length];
}

/* Sets *events to the accessible events that `token` selects: a name, an index or `all`. */
static int pmu_select_events(const struct pmu_transaction *transaction, struct kprof_token token,
			     uint32_t *events, struct kprof_error *error)
{
	uint32_t open = transaction->config.open, matching = 0;
	uint64_t number = 0;
	bool is_index = kprof_parse_number(token, "", 0, PMU_MAX_EVENTS, &number, NULL) == KPROF_OK;

	*events = kprof_get_accessible_events(pmu_get_attr, open, transaction->file);
	if (kprof_token_equals(token, "all"))
		return KPROF_OK;
	KPROF_FOR_EACH_BIT (index, open)
		if (is_index ? index == number
			     : pmu_event_has_name(&kprof_pmu.events[index], token))
			matching |= PMU_BIT(index);
	*events &= matching;
	if (*events)
		return KPROF_OK;
	if (matching)
		return kprof_set_error(error, KPROF_BUSY,
				       "event '%.*s' does not belong to this open file",
				       KPROF_FORMAT_TOKEN(token));
	return kprof_set_error(
		error, KPROF_NOT_FOUND,
		"no open event matches '%.*s': expected an event name, an index or `all`",
		KPROF_FORMAT_TOKEN(token));
}

#define PMU_VERBS "open|join|check|source|write|start|stop|close"

enum pmu_verb {
	PMU_VERB_OPEN,
	PMU_VERB_JOIN,
	PMU_VERB_CHECK,
	PMU_VERB_SOURCE,
	PMU_VERB_WRITE,
	PMU_VERB_START,
	PMU_VERB_STOP,
	PMU_VERB_CLOSE,
};

static int pmu_control_events(struct pmu_transaction *transaction, enum pmu_verb verb,
			      struct kprof_token *command, struct kprof_error *error)
{
	struct pmu_config *config = &transaction->config;
	uint32_t events;
	uint64_t value = 0;
	int status = pmu_select_events(transaction, kprof_read_token(command), &events, error);

	if (status == KPROF_OK && verb == PMU_VERB_WRITE)
		status = kprof_parse_number(kprof_read_token(command), "count", 0, UINT64_MAX,
					    &value, error);
	KPROF_FOR_EACH_BIT (index, events) {
		uint32_t group = kprof_pmu.events[index].group;

		if (verb == PMU_VERB_WRITE) {
			config->written |= PMU_BIT(index);
			transaction->values[index] = value;
		} else if (verb == PMU_VERB_START) {
			config->started |= group;
		} else {
			config->started &= ~group;
			config->open &= verb == PMU_VERB_CLOSE ? ~group : UINT32_MAX;
		}
	}
	return status;
}

static int pmu_set_source(struct pmu_transaction *transaction, struct kprof_token token,
			  struct kprof_error *error)
{
	int irq = kprof_parse_choice(token, "source", "nmi|irq", error);

	if (irq < 0)
		return irq;
	if (irq != kprof_pmu.irq && kprof_pmu.open)
		return kprof_set_error(
			error, KPROF_BUSY, "cannot change `source` while event '%s' is open",
			kprof_pmu.events[kprof_find_first_bit(kprof_pmu.open)].description.name);
	transaction->config.irq = irq;
	return KPROF_OK;
}

static int pmu_run_command(struct pmu_transaction *transaction, struct kprof_token command,
			   struct kprof_error *error)
{
	int status,
		verb = kprof_parse_choice(kprof_read_token(&command), "counters", PMU_VERBS, error);

	if (verb < 0)
		return verb;
	if (verb != PMU_VERB_JOIN)
		transaction->group = 0;
	else if (!transaction->group)
		return kprof_set_error(error, KPROF_INVALID,
				       "`join` must follow `open` or `join` in the same write");
	if (verb == PMU_VERB_OPEN && transaction->used_entries == kprof_pmu.open)
		kprof_pmu_scan_counters_in_use();
	if (verb == PMU_VERB_OPEN || verb == PMU_VERB_JOIN)
		return pmu_add_event(transaction, command, error);
	if (verb == PMU_VERB_CHECK) {
		kprof_memset(&transaction->checked_event, 0, sizeof(transaction->checked_event));
		status = kprof_pmu_parse_event(kprof_read_token(&command),
					       &transaction->checked_event, error);
	} else if (verb == PMU_VERB_SOURCE) {
		status = pmu_set_source(transaction, kprof_read_token(&command), error);
	} else {
		status = pmu_control_events(transaction, (enum pmu_verb)verb, &command, error);
	}
	return status < 0 ? status : kprof_parse_end(command, error);
}

static int pmu_write_counters_file(struct kprof_file *file, const char *text, size_t length,
				   struct kprof_error *error)
{
	struct pmu_transaction *transaction = (void *)file->state;
	struct pmu_config *config = &transaction->config;
	struct kprof_token rest = {text, length}, command;
	int status;

	kprof_pmu_probe_driver();
	*config = kprof_pmu_get_config();
	config->values = transaction->values;
	transaction->file = file;
	transaction->used_entries = config->open;
	transaction->group = 0;
	transaction->checked_event.unsupported_reason = NULL;
	while ((status = kprof_read_command(&rest, &command, error)) > 0)
		if ((status = pmu_run_command(transaction, command, error)) < 0)
			return status;
	if (status < 0 || (config->open == kprof_pmu.open && config->started == kprof_pmu.started &&
			   config->irq == kprof_pmu.irq && !config->written))
		return status;
	return kprof_pmu_commit_config(config, error);
}

static void pmu_close_counters_file(struct kprof_file *file)
{
	struct pmu_config config = kprof_pmu_get_config();

	config.open &= ~kprof_get_owned_events(pmu_get_attr, config.open, file);
	if (config.open != kprof_pmu.open)
		kprof_pmu_commit_config(&config, NULL);
}

static void pmu_show_counters_file(struct kprof_file *file, struct kprof_text *out)
{
	const struct pmu_transaction *transaction = (const void *)file->state;
	uint32_t owned = kprof_get_owned_events(pmu_get_attr, kprof_pmu.open, file);

	kprof_pmu_show_status(out, owned ? owned : kprof_pmu.open);
	/* Set if the last write to this open file was a `check` of an unsupported event. */
	if (transaction->checked_event.unsupported_reason)
		kprof_text_format(out, "unsupported %s\n",
				  transaction->checked_event.unsupported_reason);
}

const struct kprof_file_ops kprof_counters_ops = {
	.show_text = pmu_show_counters_file,
	.write = pmu_write_counters_file,
	.close = pmu_close_counters_file,
};
