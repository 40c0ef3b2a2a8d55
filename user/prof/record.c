/*
 * prof record. The session and the events belong to this process's open files, so they end with it.
 * A second thread streams the dump while the first waits for the command.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <os.h>

#include "prof.h"

static struct {
	struct options *options;
	struct child child;
	struct id_list sampled_tasks; /* empty for every task */
	struct event timer;
	bool uses_timer;
	int control, counters_fd, pipe;
	struct output output;
	pthread_t stream_thread;
	bool streaming, stream_ended;
} recording;

static void apply_option_defaults(struct event *event, const struct options *options)
{
	if (!event->period && !event->frequency) {
		event->period = options->period;
		event->frequency = options->frequency;
	}
	if (!event->modes)
		event->modes = options->modes;
}

/* Removes the timer and offcpu-time from the list, which leaves PMU and software events. */
static void extract_timer_events(void)
{
	struct event_list *list = &recording.options->events;
	size_t kept = 0;

	recording.uses_timer = !list->count;
	for (size_t i = 0; i < list->count; i++) {
		struct event *event = &list->events[i];

		if (is_same_name(event->name, "offcpu-time")) {
			if (event->modes || event->period || event->frequency)
				exit_with_usage("%s accepts no modifier, period or frequency",
						event->name);
			recording.options->off_cpu = true;
		} else if (!is_clock_event(event)) {
			list->events[kept++] = *event;
		} else if (event->is_group_member ||
			   (i + 1 < list->count && event[1].is_group_member)) {
			exit_with_usage("%s is the timer, and cannot be in a group", event->name);
		} else if (recording.uses_timer) {
			exit_with_usage("%s%s and %s%s both use the timer: specify one, without :u "
					"or :k for both modes",
					recording.timer.name,
					get_mode_suffix(recording.timer.modes), event->name,
					get_mode_suffix(event->modes));
		} else {
			recording.timer = *event;
			recording.uses_timer = true;
		}
	}
	list->count = kept;
	apply_option_defaults(&recording.timer, recording.options);
	if (recording.uses_timer)
		limit_timer_frequency(&recording.timer, recording.options->quiet);
}

static void resolve_events(void)
{
	struct event_list *list = &recording.options->events;

	for (struct event *event = list->events; event < list->events + list->count; event++) {
		apply_option_defaults(event, recording.options);
		if (!event->period && !event->frequency)
			event->frequency = DEFAULT_FREQUENCY;
		resolve_event(recording.counters_fd, event);
		if (event->unsupported_reason)
			exit_with_error("event '%s' is not supported: %s", event->name,
					event->unsupported_reason);
		limit_event_frequency(event, recording.options->quiet);
	}
}

static void start_session(void)
{
	struct string_buffer buffer = {0};

	append_settings(&buffer, recording.options, recording.uses_timer ? &recording.timer : NULL);
	append_task_filter(&buffer, &recording.sampled_tasks);
	append_format(&buffer, "mode drop\nstart collect owned\n");
	recording.control = open_file_or_exit(KPCTL, O_WRONLY);
	send_commands(recording.control, buffer.text);
	recording.pipe = open_file_or_exit("/prof/kppipe", O_RDONLY);
}

/* Call it after start_session(), or the samples would go to another user's session. */
static void start_sampling_events(void)
{
	struct options *options = recording.options;
	/* A task that has run may have children, which only the session's task filter covers. */
	bool is_new = recording.sampled_tasks.count && !options->tasks.count && !options->delay_ms;

	start_events(recording.counters_fd, &options->events, options->cpu_list,
		     is_new ? recording.child.pid : 0);
}

static void stop_events(void)
{
	const struct event_list *list = &recording.options->events;
	struct counter_value values[EVENTS_MAX];

	read_events(recording.counters_fd, list, "stop all", values);
	for (size_t i = 0; i < list->count && !recording.options->quiet; i++) {
		const struct event *event = &list->events[i];

		if (values[i].throttled)
			log_message("%s%s was throttled %" PRIu64 " times: increase its period",
				    event->name, get_mode_suffix(event->modes),
				    values[i].throttled);
		if (values[i].running < values[i].enabled)
			log_message("%s%s was multiplexed, and ran %.2f%% of the time", event->name,
				    get_mode_suffix(event->modes),
				    100.0 * (double)values[i].running / (double)values[i].enabled);
	}
}

static void discard_session(void)
{
	static char discarded[4096];

	if (try_send_commands(recording.control, "stop"))
		while (read(recording.pipe, discarded, sizeof(discarded)) > 0)
			continue;
}

static void *stream_dump(void *unused)
{
	output_copy_dump(&recording.output, recording.pipe);
	/*
	 * Samples that cannot be written would otherwise fill the kernel's queue, and stay there.
	 */
	if (recording.output.error_text[0])
		discard_session();
	__atomic_store_n(&recording.stream_ended, true, __ATOMIC_RELAXED);
	return unused;
}

/* Also runs after a failure, or the samples would stay in the kernel and enter the next dump. */
static void end_session(void)
{
	if (recording.streaming && try_send_commands(recording.control, "stop"))
		pthread_join(recording.stream_thread, NULL);
	recording.streaming = false;
}

static void start_streaming(void)
{
	if (pthread_create(&recording.stream_thread, NULL, stream_dump, NULL) != 0)
		exit_with_error("cannot start a thread: out of memory");
	recording.streaming = true;
	atexit(end_session);
}

/* Starts and discards a session first, so that invalid settings fail before the command runs. */
static void wait_for_delay(void)
{
	const struct options *options = recording.options;
	const struct id_list command = {{recording.child.pid}, 1, false};

	start_session();
	discard_session();
	close(recording.pipe);
	close(recording.control);
	if (options->argument_count)
		child_release_barrier(&recording.child);
	if (wait_for_timeout(options->argument_count ? &command : &options->tasks,
			     options->delay_ms * NS_PER_MS, NULL))
		return;
	if (options->argument_count)
		child_wait_exit(&recording.child);
	exit_with_error("no samples were recorded: the target exited within the --delay of %" PRIu64
			" ms",
			options->delay_ms);
}

int run_record(struct options *options)
{
	int status = 0;

	recording.options = options;
	require_target(options);
	extract_timer_events();
	if (is_session_running())
		exit_with_error("another session is running: stop it with `prof --stop-profiler`");
	if (options->argument_count)
		child_start_paused(&recording.child, options);
	catch_ctrl_c();
	recording.sampled_tasks = options->tasks;
	if (options->argument_count && !options->all && !options->tasks.count)
		recording.sampled_tasks = (struct id_list){{recording.child.pid}, 1, false};
	if (options->events.count) {
		recording.counters_fd = open_file_or_exit(COUNTERS, O_RDWR);
		resolve_events();
	}
	output_open_file(&recording.output, options);
	recording.output.command_line = options->command_line;
	if (options->delay_ms)
		wait_for_delay();
	start_session();
	start_streaming();
	if (options->events.count)
		start_sampling_events();
	if (options->argument_count && !options->delay_ms)
		child_release_barrier(&recording.child);
	if (options->argument_count)
		status = child_wait_exit(&recording.child);
	else
		wait_for_timeout(&options->tasks, NO_TIMEOUT, &recording.stream_ended);
	if (options->events.count)
		stop_events();
	end_session();

	char *stats = read_file(KPSTAT);

	output_finish_profile(&recording.output, stats, "session_");
	free(stats);
	return status;
}
