/*
 * The queue of finalized blocks for readers. Under the lock.
 *
 * A block that exceeds the limit is rejected, or in overwrite mode replaces the oldest page. The
 * blocks that end a session are `forced`: they ignore the limit, and may use the reserved pages.
 */
#ifndef KPROF_QUEUE_H
#define KPROF_QUEUE_H

#include "../../lib/features.h"
#include "../../lib/qio.h"
#include "block.h"

struct kprof_queue {
	struct kprof_qio blocks;
	size_t limit; /* in pages */
	/* The data of earlier sessions, while an owned or overwrite-mode session uses `blocks`. */
	struct kprof_qio saved;

	/* The samples of the queue's first session that the stream's reader has consumed. */
	uint32_t delivered_session;
	uint64_t delivered;
};

extern struct kprof_queue kprof_queue;

/* Reserves `length` bytes at the tail, or returns NULL. kprof_qio_commit() adds the block. */
uint8_t *kprof_queue_reserve(size_t length, bool forced);

/* The same for a reader's own queue. It may use reserved pages, except those for `stop`. */
uint8_t *kprof_reserve_for_reader(struct kprof_qio *queue, size_t length);

/* Finalizes the block of a page that its writer has released, and enqueues or frees the page. */
bool kprof_queue_adopt_page(const struct kprof_block_range *range, bool forced);

/* In overwrite mode, drops the oldest pages until the free pages reach the low watermark. */
void kprof_queue_reclaim_pages(void);

static inline size_t kprof_count_queued_pages(void)
{
	return kprof_queue.blocks.pages +
	       (KPROF_IS_ENABLED(COMMANDS) ? kprof_queue.saved.pages : 0);
}

#endif
