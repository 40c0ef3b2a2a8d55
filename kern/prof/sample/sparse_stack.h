/*
 * Sparse stacks, for code without frame pointers. The sampler does not unwind: it records the stack
 * words that may be return addresses or stack pointers, and the converter unwinds them with the
 * unwind tables. Only its CPU's sampler calls this.
 *
 * Every word is read in each sample, but only changed words are classified. A direct-mapped cache
 * of chunks holds the previous values.
 */
#ifndef KPROF_SPARSE_STACK_H
#define KPROF_SPARSE_STACK_H

#include "encode.h"
#include "ranges.h"
#include "stack.h"

/* A context flag: the registers belong to one of the profiler's own functions. */
#define KPROF_OWN_FRAME 0x100u

#define KPROF_CHUNK_SIZE (KPROF_LINE_WORDS * KPROF_WORD_SIZE)
#define KPROF_MAX_CHUNKS (KPROF_PAGE_SIZE / KPROF_CHUNK_SIZE)

/* Describes the KPROF_LINE_WORDS stack words at the same index in `words`. */
struct kprof_stack_chunk {
	uintptr_t tag;		/* their address, with the mode; 0 if the entry is invalid */
	uintptr_t top;		/* the stack's top, which bounds stack pointer values */
	uint32_t recorded_mask; /* a bit for each word that the decoder has */
};

struct kprof_sparse_stack {
	struct kprof_stack_chunk *chunks;
	uintptr_t *words;
	size_t chunk_mask;		     /* the chunk count, a power of two, minus 1 */
	uintptr_t max_bytes;		     /* to read from one stack */
	struct kprof_text_filter filters[2]; /* that classified the cached words */
	uintptr_t sp[2];		     /* of the block's last sparse stack in each mode */
};

/*
 * Returns the start address of a sparse stack. In x86 code without a red zone, LLVM allocates only
 * the bytes that a leaf's variables need, so sp may be unaligned. Other architectures keep it
 * aligned.
 */
static inline uintptr_t kprof_get_sparse_sp(const struct kprof_context *context)
{
	return KPROF_FRAME_HAS_LINK ? context->sp : context->sp & ~(KPROF_WORD_SIZE - 1);
}

static inline bool kprof_can_scan_stack(const struct kprof_context *context)
{
	uintptr_t sp = kprof_get_sparse_sp(context);

	return sp && !(sp & (KPROF_WORD_SIZE - 1));
}

/* Resets the state for a new block. */
void kprof_reset_sparse_stack(struct kprof_sparse_stack *sparse);

/* Writes the segment of `context` at `out`, and returns its end. `outer` may be NULL. */
uint8_t *kprof_put_sparse_stack(struct kprof_sparse_stack *sparse, struct kprof_encoder *encoder,
				uint8_t *out, const struct kprof_context *context,
				const struct kprof_context *outer);

#endif
