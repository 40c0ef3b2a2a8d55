/*
 * Reads the profile from a halted kernel, through the debug descriptor of docs/format.md, and reads
 * no other memory. The kernel may have crashed, so everything is validated: a list ends at its
 * first invalid page.
 */
#ifndef ATTACH_PAGES_H
#define ATTACH_PAGES_H

#include "merge.h"
#include "sampler/sampler.h"

/* Set `target` and `merger`, and zero the rest. */
struct kernel_memory {
	struct k2p_target *target;
	struct merger *merger;
	bool physical; /* `physical_shift` is then added to each address */
	u64 physical_shift;
	u64 descriptor[KPROF_ROOT_WORDS];

	u64 poll_count, traversal_count;
	u32 session_id, session_number; /* at the last poll */
	bool running;
	u64 bad_pages, bad_address; /* `bad_address` is that of the first bad page */
	struct k2p_table pages;
	struct k2p_crc crc;
	u8 page[KPROF_BLOCK_MAX + K2P_READ_PADDING];
};

/* Returns false if `address` has no valid descriptor. The other functions require one. */
[[nodiscard]] bool memory_read_descriptor(struct kernel_memory *memory, u64 address);
/* Returns true if the kernel is modifying its lists. */
bool memory_is_locked(struct kernel_memory *memory);
/* Merges all that is new since the last poll. Fails if the kernel has been reset since then. */
void memory_merge_new_blocks(struct kernel_memory *memory);

#endif
