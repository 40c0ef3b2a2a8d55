/* The tasks' workloads. Of the eight tasks, six parse and two filter, so the split is 75:25. */
#include "kernel.h"

#define NOINLINE_STATIC static __attribute__((noinline))

static volatile uint32_t sink;

static uint32_t get_random(uint32_t *seed)
{
	*seed ^= *seed << 13;
	*seed ^= *seed >> 17;
	return *seed ^= *seed << 5;
}

NOINLINE_STATIC uint32_t scan_number(uint32_t *seed)
{
	uint32_t value = 0;

	for (uint32_t digits = 20 + (get_random(seed) & 15); digits--;)
		value = value * 10 + (sink & 7);
	return value;
}

NOINLINE_STATIC uint32_t parse_sum(uint32_t *seed, unsigned depth);

/* With the three frames above the first parse_sum(), a stack has up to twelve frames. */
NOINLINE_STATIC uint32_t parse_term(uint32_t *seed, unsigned depth)
{
	uint32_t value =
		depth && get_random(seed) & 3 ? parse_sum(seed, depth - 1) : scan_number(seed);

	return value ^ sink;
}

NOINLINE_STATIC uint32_t parse_sum(uint32_t *seed, unsigned depth)
{
	uint32_t sum = parse_term(seed, depth);

	while (get_random(seed) & 1)
		sum += parse_term(seed, depth);
	return sum;
}

NOINLINE_STATIC void parse_expression(void)
{
	uint32_t seed = (uint32_t)kprof_port_clock() | 1;

	sink = parse_sum(&seed, 3);
}

NOINLINE_STATIC uint32_t convolve_window(const uint32_t *window, unsigned count)
{
	uint32_t sum = 0;

	while (count--)
		sum += window[count] * sink;
	return sum;
}

NOINLINE_STATIC void run_filter(void)
{
	uint32_t window[16];

	for (unsigned i = 0; i < 16; i++)
		window[i] = (uint32_t)kprof_port_clock();
	for (unsigned i = 0; i < 64; i++)
		window[i & 15] = convolve_window(window, 16);
	sink = window[0];
}

const struct task tasks[TASK_COUNT] = {
	{"shell", parse_expression}, {"modem", parse_expression},  {"gps", parse_expression},
	{"motor", run_filter},	     {"config", parse_expression}, {"updater", parse_expression},
	{"http", parse_expression},  {"audio", run_filter},
};
