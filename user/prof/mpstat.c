/* prof mpstat: each CPU's time by state, between two reads of /prof/mpstat-raw. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "prof.h"

#define MPSTAT_RAW "/prof/mpstat-raw"
#define STATE_COUNT 4

struct times {
	uint64_t ticks[STATE_COUNT];
};

/* Returns an array of *cpu_count elements, which the caller frees. */
static struct times *read_times(size_t *cpu_count)
{
	char *text = read_file(MPSTAT_RAW), *cursor = text;

	if (strncmp(text, "v001 ", strlen("v001 ")) != 0)
		exit_with_error(MPSTAT_RAW " has an unsupported format: expected version v001");
	*cpu_count = strtoul(text + strlen("v001 "), NULL, 10);

	struct times *times = calloc(*cpu_count + 1, sizeof(*times));

	if (!times)
		exit_with_error("out of memory");
	for (size_t cpu = 0; cpu < *cpu_count && (cursor = strchr(cursor, ':')); cpu++) {
		cursor++;
		for (int state = 0; state < STATE_COUNT; state++)
			times[cpu].ticks[state] = strtoull(cursor, &cursor, 16);
	}
	free(text);
	return times;
}

static uint64_t sum_ticks(const struct times *times)
{
	uint64_t sum = 0;

	for (int state = 0; state < STATE_COUNT; state++)
		sum += times->ticks[state];
	return sum;
}

/* Returns `now` unchanged if a `reset` has restarted the counts from zero. */
static struct times subtract_times(const struct times *before, struct times now)
{
	for (int state = 0; state < STATE_COUNT; state++)
		if (now.ticks[state] < before->ticks[state])
			return now;
	for (int state = 0; state < STATE_COUNT; state++)
		now.ticks[state] -= before->ticks[state];
	return now;
}

static void print_percentages(const struct times *times)
{
	double total_ticks = sum_ticks(times) ? (double)sum_ticks(times) : 1;

	for (int state = 0; state < STATE_COUNT; state++)
		printf(" %7.2f", 100 * (double)times->ticks[state] / total_ticks);
	putchar('\n');
}

/* If `before` is NULL, the percentages cover the time since boot. */
static void print_report(const struct times *before, const struct times *now, size_t cpu_count)
{
	struct times sum = {{0}};

	printf("%3s %7s %7s %7s %7s\n", "CPU", "%irq", "%kern", "%user", "%idle");
	for (size_t cpu = 0; cpu < cpu_count; cpu++) {
		struct times delta = before ? subtract_times(&before[cpu], now[cpu]) : now[cpu];

		printf("%3zu", cpu);
		print_percentages(&delta);
		for (int state = 0; state < STATE_COUNT; state++)
			sum.ticks[state] += delta.ticks[state];
	}
	printf("all");
	print_percentages(&sum);
	if (!sum_ticks(&sum))
		exit_with_error("/prof/mpstat-raw has no accounted time: enable accounting with "
				"`echo on > /prof/mpstat`");
}

static uint64_t parse_interval(const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	if (*end || !(seconds >= 0.001 && seconds <= 86400))
		exit_with_usage("INTERVAL must be from 0.001 to 86400 seconds, not '%s'", text);
	return (uint64_t)(seconds * 1e9);
}

int run_mpstat(struct options *options)
{
	uint64_t interval = options->argument_count ? parse_interval(options->arguments[0]) : 0;
	uint64_t count = options->argument_count > 1
				 ? parse_number("COUNT", options->arguments[1], 1, UINT32_MAX)
				 : UINT64_MAX;
	size_t cpu_count;
	struct times *before = read_times(&cpu_count);

	if (!interval)
		print_report(NULL, before, cpu_count);
	for (uint64_t report = 0; interval && report < count && fflush(stdout) == 0; report++) {
		sleep_ns(interval);

		struct times *now = read_times(&cpu_count);

		if (report)
			putchar('\n');
		print_report(before, now, cpu_count);
		free(before);
		before = now;
	}
	free(before);
	return 0;
}
