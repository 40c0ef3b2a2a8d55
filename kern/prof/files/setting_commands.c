/* Parses the commands that change settings, and formats the settings for a read of kpctl. */
#include <kprof/format.h>

#include "../../lib/bytes.h"
#include "../session/memory_limits.h"
#include "commands.h"

#define MIN_QLIMIT_KB 1024

struct setting_descriptor {
	const char *name;
	const char *choices; /* NULL: a number */
	uint32_t min, max;
	bool changes_while_running;
	const char *missing_option; /* the disabled Kconfig option that it requires, or NULL */
};

#define REQUIRE_OPTION(feature) (KPROF_IS_ENABLED(feature) ? NULL : "CONFIG_KPROF_" #feature)

static const struct setting_descriptor setting_descriptors[KPROF_SETTING_COUNT] = {
	[KPROF_PERIOD_US] = {"timer period", NULL, 1, KPROF_MAX_PERIOD_US, true,
			     REQUIRE_OPTION(TIMER)},
	[KPROF_SOURCE_IS_NMI] = {"timer source", "irq|nmi", 0, 0, false, REQUIRE_OPTION(NMI)},
	[KPROF_DEPTH] = {"depth", NULL, 1, KPROF_MAX_DEPTH, true, NULL},
	[KPROF_JITTER] = {"jitter", "off|on", 0, 0, true,
			  KPROF_IS_ENABLED(PMU) ? NULL : REQUIRE_OPTION(TIMER)},
	[KPROF_SEED] = {"seed", NULL, 0, UINT32_MAX, false, NULL},
	[KPROF_OVERWRITE] = {"mode", "drop|overwrite", 0, 0, false, NULL},
	[KPROF_OFFCPU] = {"offcpu", "off|on", 0, 0, false, REQUIRE_OPTION(TASKS)},
	[KPROF_PID] = {"pid", NULL, 1, UINT32_MAX - 1, false, REQUIRE_OPTION(TASKS)},
	[KPROF_SCOPE] = {"scope", "all|kernel|user", 0, 0, false, NULL},
	[KPROF_QLIMIT_KB] = {"prof_qlimit", NULL, MIN_QLIMIT_KB, 0, false, NULL},
	[KPROF_CPUBUF_KB] = {"prof_cpubufsz", NULL, 16, 1024, true, NULL},
	[KPROF_RESERVE_KB] = {"reserve", NULL, 0, 1048576, true, REQUIRE_OPTION(HEAP)},
	[KPROF_UNWIND_DWARF] = {"unwind", "fp|dwarf", 0, 0, false, REQUIRE_OPTION(DWARF)},
	[KPROF_STACK_KB] = {"stack", NULL, 1, 1024, false, REQUIRE_OPTION(DWARF)},
	[KPROF_MIN_WAIT_US] = {"minwait", NULL, 0, KPROF_MAX_PERIOD_US, false,
			       REQUIRE_OPTION(TASKS)},
};

static int parse_setting_value(enum kprof_setting_id setting, struct kprof_token token,
			       uint32_t *value, struct kprof_error *error)
{
	const struct setting_descriptor *descriptor = &setting_descriptors[setting];
	uint32_t min = descriptor->min, max = descriptor->max;
	uint64_t number = 0;
	int status = KPROF_OK;

	if (setting == KPROF_PERIOD_US && KPROF_IS_ENABLED(TIMER)) {
		min = kprof_host.tick_us;
		max = kprof_get_max_period_us();
	}
	if (setting == KPROF_QLIMIT_KB) {
		max = kprof_get_max_qlimit_kb();
		min = (uint32_t)kprof_min(min, max);
	}
	if (descriptor->choices)
		number = (uint64_t)(status = kprof_parse_choice(token, descriptor->name,
								descriptor->choices, error));
	else
		status = kprof_parse_number(token, descriptor->name, min, max, &number, error);
	*value = (uint32_t)number;
	return status;
}

static int check_setting_mutable(const struct setting_descriptor *descriptor, const char *name,
				 bool running, struct kprof_error *error)
{
	if (descriptor->missing_option)
		return kprof_set_error(error, KPROF_UNSUPPORTED,
				       "%s cannot be changed: this kernel is built without %s",
				       name, descriptor->missing_option);
	if (running && !descriptor->changes_while_running)
		return kprof_set_error(error, KPROF_BUSY,
				       "%s cannot change while a session is running: stop it first",
				       name);
	return KPROF_OK;
}

