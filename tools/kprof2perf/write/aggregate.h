/*
 * Sums samples with equal callchains, for outputs without a time axis. Such an output embeds an
 * aggregator as its first member, and calls k2p_flush_aggregator() when it finishes.
 */
#ifndef K2P_AGGREGATE_H
#define K2P_AGGREGATE_H

#include "../../lib/symbols/symbols.h"
#include "write.h"

struct k2p_stack {
	u64 samples, weight;
	/* The remaining members are the key. */
	const struct k2p_event *event;
	const char *thread;
	u32 pid, tid;
	u32 label; /* 1 + its index, or 0 */
	u32 depth;
	u32 frames[]; /* innermost first; ids from `get_frame_id` */
};

struct k2p_aggregator {
	struct k2p_sink sink;
	const struct k2p_profile *profile;
	struct k2p_output *output;
	bool by_name; /* merges threads with equal names, and omits pid and tid */
	/* Returns a nonzero id for a frame. It may be called again for the same frame. */
	u32 (*get_frame_id)(struct k2p_aggregator *aggregator, struct k2p_location *location);
	/*
	 * May be called more than once for a stack, because the table is flushed when it is full.
	 */
	void (*write_stack)(struct k2p_aggregator *aggregator, const struct k2p_stack *stack);
	struct k2p_aggregator_tables *totals; /* private to aggregate.c */
};

void k2p_aggregate_sample(struct k2p_sink *sink, const struct k2p_sample *sample,
			  const struct k2p_callchain *chain);
void k2p_flush_aggregator(struct k2p_sink *sink);

#endif
