/* Workloads with known stacks and time fractions. accuracy.py has the expected values. */
#include <time.h>

#include "work.h"

static volatile unsigned long sink;

/* ---- Tiny functions, each with one caller, so that most samples are in a prologue or leaf ---- */

KEEP unsigned long add_value_in_leaf(unsigned long x)
{
	return x + sink;
}

KEEP void store_value_in_leaf(unsigned long x)
{
	sink = x;
}

KEEP unsigned long use_leaf_locals(unsigned long x)
{
	volatile unsigned long local[2] = {x, x + 1};

	return local[x & 1];
}

KEEP unsigned long run_rare_leaf(unsigned long x)
{
	return x ^ sink;
}

KEEP unsigned long save_registers(unsigned long x, unsigned long y)
{
	return add_value_in_leaf(x) * y + use_leaf_locals(y) + x;
}

/* Shrink-wrapped: only one path creates the frame. */
KEEP unsigned long return_early(unsigned long x)
{
	return x & 1 ? x : run_rare_leaf(x) + 1;
}

KEEP void call_leaves(unsigned long x)
{
	store_value_in_leaf(save_registers(x, return_early(x)));
}

KEEP void run_tiny(unsigned long ms)
{
	FOR_MS(ms)
	for (unsigned long i = 0; i < 10000; i++)
		call_leaves(i);
}

/* ---- Leaves whose caller is hard to find ---- */

KEEP unsigned long use_many_registers(const volatile unsigned long *in)
{
	unsigned long a = *in, b = *in, c = *in, d = *in, e = *in, f = *in, g = *in;
	unsigned long h = *in, i = *in, j = *in, k = *in, l = *in, m = *in, n = *in;

	for (int iteration = 0; iteration < 4; iteration++) {
		a += b * n, b ^= c + a, c += d * b, d ^= e + c, e += f * d, f ^= g + e, g += h * f;
		h ^= i + g, i += j * h, j ^= k + i, k += l * j, l ^= m + k, m += n * l, n ^= a + m;
	}
	return a + b + c + d + e + f + g + h + i + j + k + l + m + n;
}

KEEP unsigned long use_large_frame(unsigned long x)
{
	volatile unsigned long local[1000];

	for (int i = 0; i < 1000; i += 25)
		local[i] = x;
	return local[0];
}

KEEP void call_hard_leaves(size_t size)
{
	static unsigned char from[2048], to[2048];

	sink = use_large_frame(use_many_registers(&sink));
	from[0] = sink;
	memcpy(to, from, size);
	sink = to[1];
}

KEEP void run_hard(unsigned long ms)
{
	FOR_MS(ms)
	for (size_t i = 0; i < 1000; i++)
		call_hard_leaves(1 + i * 2 + (sink & 1));
}

/* ---- A skewed mix: function N runs for N squared units ---- */

#define TEN(f, tens)                                                                               \
	f(tens##0) f(tens##1) f(tens##2) f(tens##3) f(tens##4) f(tens##5) f(tens##6) f(tens##7)    \
		f(tens##8) f(tens##9)
#define DEFINE_PART(n)                                                                             \
	KEEP void run_part##n(void)                                                                \
	{                                                                                          \
		spin_instructions(((n) - 9UL) * ((n) - 9) * 500);                                  \
	}
#define CALL_PART(n) run_part##n();

TEN(DEFINE_PART, 1)
TEN(DEFINE_PART, 2)

/* Runs complete rounds, so that the time fractions are exact. */
KEEP void run_mix(unsigned long ms)
{
	FOR_MS(ms)
	{
		TEN(CALL_PART, 1)
		TEN(CALL_PART, 2)
	}
}

/* ---- Recursion through two functions: level N runs for N units ---- */

void recurse_even(unsigned long level);

KEEP void recurse_odd(unsigned long level)
{
	spin_instructions(level * 4000);
	recurse_even(level + 1);
}

KEEP void recurse_even(unsigned long level)
{
	spin_instructions(level * 4000);
	if (level < 10)
		recurse_odd(level + 1);
}

KEEP void run_recursion(unsigned long ms)
{
	FOR_MS(ms)
	recurse_odd(1);
}

/* ---- Two callers of two callees, in the ratio 1 : 2 : 3 : 4 ---- */

KEEP void run_callee_x(void)
{
	spin_instructions(4000);
}

KEEP void run_callee_y(void)
{
	spin_instructions(8000);
}

KEEP void run_caller_a(void)
{
	run_callee_x();
	run_callee_y();
}

KEEP void run_caller_b(void)
{
	for (int i = 0; i < 3; i++)
		run_callee_x();
	run_callee_y();
	run_callee_y();
}

KEEP void run_callers(unsigned long ms)
{
	FOR_MS(ms)
	{
		run_caller_a();
		run_caller_b();
	}
}

/* ---- A loop with an exact period: 40% and 20% of it is work, and the rest a wait ---- */

KEEP void run_first_phase(unsigned long period)
{
	spin_instructions(period * 2 / 5);
}

KEEP void run_second_phase(unsigned long period)
{
	spin_instructions(period / 5);
}

KEEP void wait_until(uint64_t until)
{
	struct timespec now;

	do
		clock_gettime(CLOCK_MONOTONIC, &now);
	while (now.tv_sec * 1000 * MS + now.tv_nsec < until);
}

/* The period, in nanoseconds, is the variable PERIOD. */
KEEP void run_paced(unsigned long ms)
{
	const char *text = getenv("PERIOD");
	unsigned long period = text ? strtoul(text, NULL, 10) : MS;

	for (uint64_t next = clock_ns(), end = next + ms * MS; next < end;) {
		run_first_phase(period);
		run_second_phase(period);
		wait_until(next += period);
	}
}

/* ---- 30% computing and 70% asleep. It prints its wall time. ---- */

KEEP void spin_3_ms(void)
{
	spin_instructions(3 * MS);
}

KEEP void sleep_7_ms(void)
{
	usleep(7000);
}

KEEP void run_duty(unsigned long ms)
{
	uint64_t start = clock_ns();

	FOR_MS(ms)
	{
		spin_3_ms();
		sleep_7_ms();
	}
	printf("wall_ns %lu\n", clock_ns() - start);
}

MAIN(MODE(tiny), MODE(hard), MODE(mix), MODE(recursion), MODE(callers), MODE(paced), MODE(duty))
