/*
 * A point-in-time view of the dump. A snapshot copies no samples: it holds references to their
 * pages, which are append-only. Under the lock.
 */
#ifndef KPROF_SNAPSHOT_H
#define KPROF_SNAPSHOT_H

#include "../../lib/qio.h"
#include "../buffer/block.h"

/* A block range, or `run_pages` queue pages of which the last has `range.length` valid bytes. */
struct kprof_snapshot_segment {
	struct kprof_block_range range;
	uint32_t run_pages; /* 0 for a block range */
};

/* A zeroed snapshot is closed. */
struct kprof_snapshot {
	struct kprof_qio segment_list; /* metadata blocks and segments, in dump order */
	size_t list_offset;
	uint64_t size;

	/*
	 * The read position: `remaining` bytes at `bytes`, in the list or the segment's first page.
	 */
	struct kprof_snapshot_segment segment;
	const uint8_t *bytes;
	size_t remaining;
	bool in_header;
	uint8_t header[KPROF_HEADER_SIZE]; /* of a block range */
};

/* A range's size in the segment list: one byte, and the range without padding. A run adds four. */
#define KPROF_RANGE_ENTRY_SIZE (1 + offsetof(struct kprof_block_range, skip) + sizeof(uint16_t))

int kprof_snapshot_open(struct kprof_snapshot *snapshot, struct kprof_error *error);
/* Returns fewer than `size` bytes only at the end. */
size_t kprof_snapshot_read(struct kprof_snapshot *snapshot, void *buffer, size_t size);
void kprof_snapshot_close(struct kprof_snapshot *snapshot);

#endif
