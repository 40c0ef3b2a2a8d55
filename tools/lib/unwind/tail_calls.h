/* Restores the frames of functions that have ended in a tail call. */
#ifndef K2P_TAIL_CALLS_H
#define K2P_TAIL_CALLS_H

#include "builder.h"
#include "step.h"

/*
 * Inserts them into the builder's last segment, which starts at entry `first` and is validated.
 * Leaves room in the callchain for `later_segment_count` more segments.
 */
void k2p_insert_tail_calls(const struct k2p_unwind_space *unwind_space,
			   struct k2p_callchain_builder *builder, u64 *first,
			   u32 later_segment_count);

#endif
