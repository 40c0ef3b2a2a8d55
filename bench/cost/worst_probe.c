/*
 * Measures the worst-case sample latency: a stack of maximum depth, with more distinct return
 * addresses than the dictionary holds. Prints the maximum interval between two clock reads.
 */
#include <sched.h>
#include <stdint.h>

#include "probe.h"

#define WINDOWS 10
/* Each window lies between a session's first two polls, since a poll is not interrupt time. */
#define WINDOW_NS 40000000
#define POLL_US 100000

static volatile int sink;

static uint64_t measure_max_clock_gap(void)
{
	uint64_t start = clock_ns(), last = start, longest = 0;

	for (uint64_t now; (now = clock_ns()) < start + WINDOW_NS; last = now)
		longest = now - last > longest ? now - last : longest;
	return longest;
}

/* Each level has its own call site. */
#define CALL(n)                                                                                    \
	case n:                                                                                    \
		longest = recurse_to_max_depth(level + 1);                                         \
		sink = n;                                                                          \
		__asm__ volatile("# %0" : : "i"(n));                                               \
		break;
#define CALL4(n) CALL(n) CALL((n) + 1) CALL((n) + 2) CALL((n) + 3)
#define CALL16(n) CALL4(n) CALL4((n) + 4) CALL4((n) + 8) CALL4((n) + 12)
#define CALL64(n) CALL16(n) CALL16((n) + 16) CALL16((n) + 32) CALL16((n) + 48)
#define CALL256 CALL64(0) CALL64(64) CALL64(128) CALL64(192)

static __attribute__((noinline)) uint64_t recurse_to_max_depth(int level)
{
	uint64_t longest;

	switch (level) {
		CALL256;
	default:
		longest = measure_max_clock_gap();
	}
	return longest;
}

int main(void)
{
	uint64_t longest = 0;

	for (int i = 0; i < WINDOWS; i++) {
		write_commands("/prof/kpctl",
			       "depth 256; prof_cpubufsz 1024; timer period 100; start");
		sched_yield();

		uint64_t gap = recurse_to_max_depth(0);

		write_commands("/prof/kpctl", "stop; clear");
		usleep(POLL_US);
		longest = gap > longest ? gap : longest;
	}
	printf("result longest=%llu\n", (unsigned long long)longest);
	return 0;
}
