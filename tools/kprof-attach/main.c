/* Command-line parsing and signal handling. */
#include "run.h"

#include <ctype.h>
#include <getopt.h>
#include <kprof/kprof.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>

#define DEFAULT_OUTPUT "attach.kprof"
constexpr double MAX_SECONDS = 1e9;

constexpr int USAGE_STATUS = 2;
constexpr int DEFAULT_FREQUENCY = 250;
constexpr int DEFAULT_PULL_FREQUENCY = 10;
constexpr int MAX_FREQUENCY = 1000000;

enum long_option {
	OPTION_DURATION = 256,
	OPTION_PULL,
	OPTION_TOP,
	OPTION_PROGRAM,
	OPTION_ROOT,
	OPTION_MAP,
};

static const char help[] =
	"usage: kprof-attach TARGET -k ELF [-F HZ] [--duration S] [--pull] [--top] [-o DUMP]\n"
	"\n"
	"Profiles a kernel through a GDB server, such as QEMU's or OpenOCD's, and writes a\n"
	"dump for kprof2perf. TARGET is the server's socket path, or HOST:PORT. The kernel\n"
	"needs no profiler: it is stopped for each sample, and never written to.\n"
	"\n"
	"  -k, --kernel ELF     the kernel that the target runs\n"
	"  -F, --freq HZ        samples per second on each CPU, or max (default: 250); with\n"
	"                       --pull, polls of the kernel's memory (default: 10)\n"
	"      --duration S     stops after S seconds (default: at Ctrl-C)\n"
	"      --pull           takes no samples, and reads those of the kernel's own kprof:\n"
	"                       once, or with --duration or --top continuously\n"
	"      --top            shows the hottest functions, live; writes a dump only with -o\n"
	"  -o, --output DUMP    the output file, or - for standard output (default: " DEFAULT_OUTPUT
	")\n"
	"      --program ELF    a user program, for its functions and stacks; may be repeated\n"
	"      --root DIR       the same for every program in DIR; may be repeated\n"
	"      --map NAME=ELF   the same under another name, as in kprof2perf\n"
	"  -q, --quiet          prints only errors, corruption and warnings\n"
	"  -h, --help           prints this help\n"
	"  -V, --version        prints the version\n"
	"\n"
	"Examples, after qemu-system-x86_64 -gdb unix:gdb.sock,server=on,wait=off ...:\n"
	"  kprof-attach gdb.sock -k kernel.elf --top\n"
	"  kprof-attach gdb.sock -k kernel.elf --duration 10 -o dump\n"
	"  kprof2perf -i dump -k kernel.elf -o perf.data && perf report\n"
	"\n"
	"Exit status: 0 done, also at Ctrl-C or the target's exit; 1 failed, and DUMP has the\n"
	"samples so far; 2 usage error; 3 some kernel pages are corrupt, and the rest were read.\n";

static const struct option long_options[] = {
	{"kernel", required_argument, nullptr, 'k'},
	{"freq", required_argument, nullptr, 'F'},
	{"duration", required_argument, nullptr, OPTION_DURATION},
	{"pull", no_argument, nullptr, OPTION_PULL},
	{"top", no_argument, nullptr, OPTION_TOP},
	{"output", required_argument, nullptr, 'o'},
	{"program", required_argument, nullptr, OPTION_PROGRAM},
	{"root", required_argument, nullptr, OPTION_ROOT},
	{"map", required_argument, nullptr, OPTION_MAP},
	{"quiet", no_argument, nullptr, 'q'},
	{"help", no_argument, nullptr, 'h'},
	{"version", no_argument, nullptr, 'V'},
	{0},
};

static struct request request;
static const char **roots, **maps;
static bool has_frequency;

[[noreturn]] K2P_PRINTF(1) static void exit_with_usage_error(const char *format, ...)
{
	char text[1024];
	va_list format_arguments;

	va_start(format_arguments, format);
	vsnprintf(text, sizeof(text), format, format_arguments);
	va_end(format_arguments);
	k2p_replace_controls(text);
	fprintf(stderr, "kprof-attach: %s; see kprof-attach --help\n", text);
	exit(USAGE_STATUS);
}

static void *check_allocation(void *memory)
{
	if (!memory) {
		perror("kprof-attach");
		exit(EXIT_FAILURE);
	}
	return memory;
}

static char *trim_spaces(char *text)
{
	for (size_t length = strlen(text); length && isspace((u8)text[length - 1]);)
		text[--length] = 0;
	while (isspace((u8)*text))
		text++;
	return text;
}

/* Parses a decimal number with an optional `unit` suffix. Returns 0 if `text` is invalid. */
static double parse_quantity(char *text, const char *unit)
{
	size_t length = strspn(text, "0123456789.");
	char *end;
	double quantity = strtod(text, &end);

	if (end != text + length)
		return 0;
	end += strspn(end, " ");
	return !*end || !strcasecmp(end, unit) ? quantity : 0;
}

