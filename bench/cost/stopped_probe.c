/* Counts the instructions of system calls, context switches and a compute loop. */
#include <sched.h>
#include <stdint.h>
#include <sys/wait.h>

#include "probe.h"

#define ITERATIONS 1000

static volatile unsigned sink;

static void make_system_call(void)
{
	sink = gettid();
}

static void yield_to_partner(void)
{
	sched_yield();
}

static void run_compute_loop(void)
{
	for (int i = 0; i < 5000; i++)
		sink++;
}

/* Returns the minimum of several runs, since the scheduler tick interrupts some. */
static unsigned long long measure_min_time(void (*work)(void), int iterations)
{
	uint64_t min_time = UINT64_MAX;

	for (int run = 0; run < 20; run++) {
		uint64_t start = clock_ns();

		for (int i = 0; i < iterations; i++)
			work();

		uint64_t time = clock_ns() - start;

		min_time = time < min_time ? time : min_time;
	}
	return min_time;
}

int main(void)
{
	unsigned long long calls = measure_min_time(make_system_call, ITERATIONS),
			   computing = measure_min_time(run_compute_loop, 50);
	pid_t partner = fork();

	if (!partner) {
		for (int i = 0; i < 21 * ITERATIONS; i++)
			sched_yield();
		return 0;
	}
	printf("result calls=%llu computing=%llu switches=%llu\n", calls, computing,
	       measure_min_time(yield_to_partner, ITERATIONS));
	return waitpid(partner, NULL, 0) != partner;
}
