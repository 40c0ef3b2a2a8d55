/* Metadata records, and a writer that packs them into finalized blocks. */
#ifndef KPROF_RECORD_H
#define KPROF_RECORD_H

#include "../../lib/qio.h"
#include "../buffer/block.h"

struct kprof_string {
	const void *bytes;
	size_t length;
};

/* Its fields are the numbers, the strings, and then `last` unless that is 0. */
struct kprof_record {
	uint8_t type, number_count, string_count;
	const uint64_t *numbers;
	const struct kprof_string *strings;
	uint32_t last;
};

/* Any context. Returns the encoded length of `record`, including its type and size. */
size_t kprof_get_record_length(const struct kprof_record *record);
/*
 * Any context. Encodes `record` except its first byte, the type, which a caller can publish last.
 */
void kprof_encode_record_body(uint8_t *out, const struct kprof_record *record);

/*
 * Set `queue` or `buffer`, and zero the rest. A writer to a queue needs the lock, and nothing else
 * may add to that queue until kprof_writer_close().
 */
struct kprof_writer {
	struct kprof_qio *queue;
	bool forced; /* for kprof_queue.blocks: see queue.h */

	/* With `emit_block`, the buffer is reused for each block. Otherwise it holds only one. */
	uint8_t *buffer;
	size_t size;
	void (*emit_block)(const struct kprof_block *block);

	uint8_t *block, *out, *end;
	bool failed; /* a record did not fit */
};

/* Reserves `length` contiguous bytes for records, or returns NULL. */
uint8_t *kprof_writer_reserve(struct kprof_writer *writer, size_t length);
void kprof_write_record(struct kprof_writer *writer, const struct kprof_record *record);
/* Finalizes the open block; the writer stays usable. Returns false if any record did not fit. */
bool kprof_writer_close(struct kprof_writer *writer);

#endif
