/* Sessions that outlive prof, and the kpctl settings that record shares with them. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "prof.h"

#define US_PER_SECOND 1000000
#define DEFAULT_DEPTH 128

/* Returns the value of `key` in kpstat, or 0 if the kernel is built without that feature. */
static uint64_t read_rate_limit(const char *key)
{
	char *stats = read_file(KPSTAT);
	uint64_t limit = find_number(stats, key);

	free(stats);
	return limit;
}

static void lower_frequency(struct event *event, const char *name, uint64_t max_frequency,
			    bool quiet)
{
	if (event->frequency <= max_frequency)
		return;
	if (!quiet && event->frequency == MAX_FREQUENCY)
		log_message("sampling %s at %" PRIu64 " Hz, the kernel's maximum frequency", name,
			    max_frequency);
	else if (!quiet)
		log_message("lowering %s from %" PRIu64 " Hz to %" PRIu64
			    " Hz, the kernel's maximum frequency",
			    name, event->frequency, max_frequency);
	event->frequency = max_frequency;
}

void limit_timer_frequency(struct event *timer, bool quiet)
{
	if (!timer->frequency)
		return;

	uint64_t min_period_us = read_rate_limit("min_timer_period_us");

	lower_frequency(timer, "cpu-clock", US_PER_SECOND / (min_period_us ? min_period_us : 1),
			quiet);
}

void limit_event_frequency(struct event *event, bool quiet)
{
	const char *key = event->software ? "max_software_frequency" : "max_pmu_frequency";

	if (event->frequency)
		lower_frequency(event, event->name, read_rate_limit(key), quiet);
}

void append_task_filter(struct string_buffer *buffer, const struct id_list *tasks)
{
	append_format(buffer, "%s %s", tasks->are_threads ? "tid" : "pid",
		      tasks->count ? "" : "all");
	for (size_t i = 0; i < tasks->count; i++)
		append_format(buffer, "%s%d", i ? "," : "", (int)tasks->ids[i]);
	append_format(buffer, "\n");
}

/* Appends the commands that enable the per-CPU `setting` on `cpu_list`, or on all CPUs for NULL. */
static void append_cpu_selection(struct string_buffer *buffer, const char *setting,
				 const char *cpu_list)
{
	unsigned first, last;

	append_format(buffer, "%s all %s\n", setting, cpu_list ? "off" : "on");
	while (cpu_list && parse_next_cpu_range(&cpu_list, &first, &last))
		for (unsigned cpu = first; cpu <= last; cpu++)
			append_format(buffer, "%s %u on\n", setting, cpu);
}

/* A kernel accepts the default of a setting even if it is built without that feature. */
static void append_default_settings(struct string_buffer *buffer)
{
	uint64_t min_period_us = read_rate_limit("min_timer_period_us"),
		 period_us = US_PER_SECOND / DEFAULT_FREQUENCY;

	append_format(buffer,
		      "timer all off\ntimer source irq\nscope all\ndepth %d\nseed 1\noffcpu "
		      "off\nminwait 0\n",
		      DEFAULT_DEPTH);
	if (min_period_us)
		append_format(buffer, "jitter on\ntimer period %" PRIu64 "\n",
			      period_us > min_period_us ? period_us : min_period_us);
}

static void append_timer_settings(struct string_buffer *buffer, const char *cpu_list,
				  const struct event *timer)
{
	/* As in perf, the clock's period is in nanoseconds. */
	if (timer->period)
		append_format(buffer, "timer period %" PRIu64 "\n", (timer->period + 500) / 1000);
	if (timer->frequency)
		append_format(buffer, "timer period %" PRIu64 "\n",
			      (US_PER_SECOND + timer->frequency / 2) / timer->frequency);
	if (timer->modes)
		append_format(buffer, "scope %s\n",
			      timer->modes == MODE_USER	    ? "user"
			      : timer->modes == MODE_KERNEL ? "kernel"
							    : "all");
	append_cpu_selection(buffer, "timer", cpu_list);
}

