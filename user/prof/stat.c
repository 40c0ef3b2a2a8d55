/* prof stat: selects the events, and counts them once, repeatedly or by intervals. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include <os.h>

#include "stat.h"

#define USER_TIME "user-time"

static void resolve_for_counting(int counters_fd, struct event *event, unsigned modes)
{
	if (event->period || event->frequency)
		exit_with_usage("event '%s': /period=N/ and /freq=N/ apply only to `prof record`",
				event->name);
	if (is_clock_event(event) && event->modes)
		exit_with_usage("event '%s' counts both modes, and accepts no modifier",
				event->name);
	if (!event->modes && !is_clock_event(event))
		event->modes = modes;
	resolve_event(counters_fd, event);
}

static void resolve_requested_events(int counters_fd, struct event_list *list, unsigned modes)
{
	for (struct event *event = list->events; event < list->events + list->count; event++) {
		resolve_for_counting(counters_fd, event, modes);
		if (!event->unsupported_reason ||
		    event->unsupported_reason == default_unsupported_reason)
			continue;
		if (get_pmu_probe_error())
			exit_with_error("event '%s' is not supported: %s", event->name,
					get_pmu_probe_error());
		log_message("event '%s' is not supported: %s", event->name,
			    event->unsupported_reason);
	}
}

/* Adds the event `name`, unless the kernel or the processor does not support it. */
static bool add_default_event(int counters_fd, struct event_list *list, const char *name,
			      unsigned modes)
{
	if (!find_software_event(name) && !is_event_supported(counters_fd, name))
		return false;
	parse_event_list(list, name);
	resolve_for_counting(counters_fd, &list->events[list->count - 1], modes);
	return true;
}

