/* prof selftest: tests the PMU driver with a loop of a known instruction count. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "calibration_loop.h"
#include "prof.h"

#define SHORT_LOOP 100000000u
#define LONG_LOOP 1000000000u
#define WRAPPING_LOOP 4400000000u
#define PERIOD 1000000u

static unsigned failure_count;

static void check_tolerance(const char *label, uint64_t actual, uint64_t expected, double tolerance)
{
	double error =
		expected ? 100 * ((double)actual - (double)expected) / (double)expected : 100;
	bool passed = error >= -tolerance && error <= tolerance;

	printf("%-4s %s: %" PRIu64 " of %" PRIu64 " (%+.3f%%, limit %g%%)\n",
	       passed ? "ok" : "FAIL", label, actual, expected, error, tolerance);
	fflush(stdout);
	failure_count += !passed;
}

/* Counts `events` while this process executes `instruction_count` instructions. */
static void measure_loop(const char *events, uint64_t instruction_count,
			 struct counter_value *values)
{
	static struct event_list list;
	int counters_fd = open_file_or_exit(COUNTERS, O_RDWR);

	list.count = 0;
	parse_event_list(&list, events);
	for (size_t i = 0; i < list.count; i++)
		resolve_event(counters_fd, &list.events[i]);
	start_events(counters_fd, &list, NULL, getpid());
	run_instructions(instruction_count);
	read_events(counters_fd, &list, "stop all", values);
	close(counters_fd);
}

static void check_counting(void)
{
	struct counter_value values[3];

	measure_loop("instructions:u,instructions:k,instructions", SHORT_LOOP, values);
	check_tolerance("instructions in user mode", get_scaled_count(&values[0]), SHORT_LOOP, 0.1);
	check_tolerance("sum of user and kernel mode",
			get_scaled_count(&values[0]) + get_scaled_count(&values[1]),
			get_scaled_count(&values[2]), 0.5);
	measure_loop("instructions:u", WRAPPING_LOOP, values);
	check_tolerance("a count past 2^32", values[0].count, WRAPPING_LOOP, 0.1);
}

/* Counts `copies` instances of one event, and checks the one with the largest error. */
static void check_copies(const char *label, unsigned copies, bool group, double tolerance)
{
	struct counter_value values[EVENTS_MAX];
	struct string_buffer events = {0};
	uint64_t instruction_count = group ? SHORT_LOOP : LONG_LOOP, worst = instruction_count;

	copies = copies < EVENTS_MAX ? copies : EVENTS_MAX;
	for (unsigned i = 0; i < copies; i++)
		append_format(&events, "%sinstructions:u", i ? "," : group ? "{" : "");
	append_format(&events, "%s", group ? "}" : "");
	measure_loop(events.text, instruction_count, values);
	for (unsigned i = 0; i < copies; i++) {
		uint64_t count = get_scaled_count(&values[i]);

		if (llabs((long long)(count - instruction_count)) >
		    llabs((long long)(worst - instruction_count)))
			worst = count;
	}
	check_tolerance(label, worst, instruction_count, tolerance);
}

static void check_sampling(const char *name)
{
	int control = open_file_or_exit(KPCTL, O_WRONLY);
	struct counter_value value;
	char text[64];

	send_commands(control,
		      "timer all off; offcpu off; pid all; jitter off; start collect owned");
	snprintf(text, sizeof(text), "%s/period=%u/u", name, PERIOD);
	measure_loop(text, LONG_LOOP, &value);
	send_commands(control, "stop");

	char *stats = read_file(KPSTAT);

	snprintf(text, sizeof(text), "overflow samples of %s", name);
	check_tolerance(text, find_number(stats, "session_taken"), value.count / PERIOD, 2);
	free(stats);
	close(control);
}

static unsigned count_free_general_counters(void)
{
	char *text = read_file(COUNTERS);
	unsigned general = (unsigned)find_number(text, "general"), reserved = 0;

	if (find_value(text, "event") || is_session_running())
		exit_with_error("selftest needs exclusive use of the profiler: stop the session "
				"and close all "
				"events");
	for (unsigned counter = 0; counter < general; counter++) {
		char line[16];

		snprintf(line, sizeof(line), "held %u", counter);
		reserved += find_value(text, line) != NULL;
	}
	free(text);
	return general - reserved;
}

int run_selftest(struct options *options)
{
	if (get_pmu_probe_error())
		exit_with_error("selftest needs a PMU: %s", get_pmu_probe_error());

	unsigned general_counters = count_free_general_counters();

	run_cpucaps(options);
	putchar('\n');
	if (is_event_supported(open_file_or_exit(COUNTERS, O_RDWR), "instructions") &&
	    general_counters) {
		check_counting();
		check_copies("every counter at once", general_counters, true, 0.1);
		check_copies("more events than counters", general_counters + 3, false, 10);
		check_sampling("instructions");
	} else {
		puts("skip exact counts: no free counter can count instructions");
	}
	check_sampling("cycles");
	if (failure_count)
		exit_with_error("%u of the checks failed", failure_count);
	return 0;
}
