/*
 * One table of options; each command lists those that it accepts. newlib's getopt_long() is not
 * used, because it parses an unknown --name as short options: --out-file would be -o ut-file.
 */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "prof.h"

#define MAX_CPU_NUMBER 65535
#define MAX_DURATION_MS 86400000 /* a day */
#define MAX_REPEATS 100

enum long_only {
	DEPTH = 256,
	QLIMIT,
	CPUBUFSZ,
	NMI,
	NO_JITTER,
	SEED,
	OFF_CPU,
	MIN_WAIT,
	ALL_KERNEL,
	ALL_USER,
	PERF,
	CLEAR,
	CALL_GRAPH,
	PMU,
	ALL_EVENTS,
};

static const struct option_descriptor {
	int key;
	const char *name, *argument, *help;
} option_table[] = {
	{'o', "output", "FILE", "write to this file; - is standard output"},
	{PERF, "perf", NULL, "write perf.data, not a dump"},
	{'e', "event", "EVENTS", "such as cycles,{instructions,r11}:u; see `prof list`"},
	{'F', "freq", "HZ", "samples per second on each CPU, or max"},
	{'c', "count", "N", "the mean number of events per sample"},
	{'a', "all-cpus", NULL, "every task"},
	{'p', "pid", "PIDS", "processes, such as 4,7, and children (stat: new ones)"},
	{'t', "tid", "TIDS", "only these threads"},
	{'D', "delay", "MS", "start sampling MS milliseconds after the command"},
	{'r', "repeat", "N", "run the command N times, and print the means"},
	{'I', "interval-print", "MS", "print the counts of each interval of this length"},
	{'C', "cpu", "CPUS", "only these CPUs, such as 0,2-3"},
	{ALL_KERNEL, "all-kernel", NULL, "only the kernel"},
	{ALL_USER, "all-user", NULL, "only user mode"},
	{OFF_CPU, "off-cpu", NULL, "also record off-CPU intervals"},
	{MIN_WAIT, "min-wait", "US", "as --off-cpu, but only sum the intervals below US"},
	{NMI, "nmi", NULL, "use an NMI timer, to sample with interrupts disabled"},
	{NO_JITTER, "no-jitter", NULL, "use a constant sampling interval"},
	{SEED, "seed", "N", "seed the jitter"},
	{DEPTH, "depth", "N", "the maximum number of frames in a sample"},
	{CALL_GRAPH, "call-graph", "fp|dwarf[,BYTES]", "dwarf needs no frame pointers"},
	{'g', "stacks", NULL, "no effect: every sample has a callchain"},
	{QLIMIT, "qlimit", "KB", "the limit of the kernel's queue"},
	{CPUBUFSZ, "cpubufsz", "KB", "the size of each CPU's buffer"},
	{CLEAR, "clear", NULL, "discard the data of earlier sessions"},
	{'x', "field-separator", "SEP", "print fields separated by SEP"},
	{PMU, "pmu", "MODEL", "list the events of this libpfm4 model, such as skl"},
	{ALL_EVENTS, "all", NULL, "also the events that this processor cannot count"},
	{'q', "quiet", NULL, "print only errors"},
	{'h', "help", NULL, "print this help"},
};

static const struct command *current_command;

static bool accepts_option(const struct command *command, const struct option_descriptor *option)
{
	size_t length = strlen(option->name);

	for (const char *cursor = command->options; *cursor; cursor = strchr(cursor, ' ') + 1)
		if (!strncmp(cursor, option->name, length) && cursor[length] == ' ')
			return true;
	return option->key == 'h';
}

static void print_command_help(const struct command *command)
{
	printf("usage: prof %s %s\n%s\n\n", command->name, command->usage, command->summary);
	for (const struct option_descriptor *option = option_table;
	     option < option_table + ARRAY_SIZE(option_table); option++) {
		char letter[8] = "";

		if (!accepts_option(command, option))
			continue;
		if (option->key < DEPTH)
			snprintf(letter, sizeof(letter), "-%c,", option->key);
		printf("  %-4s--%s %-*s %s\n", letter, option->name, 20 - (int)strlen(option->name),
		       option->argument ? option->argument : "", option->help);
	}
}

void exit_with_usage(const char *format, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	log_message("%s", text);
	fprintf(stderr, "usage: prof %s %s\n", current_command->name, current_command->usage);
	exit(EXIT_USAGE);
}

uint64_t parse_number(const char *label, const char *text, uint64_t min, uint64_t max)
{
	char *end;

	text += strspn(text, " \t");
	errno = 0;

	uint64_t value = strtoull(text, &end, text[0] == '0' && (text[1] | 0x20) == 'x' ? 16 : 10);

	if (!isdigit((unsigned char)text[0]) || end[strspn(end, " \t\r\n")] || errno ||
	    value < min || value > max)
		exit_with_usage("%s must be a whole number from %" PRIu64 " to %" PRIu64
				", not '%s'",
				label, min, max, text);
	return value;
}

