#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <kprof/kprof.h>

#include "prof.h"

#define SAMPLING_OPTIONS                                                                           \
	"freq cpu pid tid quiet depth qlimit cpubufsz nmi no-jitter seed off-cpu all-kernel "      \
	"all-user "                                                                                \
	"min-wait all-cpus call-graph stacks "

static const struct command commands[] = {
	{"record", run_record, UNLIMITED_ARGUMENTS,
	 SAMPLING_OPTIONS "event count output perf delay ", "[OPTIONS] -o FILE -- COMMAND",
	 "profile a command, a process or the whole system"},
	{"--start-profiler", run_start, 0, SAMPLING_OPTIONS "clear ", "[OPTIONS]",
	 "start sampling in the background"},
	{"--stop-profiler", run_stop, 0, "output perf quiet ", "[-o FILE]",
	 "stop sampling, and save the profile"},
	{"status", run_status, 0, "", "", "show the profiler's state, counts and settings"},
	{"stat", run_stat, UNLIMITED_ARGUMENTS,
	 "event all-cpus cpu pid field-separator output all-kernel all-user "
	 "repeat interval-print ",
	 "[OPTIONS] -- COMMAND", "count events"},
	{"list", run_list, 1, "pmu all ", "[--all] [REGEX]", "list the events that can be counted"},
	{"cpucaps", run_cpucaps, 0, "", "", "describe the processor's counters"},
	{"msr", run_msr, 3, "cpu ", "[-C CPUS] read REGISTER | write REGISTER VALUE",
	 "read or write a register"},
	{"mpstat", run_mpstat, 2, "", "[INTERVAL [COUNT]]", "show each CPU's time by state"},
	{"selftest", run_selftest, 0, "", "", "test the counters with a calibration loop"},
};

static void print_help(FILE *stream)
{
	fputs("usage: prof COMMAND [OPTIONS]\n\n", stream);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(stream, "  %-18s%s\n", commands[i].name, commands[i].summary);
	fputs("\n`prof COMMAND --help` lists a command's options. For example:\n"
	      "  prof record -o /host/ls.kprof -- ls /bin\n"
	      "  prof stat -e cycles,instructions:u -- ls /bin\n",
	      stream);
}

static const char *skip_dashes(const char *argument)
{
	return argument + strspn(argument, "-");
}

static _Noreturn void exit_with_unknown_command(const char *argument)
{
	struct name_suggestions suggestions = {0};

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		add_name_candidate(&suggestions, skip_dashes(argument),
				   skip_dashes(commands[i].name));
	if (!strcmp(argument, "report") || !strcmp(argument, "script"))
		log_message(
			"'%s' is not a prof command: on the host, run kprof2perf and then perf %s",
			argument, argument);
	else if (suggestions.names[0])
		log_message("unknown command '%s'; did you mean %s%s?", argument,
			    strchr(suggestions.names[0], '-') ? "--" : "", suggestions.names[0]);
	else
		log_message("unknown command '%s'; `prof --help` lists the commands", argument);
	exit(EXIT_USAGE);
}

static struct options options;

/* Option parsing reorders argv, so the dump records a copy. */
static char **copy_arguments(char **arguments, int count)
{
	char **copy = calloc((size_t)count + 1, sizeof(*copy));

	if (!copy)
		exit_with_error("out of memory");
	return memcpy(copy, arguments, (size_t)count * sizeof(*copy));
}

static int dispatch_command(char **argv)
{
	const char *argument = skip_dashes(argv[0]);

	if (!strcmp(argument, "help") || !strcmp(argument, "h")) {
		print_help(stdout);
		return 0;
	}
	if (!strcmp(argument, "version")) {
		puts("prof " KPROF_VERSION);
		return 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(argument, skip_dashes(commands[i].name))) {
			parse_options(&commands[i], argv + 1, &options);
			return commands[i].run_command(&options);
		}
	}
	exit_with_unknown_command(argv[0]);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}

	options.command_line = copy_arguments(argv, argc);

	int status = dispatch_command(argv + 1);

	if (fflush(stdout) != 0 || ferror(stdout))
		exit_with_error("cannot write to the standard output");
	return status;
}
