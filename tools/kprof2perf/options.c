/* Parses and validates the command line, and chooses the default output path. */
#include "options.h"

#include "api/formats.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <kprof/kprof.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

constexpr int USAGE_STATUS = 2;

enum long_option {
	ROOT = 256,
	INLINE,
	MAP,
	SESSION,
	SUMMARY,
	CHECK,
	TRACE,
	TIME,
	PID,
	TID,
	CPU,
	NO_IDLE,
	PATCHED_CODE,
	SPLIT_WAITS,
	WEIGHT,
	MAX_STACK
};

static const char help[] =
	"usage: kprof2perf [-i DUMP] [-o OUT] [-k KERNEL_ELF] [--root DIR]... [-f FORMAT]\n"
	"       kprof2perf --trace FILE -k KERNEL_ELF [-o OUT]\n"
	"       kprof2perf --check -i DUMP -k KERNEL_ELF [--root DIR]...\n"
	"\n"
	"Converts a kprof dump, a console log containing one, a memory image or an Akaros\n"
	"dump, gzipped or not.\n"
	"\n"
	"  -i, --input DUMP     input file (default: standard input)\n"
	"  -o, --output OUT     output file (default: standard output; if that is a\n"
	"                       terminal, perf.data, or profile.pb.gz for pprof)\n"
	"  -f, --format FORMAT  perf (default), folded, pprof, or chrome for a timeline\n"
	"  -k, --kernel ELF     ELF file of the profiled kernel\n"
	"      --patched-code   accepts that file even if the code that ran differs from it\n"
	"      --root DIR       searches DIR for programs by path, then by name; repeatable\n"
	"      --map NAME=ELF   uses ELF for the program NAME; repeatable. A '*' in\n"
	"                       both makes a pattern, as in '*=user/_*'\n"
	"  -e, --event EVENT    converts only this event\n"
	"      --session N      converts only the input's Nth session\n"
	"      --time FROM,TO   selects this time range, in perf script's seconds; either\n"
	"                       bound may be omitted\n"
	"      --pid LIST       selects these processes, such as 4,7-9\n"
	"      --tid LIST       selects these threads\n"
	"      --cpu LIST       selects these CPUs\n"
	"      --no-idle        excludes the idle task\n"
	"      --split-waits    splits off-CPU time into [blocked] and [waiting for a core]\n"
	"      --weight UNIT    the count on a folded line: samples or period\n"
	"      --inline         adds a frame to folded stacks for each inlined call\n"
	"      --max-stack N    keeps N frames of a stack in perf.data, or all (default: 127,\n"
	"                       as in perf); pass perf the same option\n"
	"      --summary        prints events, losses and the top functions; converts as\n"
	"                       well only with -o or -f\n"
	"      --check          validates a port from a dump of kprof_check_run()\n"
	"      --trace FILE     symbolizes the backtraces of a trace log,\n"
	"                       which may be in a panic dump or a memory image.\n"
	"                       With -f chrome, adds the log's lines to the timeline\n"
	"  -N, --no-buildid-cache\n"
	"                       does not use perf's build-id cache, ~/.debug\n"
	"  -s, --kernel-size N  the kernel's size in bytes, if -k is not used\n"
	"  -D, --debug LEVEL    above 0, logs which files are used\n"
	"  -q, --quiet          prints only errors, corruption reports and warnings\n"
	"  -h, --help           prints this help\n"
	"  -V, --version        prints the version\n"
	"\n"
	"Examples:\n"
	"  kprof2perf -i dump -o perf.data -k kernel.elf --root rootfs && perf report\n"
	"  kprof2perf -i console.log -k kernel.elf | perf report -i -\n"
	"  kprof2perf -i dump -k kernel.elf -f folded | flamegraph.pl > flame.svg\n"
	"  kprof2perf -i dump -k kernel.elf -f pprof -o profile.pb.gz\n"
	"  kprof2perf -i dump -k kernel.elf --map cat=user/_cat --summary\n"
	"\n"
	"Exit status: 0 success; 1 failure, OUT is unchanged; 2 usage error; 3 the input has\n"
	"corrupt data, and the rest was converted; 4 a port check failed.\n";