static int change_setting(struct kprof_settings *settings, enum kprof_setting_id setting,
			  bool running, struct kprof_token arguments, struct kprof_error *error)
{
	const struct setting_descriptor *descriptor = &setting_descriptors[setting];
	uint32_t value;

	if (parse_setting_value(setting, kprof_read_token(&arguments), &value, error) < 0 ||
	    kprof_parse_end(arguments, error) < 0)
		return KPROF_INVALID;
	if (value == settings->value[setting])
		return KPROF_OK;

	int status = check_setting_mutable(descriptor, descriptor->name, running, error);

	if (status == KPROF_OK)
		settings->value[setting] = value;
	return status;
}

/* Parses `all`, or a list such as 4,7. A space may follow a comma. */
static int parse_task_ids(struct kprof_task_filter *task_filter, const char *name,
			  struct kprof_token arguments, struct kprof_error *error)
{
	const struct setting_descriptor *descriptor = &setting_descriptors[KPROF_PID];
	struct kprof_token list = kprof_read_token(&arguments);

	for (bool has_more = !kprof_token_equals(list, "all"); has_more; task_filter->count++) {
		size_t length = list.length;
		struct kprof_token token = kprof_split_token(&list, ',');
		uint64_t id;

		if (kprof_parse_number(token, name, descriptor->min, descriptor->max, &id, error) <
		    0)
			return KPROF_INVALID;
		if (task_filter->count == KPROF_ARRAY_SIZE(task_filter->ids))
			return descriptor->missing_option
				       ? check_setting_mutable(descriptor, name, false, error)
				       : kprof_set_error(error, KPROF_INVALID,
							 "%s accepts at most %d ids", name,
							 KPROF_TASK_FILTER_MAX);
		task_filter->ids[task_filter->count] = (uint32_t)id;
		has_more = token.length < length;
		if (has_more && !list.length)
			list = kprof_read_token(&arguments);
	}
	return kprof_parse_end(arguments, error);
}

static int change_task_filter(struct kprof_settings *settings, bool threads, bool running,
			      struct kprof_token arguments, struct kprof_error *error)
{
	const char *name = threads ? "tid" : "pid";
	struct kprof_task_filter task_filter;

	kprof_memset(&task_filter, 0, sizeof task_filter);

	int status = parse_task_ids(&task_filter, name, arguments, error);

	task_filter.are_threads = threads && task_filter.count;
	if (status < 0 || !kprof_memcmp(&task_filter, &settings->task_filter, sizeof task_filter) ||
	    (status = check_setting_mutable(&setting_descriptors[KPROF_PID], name, running,
					    error)) < 0)
		return status;
	kprof_memcpy(&settings->task_filter, &task_filter, sizeof task_filter);
	settings->value[KPROF_PID] = task_filter.ids[0];
	return KPROF_OK;
}

static void assign_cpu_bit(uint32_t *bitmap, unsigned cpu, bool value)
{
	bitmap[cpu >> 5] &= ~(1u << (cpu & 31));
	bitmap[cpu >> 5] |= (uint32_t)value << (cpu & 31);
}

void kprof_select_all_timers(struct kprof_settings *settings, bool on)
{
	settings->timers_implied = false;
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++)
		assign_cpu_bit(settings->timers, cpu, on);
}

static int change_timers(struct kprof_settings *settings, struct kprof_token target,
			 struct kprof_token arguments, struct kprof_error *error)
{
	bool all = kprof_token_equals(target, "all");
	uint64_t cpu = 0;

	if (!all && kprof_parse_number(target, "", 0, kprof_host.cpus - 1, &cpu, NULL) < 0)
		return kprof_set_error(
			error, KPROF_INVALID,
			"timer: expected all, period, source or a CPU from 0 to %u, not '%.*s'",
			kprof_host.cpus - 1, KPROF_FORMAT_TOKEN(target));

	int on = kprof_parse_choice(kprof_read_token(&arguments), "timer", "off|on", error);

	if (on < 0 || kprof_parse_end(arguments, error) < 0)
		return KPROF_INVALID;
	if (all || settings->timers_implied)
		kprof_select_all_timers(settings, all ? on : true);
	if (!all)
		assign_cpu_bit(settings->timers, (unsigned)cpu, on);
	return KPROF_OK;
}

/* Parses the arguments of `offcpu_cpu all|N on|off`. */
static int change_offcpu_cpus(struct kprof_settings *settings, bool running,
			      struct kprof_token arguments, struct kprof_error *error)
{
	struct kprof_token target = kprof_read_token(&arguments);
	bool all = kprof_token_equals(target, "all");
	uint64_t selected = 0;
	int on = 0;

