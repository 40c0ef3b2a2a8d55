/* The state of unwind_fp.h, which is in the sampler to save interrupt stack. */
#ifndef KPROF_UNWIND_STATE_H
#define KPROF_UNWIND_STATE_H

#include "stack.h"

/* The words at the top of an x86 stack. */
struct kprof_top_words {
	/* Filled from the end. Also the scan's input, if the words cross two spans. */
	uintptr_t candidates[KPROF_WINDOW_WORDS];
	uintptr_t *first_candidate; /* set by remove_data_candidates() */
};

struct kprof_unwind_state {
	struct kprof_stack_span span;
	uintptr_t fp;	    /* the next frame; in the end, the value that ended the chain */
	uintptr_t previous; /* the frame before it, or 0 */
	/* The bounds of the frames visited before the chain descended to another stack. */
	uintptr_t visited_low, visited_high;
	uintptr_t ascent_start;
	struct kprof_top_words top_words[!KPROF_FRAME_HAS_LINK];
};

#endif