static const struct option long_options[] = {
	{"input", required_argument, NULL, 'i'},
	{"output", required_argument, NULL, 'o'},
	{"format", required_argument, NULL, 'f'},
	{"kernel", required_argument, NULL, 'k'},
	{"root", required_argument, NULL, ROOT},
	{"map", required_argument, NULL, MAP},
	{"event", required_argument, NULL, 'e'},
	{"session", required_argument, NULL, SESSION},
	{"weight", required_argument, NULL, WEIGHT},
	{"inline", no_argument, NULL, INLINE},
	{"max-stack", required_argument, NULL, MAX_STACK},
	{"summary", no_argument, NULL, SUMMARY},
	{"check", no_argument, NULL, CHECK},
	{"trace", required_argument, NULL, TRACE},
	{"time", required_argument, NULL, TIME},
	{"pid", required_argument, NULL, PID},
	{"tid", required_argument, NULL, TID},
	{"cpu", required_argument, NULL, CPU},
	{"no-idle", no_argument, NULL, NO_IDLE},
	{"split-waits", no_argument, NULL, SPLIT_WAITS},
	{"patched-code", no_argument, NULL, PATCHED_CODE},
	{"no-buildid-cache", no_argument, NULL, 'N'},
	{"kernel-size", required_argument, NULL, 's'},
	{"debug", required_argument, NULL, 'D'},
	{"quiet", no_argument, NULL, 'q'},
	{"help", no_argument, NULL, 'h'},
	{"version", no_argument, NULL, 'V'},
	{0},
};

[[noreturn, gnu::format(printf, 1, 2)]] static void exit_with_usage_error(const char *format, ...)
{
	va_list list;

	va_start(list, format);
	fputs("kprof2perf: ", stderr);
	vfprintf(stderr, format, list);
	fputs("; see kprof2perf --help\n", stderr);
	va_end(list);
	exit(USAGE_STATUS);
}

static uint64_t parse_number(const char *option, int base, uint64_t min, uint64_t max)
{
	char *end;

	errno = 0;
	unsigned long long value = strtoull(optarg, &end, base);

	if (!isdigit((unsigned char)*optarg) || *end || errno || value < min || value > max)
		exit_with_usage_error("%s: expected a number from %llu to %llu, got '%s'", option,
				      (unsigned long long)min, (unsigned long long)max, optarg);
	return value;
}

static const struct k2p_output_format *parse_format(void)
{
	char names[128] = "";

	for (size_t i = 0, length = 0; i < K2P_FORMAT_COUNT; i++) {
		const char *name = k2p_output_formats[i].name;

		if (!name)
			continue;
		if (!strcasecmp(name, optarg))
			return &k2p_output_formats[i];
		snprintf(names + length, sizeof(names) - length, "%s%s", length ? ", " : "", name);
		length = strlen(names);
	}
	exit_with_usage_error("-f: expected one of %s, got '%s'", names, optarg);
}

static enum kprof2perf_weight parse_weight(void)
{
	if (!strcasecmp(optarg, "samples"))
		return KPROF2PERF_WEIGHT_SAMPLES;
	if (!strcasecmp(optarg, "period"))
		return KPROF2PERF_WEIGHT_PERIOD;
	exit_with_usage_error("--weight: expected samples or period, got '%s'", optarg);
}

