/*
 * Extracts the trace log from binary inputs: a panic dump stores it in records, and a memory image
 * as the kernel's ring buffer. docs/format.md describes both.
 */
#include "unpack.h"

#include <stdlib.h>

#define GAP_LINE "[gap] lines are missing here\n"

constexpr int ENTRY_HEADER = 12;
constexpr int VALUE_SHIFT = 10;
constexpr int TAG_BITS = (1 << VALUE_SHIFT) - 1;
constexpr int LENGTH_TAG = 0x100;
constexpr int COMMIT_TAG = 0x300;
constexpr int POSITION_MODULUS = 1 << 24; /* a commit word stores its position modulo this */
constexpr int MAX_LOG_SIZE = POSITION_MODULUS / 4;

struct log {
	u8 *bytes; /* two copies, so that an entry that wraps around is contiguous */
	u32 size, clear_position;
	bool big_endian;
};

struct entry {
	u32 age; /* in bytes, from the newest */
	u32 position, length, dropped_count;
};

typedef K2P_ARRAY(struct entry) entries;

static u32 read_log_word(const struct log *log, const u8 *bytes)
{
	return log->big_endian ? __builtin_bswap32(k2p_read_le32(bytes)) : k2p_read_le32(bytes);
}

static u32 get_distance(u32 from, u32 to)
{
	return (to - from) % POSITION_MODULUS;
}

static u32 get_entry_end(const struct entry *entry)
{
	return entry->position + ENTRY_HEADER + ((entry->length + 3) & ~3u);
}

/* A writer stores the commit word last, so an entry that has one is complete. */
static void find_entries(struct k2p_env *env, const struct log *log, entries *found)
{
	for (u32 offset = 0; offset < log->size; offset += 4) {
		u32 commit_word = read_log_word(log, log->bytes + offset),
		    length = read_log_word(log, log->bytes + offset + 4);
		const struct entry entry = {
			0, commit_word >> VALUE_SHIFT << 2, length >> VALUE_SHIFT,
			read_log_word(log, log->bytes + offset + 8) >> VALUE_SHIFT};

		if ((commit_word & TAG_BITS) == COMMIT_TAG && (length & TAG_BITS) == LENGTH_TAG &&
		    entry.position % log->size == offset && entry.length <= log->size / 4)
			*K2P_ARRAY_PUSH(env, *found) = entry;
	}
}

static int compare_ages(const void *left, const void *right)
{
	return k2p_compare_u64(((const struct entry *)right)->age,
			       ((const struct entry *)left)->age);
}

/* Sorts `found` oldest first, and returns the position after the newest entry. */
static u32 sort_entries(entries *found)
{
	u32 head = get_entry_end(found->items);

	for (size_t i = 1; i < found->count; i++)
		if (get_distance(head, get_entry_end(&found->items[i])) < POSITION_MODULUS / 2)
			head = get_entry_end(&found->items[i]);
	for (size_t i = 0; i < found->count; i++)
		found->items[i].age = get_distance(found->items[i].position, head);
	qsort(found->items, found->count, sizeof(*found->items), compare_ages);
	return head;
}

static void write_entries(struct k2p_output *spool, const struct log *log, entries *found)
{
	u32 head = sort_entries(found), expected = log->clear_position;
	u32 oldest = k2p_min(log->size, get_distance(log->clear_position, head));
	const struct entry *last = nullptr;

	for (const struct entry *entry = found->items; entry < found->items + found->count;
	     entry++) {
		const u8 *text = log->bytes + entry->position % log->size + ENTRY_HEADER;

		/* An unfinished entry may have begun to overwrite the oldest. */
		if (entry->age > oldest || !entry->length || text[entry->length - 1] != '\n' ||
		    memchr(text, 0, entry->length))
			continue;
		if (get_distance(expected, entry->position) ||
		    (last && entry->dropped_count != last->dropped_count))
			k2p_output_write(spool, GAP_LINE, sizeof(GAP_LINE) - 1);
		k2p_output_write(spool, text, entry->length);
		expected = get_entry_end(entry);
		last = entry;
	}
}

