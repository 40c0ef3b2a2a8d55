/*
 * A queue of complete blocks, packed into pages. Pages are append-only, so another holder of a page
 * can continue to read it. A reader removes a page before reading it, so a partly read page cannot
 * be dropped. The caller provides the locking.
 */
#ifndef KPROF_QIO_H
#define KPROF_QIO_H

#include "page.h"

/* A zeroed queue is empty. */
struct kprof_qio {
	struct kprof_page *first, *last;
	size_t pages;
};

/* Returns the free bytes in the last page. */
static inline size_t kprof_qio_get_free_bytes(const struct kprof_qio *queue)
{
	return queue->last ? KPROF_PAGE_BYTES - queue->last->used : 0;
}

/*
 * Reserves `length` bytes, at most KPROF_PAGE_BYTES, at the tail. Returns NULL if allocation fails
 * or the queue would exceed `limit` pages. kprof_qio_commit() adds the block.
 */
uint8_t *kprof_qio_reserve(struct kprof_qio *queue, size_t length, size_t limit);

static inline void kprof_qio_commit(struct kprof_qio *queue, size_t length)
{
	queue->last->used += (uint32_t)length;
}

/* Appends a filled page, and takes over the caller's reference. */
void kprof_qio_append_page(struct kprof_qio *queue, struct kprof_page *page);

/* Removes the oldest page and returns it with its reference, or NULL if the queue is empty. */
struct kprof_page *kprof_qio_pop_page(struct kprof_qio *queue);
void kprof_qio_prepend_page(struct kprof_qio *queue, struct kprof_page *page);

/* Moves all pages of `source` to the tail of `destination`. */
void kprof_qio_splice(struct kprof_qio *destination, struct kprof_qio *source);
void kprof_qio_clear(struct kprof_qio *queue);

#endif