static unsigned consume_cpu_number(const char **list)
{
	char *end;
	unsigned long cpu = strtoul(*list, &end, 10);

	if (!isdigit((unsigned char)**list) || cpu > MAX_CPU_NUMBER)
		exit_with_usage("-C: invalid CPU '%s'; expected a CPU list such as 0,2-3", *list);
	*list = end;
	return (unsigned)cpu;
}

bool parse_next_cpu_range(const char **list, unsigned *first, unsigned *last)
{
	if (!**list)
		return false;
	*first = *last = consume_cpu_number(list);
	if (**list == '-') {
		++*list;
		*last = consume_cpu_number(list);
	}
	if (*last < *first)
		exit_with_usage("-C: invalid range %u-%u: the end is below the start", *first,
				*last);
	*list += **list == ',' && (*list)[1];
	return true;
}

/* Returns the list without whitespace, or NULL for all CPUs. */
static const char *parse_cpu_list(char *text)
{
	char *to = text;
	unsigned first, last;

	for (const char *from = text; *from; from++) {
		if (!isspace((unsigned char)*from))
			*to++ = *from;
		else if (to > text && isdigit((unsigned char)to[-1]) &&
			 isdigit((unsigned char)from[1]))
			*to++ = ',';
	}
	*to = 0;
	if (!strcasecmp(text, "all"))
		return NULL;
	if (!*text)
		exit_with_usage("-C is empty; expected a CPU list such as 0,2-3");
	for (const char *rest = text; parse_next_cpu_range(&rest, &first, &last);)
		;
	return text;
}

static void add_ids(struct id_list *tasks, int key, char *text)
{
	const char *flag = key == 't' ? "-t" : "-p";

	if (tasks->count && tasks->are_threads != (key == 't'))
		exit_with_usage("specify -p or -t, not both");
	tasks->are_threads = key == 't';
	for (char *next; text; text = next) {
		if ((next = strchr(text, ',')))
			*next++ = 0;
		if (tasks->count == IDS_MAX)
			exit_with_usage("%s accepts at most %d ids", flag, IDS_MAX);
		tasks->ids[tasks->count++] = (pid_t)parse_number(flag, text, 1, INT32_MAX);
	}
}

static uint64_t parse_frequency(const char *text)
{
	const char *argument = text + strspn(text, " \t");
	size_t length = strlen("max");

	if (!strncasecmp(argument, "max", length) &&
	    !argument[length + strspn(argument + length, " \t\r\n")])
		return MAX_FREQUENCY;
	return parse_number("-F", text, 1, UINT32_MAX);
}

static void add_events(struct options *options, const char *text)
{
	const char *error = parse_event_list(&options->events, text);

	if (error)
		exit_with_usage("-e '%.100s': %s", text, error);
}

/* Includes perf's lbr, so that it is rejected with an error and not run as a command. */
static bool is_call_graph_mode(const char *argument)
{
	size_t length = strcspn(argument, ",");

	for (const char *const *mode = (const char *const[]){"fp", "dwarf", "lbr", NULL}; *mode;
	     mode++)
		if (length == strlen(*mode) && !strncasecmp(argument, *mode, length))
			return true;
	return false;
}

static void set_call_graph(struct options *options, char *text)
{
	char *size = strchr(text, ',');

	if (size)
		*size++ = 0;
	if (strcasecmp(text, "fp") != 0 && strcasecmp(text, "dwarf") != 0)
		exit_with_usage("--call-graph must be fp or dwarf, not '%s'", text);
	options->unwind = strcasecmp(text, "fp") ? "dwarf" : "fp";
	if (size && !strcmp(options->unwind, "fp"))
		options->depth = parse_number("the depth of --call-graph fp", size, 1, 256);
	else if (size)
		options->stack_kb =
			(parse_number("the size of --call-graph dwarf", size, 1, 1 << 20) + 1023) /
			1024;
}

/* The kernel enforces narrower ranges, and names them in its own errors. */
static void set_value(struct options *options, int key, char *text)
{
	switch (key) {
	case 'o':
		options->output = text;
		break;
	case 'e':
		add_events(options, text);
		break;
	case 'F':
		options->frequency = parse_frequency(text);
		break;
	case 'c':
		options->period = parse_number("-c", text, 1, 1000000000);
		break;
	case 'p':
	case 't':
		add_ids(&options->tasks, key, text);
		break;
	case 'D':
		options->delay_ms = parse_number("-D", text, 0, MAX_DURATION_MS);
		break;
	case 'I':
		options->interval_ms = parse_number("-I", text, 1, MAX_DURATION_MS);
		break;
	case 'r':
		options->repeats = parse_number("-r", text, 1, MAX_REPEATS);
		break;
	case 'C':
		options->cpu_list = parse_cpu_list(text);
		break;
	case 'x':
		options->separator = strcmp(text, "\\t") ? text : "\t";
		break;
	case SEED:
		parse_number("--seed", text, 0, UINT32_MAX);
		options->seed = text;
		break;
	case CALL_GRAPH:
		set_call_graph(options, text);
		break;
	case MIN_WAIT:
		options->min_wait_us = parse_number("--min-wait", text, 1, 10000000);
		break;
	case DEPTH:
		options->depth = parse_number("--depth", text, 1, 256);
		break;
	case QLIMIT:
		options->qlimit = parse_number("--qlimit", text, 1024, UINT32_MAX);
		break;
	case CPUBUFSZ:
		options->cpubufsz = parse_number("--cpubufsz", text, 16, 1024);
		break;
	default:
		options->pmu = text;
	}
}

