/*
 * Measures the sampling overhead in the reference OS: runs PROGRAM without a session, then in one.
 * usage: kprof_probe [no-]timer|pmu|waits|faults PROGRAM ROUNDS [ARGUMENT]...
 *
 * With "no-" the workload is the same, but the session records no samples, which measures its fixed
 * cost.
 */
#include "probe.h"
#include "timing.h"

int main(int argc, char **argv)
{
	if (argc < 4)
		return 2;

	const char *source = argv[1], *work = strncmp(source, "no-", 3) ? source : source + 3;
	int with_pmu = !strcmp(source, "pmu");
	uint64_t off = measure_program_time(work, &argv[2]);

	if (with_pmu)
		write_commands("/prof/counters", "open cycles period 100000");
	if (!strcmp(source, "faults"))
		write_commands("/prof/events", "open page-faults period 1");
	if (!strcmp(source, "waits"))
		write_commands("/prof/kpctl", "offcpu on");
	write_commands("/prof/kpctl", "clear; timer period 100");
	write_commands("/prof/kpctl",
		       strcmp(source, "timer") ? "timer all off; start collect" : "start all");

	uint64_t on = measure_program_time(work, &argv[2]), before_flush = read_clock_ns();

	write_commands("/prof/kpctl", "flush");
	on += read_clock_ns() - before_flush;
	write_commands("/prof/kpctl", "stop");
	if (with_pmu)
		write_commands("/prof/counters", "close all");
	printf("result instructions=%lld due=%llu\n", (long long)(on - off),
	       (unsigned long long)on / PERIOD_NS);
	return 0;
}
