/*
 * A per-CPU ring of undrained blocks, oldest first, one per page. Its only writer is that CPU's
 * sampler, and its only reader holds the profiler's lock. The writer never waits.
 * tests/models/ring.pml is the model.
 *
 * The writer only appends to the newest block, and publishes each sample with one store. For its
 * next block it pops a page from the free list and links it after the full page, which the reader
 * may then remove. In overwrite mode, a writer that gets no page recycles its oldest. Only that
 * races with the reader, so each side locks the ring before it accesses the oldest page.
 */
#ifndef KPROF_RING_H
#define KPROF_RING_H

#include "../core/cpu.h"
#include "block.h"

struct kprof_ring {
	/* Owned by the writer. */
	struct kprof_page *newest;
	uint32_t commit;   /* the newest block's length, and its samples << 16 */
	uint32_t sequence; /* blocks begun */
	uint64_t written;  /* samples before the newest block */
	uint32_t pages_added;

	/* Owned by the reader, which may change `max_pages` while the writer runs. */
	uint32_t pages_drained, max_pages;
	uint16_t cpu;
	uint8_t version;
	bool overwrite;

	uint32_t locked;
	struct kprof_page *oldest; /* protected by `locked` */
};

/* Under the lock, on a zeroed ring with its settings filled in. Opens the first block in `page`. */
void kprof_ring_init(struct kprof_ring *ring, struct kprof_page *page, uint64_t now);

/* Writer only. Opens the next block. If that fails, the second function returns the reason. */
bool kprof_ring_advance(struct kprof_ring *ring, uint64_t now);
enum kprof_drop_reason kprof_ring_get_drop_reason(const struct kprof_ring *ring);

/* Writer only. Publishes one more sample of the newest block, and all bytes before `end`. */
KPROF_HOT void kprof_ring_commit(struct kprof_ring *ring, const uint8_t *end)
{
	ring->commit = (ring->commit | 0xffff) + 1 + (uint32_t)(end - ring->newest->bytes);
	/* Release: pairs with kprof_get_block_range(), whose caller may then read the sample. */
	kprof_store_release(kprof_get_commit_word(ring->newest), kprof_convert_le32(ring->commit));
}

KPROF_HOT bool kprof_ring_block_is_empty(const struct kprof_ring *ring)
{
	return ring->commit == KPROF_HEADER_SIZE;
}

/* Reader only. Fails only if the writer hangs in its own short critical section. */
bool kprof_ring_try_lock(struct kprof_ring *ring);
void kprof_ring_unlock(struct kprof_ring *ring);

/* Reader only. Removes the oldest page, if it is full, and returns it with its reference. */
struct kprof_page *kprof_ring_pop_page(struct kprof_ring *ring);

#endif
