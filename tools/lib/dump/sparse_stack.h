/*
 * Reconstructs sparse stacks for the block decoder. Each is encoded as changes to the stack words
 * of the block's earlier samples, which are stored here. To decode sparse stacks, set a zeroed
 * k2p_sparse_stack_state in the decoder.
 */
#ifndef K2P_SPARSE_STACK_H
#define K2P_SPARSE_STACK_H

#include "records.h"

enum {
	/* Each stored word needs at least two bytes of a block. */
	K2P_MAX_WORDS = KPROF_BLOCK_MAX / 2
};

struct k2p_stack_memory {
	u32 count;
	u32 next; /* the index of the first word at or above the last changed address */
	struct k2p_stack_word words[K2P_MAX_WORDS]; /* sorted by address */
};

struct k2p_sparse_stack_state {
	struct k2p_stack_memory memory[2]; /* kernel and user */
	/* The current sample's stacks. Each copies its words, which a later segment may change. */
	struct k2p_sparse_stack stacks[KPROF_MAX_PARTS];
	struct k2p_stack_word words[KPROF_MAX_PARTS][K2P_MAX_WORDS];
};

/* Removes the words in [start, end). */
void k2p_erase_words(struct k2p_stack_memory *memory, u64 start, u64 end);
void k2p_store_word(struct k2p_stack_memory *memory, u64 address, u64 value);

/*
 * Merges the ascending changes of one sparse stack with the stored words, into `words`. The result
 * then replaces the stored words in [first, next).
 */
struct k2p_merge {
	struct k2p_stack_word *first, *next, *last; /* in the stored words; `last` is their end */
	struct k2p_stack_word *words, *out;	    /* the result */
};

struct k2p_merge k2p_begin_merge(struct k2p_stack_memory *memory, u64 sp,
				 struct k2p_stack_word *words);
/* Returns the number of words in the result. */
u32 k2p_end_merge(struct k2p_stack_memory *memory, struct k2p_merge merge);

K2P_INLINE void k2p_retain_words_below(struct k2p_merge *merge, u64 address)
{
	while (merge->next != merge->last && merge->next->address < address)
		*merge->out++ = *merge->next++;
}

K2P_INLINE void k2p_drop_words_below(struct k2p_merge *merge, u64 address)
{
	while (merge->next != merge->last && merge->next->address < address)
		merge->next++;
}

/* Removes the already merged words at or above `address`. Some may be below the stack pointer. */
K2P_INLINE void k2p_drop_merged_words(struct k2p_merge *merge,
				      const struct k2p_stack_memory *memory, u64 address)
{
	while (merge->out != merge->words && merge->out[-1].address >= address)
		merge->out--;
	while (merge->first != memory->words && merge->first[-1].address >= address)
		merge->first--;
}

#endif