/* Returns whether user and system time are available. */
static bool add_default_events(int counters_fd, struct event_list *list, unsigned modes)
{
	static const char *const names[] = {
		"task-clock", "context-switches", "cpu-migrations", "page-faults",
		"cycles",     "instructions",	  "branches",	    "branch-misses",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		add_default_event(counters_fd, list, names[i], modes);
	return add_default_event(counters_fd, list, USER_TIME, 0);
}

static struct {
	struct stat_results total;
	int counters_fd;
	FILE *stream;

	/* With -I a second thread prints the intervals, and this protects the shared fields. */
	pthread_mutex_t lock;
	uint64_t start_time;
	struct stat_results printed; /* the total at the end of the last interval */
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Any write refreshes the counts that a file shows, so `command` may be only a newline. */
static void read_total(const char *command)
{
	read_events(state.counters_fd, state.total.list, command, state.total.values);
	state.total.elapsed = clock_ns() - state.start_time;
}

static void print_interval_delta(void)
{
	struct stat_results interval = state.total;

	for (size_t i = 0; i < interval.list->count; i++) {
		interval.values[i].count -= state.printed.values[i].count;
		interval.values[i].enabled -= state.printed.values[i].enabled;
		interval.values[i].running -= state.printed.values[i].running;
	}
	interval.elapsed -= state.printed.elapsed;
	print_interval(state.stream, &interval, state.total.elapsed);
	fflush(state.stream);
	state.printed = state.total;
}

static void *print_intervals(void *unused)
{
	const uint64_t length = state.total.options->interval_ms * NS_PER_MS;

	for (;;) {
		sleep_ns(length - (clock_ns() - state.start_time) % length);
		pthread_mutex_lock(&state.lock);
		read_total("\n");
		print_interval_delta();
		pthread_mutex_unlock(&state.lock);
	}
	return unused;
}

/* Called late, so that an error does not truncate an existing file. Falls back to stderr. */
static void open_output(const char *path)
{
	state.stream = is_standard_output(path) ? stdout : path ? fopen(path, "w") : stderr;
	if (state.stream)
		return;
	log_message("cannot write %s: %s", path, errstr());
	state.stream = stderr;
}

static void close_output(const char *path)
{
	if (!path || is_standard_output(path))
		return;
	if (state.stream == stderr)
		exit(EXIT_FAILURE);
	if (ferror(state.stream) || fclose(state.stream) != 0)
		exit_with_error("cannot write %s: %s", path, errstr());
}

static void start_intervals(const struct options *options)
{
	pthread_t thread;

	open_output(options->output);
	print_interval_heading(state.stream, options);
	if (pthread_create(&thread, NULL, print_intervals, NULL) != 0)
		exit_with_error("cannot start a thread: out of memory");
}

/* Stores the counts in state.total, and returns the command's exit status. */
static int count_single_run(struct options *options)
{
	struct child child = {0};
	int status = 0;

	if (options->argument_count)
		child_start_paused(&child, options);
	catch_ctrl_c();

	pid_t pid = options->all || options->cpu_list ? 0 : child.pid;

	state.start_time = clock_ns();
	start_events(state.counters_fd, &options->events, options->cpu_list,
		     options->tasks.count ? options->tasks.ids[0] : pid);
	if (options->interval_ms)
		start_intervals(options);
	if (options->argument_count) {
		child_release_barrier(&child);
		status = child_wait_exit(&child);
	} else {
		wait_for_timeout(&options->tasks, NO_TIMEOUT, NULL);
	}
	/* The lock is never released, which stops the interval thread. */
	if (options->interval_ms)
		pthread_mutex_lock(&state.lock);
	read_total("stop all");
	return status;
}

/* The running mean and sum of squared deviations, by Welford's method. */
struct variance {
	double mean, squares;
};

/* Adds the nth value, and returns the standard error of the mean. */
static double add_value(struct variance *variance, uint64_t value, unsigned n)
{
	double before = (double)value - variance->mean;

	variance->mean += before / n;
	variance->squares += before * ((double)value - variance->mean);
	return n > 1 ? __builtin_sqrt(variance->squares / (n - 1) / n) : 0;
}

/* A run that Ctrl-C interrupted is discarded, unless it is the only one. */
static int count_repeated_runs(struct options *options)
{
	struct variance counts[EVENTS_MAX] = {0}, elapsed = {0};
	struct counter_value sums[EVENTS_MAX] = {0};
	struct stat_results *total = &state.total;
	int status = 0;

	while (total->runs < options->repeats && !(total->runs && was_interrupted())) {
		status = count_single_run(options);
		if (total->runs && was_interrupted())
			break;
		total->elapsed_error = add_value(&elapsed, total->elapsed, ++total->runs);
		for (size_t i = 0; i < total->list->count; i++) {
			total->errors[i] = add_value(
				&counts[i], get_scaled_count(&total->values[i]), total->runs);
			sums[i].enabled += total->values[i].enabled;
			sums[i].running += total->values[i].running;
		}
		close_software_events();
		close(state.counters_fd);
		state.counters_fd = open_file_or_exit(COUNTERS, O_RDWR | O_CLOEXEC);
	}
	total->elapsed = (uint64_t)(elapsed.mean + 0.5);
	/* The means are of scaled counts, but struct counter_value holds a raw count. */
	for (size_t i = 0; i < total->list->count; i++) {
		double running_fraction =
			sums[i].enabled ? (double)sums[i].running / (double)sums[i].enabled : 0;

		total->values[i] = (struct counter_value){
			(uint64_t)(counts[i].mean * running_fraction + 0.5),
			sums[i].enabled / total->runs, sums[i].running / total->runs, 0};
	}
	return status;
}

int run_stat(struct options *options)
{
	require_target(options);
	if (options->tasks.count > 1)
		exit_with_usage("stat supports one process, but -p lists %u",
				(unsigned)options->tasks.count);
	state.total = (struct stat_results){.options = options, .list = &options->events};
	state.counters_fd = open_file_or_exit(COUNTERS, O_RDWR | O_CLOEXEC);
	if (options->events.count)
		resolve_requested_events(state.counters_fd, &options->events, options->modes);
	else
		state.total.has_times =
			add_default_events(state.counters_fd, &options->events, options->modes);

	int status =
		options->repeats > 1 ? count_repeated_runs(options) : count_single_run(options);

	if (options->interval_ms) {
		print_interval_delta();
	} else {
		open_output(options->output);
		print_counts(state.stream, &state.total);
	}
	close_output(options->output);
	return status;
}