static const char *skip_spaces(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

static uint32_t parse_list_number(const char *option, const char **text)
{
	char *end;
	unsigned long long number = strtoull(*text = skip_spaces(*text), &end, 10);

	if (!isdigit((unsigned char)**text) || number > UINT32_MAX)
		exit_with_usage_error("%s: expected a list of numbers such as 0,2-3, got '%s'",
				      option, optarg);
	*text = skip_spaces(end);
	return number;
}

/* Appends to `list`, so that the option may be repeated. */
static void parse_ranges(const char *option, struct kprof2perf_ranges *list)
{
	struct kprof2perf_range *ranges =
		reallocarray((void *)list->at, list->count + strlen(optarg) + 1, sizeof(*ranges));
	const char *text = optarg;

	if (!ranges) {
		perror("kprof2perf");
		exit(EXIT_FAILURE);
	}
	list->at = ranges;
	do {
		struct kprof2perf_range *range = &ranges[list->count++];

		range->first = range->last = parse_list_number(option, &text);
		if (*text == '-' && ++text)
			range->last = parse_list_number(option, &text);
		if (range->last < range->first)
			exit_with_usage_error(
				"%s: invalid range %u-%u: the end is less than the start", option,
				range->first, range->last);
		text += *text == ',';
	} while (*text);
}

/* Returns nanoseconds, or 0 if `*text` does not start with a number. */
static uint64_t parse_seconds(const char **text)
{
	char *end;

	*text = skip_spaces(*text);
	if (!isdigit((unsigned char)**text) && **text != '.')
		return 0;
	long double nanoseconds = strtold(*text, &end) * 1e9L + 0.5L;

	*text = skip_spaces(end + (*end == 's'));
	return nanoseconds < 1 ? 1 : nanoseconds < 1.8e19L ? (uint64_t)nanoseconds : UINT64_MAX;
}

static void parse_times(struct kprof2perf_options *options)
{
	const char *text = optarg;

	options->from_ns = parse_seconds(&text);
	options->to_ns = 0;
	if (*text == ',' && ++text)
		options->to_ns = parse_seconds(&text);
	if (*text || (!options->from_ns && !options->to_ns))
		exit_with_usage_error(
			"--time: expected FROM,TO in seconds, such as '1.5,2' or ',2', got '%s'",
			optarg);
	if (options->to_ns && options->to_ns < options->from_ns)
		exit_with_usage_error("--time: invalid range '%s': TO is less than FROM", optarg);
}

static void parse_filter_option(struct command *command, int option)
{
	struct kprof2perf_options *options = &command->options;

	command->has_filters = true;
	if (option == TIME)
		parse_times(options);
	else if (option == PID)
		parse_ranges("--pid", &options->pids);
	else if (option == TID)
		parse_ranges("--tid", &options->tids);
	else if (option == CPU)
		parse_ranges("--cpu", &options->cpus);
	options->no_idle |= option == NO_IDLE;
	options->split_waits |= option == SPLIT_WAITS;
}

static void set_input(struct kprof2perf_options *options, const char *path)
{
	if (options->input)
		exit_with_usage_error("more than one input: '%s' and '%s'; pass the output with "
				      "-o, or concatenate "
				      "dumps with cat",
				      options->input, path);
	options->input = path;
}

[[noreturn]] static void print_text_and_exit(const char *text)
{
	exit(fputs(text, stdout) < 0 || fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void parse_option(struct command *command, int option, const char *argument)
{
	struct kprof2perf_options *options = &command->options;

	switch (option) {
	case TRACE:
		options->trace_log = optarg;
		break;
	case TIME:
	case PID:
	case TID:
	case CPU:
	case NO_IDLE:
	case SPLIT_WAITS:
		parse_filter_option(command, option);
		break;
	case PATCHED_CODE:
		options->patched_code = true;
		break;
	case 'i':
		set_input(options, optarg);
		break;
	case 'o':
		options->output = optarg;
		break;
	case 'f':
		command->format = parse_format();
		break;
	case 'k':
		options->kernel = optarg;
		break;
	case ROOT:
		command->roots[options->root_count++] = optarg;
		break;
	case MAP:
		if (!strchr(optarg, '=') || *optarg == '=')
			exit_with_usage_error("--map: expected NAME=ELF, got '%s'", optarg);
		command->maps[options->map_count++] = optarg;
		break;
	case 'e':
		if (options->event)
			exit_with_usage_error(
				"-e may be used only once; omit it to convert all events");
		options->event = optarg;
		break;
	case SESSION:
		options->session = parse_number("--session", 10, 1, UINT_MAX);
		break;
	case WEIGHT:
		options->weight = parse_weight();
		break;
	case INLINE:
		options->inlined = true;
		break;
	case MAX_STACK:
		options->max_stack = strcasecmp(optarg, "all")
					     ? parse_number("--max-stack", 10, 2, UINT_MAX)
					     : UINT_MAX;
		break;
	case SUMMARY:
		command->summary = true;
		break;
	case CHECK:
		command->check = true;
		break;
	case 'N':
		options->no_cache = true;
		break;
	case 's':
		options->kernel_size = parse_number("-s", 0, 0, UINT64_MAX);
		break;
	case 'D':
		command->last_level = KPROF2PERF_NOTE + !!parse_number("-D", 10, 0, INT_MAX);
		break;
	case 'q':
		command->last_level = KPROF2PERF_WARNING;
		break;
	case 'h':
		print_text_and_exit(help);
	case 'V':
		print_text_and_exit("kprof2perf " KPROF_VERSION "\n");
	case ':':
		exit_with_usage_error("option %s requires an argument", argument);
	default:
		if (optopt > ' ' && optopt < ROOT && strncmp(argument, "--", 2) != 0)
			exit_with_usage_error("unknown option -%c", optopt);
		exit_with_usage_error("unknown option %s", argument);
	}
}

static void choose_outputs(struct command *command)
{
	struct kprof2perf_options *options = &command->options;
	const struct k2p_output_format *format =
		command->format ? command->format : &k2p_output_formats[KPROF2PERF_PERF];
	bool is_terminal = !command->trace && isatty(STDOUT_FILENO);

	if (!command->timeline)
		options->format = format - k2p_output_formats;
	if (command->summary && !options->output && !command->format)
		options->format = KPROF2PERF_NO_OUTPUT;
	else if (is_terminal && !options->output)
		options->output = format->default_path;
	else if (is_terminal && format->is_binary && !strcmp(options->output, "-"))
		exit_with_usage_error("cannot write the binary format %s to a terminal; redirect "
				      "it, or pass a file to -o",
				      format->name);

	bool piped = options->format != KPROF2PERF_NO_OUTPUT &&
		     (!options->output || !strcmp(options->output, "-"));

	if (command->summary)
		options->summary = piped ? stderr : stdout;
	/* The reader of a pipe may be drawing on the same terminal. */
	if (isatty(STDERR_FILENO) && !command->summary && command->last_level >= KPROF2PERF_NOTE &&
	    !(piped && lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0))
		command->shows_progress = true;
}

void parse_options(struct command *command, int argc, char **argv)
{
	struct kprof2perf_options *options = &command->options;
	int option;

	command->last_level = KPROF2PERF_NOTE;
	options->roots = command->roots = calloc(argc + 1, sizeof(*command->roots));
	options->maps = command->maps = calloc(argc + 1, sizeof(*command->maps));
	if (!command->roots || !command->maps) {
		perror("kprof2perf");
		exit(EXIT_FAILURE);
	}
	while ((option = getopt_long(argc, argv, ":i:o:f:k:e:s:D:NqhV", long_options, NULL)) != -1)
		parse_option(command, option, argv[optind - 1]);
	while (optind < argc)
		set_input(options, argv[optind++]);
	command->timeline = command->format == &k2p_output_formats[K2P_FORMAT_TIMELINE];
	command->trace = options->trace_log && !command->timeline;
	if (command->trace)
		set_input(options, options->trace_log);
	if (!options->input && isatty(STDIN_FILENO))
		exit_with_usage_error("missing input: pass a dump with -i, or on standard input");
	if (command->trace && !options->kernel)
		exit_with_usage_error("--trace requires the kernel's ELF file; pass it with -k");
	if (command->trace && (command->format || command->summary || options->event))
		exit_with_usage_error("--trace cannot be combined with -e, --summary, or a format "
				      "other than chrome");
	if (command->trace && command->has_filters)
		exit_with_usage_error("--trace supports sample filters only with -f chrome");
	if (command->check && (command->format || command->summary || command->has_filters ||
			       options->event || options->output || options->trace_log))
		exit_with_usage_error(
			"--check cannot be combined with -o, -f, -e, --summary, --trace "
			"or sample filters");
	if (!command->check)
		choose_outputs(command);
}
