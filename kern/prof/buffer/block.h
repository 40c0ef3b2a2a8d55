/* Block headers and checksums. Any context. */
#ifndef KPROF_BLOCK_H
#define KPROF_BLOCK_H

#include <kprof/format.h>

#include "../../lib/bytes.h"
#include "../../lib/page.h"

/* Fields are little-endian. Only a block at the start of a page is aligned. */
struct kprof_block {
	uint32_t magic, checksum;
	uint8_t version, flags;
	uint16_t cpu;
	uint32_t session, sequence;
	uint16_t length, samples;
	uint64_t time, first;
	uint16_t skip;
	uint8_t arch, word_size;
	uint8_t records[];
} __attribute__((__packed__, __may_alias__));

_Static_assert(sizeof(struct kprof_block) == KPROF_HEADER_SIZE, "see format.h");

/*
 * The committed range of a page's open block. The writer only appends, so the range stays valid
 * while a reference to the page is held.
 */
struct kprof_block_range {
	struct kprof_page *page;
	uint16_t length, samples, skip;
};

/* Writes the header of an empty, open block of the current session. */
void kprof_block_begin(struct kprof_block *block, unsigned cpu, uint32_t sequence);
void kprof_block_finalize(struct kprof_block *block, size_t length);

/* Returns the range that the page's writer has committed. */
struct kprof_block_range kprof_get_block_range(struct kprof_page *page);
/* Writes the finalized header of `range` to `header`, which may be the page's own. */
void kprof_finalize_block_range(const struct kprof_block_range *range, struct kprof_block *header);

static inline struct kprof_block *kprof_get_page_block(struct kprof_page *page)
{
	return (struct kprof_block *)page->bytes;
}

/* The length and the sample count as one little-endian word, whose store publishes records. */
static inline uint32_t *kprof_get_commit_word(struct kprof_page *page)
{
	return (uint32_t *)(void *)(page->bytes + KPROF_AT_LENGTH);
}

static inline size_t kprof_block_get_length(const struct kprof_block *block)
{
	return kprof_convert_le16(block->length);
}

/* Returns the number of samples that a reader gets from this finalized block. */
static inline unsigned kprof_block_count_samples(const struct kprof_block *block)
{
	return (unsigned)(kprof_convert_le16(block->samples) - kprof_convert_le16(block->skip));
}

/*
 * Returns the block after `block` in a queue page, the first if `block` is NULL, or NULL at the
 * end.
 */
static inline const struct kprof_block *kprof_block_get_next(const struct kprof_page *page,
							     const struct kprof_block *block)
{
	const uint8_t *next =
		block ? (const uint8_t *)block + kprof_block_get_length(block) : page->bytes;

	return next < page->bytes + page->used ? (const struct kprof_block *)next : NULL;
}

#endif
