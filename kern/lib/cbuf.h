/*
 * A lock-free circular buffer of length-prefixed text entries, which may contain any byte but NUL.
 * New entries overwrite the oldest, and reading does not consume. Any number of writers and readers
 * may run concurrently, in any context; none waits for another.
 */
#ifndef KPROF_CBUF_H
#define KPROF_CBUF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Positions are in bytes, and wrap at 2^32. To initialize statically, set `words` and `size`. */
struct kprof_cbuf {
	uint32_t *words;
	uint32_t size;
	uint32_t head, tail;
	uint32_t dropped; /* entries that could not be written */
	uint32_t clear_position, dropped_at_clear;
};

struct kprof_cbuf_cursor {
	uint32_t position, dropped;
};

enum kprof_cbuf_result {
	KPROF_CBUF_END = 0,
	KPROF_CBUF_GAP = -1, /* entries are missing here */
};

/* `size` is in bytes: a power of two, from 64 to 4 MiB. */
void kprof_cbuf_init(struct kprof_cbuf *cbuf, uint32_t *words, uint32_t size);
/* Call it when there are no users. Later writes fail, and the caller may free `words`. */
void kprof_cbuf_destroy(struct kprof_cbuf *cbuf);
void kprof_cbuf_clear(struct kprof_cbuf *cbuf);

/*
 * Returns false, and readers see a gap, if `length` is 0 or exceeds 65,535 or a quarter of the
 * buffer, or if the entry to overwrite is still being written.
 */
bool kprof_cbuf_write(struct kprof_cbuf *cbuf, const char *text, size_t length);

void kprof_cbuf_rewind(struct kprof_cbuf *cbuf, struct kprof_cbuf_cursor *cursor);

/* Copies the next entry, or its first `size` bytes, and returns that length; or END or GAP. */
int kprof_cbuf_read(struct kprof_cbuf *cbuf, struct kprof_cbuf_cursor *cursor, char *text,
		    size_t size);

#endif
