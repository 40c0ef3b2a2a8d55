/* Passes blocks from a CPU's sampler to the holder of the lock: see ring.h. */
#include "ring.h"

#include "../../lib/freelist.h"
#include "../core/lock.h"
#include "../core/state.h"

#define RING_LOCK_SPIN_LIMIT 1000000

static void open_block(struct kprof_ring *ring, struct kprof_page *page, uint64_t now)
{
	struct kprof_block *block = kprof_get_page_block(page);
	struct kprof_page *full = ring->newest;

	ring->written += ring->commit >> 16;
	ring->commit = KPROF_HEADER_SIZE;
	kprof_block_begin(block, ring->cpu, ring->sequence++);
	if (KPROF_IS_ENABLED(DWARF))
		block->version = ring->version;
	block->time = kprof_convert_le64(now);
	block->first = kprof_convert_le64(ring->written);
	ring->newest = page;
	/*
	 * Release: pairs with kprof_ring_pop_page(), which then owns `full` and reads this header.
	 */
	if (full != page)
		kprof_store_release(&full->next, page);
}

void kprof_ring_init(struct kprof_ring *ring, struct kprof_page *page, uint64_t now)
{
	ring->oldest = ring->newest = page;
	ring->pages_added = 1;
	open_block(ring, page, now);
}

/* Removes the oldest page and returns it with the ring locked, or returns NULL. */
static struct kprof_page *recycle_oldest_page(struct kprof_ring *ring)
{
	if (!kprof_compare_swap(&ring->locked, 0, 1))
		return NULL;

	struct kprof_page *page = ring->oldest;

	/* An open snapshot may refer to it. */
	if (kprof_kref_is_shared(&page->kref)) {
		kprof_ring_unlock(ring);
		return NULL;
	}
	if (page != ring->newest) {
		ring->oldest = page->next;
		kprof_store_relaxed(&page->next, NULL);
	}
	return page;
}

static uint32_t count_held_pages(const struct kprof_ring *ring)
{
	return ring->pages_added - kprof_load_relaxed(&ring->pages_drained);
}

bool kprof_ring_advance(struct kprof_ring *ring, uint64_t now)
{
	bool may_grow =
		!KPROF_HAS_LIMITS || count_held_pages(ring) < kprof_load_relaxed(&ring->max_pages);
	uint32_t min_remaining =
		KPROF_IS_ENABLED(NAMES) ? kprof_load_relaxed(&kprof_session.sideband_reserve) : 0;
	struct kprof_page *page = may_grow ? kprof_freelist_pop(min_remaining) : NULL;
	bool overwrites = KPROF_IS_ENABLED(COMMANDS) && !page && ring->overwrite;

	if (overwrites)
		page = recycle_oldest_page(ring);
	if (!page)
		return false;
	kprof_add_relaxed(&ring->pages_added, !overwrites);
	open_block(ring, page, now);
	if (overwrites)
		kprof_ring_unlock(ring);
	return true;
}

enum kprof_drop_reason kprof_ring_get_drop_reason(const struct kprof_ring *ring)
{
	/* A poll would have helped only if it could allocate from a heap. */
	return KPROF_IS_ENABLED(HEAP) && count_held_pages(ring) > 1 ? KPROF_DROP_RING_FULL
								    : KPROF_DROP_NO_MEMORY;
}

bool kprof_ring_try_lock(struct kprof_ring *ring)
{
	KPROF_ASSERT_LOCKED();
	/* Without commands there is no overwrite mode, and the writer never locks the ring. */
	if (!KPROF_IS_ENABLED(COMMANDS))
		return true;
	for (uint32_t tries = 0; tries < RING_LOCK_SPIN_LIMIT; tries++)
		if (kprof_compare_swap(&ring->locked, 0, 1))
			return true;
	return false;
}

void kprof_ring_unlock(struct kprof_ring *ring)
{
	/*
	 * Release: pairs with the compare-and-swap in kprof_ring_try_lock() and
	 * recycle_oldest_page().
	 */
	if (KPROF_IS_ENABLED(COMMANDS))
		kprof_store_release(&ring->locked, 0);
}

struct kprof_page *kprof_ring_pop_page(struct kprof_ring *ring)
{
	if (!kprof_ring_try_lock(ring))
		return NULL;

	struct kprof_page *page = ring->oldest;
	/* Acquire: pairs with open_block(). */
	struct kprof_page *next = kprof_load_acquire(&page->next);

	if (next) {
		ring->oldest = next;
		kprof_add_relaxed(&ring->pages_drained, 1);
	}
	kprof_ring_unlock(ring);
	return next ? page : NULL;
}