static u64 parse_frequency(char *text)
{
	double hertz = parse_quantity(text, "Hz");

	if (!strcasecmp(text, "max"))
		return 0;
	if (hertz < 1 || hertz > MAX_FREQUENCY || hertz != (double)(u64)hertz)
		exit_with_usage_error("-F expects an integer from 1 to %d, or max, not '%s'",
				      MAX_FREQUENCY, text);
	return (u64)hertz;
}

static u64 parse_duration(char *text)
{
	double seconds = parse_quantity(text, "s");

	if (seconds <= 0 || seconds > MAX_SECONDS)
		exit_with_usage_error(
			"--duration expects seconds above 0, such as 10 or 0.5, not '%s'", text);
	return k2p_max((u64)(seconds * K2P_NS_PER_SECOND), 1);
}

static const char *format_program_map(const char *path)
{
	char *name = check_allocation(strdup(k2p_get_basename(path))), *map;

	for (char *special = name; (special = strpbrk(special, "=*"));)
		*special = '_';
	check_allocation(asprintf(&map, "%s=%s", name, path) < 0 ? nullptr : map);
	free(name);
	return map;
}

[[noreturn]] static void print_text_and_exit(const char *text)
{
	exit(fputs(text, stdout) < 0 || fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void apply_option(int option, const char *argument)
{
	struct kprof2perf_options *files = &request.files;

	switch (option) {
	case 'k':
		files->kernel = optarg;
		break;
	case 'F':
		request.frequency = parse_frequency(trim_spaces(optarg));
		has_frequency = true;
		break;
	case OPTION_DURATION:
		request.duration = parse_duration(trim_spaces(optarg));
		break;
	case OPTION_PULL:
		request.pull = true;
		break;
	case OPTION_TOP:
		request.top = true;
		break;
	case 'o':
		files->output = optarg;
		break;
	case OPTION_PROGRAM:
		maps[files->map_count++] = format_program_map(optarg);
		break;
	case OPTION_ROOT:
		roots[files->root_count++] = optarg;
		break;
	case OPTION_MAP:
		if (!strchr(optarg, '=') || *optarg == '=')
			exit_with_usage_error("--map expects NAME=ELF, not '%s'", optarg);
		maps[files->map_count++] = optarg;
		break;
	case 'q':
		request.quiet = true;
		break;
	case 'h':
		print_text_and_exit(help);
	case 'V':
		print_text_and_exit("kprof-attach " KPROF_VERSION "\n");
	case ':':
		exit_with_usage_error("%s needs a value", argument);
	default:
		if (optopt > ' ' && optopt < OPTION_DURATION && strncmp(argument, "--", 2) != 0)
			exit_with_usage_error("unknown option -%c", optopt);
		exit_with_usage_error("unknown option %s", argument);
	}
}

static void parse_options(int argument_count, char **arguments)
{
	struct kprof2perf_options *files = &request.files;

	files->roots = roots = check_allocation(calloc(argument_count + 1, sizeof(*roots)));
	files->maps = maps = check_allocation(calloc(argument_count + 1, sizeof(*maps)));
	for (int option; (option = getopt_long(argument_count, arguments, ":k:F:o:qhV",
					       long_options, nullptr)) != -1;)
		apply_option(option, arguments[optind - 1]);
	if (optind == argument_count || !*(request.target = trim_spaces(arguments[optind])))
		exit_with_usage_error(
			"missing TARGET: expected the GDB server's socket path, or HOST:PORT");
	if (optind + 1 < argument_count)
		exit_with_usage_error(
			"expected one TARGET, got '%s' and '%s'; pass the kernel with -k",
			arguments[optind], arguments[optind + 1]);
	if (!files->kernel)
		exit_with_usage_error("missing option -k: expected the kernel's ELF file");
	if (!has_frequency)
		request.frequency = request.pull ? DEFAULT_PULL_FREQUENCY : DEFAULT_FREQUENCY;
	if (!files->output && !request.top)
		files->output = DEFAULT_OUTPUT;
	if (files->output && !strcmp(files->output, "-") && (request.top || isatty(STDOUT_FILENO)))
		exit_with_usage_error("a dump is binary, and standard output %s",
				      request.top ? "is used by --top" : "is a terminal");
}

static void request_stop(int)
{
	is_stop_requested = true;
}

static void prepare_process(void)
{
	static const int stop_signals[] = {SIGINT,  SIGTERM, SIGQUIT, SIGHUP,
					   SIGALRM, SIGUSR1, SIGUSR2};
	struct rlimit files;

	/* Under nohup, SIGHUP stays ignored. SIGINT is handled even in a background job. */
	for (size_t i = 0; i < K2P_ARRAY_SIZE(stop_signals); i++)
		if (signal(stop_signals[i], request_stop) == SIG_IGN && stop_signals[i] == SIGHUP)
			signal(SIGHUP, SIG_IGN);
	/* With these ignored, write() fails with an error that can be reported. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (!getrlimit(RLIMIT_NOFILE, &files)) { /* each program stays open */
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	setlocale(LC_CTYPE, "");
}

int main(int argument_count, char **arguments)
{
	parse_options(argument_count, arguments);
	prepare_process();
	return run_request(&request);
}
