/*
 * Builds a callchain segment by segment. After k2p_begin_segment(), add a frame before any marker.
 * This header is C11 and builds on newlib.
 */
#ifndef K2P_BUILDER_H
#define K2P_BUILDER_H

#include "../base/checked.h"
#include "unwind.h"

struct k2p_callchain_builder {
	struct k2p_callchain *chain;
	u64 *next;
	u64 context;
	bool needs_context;
	unsigned markers; /* in this segment */
};

static inline struct k2p_callchain_builder k2p_begin_callchain(struct k2p_callchain *chain)
{
	chain->interrupted_count = 0;
	return (struct k2p_callchain_builder){.chain = chain, .next = chain->entries};
}

static inline void k2p_begin_segment(struct k2p_callchain_builder *builder,
				     const struct k2p_callchain_segment *segment)
{
	builder->context = K2P_CONTEXT_KERNEL + (segment->flags & KPROF_PART_USER) *
							(K2P_CONTEXT_USER - K2P_CONTEXT_KERNEL);
	builder->needs_context = true;
	builder->markers = 0;
}

static inline void k2p_add_frame(struct k2p_callchain_builder *builder, u64 address,
				 bool is_return_address)
{
	struct k2p_callchain *chain = builder->chain;

	if (builder->needs_context)
		*builder->next++ = builder->context;
	builder->needs_context = false;
	if (!is_return_address && chain->interrupted_count < K2P_ARRAY_SIZE(chain->interrupted))
		chain->interrupted[chain->interrupted_count++] = builder->next - chain->entries;
	*builder->next++ = k2p_min(address, K2P_CONTEXT_MIN - 1);
}

/* Of consecutive markers, only the first is kept. */
static inline void k2p_add_marker(struct k2p_callchain_builder *builder, enum k2p_marker marker)
{
	if (builder->needs_context)
		return;
	*builder->next++ = K2P_CONTEXT_USER;
	*builder->next++ = K2P_GET_MARKER_ADDRESS(marker);
	builder->needs_context = true;
	builder->markers++;
}

static inline void k2p_end_callchain(const struct k2p_callchain_builder *builder)
{
	builder->chain->length = builder->next - builder->chain->entries;
}

/*
 * Returns true if only the leaf's code can show whether its caller is in the frame-pointer chain.
 * It is there if the chain starts with the value of the link register.
 */
static inline bool k2p_may_omit_leaf_caller(const struct k2p_callchain_segment *segment)
{
	if (!(segment->flags & KPROF_PART_LINK))
		return segment->flags & KPROF_PART_WINDOW;
	return segment->count < 2 || segment->values[0] != segment->values[1];
}

/* chain.c: adds a segment's frames as recorded, and returns the marker that ends them. */
K2P_NODISCARD enum k2p_marker k2p_add_recorded_frames(struct k2p_callchain_builder *builder,
						      const struct k2p_sample *sample,
						      const struct k2p_callchain_segment *segment);

#endif
