/*
 * Random intervals, which prevent aliasing between a sample source and the workload. Any context.
 */
#ifndef KPROF_JITTER_H
#define KPROF_JITTER_H

#include "settings.h"

/* A linear congruential generator: use the high bits of the result. */
static inline uint32_t kprof_generate_random(uint32_t *state)
{
	return *state = *state * 747796405u + 1;
}

/* Returns a random interval around `mean`. Each source has its own `state` on each CPU. */
static inline uint64_t kprof_apply_jitter(uint32_t *state, uint64_t mean)
{
	uint64_t random = kprof_generate_random(state);

	if (!kprof_load_relaxed(&kprof_jitter_on))
		return mean;
	return mean - (mean >> 1) + kprof_multiply_u64(random, mean >> 32) +
	       (kprof_multiply_u64(random, (uint32_t)mean) >> 32);
}

#endif