static void set_flag(struct options *options, int key)
{
	options->all |= key == 'a' || key == ALL_EVENTS;
	options->quiet |= key == 'q';
	options->perf |= key == PERF;
	options->off_cpu |= key == OFF_CPU;
	options->nmi |= key == NMI;
	options->no_jitter |= key == NO_JITTER;
	options->clear |= key == CLEAR;
	options->modes |= key == ALL_KERNEL ? MODE_KERNEL : key == ALL_USER ? MODE_USER : 0;
}

/* `value` is the text attached to the option, or NULL. Returns the last argument consumed. */
static char **apply_option(struct options *options, const struct option_descriptor *option,
			   char *value, char **argument)
{
	if (!accepts_option(current_command, option))
		exit_with_usage("%s does not accept --%s", current_command->name, option->name);
	if (option->key == 'h') {
		print_command_help(current_command);
		exit(0);
	}
	/* Without a mode it is the same as -g, and the next argument is the command. */
	if (option->key == CALL_GRAPH && !value &&
	    !(argument[1] && is_call_graph_mode(argument[1])))
		return argument;
	if (!option->argument && value)
		exit_with_usage("--%s accepts no value", option->name);
	if (option->argument && !value && !(value = *++argument))
		exit_with_usage("%s needs a value: %s", argument[-1], option->argument);
	if (option->argument)
		set_value(options, option->key, value);
	else
		set_flag(options, option->key);
	return argument;
}

static char **parse_long_option(struct options *options, char **argument)
{
	char *name = *argument + 2, *value = strchr(name, '=');
	struct name_suggestions suggestions = {0};

	if (value)
		*value++ = 0;
	for (const struct option_descriptor *option = option_table;
	     option < option_table + ARRAY_SIZE(option_table); option++) {
		if (!strcmp(name, option->name))
			return apply_option(options, option, value, argument);
		if (accepts_option(current_command, option))
			add_name_candidate(&suggestions, name, option->name);
	}
	if (suggestions.names[0])
		exit_with_usage("unknown option '%s'; did you mean --%s?", *argument,
				suggestions.names[0]);
	exit_with_usage("unknown option '%s'", *argument);
}

static char **parse_short_options(struct options *options, char **argument)
{
	for (char *letter = *argument + 1; *letter; letter++) {
		const struct option_descriptor *option = option_table;

		while (option->key != *letter)
			if (++option == option_table + ARRAY_SIZE(option_table))
				exit_with_usage("unknown option '%s'", *argument);
		if (option->argument)
			return apply_option(options, option, letter[1] ? letter + 1 : NULL,
					    argument);
		apply_option(options, option, NULL, argument);
	}
	return argument;
}

static void check_option_conflicts(const struct options *options)
{
	if (options->modes == MODE_BOTH)
		exit_with_usage("specify --all-kernel or --all-user, not both");
	if (options->perf && options->unwind && strcmp(options->unwind, "fp") != 0)
		exit_with_usage(
			"--perf does not support --call-graph dwarf, which needs the ELF files: "
			"omit --perf, and convert the dump with kprof2perf");
	if (options->all && options->tasks.count)
		exit_with_usage("specify -a or -%c, not both",
				options->tasks.are_threads ? 't' : 'p');
	if (options->repeats > 1 && options->interval_ms)
		exit_with_usage("specify -r or -I, not both");
	if (options->repeats > 1 && !options->argument_count)
		exit_with_usage("-r needs a command to repeat");
	if (options->frequency && options->period)
		exit_with_usage("specify -F or -c, not both");
	if (options->output && !options->output[0])
		exit_with_usage("-o needs a non-empty file name");
}

void parse_options(const struct command *command, char **arguments, struct options *options)
{
	bool options_ended = false;

	current_command = command;
	options->arguments = arguments;
	for (char **argument = arguments; *argument; argument++) {
		if (options_ended || (*argument)[0] != '-' || !(*argument)[1]) {
			arguments[options->argument_count++] = *argument;
			/* Options after the command's name belong to that command. */
			options_ended |= command->max_arguments == UNLIMITED_ARGUMENTS;
		} else if (!strcmp(*argument, "--")) {
			options_ended = true;
		} else {
			argument = (*argument)[1] == '-' ? parse_long_option(options, argument)
							 : parse_short_options(options, argument);
		}
	}
	arguments[options->argument_count] = NULL;
	if (options->argument_count > command->max_arguments)
		exit_with_usage("unexpected argument '%s'", arguments[command->max_arguments]);
	check_option_conflicts(options);
}
