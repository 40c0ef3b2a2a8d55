/*
 * Captures a stack from the halted target. The converter's unwinder runs on target memory, and the
 * words that it reads form a sparse stack, which the converter later unwinds in the same way.
 */
#ifndef K2P_STACK_CAPTURE_H
#define K2P_STACK_CAPTURE_H

#include "../unwind/step.h"
#include "sparse_stack_writer.h"
#include "target.h"

/* The state for one CPU. Set `target` and `snapshot`, and zero the rest. */
struct k2p_stack_capture {
	struct k2p_target *target;
	struct k2p_cpu_snapshot *snapshot;
	struct k2p_table entry_functions; /* by function: true if traps are known to jump to it */
	u64 unreadable_count;		  /* stacks that ended at an unreadable word */
	u64 last_unreadable;		  /* the address of the last such word */
	bool depends_on_fpccr;		  /* of the last stack: see struct k2p_unwind_cursor */
};

/*
 * Unwinds the selected CPU, and sets the `pc`, `flags` and `stack` of `sample`. The stack's words
 * are stored in `words`. It also sets the snapshot's next `prefetch`.
 */
void k2p_capture_stack(struct k2p_stack_capture *capture, const struct k2p_unwind_space *space,
		       struct k2p_stack_memory *words, struct k2p_stack_sample *sample);

#endif
