/* What prof's commands share. docs/prof.md describes the commands. */
#ifndef PROF_H
#define PROF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "event_list.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
#define EXIT_USAGE 2
#define NS_PER_MS 1000000ULL

#define KPCTL "/prof/kpctl"
#define KPSTAT "/prof/kpstat"
#define COUNTERS "/prof/counters"
#define EVENTS_FILE "/prof/events"

/* ---- options.c ---- */

#define IDS_MAX 16
#define DEFAULT_FREQUENCY 1000
#define MAX_FREQUENCY UINT64_MAX /* -F max */

/* The processes of -p, or the threads of -t. */
struct id_list {
	pid_t ids[IDS_MAX];
	size_t count;
	bool are_threads;
};

/* A field is 0 or NULL if its option is absent. */
struct options {
	struct event_list events;
	struct id_list tasks;
	uint64_t frequency, period, depth, qlimit, cpubufsz;
	uint64_t delay_ms, interval_ms, repeats;
	const char *cpu_list, *output, *separator, *pmu, *seed;
	const char *unwind; /* "fp", "dwarf", or NULL for the kernel's setting */
	uint64_t stack_kb, min_wait_us;
	unsigned modes; /* enum event_mode */
	bool all, perf, off_cpu, nmi, no_jitter, clear, quiet;
	char **arguments; /* the positional arguments, NULL-terminated */
	int argument_count;
	char **command_line; /* prof's complete argv */
};

#define UNLIMITED_ARGUMENTS INT32_MAX

struct command {
	const char *name;
	int (*run_command)(struct options *options);
	int max_arguments; /* positional */
	/* the long names of the accepted options, each followed by a space */
	const char *options;
	const char *usage, *summary;
};

void parse_options(const struct command *command, char **arguments, struct options *options);
_Noreturn void exit_with_usage(const char *format, ...) PRINTF_LIKE(1);
uint64_t parse_number(const char *label, const char *text, uint64_t min, uint64_t max);
/* Consumes the next range of a list such as 0,2-3. Returns false at the end. */
bool parse_next_cpu_range(const char **list, unsigned *first, unsigned *last);

/* ---- The commands ---- */

int run_start(struct options *options);
int run_stop(struct options *options);
int run_status(struct options *options);
int run_record(struct options *options);
int run_stat(struct options *options);
int run_list(struct options *options);
int run_cpucaps(struct options *options);
int run_msr(struct options *options);
int run_mpstat(struct options *options);
int run_selftest(struct options *options);

/* ---- files.c: these exit on a failure, unless they return a bool ---- */

void log_message(const char *format, ...) PRINTF_LIKE(1);
_Noreturn void exit_with_error(const char *format, ...) PRINTF_LIKE(1);

/* Commands for one write, which the kernel applies completely or not at all. */
struct string_buffer {
	char text[4096];
	size_t length;
};