/* Copies the log of `size` bytes at `offset`. Returns false if that range is invalid. */
static bool copy_ring_buffer(struct k2p_input *input, struct k2p_output *spool, u64 offset,
			     u64 size)
{
	if (size < ENTRY_HEADER || size > MAX_LOG_SIZE || (size & (size - 1)) ||
	    !k2p_is_in_bounds(offset, size, input->size))
		return false;
	struct log log = {.bytes = k2p_alloc_array(input->env, 2, size), .size = size};
	entries found = {0};
	size_t available;

	for (size_t done = 0; done < size; done += available) {
		const u8 *bytes = k2p_input_peek(input, offset + done, 1, &available);

		available = k2p_min(available, size - done);
		memcpy(log.bytes + done, bytes, available);
	}
	memcpy(log.bytes + size, log.bytes, size);
	find_entries(input->env, &log, &found);
	log.big_endian = !found.count;
	if (log.big_endian)
		find_entries(input->env, &log, &found);
	log.clear_position = read_log_word(
		&log, k2p_input_peek(input, offset - sizeof(u32), sizeof(u32), &available));
	if (found.count)
		write_entries(spool, &log, &found);
	k2p_free_memory(found.items);
	k2p_free_memory(log.bytes);
	return true;
}

struct extraction {
	struct k2p_output spool;
	struct k2p_decoder decoder;
	bool has_blocks, has_text, in_line;
	u64 log_offset, log_size; /* of the last ring buffer, or 0 */
};

static void append_text(struct extraction *state, struct k2p_string text, bool after_corruption)
{
	if (after_corruption && state->in_line)
		k2p_output_write(&state->spool, "\n", 1);
	if (after_corruption)
		k2p_output_write(&state->spool, GAP_LINE, sizeof(GAP_LINE) - 1);
	k2p_output_write(&state->spool, text.bytes, text.size);
	state->in_line = text.size ? text.bytes[text.size - 1] != '\n' : state->in_line;
	state->has_text = true;
}

static void read_blocks(struct k2p_dump *dump, struct extraction *state)
{
	const struct k2p_metadata *record = &state->decoder.metadata;
	struct k2p_block block;
	enum k2p_decoded decoded;

	for (u64 offset = 0, previous_end = 0;
	     k2p_find_block(dump, &offset, dump->input.size, &block);
	     previous_end = offset += block.length) {
		bool after_corruption = offset != previous_end;

		state->has_blocks = true;
		k2p_decoder_start(&state->decoder, &block);
		while (!block.samples &&
		       k2p_has_record(decoded = k2p_scan_record(&state->decoder))) {
			if (decoded != K2P_BLOCK_METADATA)
				continue;
			if (record->type == KPROF_RECORD_TRACE_TEXT) {
				append_text(state, record->text, after_corruption);
				after_corruption = false;
			} else if (record->type == KPROF_RECORD_TRACE_LOG) {
				state->log_offset = offset + KPROF_TRACE_LOG_AT;
				state->log_size = record->log_size;
			}
		}
	}
}

enum k2p_log_form k2p_extract_trace_log(struct k2p_dump *dump)
{
	struct extraction *state = k2p_alloc_memory(dump->env, sizeof(*state));
	struct k2p_output *spool = &state->spool;

	k2p_open_spool(dump->env, spool);
	read_blocks(dump, state);
	/* A memory image may also contain the end of a panic dump; the ring buffer is complete. */
	if (state->log_size && state->has_text)
		k2p_open_spool(dump->env, spool);
	if (state->log_size
		    ? !copy_ring_buffer(&dump->input, spool, state->log_offset, state->log_size)
		    : !state->has_text)
		return state->has_blocks ? K2P_DUMP_WITHOUT_LOG : K2P_NO_DUMP;
	k2p_reopen_on_spool(&dump->input, spool);
	return K2P_LOG_EXTRACTED;
}