static bool is_dwarf_unwinding_enabled(void)
{
	char *settings = read_file(KPCTL);
	const char *unwind = find_value(settings, "unwind");
	bool is_dwarf = unwind && !strncmp(unwind, "dwarf", strlen("dwarf"));

	free(settings);
	return is_dwarf;
}

void append_settings(struct string_buffer *buffer, const struct options *options,
		     const struct event *timer)
{
	append_default_settings(buffer);
	if (timer)
		append_timer_settings(buffer, options->cpu_list, timer);
	if (options->depth)
		append_format(buffer, "depth %" PRIu64 "\n", options->depth);
	if (options->unwind || (options->perf && is_dwarf_unwinding_enabled()))
		append_format(buffer, "unwind %s\n", options->unwind ? options->unwind : "fp");
	if (options->stack_kb)
		append_format(buffer, "stack %" PRIu64 "\n", options->stack_kb);
	if (options->qlimit)
		append_format(buffer, "prof_qlimit %" PRIu64 "\n", options->qlimit);
	if (options->cpubufsz)
		append_format(buffer, "prof_cpubufsz %" PRIu64 "\n", options->cpubufsz);
	if (options->nmi)
		append_format(buffer, "timer source nmi\n");
	if (options->no_jitter)
		append_format(buffer, "jitter off\n");
	if (options->seed)
		append_format(buffer, "seed %s\n", options->seed);
	if (options->off_cpu || options->min_wait_us) {
		append_format(buffer, "offcpu on\nminwait %" PRIu64 "\n", options->min_wait_us);
		append_cpu_selection(buffer, "offcpu_cpu", options->cpu_list);
	}
}

static bool is_state_running(const char *stats)
{
	const char *state = find_value(stats, "state");

	return state && !strncmp(state, "running", strlen("running"));
}

bool is_session_running(void)
{
	char *stats = read_file(KPSTAT);
	bool running = is_state_running(stats);

	free(stats);
	return running;
}

int run_start(struct options *options)
{
	struct event timer = {.frequency = options->frequency, .modes = options->modes};
	struct string_buffer buffer = {0};
	char *stats = read_file(KPSTAT);
	bool running = is_state_running(stats);
	uint64_t earlier_samples = find_number(stats, "kept");

	free(stats);
	if (running) {
		log_message("the profiler is already running; its settings are unchanged");
		return 0;
	}
	limit_timer_frequency(&timer, options->quiet);
	append_settings(&buffer, options, &timer);
	append_task_filter(&buffer, &options->tasks);
	append_format(&buffer, "%sstart collect\n", options->clear ? "clear\n" : "");
	send_commands(open_file_or_exit(KPCTL, O_WRONLY), buffer.text);
	if (earlier_samples && !options->clear && !options->quiet)
		log_message("this session adds to %" PRIu64
			    " earlier samples; --clear would discard them",
			    earlier_samples);
	return 0;
}

int run_stop(struct options *options)
{
	struct output output;

	send_commands(open_file_or_exit(KPCTL, O_WRONLY), "stop");

	char *stats = read_file(KPSTAT);

	if (options->output || options->perf) {
		output_open_file(&output, options);
		output_copy_dump(&output, open_file_or_exit("/prof/kpdata", O_RDONLY));
		if (!output.bytes && !output.error_text[0])
			exit_with_error(
				"there is no profile to save: run `prof --start-profiler` first");
		output_finish_profile(&output, stats, "");
	} else if (!options->quiet) {
		log_message("%" PRIu64 " samples, %" PRIu64 " lost, in /prof/kpdata",
			    find_number(stats, "kept"), find_number(stats, "lost"));
	}
	free(stats);
	return 0;
}

int run_status(struct options *options)
{
	char *stats = read_file(KPSTAT), *settings = read_file(KPCTL);

	(void)options;
	printf("%s\n# settings\n%s", stats, settings);
	free(stats);
	free(settings);
	return 0;
}
