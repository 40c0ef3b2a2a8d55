/*
 * Stratified sampling of an event's units. Atomic context; each CPU has its own state.
 *
 * The sequence of units (occurrences, bytes or nanoseconds) is divided into intervals of one
 * period. One random unit of each interval is sampled, with the interval's length as its weight. So
 * every unit has the same probability regardless of pattern or size, and the total weight of a
 * CPU's samples differs from its count by less than a period.
 */
#ifndef KPROF_STRATIFIED_SAMPLING_H
#define KPROF_STRATIFIED_SAMPLING_H

#include "../core/jitter.h"

struct kprof_stratified_sampler {
	uint64_t units_until_sample; /* units up to and including the next sampled one */
	uint32_t units_after_sample; /* units after that one in its interval */
	uint32_t length;	     /* of that interval */
	uint32_t period;	     /* the length of later intervals */
	uint32_t random;
};

/* Selects a unit of a new interval, the last without jitter, and returns its 1-based index. */
static inline uint32_t kprof_select_sampled_unit(struct kprof_stratified_sampler *state)
{
	uint32_t random = kprof_generate_random(&state->random);

	/* Mix the bits: successive values of the generator form a lattice that could alias. */
	random = (uint32_t)kprof_multiply_u64(random ^ random >> 15, 0x2c1b3c6du);
	state->length = state->period;
	state->units_after_sample =
		kprof_load_relaxed(&kprof_jitter_on)
			? (uint32_t)(kprof_multiply_u64(random, state->length) >> 32)
			: 0;
	return state->length - state->units_after_sample;
}

static inline void kprof_init_stratified_sampler(struct kprof_stratified_sampler *state,
						 uint32_t period, uint32_t seed)
{
	state->period = period;
	state->random = seed;
	state->units_until_sample = kprof_select_sampled_unit(state);
}

/* Consumes `units`, and returns the weight of the resulting sample, or 0 for none. */
static inline uint64_t kprof_consume_units(struct kprof_stratified_sampler *state, uint64_t units)
{
	uint64_t weight = 0;

	/* If every unit is sampled, no random number is needed. */
	if ((state->units_until_sample | state->length | state->period) == 1)
		return units;
	while (units >= state->units_until_sample) {
		uint64_t after = state->units_after_sample;

		units -= state->units_until_sample;
		weight += state->length;
		/* Complete intervals need no random number, so this loop runs at most twice. */
		if (units >= after + state->period) {
			uint64_t remainder = 0;

			if (state->period > 1)
				kprof_divide_u64(units - after, state->period, &remainder);
			weight += units - after - remainder;
			units = after + remainder;
		}
		state->units_until_sample = after + kprof_select_sampled_unit(state);
	}
	state->units_until_sample -= units;
	return weight;
}

#endif
