/*
 * Stacks of a chosen shape and depth. usage: synthetic ROUNDS steady|scattered|kernel DEPTH
 *
 *   steady     the outer half never changes, and the inner half is drawn from 16 functions
 *   scattered  every frame is drawn from 2,048 call sites, so few addresses recur within a block
 *   kernel     as steady, but the time goes to the kernel, in writing and reading a pipe
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STACKS_PER_ROUND 4500
#define SITE_BITS 11

#ifdef __clang__
#define KEEP_FRAME __attribute__((noinline))
#else
#define KEEP_FRAME __attribute__((noipa))
#endif

typedef void step_fn(int remaining, int changing, uint64_t path);
static step_fn *const steps[16];
static volatile uint64_t sink;
static int in_kernel, pipe_ends[2];

static uint64_t advance_path(uint64_t path)
{
	return path * 6364136223846793005u + 1;
}

static KEEP_FRAME void use_pipe(void)
{
	static char bytes[4096];

	for (int i = 0; i < 3; i++)
		if (write(pipe_ends[1], bytes, sizeof(bytes)) != sizeof(bytes) ||
		    read(pipe_ends[0], bytes, sizeof(bytes)) != sizeof(bytes))
			exit(1);
}

#define STEP(n)                                                                                    \
	static KEEP_FRAME void step##n(int remaining, int changing, uint64_t path)                 \
	{                                                                                          \
		if (remaining > changing)                                                          \
			steps[remaining & 15](remaining - 1, changing, path);                      \
		else if (remaining)                                                                \
			steps[path >> 60](remaining - 1, changing, advance_path(path));            \
		else if (in_kernel)                                                                \
			use_pipe();                                                                \
		else                                                                               \
			for (int i = 0; i < 2000; i++)                                             \
				sink += (n);                                                       \
		sink++; /* no tail call */                                                         \
	}
/* clang-format off */
STEP(0) STEP(1) STEP(2) STEP(3) STEP(4) STEP(5) STEP(6) STEP(7)
STEP(8) STEP(9) STEP(10) STEP(11) STEP(12) STEP(13) STEP(14) STEP(15)

static step_fn *const steps[16] = {step0, step1, step2,  step3,  step4,  step5,  step6,  step7,
				   step8, step9, step10, step11, step12, step13, step14, step15};
/* clang-format on */

/* Each has an assembly statement of its own, which keeps the compiler from merging the calls. */
#define SITE(n)                                                                                    \
	case n:                                                                                    \
		call_random_site(remaining - 1, advance_path(path));                               \
		__asm__ volatile("" : : "i"(n));                                                   \
		return;
#define SITES4(n) SITE(n) SITE((n) + 1) SITE((n) + 2) SITE((n) + 3)
#define SITES16(n) SITES4(n) SITES4((n) + 4) SITES4((n) + 8) SITES4((n) + 12)
#define SITES64(n) SITES16(n) SITES16((n) + 16) SITES16((n) + 32) SITES16((n) + 48)
#define SITES256(n) SITES64(n) SITES64((n) + 64) SITES64((n) + 128) SITES64((n) + 192)
#define SITES1024(n) SITES256(n) SITES256((n) + 256) SITES256((n) + 512) SITES256((n) + 768)

static KEEP_FRAME void call_random_site(int remaining, uint64_t path)
{
	switch (remaining ? (int)(path >> (64 - SITE_BITS)) : -1) {
		SITES1024(0);
		SITES1024(1024);
	default:
		for (int i = 0; i < 2000; i++)
			sink += 8;
	}
}

static KEEP_FRAME void make_stacks(uint64_t count, int scattered, int depth)
{
	for (uint64_t i = 1; i <= count; i++) {
		uint64_t path = i * 0x9e3779b97f4a7c15u;

		if (scattered)
			call_random_site(depth - 1, path);
		else
			step0(depth - 1, depth / 2, path);
	}
}

/* These stand for the frames that a program has between main and its work. */
#define OUTER(name, inner)                                                                         \
	static KEEP_FRAME void name(uint64_t count, int scattered, int depth)                      \
	{                                                                                          \
		inner(count, scattered, depth);                                                    \
		sink++; /* no tail call */                                                         \
	}
OUTER(call_outer1, make_stacks)
OUTER(call_outer2, call_outer1)
OUTER(call_outer3, call_outer2)

int main(int argc, char **argv)
{
	if (argc != 4 || pipe(pipe_ends))
		return 2;
	in_kernel = !strcmp(argv[2], "kernel");
	call_outer3((uint64_t)atoi(argv[1]) * STACKS_PER_ROUND, !strcmp(argv[2], "scattered"),
		    atoi(argv[3]));
	printf("checksum %llu\n", (unsigned long long)sink);
	return 0;
}
