/* Times a program for both probes. Under -icount shift=0, one nanosecond is one instruction. */
#ifndef TIMING_H
#define TIMING_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PERIOD_NS 100000
/* The sleeps total less than half of a round, so they end before the program does. */
#define SLEEPS_PER_ROUND 100
/* A process touches each page once, so page faults need many short runs. */
#define RUNS_FOR_FAULTS 12

static uint64_t read_clock_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ull + time.tv_nsec;
}

/*
 * Each run is a new process, so each starts with the same heap. Each wake-up of the parent preempts
 * the program, which spreads its off-CPU intervals over its code.
 */
static void run_program(char **command, int sleep_count)
{
	pid_t child = fork();
	int status;

	if (!child) {
		execvp(command[0], command);
		_exit(127);
	}
	while (sleep_count--)
		usleep(PERIOD_NS / 1000);
	if (child < 0 || waitpid(child, &status, 0) < 0 || status) {
		fprintf(stderr, "%s failed\n", command[0]);
		exit(1);
	}
}

/* Runs `command` so that `source` has enough occurrences. command[1] is the round count. */
static uint64_t measure_program_time(const char *source, char **command)
{
	int sleep_count = strcmp(source, "waits") ? 0 : SLEEPS_PER_ROUND * atoi(command[1]);
	uint64_t start = read_clock_ns();

	for (int runs = strcmp(source, "faults") ? 1 : RUNS_FOR_FAULTS; runs; runs--)
		run_program(command, sleep_count);
	return read_clock_ns() - start;
}

#endif
