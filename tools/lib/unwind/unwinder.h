/*
 * The ELF-aware unwinder. It unwinds sparse stacks, validates and repairs frame-pointer callchains,
 * and counts where unwinding fails.
 */
#ifndef K2P_UNWINDER_H
#define K2P_UNWINDER_H

#include "builder.h"
#include "step.h"
#include "suffix_cache.h"

/* The function, or else the file, at which callchains have their innermost unwind failure. */
struct k2p_unwind_failure {
	const struct k2p_dso *object; /* NULL if no file is mapped */
	const struct k2p_function *function;
	enum k2p_failure_cause cause;
	u64 samples;
};

struct k2p_elf_unwinder {
	struct k2p_unwinder unwinder;
	struct k2p_env *env;
	u64 samples, incomplete_samples;
	u64 unvalidated; /* samples with no marker, but with a segment that was not validated */
	struct k2p_table failures;
	struct k2p_suffix_cache suffix_caches[2]; /* kernel and user */
	/* Of the latest sample, for the port check: see struct k2p_unwind_state. */
	struct k2p_unwind_failure last_failure;
	const struct k2p_function *last_function_at_top;
};

struct k2p_elf_unwinder *k2p_create_unwinder(struct k2p_env *env);

/* Internal: for the files that unwind one segment. */

struct k2p_unwind_state {
	struct k2p_callchain_builder builder;
	struct k2p_unwind_space unwind_space;
	struct k2p_suffix_cache *suffix_caches;
	struct k2p_unwind_failure first_failure; /* its cause is K2P_NO_FAILURE until one occurs */
	/* A function whose return address was above the top of its kernel stack, or NULL. */
	const struct k2p_function *function_at_top;
	bool unvalidated;
};

/* Adds a marker for missing callers after `callee`, which is the last frame so far. */
void k2p_mark_failure(struct k2p_unwind_state *state, const struct k2p_resolved_address *callee,
		      enum k2p_failure_cause cause);

static inline void k2p_add_resolved_frame(struct k2p_unwind_state *state,
					  const struct k2p_resolved_address *resolved)
{
	k2p_add_frame(&state->builder, k2p_get_display_address(resolved),
		      resolved->is_return_address);
}

/* Resolves the pc of `segment`. Returns false if the segment cannot be unwound further. */
[[nodiscard]] bool k2p_resolve_leaf(struct k2p_unwind_state *state,
				    const struct k2p_callchain_segment *segment,
				    struct k2p_resolved_address *first);

/* unwind_fp.c and unwind_cfi.c */
void k2p_validate_fp_callchain(struct k2p_unwind_state *state,
			       const struct k2p_callchain_segment *segment);
void k2p_unwind_sparse_stack(struct k2p_unwind_state *state,
			     const struct k2p_callchain_segment *segment);

#endif
