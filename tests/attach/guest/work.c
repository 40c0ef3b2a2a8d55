/*
 * A kernel with no profiler, interrupts or frame pointers, and a known profile: run_heavy_loop()
 * executes three times the instructions of run_light_loop(). It is position-independent if the
 * architecture allows.
 */
#define NOINLINE_ALIGNED __attribute__((noinline, aligned(64)))
#ifndef DEPTH
#define DEPTH 3
#endif

static inline __attribute__((always_inline)) void spin_loop(unsigned iterations)
{
	while (iterations--)
		__asm__ volatile("");
}

/* Prevents tail call optimization. */
#define PREVENT_TAIL_CALL() __asm__ volatile("")

#ifdef REBUILT
NOINLINE_ALIGNED void mix_words(volatile unsigned *words)
{
	for (unsigned i = 0; i < 40; i += 2)
		words[i] = words[i + 1] * words[3] + words[i + 7] / (words[9] | 1);
}
#endif

NOINLINE_ALIGNED void run_heavy_loop(void)
{
#ifdef WITHIN_A_WORD
	/* LLVM misaligns x86's stack pointer like this in a leaf with no red zone. */
	__asm__ volatile("sub $4, %rsp; .cfi_adjust_cfa_offset 4");
#endif
	spin_loop(3 * 4096);
#ifdef WITHIN_A_WORD
	__asm__ volatile("add $4, %rsp; .cfi_adjust_cfa_offset -4");
#endif
}

NOINLINE_ALIGNED void run_light_loop(void)
{
	spin_loop(4096);
}

/* A variable-length array makes this function use a frame pointer. */
NOINLINE_ALIGNED void call_with_vla(unsigned size)
{
	volatile char array[size];

	array[0] = 1;
	run_light_loop();
	array[0]++;
}

NOINLINE_ALIGNED void recurse_to_leaf(unsigned depth)
{
	volatile char padding[200];

	padding[0] = 1;
	if (depth > 1)
		recurse_to_leaf(depth - 1);
	else
		run_heavy_loop();
	padding[0]++;
}

NOINLINE_ALIGNED void run_workload(void)
{
	for (unsigned round = 0;; round++) {
		recurse_to_leaf(DEPTH);
		call_with_vla(1 + round % 64);
		PREVENT_TAIL_CALL();
	}
}

#ifdef STALE_RA
volatile int skips_workload;

NOINLINE_ALIGNED void enter_by_jump(void)
{
	if (!ENTERED_RETURNS || !skips_workload)
		run_workload();
	PREVENT_TAIL_CALL();
}
#endif
