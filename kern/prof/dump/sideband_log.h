/*
 * The sideband log, which sideband_emit.c appends to and sideband.c consumes.
 *
 * It is a list of pages, each an open block of records, so that a memory image contains them. A
 * producer reserves bytes by advancing the page's `used`, and publishes them by storing the
 * record's first byte. Any producer then advances the block's length over the published records, so
 * none waits for another.
 */
#ifndef KPROF_SIDEBAND_LOG_H
#define KPROF_SIDEBAND_LOG_H

#include "../../lib/varint.h"
#include "../buffer/block.h"

struct kprof_sideband_log {
	uint32_t is_open;
	struct kprof_kref kref;	   /* held by the session and by each active producer */
	struct kprof_page *oldest; /* under the lock */
	struct kprof_page *newest; /* where producers start to search for space */
	uint32_t pages, last_id;
	uint32_t ends;	      /* count of terminators: exit and unmap records */
	uint32_t fresh_pages; /* added or requested since the last poll */
};

extern struct kprof_sideband_log kprof_sideband_log;

/* Any context. Initializes `page`, and links it at the tail of the log, searching from `last`. */
void kprof_sideband_add_page(struct kprof_page *last, struct kprof_page *page);
/* Any context. Initializes `page` as an empty page of the log. */
void kprof_sideband_init_page(struct kprof_page *page);

/* Returns the length of the published `record`. */
static inline size_t kprof_get_sideband_length(const uint8_t *record)
{
	const uint8_t *fields = record + 1;
	size_t size = (size_t)kprof_read_varint(&fields);

	return (size_t)(fields - record) + size;
}

#endif
