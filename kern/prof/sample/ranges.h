/*
 * The executable address ranges, which select the stack words that a sample records: those of
 * kprof_host, and the announced mappings. Any context may add or look up a range, without a lock.
 * When the table of mappings is full, a new one widens the nearest.
 *
 * A mode for which the port gives no range has a default one of bounded size: around kprof_init()
 * for the kernel, and around the pc of a sample that is outside it.
 */
#ifndef KPROF_RANGES_H
#define KPROF_RANGES_H

#include "../../lib/atomic.h"
#include "../../lib/compiler.h"
#include "../../lib/features.h"
#include "../core/arch.h"

/* Recorded instead of a return address or a link register that does not point into code. */
#define KPROF_NOT_TEXT 1

/* Incremented after the ranges change. */
extern uint32_t kprof_ranges_generation;

/* Under the lock, with no sampler or producer active. Removes the mappings. */
void kprof_ranges_reset(void);
/* Without CONFIG_KPROF_USER a process's text counts as kernel text, as in a unikernel. */
void kprof_ranges_add(uintptr_t start, uintptr_t size, bool is_process);

/* Returns true if `word`, which has no PAC, may be a return address of `context`. 0 is not. */
bool kprof_is_text_address(const struct kprof_context *context, uintptr_t word);

/* An address range, in the form that takes the fewest instructions to test. */
struct kprof_bounds {
	uintptr_t minus_first, last_offset;
};

KPROF_HOT struct kprof_bounds kprof_make_bounds(uintptr_t first, uintptr_t last)
{
	struct kprof_bounds bounds = {-first, last - first};

	KPROF_OPTIMIZER_HIDE_VAR(
		bounds.minus_first); /* or the compiler subtracts, which on x86 needs a copy */
	return bounds;
}

KPROF_HOT bool kprof_is_in_bounds(struct kprof_bounds bounds, uintptr_t address)
{
	return address + bounds.minus_first <= bounds.last_offset;
}

/* A CPU's cached view of the text ranges of one mode. A zeroed filter is stale. */
struct kprof_text_filter {
	uint32_t generation;	    /* of the ranges that it was built from */
	uint32_t any_pc_generation; /* the same if `valid_pcs` has every address; otherwise 0 */
	uintptr_t pc_region;	    /* identifies the default range around the pc, or is 0 */
	/* Only with KPROF_FOR_SPEED. */
	struct kprof_bounds inner, outer; /* the first range, and the bounds of all ranges */
	struct kprof_bounds valid_pcs;	  /* these have the same `pc_region` */
	bool has_gaps;			  /* `outer` differs from `inner` */
};

/* Atomic context. Rebuilds *filter for `context`, and returns true if it changed. */
bool kprof_update_text_filter(struct kprof_text_filter *filter,
			      const struct kprof_context *context);

/* Returns false if kprof_update_text_filter() would not change *filter for a context at `pc`. */
KPROF_HOT bool kprof_is_text_filter_stale(const struct kprof_text_filter *filter, uintptr_t pc)
{
	if (!KPROF_FOR_SPEED)
		return true;

	uint32_t generation = kprof_load_relaxed(&kprof_ranges_generation);

	return KPROF_UNLIKELY(filter->any_pc_generation != generation) &&
	       (filter->generation != generation || !kprof_is_in_bounds(filter->valid_pcs, pc));
}

/* kprof_is_text_address() with a fast path. `filter` is up to date for `context`. */
KPROF_HOT bool kprof_matches_text_filter(const struct kprof_text_filter *filter,
					 const struct kprof_context *context, uintptr_t word)
{
	if (KPROF_FOR_SPEED && KPROF_LIKELY(kprof_is_in_bounds(filter->inner, word)))
		return true;
	return (!KPROF_FOR_SPEED || KPROF_IS_CORTEX_M || kprof_is_in_bounds(filter->outer, word)) &&
	       kprof_is_text_address(context, word);
}

/* Returns the value to record for `word`, a return address or the link register. */
KPROF_HOT uintptr_t kprof_filter_return_address(const struct kprof_text_filter *filter,
						const struct kprof_context *context, uintptr_t word)
{
	word = kprof_strip_pac(word);
	return kprof_matches_text_filter(filter, context, word) || !word ? word : KPROF_NOT_TEXT;
}

#endif