	if ((!all && kprof_parse_number(target, "offcpu_cpu", 0, kprof_host.cpus - 1, &selected,
					error) < 0) ||
	    (on = kprof_parse_choice(kprof_read_token(&arguments), "offcpu_cpu", "off|on", error)) <
		    0 ||
	    kprof_parse_end(arguments, error) < 0)
		return KPROF_INVALID;
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		if ((!all && cpu != selected) || kprof_is_offcpu_excluded(settings, cpu) == !on)
			continue;
		if (running)
			return check_setting_mutable(&setting_descriptors[KPROF_OFFCPU],
						     "offcpu_cpu", running, error);
		assign_cpu_bit(settings->offcpu_excluded, cpu, !on);
	}
	return KPROF_OK;
}

int kprof_parse_setting(struct kprof_settings *settings, bool running, struct kprof_token command,
			struct kprof_error *error)
{
	struct kprof_token name = kprof_read_token(&command);

	if (kprof_token_equals(name, "timer")) {
		struct kprof_token target = kprof_read_token(&command);

		if (kprof_token_equals(target, "period"))
			return change_setting(settings, KPROF_PERIOD_US, running, command, error);
		if (kprof_token_equals(target, "source"))
			return change_setting(settings, KPROF_SOURCE_IS_NMI, running, command,
					      error);
		return change_timers(settings, target, command, error);
	}
	if (KPROF_IS_ENABLED(TASKS) && kprof_token_equals(name, "offcpu_cpu"))
		return change_offcpu_cpus(settings, running, command, error);
	if (kprof_token_equals(name, "pid") || kprof_token_equals(name, "tid"))
		return change_task_filter(settings, kprof_token_equals(name, "tid"), running,
					  command, error);
	for (int setting = 0; setting < KPROF_SETTING_COUNT; setting++)
		if (kprof_token_equals(name, setting_descriptors[setting].name))
			return change_setting(settings, setting, running, command, error);
	return KPROF_NOT_FOUND;
}

static void show_choice(struct kprof_text *out, const char *choices, uint32_t index)
{
	for (; *choices; choices++) {
		if (*choices == '|')
			index--;
		else if (!index)
			kprof_text_put_char(out, *choices);
	}
}

static void show_timers(struct kprof_text *out, const struct kprof_settings *settings)
{
	unsigned enabled_count = 0;

	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++)
		enabled_count += kprof_is_timer_selected(settings, cpu);

	bool all = settings->timers_implied || enabled_count == kprof_host.cpus;

	kprof_text_format(out, "timer all %s\n", all ? "on" : "off");
	for (unsigned cpu = 0; !all && cpu < kprof_host.cpus; cpu++)
		if (kprof_is_timer_selected(settings, cpu))
			kprof_text_format(out, "timer %u on\n", cpu);
}

/* Shows nothing by default. */
static void show_offcpu_cpus(struct kprof_text *out, const struct kprof_settings *settings)
{
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++)
		if (kprof_is_offcpu_excluded(settings, cpu))
			kprof_text_format(out, "offcpu_cpu %u off\n", cpu);
}

static void show_task_filter(struct kprof_text *out, const struct kprof_task_filter *task_filter)
{
	kprof_text_format(out, "%s %s", task_filter->are_threads ? "tid" : "pid",
			  task_filter->count ? "" : "all");
	for (unsigned i = 0; i < task_filter->count; i++)
		kprof_text_format(out, "%s%u", i ? "," : "", (unsigned)task_filter->ids[i]);
	kprof_text_put_char(out, '\n');
}

void kprof_show_settings(struct kprof_text *out)
{
	show_timers(out, &kprof_settings);
	for (int setting = 0; setting < KPROF_SETTING_COUNT; setting++) {
		const struct setting_descriptor *descriptor = &setting_descriptors[setting];
		uint32_t value = kprof_get_setting(setting);

		/* Omit the optional settings of disabled features, and `minwait` at its default. */
		if ((descriptor->missing_option && setting >= KPROF_RESERVE_KB) ||
		    (setting == KPROF_MIN_WAIT_US && !value))
			continue;
		if (setting == KPROF_PID) {
			show_task_filter(out, &kprof_settings.task_filter);
			continue;
		}
		kprof_text_format(out, "%s ", descriptor->name);
		if (descriptor->choices)
			show_choice(out, descriptor->choices, value);
		else
			kprof_text_format(out, "%u", (unsigned)value);
		kprof_text_put_char(out, '\n');
	}
	show_offcpu_cpus(out, &kprof_settings);
}
