/*
 * The `prof` command: see kprof_shell.h. It only translates its options into kpctl commands. Its
 * helpers are in headers, so that a kernel compiles one file, and they stay static.
 */
#include "kprof_shell.h"

#include "kprof_shell_events.h"

#ifndef CONFIG_KPROF_COMMANDS
#error "kprof_shell.c needs CONFIG_KPROF_COMMANDS"
#endif

#define DEFAULT_HZ 1000

static const char usage[] = "usage: prof start [OPTIONS]           starts a session\n"
			    "       prof stop                      stops it\n"
			    "       prof dump                      prints the dump for kprof2perf\n"
			    "       prof record [OPTIONS] SECONDS  start, stop and dump\n"
			    "       prof stat -e EVENTS SECONDS    counts events\n"
			    "       prof status                    shows counts and settings\n"
			    "       prof set KPCTL_COMMAND         changes a setting\n"
			    "       prof check                     checks the port\n"
			    "options: -e EVENT,...  -c PERIOD  -F HZ  -p ID  --off-cpu\n"
			    "         --call-graph fp|dwarf\n";

static struct {
	struct event_set sampled;
	char settings[384 + 36 * CONFIG_KPROF_MAX_CPUS]; /* saved before the options are applied */
	size_t settings_length;
	uint32_t dumped_session_count; /* kprof_get_session_count() at the last complete dump, or 0
					*/
} shell;

/* Returns true if the data may be discarded: no session has started since it was dumped. */
static bool is_data_dumped(void)
{
	return shell.dumped_session_count &&
	       shell.dumped_session_count == kprof_get_session_count();
}

static void end_session(void)
{
	kprof_stop();
	close_events(&shell.sampled);
	kprof_command(shell.settings, shell.settings_length, NULL);
	shell.settings_length = 0;
}

/* Returns the period of `hz` in microseconds, rounded to nearest, without division. */
static uint32_t get_period_us(uint32_t hz)
{
	uint32_t us = 0;

	for (volatile uint32_t sum = hz >> 1; sum < 1000000; sum += hz)
		us++;
	return us;
}

static int set_timer_frequency(uint32_t hz)
{
	struct string_buffer line;

	init_buffer(&line, "");
	append_number(&line, "timer period ", get_period_us(hz));
	if (kprof_command(line.text, line.length, &shell_error) == KPROF_OK)
		return KPROF_OK;
	init_buffer(&line, "-F is out of range: in microseconds, ");
	append_text(&line, shell_error.text);
	return set_error(KPROF_INVALID, line.text);
}

static int begin_session(struct options *options)
{
	bool uses_timer = options->timer || !options->event_count;
	struct string_buffer commands;

	if (kprof_is_running())
		return set_error(KPROF_BUSY, "a session is running: stop it first");
	end_session(); /* another caller may have stopped the previous session */
	shell.settings_length = kprof_read_settings(shell.settings, sizeof shell.settings, 0);

	int status = options->frequency && uses_timer ? set_timer_frequency(options->frequency)
						      : KPROF_OK;

	init_buffer(&commands, options->off_cpu ? "offcpu on" : "");
	if (options->pid)
		append_number(&commands, ";pid ", options->pid);
	if (options->unwind.length) {
		append_text(&commands, ";unwind ");
		append_slice(&commands, options->unwind);
	}
	append_text(&commands, is_data_dumped() ? ";clear" : "");
	append_text(&commands, options->timer ? ";start all" : ";start");
	if (!options->period && !options->frequency)
		options->frequency = DEFAULT_HZ;
	if (status == KPROF_OK)
		status = open_events(&shell.sampled, options);
	if (status == KPROF_OK)
		status = kprof_command(commands.text, commands.length, &shell_error);
	if (status < 0)
		end_session();
	return status;
}

/* Polls at least every 100 ms, so that a kernel with CONFIG_KPROF_HEAP needs no polling thread. */
static void sleep_and_poll(uint32_t milliseconds)
{
	for (uint32_t interval; milliseconds; milliseconds -= interval) {
		interval = milliseconds < 100 ? milliseconds : 100;
		if (!kprof_port_sleep(interval))
			return;
		kprof_poll();
	}
}

static int run_start(struct slice rest)
{
	struct options options;

	return parse_options(&options, rest, false) < 0 ? KPROF_INVALID : begin_session(&options);
}

static int run_stop(struct slice rest)
{
	struct kprof_stats stats;
	struct string_buffer line;

	(void)rest;
	init_buffer(&line,
		    kprof_is_running() ? "prof: " : "prof: no session is running; earlier: ");
	end_session();
	kprof_get_stats(&stats);
	append_number(&line, "", stats.kept);
	append_number(&line, " samples, ", stats.lost);
	append_text(&line, " lost");
	print_buffer(&line);
	return KPROF_OK;
}

static int run_dump(struct slice rest)
{
	uint32_t session_count = kprof_get_session_count();
	bool is_complete = !kprof_is_running();
	int status = kprof_dump_console((size_t)-1, &shell_error);

	(void)rest;
	shell.dumped_session_count = is_complete && status == KPROF_OK ? session_count : 0;
	return status;
}

