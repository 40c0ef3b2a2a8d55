/* The command: progress output, messages and signal handling. */
#include "options.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

constexpr int PROGRESS_DELAY_MS = 500;

static struct command command;
static struct timespec start_time;
static int percent_shown; /* or 0 */
static const char *volatile temporary_path;
static bool losses_unknown;

static void clear_progress(void)
{
	if (percent_shown)
		fputs("\r\033[K", stderr);
	percent_shown = 0;
}

static void show_progress(void *context, uint64_t done, uint64_t total)
{
	int percent = (int)(100.0 * done / total);
	struct timespec now;

	(void)context;
	clock_gettime(CLOCK_MONOTONIC, &now);
	if (percent == percent_shown ||
	    (now.tv_sec - start_time.tv_sec) * 1000 + (now.tv_nsec - start_time.tv_nsec) / 1000000 <
		    PROGRESS_DELAY_MS)
		return;
	clear_progress();
	if (percent)
		fprintf(stderr, "kprof2perf: converting, %d%%", percent);
	percent_shown = percent;
}

static void print_message(void *context, enum kprof2perf_level level, const char *line)
{
	static const char *const labels[] = {"", "damage: ", "warning: ", "note: ", "debug: "};

	(void)context;
	if (level > command.last_level)
		return;
	clear_progress();
	fprintf(stderr, "kprof2perf: %s%s\n", labels[level], line);
}

static void set_temporary_path(void *context, const char *path)
{
	(void)context;
	temporary_path = path;
}

static void remove_temporary_file(int number)
{
	if (temporary_path)
		unlink(temporary_path);
	signal(number, SIG_DFL);
	raise(number);
}

static void prepare_process(void)
{
	static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE};
	struct rlimit files;

	for (size_t i = 0; i < sizeof(fatal) / sizeof(fatal[0]); i++)
		if (signal(fatal[i], remove_temporary_file) == SIG_IGN)
			signal(fatal[i], SIG_IGN);
	signal(SIGXFSZ, SIG_IGN); /* the write then fails with EFBIG, which is reported */
	if (!getrlimit(RLIMIT_NOFILE, &files)) { /* each sampled program stays open */
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	clock_gettime(CLOCK_MONOTONIC, &start_time);
}

static void print_result(const struct kprof2perf_result *result)
{
	fprintf(stderr, "kprof2perf: wrote %s: %llu samples, ", command.options.output,
		(unsigned long long)result->samples);
	if (result->lost || !losses_unknown)
		fprintf(stderr, "%llu %slost, ", (unsigned long long)result->lost,
			losses_unknown ? "or more " : "");
	fprintf(stderr, "%.1f MB\n", result->bytes / 1e6);
}

int main(int argc, char **argv)
{
	struct kprof2perf_options *options = &command.options;
	struct kprof2perf_result result;

	parse_options(&command, argc, argv);
	if (command.shows_progress)
		options->progress = show_progress;
	prepare_process();
	options->log = print_message;
	options->losses_unknown = &losses_unknown;
	options->temporary = set_temporary_path;
	if (command.check)
		return kprof2perf_check(options, stdout);
	if (command.trace)
		return kprof2perf_trace(options);
	enum kprof2perf_status status = command.timeline ? kprof2perf_timeline(options, &result)
							 : kprof2perf_convert(options, &result);

	clear_progress();
	if (status != KPROF2PERF_FAILED && options->output && strcmp(options->output, "-") != 0 &&
	    command.last_level >= KPROF2PERF_NOTE && isatty(STDERR_FILENO))
		print_result(&result);
	return status;
}