void append_format(struct string_buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
int open_file_or_exit(const char *path, int flags);
bool try_send_commands(int fd, const char *commands);
void send_commands(int fd, const char *commands);
/* Returns the rest of the file. The caller frees it. */
char *read_text(int fd);
char *read_file(const char *path);
/* Returns the value of `name` in a text of `name value` lines, or NULL. */
const char *find_value(const char *text, const char *name);
uint64_t find_number(const char *text, const char *name);
bool is_standard_output(const char *path);
void sleep_ns(uint64_t nanoseconds);

/* ---- child.c ---- */

struct child {
	pid_t pid;
	int barrier_fd;
	const char *name;
};

/*
 * Executes the command up to the exec barrier, or exits if it cannot run. Call it before opening
 * files that the child must not inherit. If prof writes its results to standard output, the
 * command's standard output is redirected to standard error.
 */
void child_start_paused(struct child *child, const struct options *options);
void child_release_barrier(const struct child *child);
/* Returns the exit status as a shell would. Forwards a Ctrl-C or SIGINT that prof catches. */
int child_wait_exit(const struct child *child);
/* Whether prof has caught a Ctrl-C or SIGINT. */
bool was_interrupted(void);

#define NO_TIMEOUT UINT64_MAX

/*
 * Returns true after `timeout_ns`. Returns false earlier if all `tasks` have exited, prof is
 * interrupted, or *cancel is set. An empty list never counts as exited.
 */
bool wait_for_timeout(const struct id_list *tasks, uint64_t timeout_ns, const bool *cancel);
/* Exits with a usage error unless the options specify a command, tasks or CPUs to measure. */
void require_target(const struct options *options);

/* ---- blocks.c ---- */

/* Returns the length of the block at `bytes`, or 0 if `size` does not cover all of it. */
size_t get_block_length(const uint8_t *bytes, size_t size);
/* Returns the number of samples that no earlier copy of the block has delivered. */
unsigned count_block_samples(const uint8_t *block);
bool has_session_record(const uint8_t *block);
/*
 * Fills `block`, of KPROF_BLOCK_MAX bytes, for the session of `session_block`. Returns its length.
 */
size_t make_command_block(uint8_t *block, const uint8_t *session_block, char **arguments);

/* ---- output.c ---- */

/* A profile being written. `path` is not modified until output_finish_profile() succeeds. */
struct output {
	const char *path;
	bool perf, quiet;
	int fd;
	uint64_t bytes, samples;
	char error_text[256];

	/* For `record`, whose dump is of one session. */
	char **command_line;
	bool has_session;
};

void output_open_file(struct output *output, const struct options *options);
/* Copies `fd` until EOF or an error, which output_finish_profile() reports. Safe in a thread. */
void output_copy_dump(struct output *output, int fd);
/* Commits the file and prints the summary, with the kpstat loss counts that have `prefix`. */
void output_finish_profile(struct output *output, const char *stats, const char *prefix);

/* ---- session.c ---- */

/* These lower the frequency of the timer, or of a resolved event, to the limit in kpstat. */
void limit_timer_frequency(struct event *timer, bool quiet);
void limit_event_frequency(struct event *event, bool quiet);
/* Appends the kpctl command that selects `tasks`, or all tasks if the list is empty. */
void append_task_filter(struct string_buffer *buffer, const struct id_list *tasks);
/*
 * Appends the kpctl commands for the other `options`, and the defaults for absent ones. Only the
 * memory sizes and the unwind method, which suit the machine, are inherited. `timer` may be NULL.
 */
void append_settings(struct string_buffer *buffer, const struct options *options,
		     const struct event *timer);
bool is_session_running(void);

/* ---- counters.c ---- */

/* Sets `kernel_name` and `unsupported_reason`. Exits if the name is unknown. */
void resolve_event(int counters_fd, struct event *event);
/* Returns whether the kernel supports the event `kernel_name`. Sets errno if it does not. */
bool is_event_supported(int counters_fd, const char *kernel_name);
/* The `unsupported_reason` of an event for which the kernel reports no specific one. */
extern const char default_unsupported_reason[];
/* Returns why there is no PMU, or NULL if there is one. */
const char *get_pmu_probe_error(void);

/* ---- event_control.c ---- */

struct counter_value {
	uint64_t count, enabled, running, throttled;
};

/*
 * Starts the supported PMU and software events of `list`, and marks them as opened. They close when
 * this process exits. A `pid` of 0 selects every task.
 */
void start_events(int counters_fd, struct event_list *list, const char *cpu_list, pid_t pid);
/* Writes `command`, such as "stop all", then stores the value of event N in values[N]. */
void read_events(int counters_fd, const struct event_list *list, const char *command,
		 struct counter_value *values);
void close_software_events(void);
/* Returns the count scaled by enabled / running, which corrects for multiplexing. */
uint64_t get_scaled_count(const struct counter_value *value);

/* ---- software.c ---- */

struct software_event {
	char *name, *unit, *description;
};

/* Returns the events that the kernel declares, terminated by one with a NULL name. */
const struct software_event *get_software_events(void);
const struct software_event *find_software_event(const char *name);
/* Returns the descriptor that owns the software events of this process, or -1 without the file. */
int get_software_events_fd(void);

/* ---- pfm.c ---- */

struct generic_event {
	const char *name, *description;
};

extern const struct generic_event generic_events[];

struct encoding {
	char raw[20]; /* rXXXX */
	unsigned modes;
	const char *unsupported_reason; /* why the kernel cannot program it, or NULL */
};

/* Returns libpfm4's name for this CPU model, or NULL. `forced_model` overrides the detection. */
const char *init_libpfm(const char *forced_model);
/* Returns libpfm4's status. */
int encode_event(const char *name, struct encoding *encoding);
/* Iterates over libpfm4's events for this processor. -1 starts the iteration, and marks its end. */
int get_next_libpfm_event(int index);

#endif
