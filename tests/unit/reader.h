/* A strict dump decoder, written from docs/format.md. It aborts on malformed input. */
#ifndef READER_H
#define READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <kprof/config.h>
#include <kprof/format.h>

struct bytes {
	uint8_t *data;
	size_t length, capacity;
};

void append_bytes(struct bytes *bytes, const void *data, size_t count);

struct stack_word {
	uint64_t address, value;
};

struct segment {
	unsigned flags, gap, window, copies;
	uint64_t hints[KPROF_WINDOW_WORDS];
	size_t depth;
	uint64_t *frames;

	/*
	 * For a sparse stack, whose only frame is its pc. `end` is the first address not scanned.
	 */
	uint64_t sp, fp, lr, end;
	size_t word_count;
	struct stack_word *words;
};

static inline bool is_sparse_stack(const struct segment *segment)
{
	return (segment->flags & KPROF_PART_SPARSE) == KPROF_PART_SPARSE;
}

struct sample {
	uint32_t session, cpu, event, pid, tid;
	uint64_t index, time, period;
	size_t segment_count;
	struct segment *segments;
};

struct record {
	uint32_t session;
	unsigned type;
	uint64_t numbers[12];
	char text[256];	       /* the last string */
	uint64_t last;	       /* the number after the strings, or 0 */
	size_t samples_before; /* in the dump */
};

struct dump {
	struct sample *samples;
	size_t sample_count;
	struct record *records;
	size_t record_count, size, sample_bytes;
	bool has_version_2;
	/* From the last counts record of each CPU of each session. */
	uint64_t taken, kept, lost[KPROF_LOSS_REASONS], missed, omitted;
};

/* Frees `bytes`. Also checks that no sample is duplicated, and that taken = kept + lost. */
struct dump decode_dump(struct bytes bytes);
void free_dump(struct dump *dump);

/* Returns the last record of `type` with `text`, or with any text if that is NULL; or NULL. */
const struct record *find_record(const struct dump *dump, unsigned type, const char *text);

/* Decodes the console lines in `log`, and checks their sizes and checksums. */
struct bytes decode_console_log(const char *log);

uint32_t compute_reference_crc32c(const void *bytes, size_t length);

#endif