static int run_record(struct slice rest)
{
	struct options options;
	int status = parse_options(&options, rest, true);

	if (status < 0 || (status = begin_session(&options)) < 0)
		return status;
	sleep_and_poll(options.milliseconds);
	run_stop(rest);
	return run_dump(rest);
}

static int run_stat(struct slice rest)
{
	struct options options;
	struct event_set event_set;
	uint64_t counts[MAX_EVENTS];
	struct string_buffer line;

	if (parse_options(&options, rest, true) < 0)
		return KPROF_INVALID;
	if (!options.event_count || options.timer || options.period || options.frequency ||
	    options.off_cpu || options.unwind.length)
		return set_error(KPROF_INVALID, "expected stat -e EVENTS [-p ID] SECONDS");
	event_set.count = 0;
	event_set.counters = NULL;

	int status = open_events(&event_set, &options);

	if (status == KPROF_OK)
		sleep_and_poll(options.milliseconds);
	/* All counts are read before any is printed, since printing causes events too. */
	for (size_t i = 0; i < event_set.count; i++)
		counts[i] = event_set.software_handles[i] < 0
				    ? 0
				    : kprof_watch_read(event_set.software_handles[i]);
	if (status == KPROF_OK && event_set.counters)
		status = print_counters(event_set.counters);
	for (size_t i = 0; status == KPROF_OK && i < event_set.count; i++) {
		if (event_set.software_handles[i] < 0)
			continue;
		init_buffer(&line, "");
		append_slice(&line, options.events[i]);
		append_number(&line, " ", counts[i]);
		print_buffer(&line);
	}
	close_events(&event_set);
	return status;
}

static int run_status(struct slice rest)
{
	/* Static, and read in one call: a running session's counts change between reads. */
	static char text[512 + 96 * CONFIG_KPROF_MAX_CPUS];
	struct string_buffer line;

	(void)rest;
	init_buffer(&line, "");
	print_lines(&line, (struct slice){text, kprof_read_stats(text, sizeof text, 0)});
	print_lines(&line, (struct slice){text, kprof_read_settings(text, sizeof text, 0)});
	return KPROF_OK;
}

static int run_set(struct slice rest)
{
	return kprof_command(rest.data, rest.length, &shell_error);
}

#ifdef CONFIG_KPROF_CHECK
static void sleep_one_millisecond(void)
{
	kprof_port_sleep(1);
}

static int run_check(struct slice rest)
{
	struct string_buffer line;

	(void)rest;
	if (is_data_dumped())
		kprof_clear();

	int status = kprof_check_run(sleep_one_millisecond, &shell_error);

	init_buffer(&line, "prof: recorded; pass its dump to kprof2perf --check");
	if (status == KPROF_OK)
		print_buffer(&line);
	return status;
}
#else
static int run_check(struct slice rest)
{
	(void)rest;
	return kprof_port_check() ? set_error(KPROF_INVALID, "port check failed") : KPROF_OK;
}
#endif

static int run_help(struct slice rest)
{
	struct string_buffer line;

	(void)rest;
	init_buffer(&line, "");
	print_lines(&line, make_slice(usage));
	return KPROF_OK;
}

static int run_line(struct slice rest)
{
	static const struct {
		char name[7];
		bool has_arguments;
		int (*run)(struct slice rest);
	} commands[] = {
		{"start", true, run_start}, {"stop", false, run_stop},
		{"dump", false, run_dump},  {"record", true, run_record},
		{"stat", true, run_stat},   {"status", false, run_status},
		{"set", true, run_set},	    {"check", false, run_check},
		{"help", true, run_help},   {"--help", true, run_help},
		{"-h", true, run_help},	    {"", true, run_help},
	};

	skip_prefix(&rest, "\xef\xbb\xbf", false); /* a byte-order mark */

	struct slice name = consume_token(&rest, ' ');

	if (is_token(name, "prof"))
		name = consume_token(&rest, ' ');

	struct slice lookahead = rest, extra = consume_token(&lookahead, ' ');

	if (is_token(extra, "--help"))
		return run_help(rest);
	for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
		if (!is_token(name, commands[i].name))
			continue;
		if (extra.length && !commands[i].has_arguments)
			return set_error_with_token(KPROF_INVALID, "unexpected argument", extra);
		return commands[i].run(rest);
	}
	return set_error_with_token(KPROF_INVALID, "see `prof help`; unknown command", name);
}

int kprof_shell_line(const char *line)
{
	struct slice words = make_slice(line);
	struct string_buffer message;
	int status = words.length < KPROF_LINE_MAX - 1
			     ? run_line(words)
			     : set_error(KPROF_INVALID, "command exceeds 254 bytes");

	if (status < 0) {
		init_buffer(&message, "prof: ");
		append_text(&message, shell_error.text);
		print_buffer(&message);
	}
	return status;
}

int kprof_shell(int count, const char *const *words)
{
	struct string_buffer line;

	init_buffer(&line, "");
	for (int i = 1; i < count; i++) {
		append_text(&line, i > 1 ? " " : "");
		append_text(&line, words[i]);
	}
	return kprof_shell_line(line.text);
}
