/* The results that stat.c collects and stat_output.c prints. */
#ifndef PROF_STAT_H
#define PROF_STAT_H

#include <stdio.h>

#include "prof.h"

/* The counts of one run or one interval, or the means of several runs. */
struct stat_results {
	const struct options *options;
	const struct event_list *list;
	/* the first event is task-clock, and the last is user-time, which has no row */
	bool has_times;
	struct counter_value values[EVENTS_MAX];
	uint64_t elapsed;

	unsigned runs; /* if above 1, the fields below are the standard errors of the means */
	double errors[EVENTS_MAX], elapsed_error;
};

void print_counts(FILE *stream, const struct stat_results *results);
void print_interval_heading(FILE *stream, const struct options *options);
/* `end` is in nanoseconds from the start. */
void print_interval(FILE *stream, const struct stat_results *results, uint64_t end);

#endif
