/* Maintains the sorted stack words of a block's sparse stacks: see sparse_stack.h. */
#include "sparse_stack.h"

/* A linear search from the last result: steps ascend, so `address` is usually close to it. */
static u32 find_word_index(struct k2p_stack_memory *memory, u64 address)
{
	u32 index = k2p_min(memory->next, memory->count);

	while (index && memory->words[index - 1].address >= address)
		index--;
	while (index < memory->count && memory->words[index].address < address)
		index++;
	return memory->next = index;
}

void k2p_erase_words(struct k2p_stack_memory *memory, u64 start, u64 end)
{
	u32 after = find_word_index(memory, end), first = find_word_index(memory, start);

	memmove(memory->words + first, memory->words + after,
		(memory->count - after) * sizeof(memory->words[0]));
	memory->count -= after - first;
}

void k2p_store_word(struct k2p_stack_memory *memory, u64 address, u64 value)
{
	u32 index = find_word_index(memory, address);
	struct k2p_stack_word *word = &memory->words[index];

	if (index == memory->count || word->address != address)
		memmove(word + 1, word, (memory->count++ - index) * sizeof(*word));
	*word = (struct k2p_stack_word){address, value};
}

struct k2p_merge k2p_begin_merge(struct k2p_stack_memory *memory, u64 sp,
				 struct k2p_stack_word *words)
{
	struct k2p_stack_word *first = memory->words + find_word_index(memory, sp);

	return (struct k2p_merge){first, first, memory->words + memory->count, words, words};
}

u32 k2p_end_merge(struct k2p_stack_memory *memory, struct k2p_merge merge)
{
	u32 count = merge.out - merge.words, above = merge.last - merge.next;

	memmove(merge.first + count, merge.next, above * sizeof(*merge.next));
	memcpy(merge.first, merge.words, count * sizeof(*merge.words));
	memory->count = merge.first - memory->words + count + above;
	return count;
}
