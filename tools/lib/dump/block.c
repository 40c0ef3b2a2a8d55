/* Decodes the records of one block: see block.h. */
#include "block.h"

struct k2p_block k2p_decode_block_header(const u8 *bytes)
{
	struct k2p_block block = {
		.bytes = bytes,
		.length = k2p_read_le16(bytes + KPROF_AT_LENGTH),
		.session = k2p_read_le32(bytes + KPROF_AT_SESSION),
		.cpu = k2p_read_le16(bytes + KPROF_AT_CORE),
		.samples = k2p_read_le16(bytes + KPROF_AT_SAMPLES),
		.skip = k2p_read_le16(bytes + KPROF_AT_SKIP),
		.time = k2p_read_le64(bytes + KPROF_AT_TIME),
		.first = k2p_read_le64(bytes + KPROF_AT_FIRST),
		.version = bytes[KPROF_AT_VERSION],
		.arch = bytes[KPROF_AT_ARCH],
		.word_size = bytes[KPROF_AT_WORD_SIZE],
		.is_finalized = bytes[KPROF_AT_FLAGS] & KPROF_BLOCK_SEALED,
	};

	/* Such a block has no valid sample numbers, so any sample in it is malformed. */
	if (block.cpu == KPROF_METADATA_CORE || block.first + block.samples < block.first)
		block.samples = 0;
	return block;
}

void k2p_decoder_start(struct k2p_decoder *decoder, const struct k2p_block *block)
{
	decoder->record = decoder->next = block->bytes + KPROF_HEADER_SIZE;
	decoder->end = block->bytes + block->length;
	decoder->samples = block->samples;
	decoder->samples_done = decoder->next_aux_type = 0;
	memset(decoder->dictionary, 0, KPROF_SLOTS * sizeof(decoder->dictionary[0]));
	decoder->literals[0] = decoder->pc[0] = decoder->pc[1] = 0;
	decoder->code_count[0] = decoder->code_count[1] = 0;
	decoder->sp[0] = decoder->sp[1] = 0;
	if (decoder->sparse_stacks)
		decoder->sparse_stacks->memory[0].count = decoder->sparse_stacks->memory[1].count =
			0;
	decoder->allows_sparse_stacks = block->version >= KPROF_SPARSE_VERSION;
	decoder->has_link = block->arch != KPROF_ARCH_X86_64 && block->arch != KPROF_ARCH_I386;
	decoder->word_size = block->word_size;
	decoder->mask = block->word_size == 4 ? UINT32_MAX : UINT64_MAX;
	decoder->sample.ticks = block->time;
	decoder->sample.cpu = block->cpu;
	decoder->sample.period = decoder->sample.pid = decoder->sample.tid = 0;
}

/*
 * Stores the `fresh` new dictionary indices before the shared suffix. A fixed-size copy is faster,
 * so a short run is copied with the bytes before it, which go to unused entries.
 */
K2P_INLINE void store_indices(u8 *to, const u8 *codes, u32 fresh)
{
	if (fresh <= K2P_SHORT_COPY_SIZE)
		memcpy(to + fresh - K2P_SHORT_COPY_SIZE, codes + fresh - K2P_SHORT_COPY_SIZE,
		       K2P_SHORT_COPY_SIZE);
	else
		memcpy(to, codes, fresh);
}

/*
 * Translates dictionary indices to addresses. To avoid a branch, every fresh index stores the next
 * literal: to its entry if it has KPROF_CODE_NEW, and otherwise to the unused upper half of
 * `slots`.
 */
K2P_INLINE void expand_indices(u64 *restrict slots, u8 *restrict codes, u32 fresh, u32 count,
			       const u64 *restrict literals, u64 *restrict values)
{
	for (u32 i = 0; i < fresh; i++) {
		u32 code = codes[i];

		slots[code ^ KPROF_CODE_NEW] = *literals;
		literals += code / KPROF_CODE_NEW;
		codes[i] = code &= ~KPROF_CODE_NEW;
		values[i] = slots[code];
	}
#pragma GCC unroll 4
	for (size_t i = fresh; i < count; i++)
		values[i] = slots[codes[i]];
}

/* Reads a varint that is usually one byte long. */
K2P_INLINE u64 read_small_varint(struct k2p_cursor *cursor)
{
	return __builtin_expect(cursor->position < cursor->end && *cursor->position < 0x80, 1)
		       ? *cursor->position++
		       : k2p_read_varint(cursor);
}

K2P_INLINE u8 read_optional_byte(struct k2p_cursor *cursor, bool present, u8 fallback)
{
	u8 byte = *cursor->position, mask = -present;

	cursor->position += present;
	return (byte & mask) | (fallback & ~mask);
}

/* The first four bytes are read unchecked, at worst from the K2P_WINDOW_SLACK after the block. */
K2P_INLINE bool decode_segment(struct k2p_decoder *decoder, struct k2p_cursor *cursor,
			       struct k2p_callchain_segment *segment, u64 *values,
			       bool with_segments)
{
	u32 flags = *cursor->position++, mode = flags & KPROF_PART_USER;
	u8 gap = read_optional_byte(cursor, flags & KPROF_PART_LINK, KPROF_GAP_UNKNOWN);
	u8 window = read_optional_byte(cursor, flags & KPROF_PART_WINDOW, 0);
	u8 copies = read_optional_byte(cursor, flags & KPROF_PART_FP_COPY, 0);
	u64 pc = (decoder->pc[mode] + k2p_decode_zigzag(k2p_read_varint(cursor))) & decoder->mask;
	u64 fresh = read_small_varint(cursor), shared = read_small_varint(cursor);
	u32 candidate_count = flags & KPROF_PART_LINK ? 1 : k2p_count_bits(window),
	    count = fresh + shared;
	const u8 *codes = cursor->position;

	if (cursor->has_error || shared > decoder->code_count[mode] ||
	    fresh > K2P_MAX_SEGMENT_VALUES - shared || cursor->end - codes < (ptrdiff_t)fresh ||
	    count < candidate_count)
		return false;
	u32 new_count = 0;

	for (u32 i = 0; i < fresh; i++)
		new_count += codes[i] / KPROF_CODE_NEW;
	cursor->position += fresh;
	decoder->code_count[mode] = count;
	segment->flags = flags;
	for (u32 i = 0; i < new_count; i++) {
		u64 delta = k2p_decode_zigzag(k2p_read_varint(cursor));

		if (with_segments)
			decoder->literals[i + 1] = (decoder->literals[i] + delta) & decoder->mask;
	}
	if (cursor->has_error || !with_segments)
		return !cursor->has_error;
	u8 *stored = decoder->codes[mode] + sizeof(decoder->codes[mode]) - count;

	store_indices(stored, codes, fresh);
	expand_indices(decoder->dictionary, stored, fresh, count, decoder->literals + 1, values);
	decoder->literals[0] = decoder->literals[new_count];
	decoder->pc[mode] = pc;
	*segment = (struct k2p_callchain_segment){flags, gap, window, copies, candidate_count,
						  count, pc,  values, NULL};
	return true;
}

K2P_INLINE u64 read_dictionary_value(struct k2p_decoder *decoder, struct k2p_cursor *cursor)
{
	u32 code = k2p_read_byte(cursor);
	u64 *slot = &decoder->dictionary[code & ~KPROF_CODE_NEW];

	if (code & KPROF_CODE_NEW)
		*slot = decoder->literals[0] =
			(decoder->literals[0] + k2p_decode_zigzag(k2p_read_varint(cursor))) &
			decoder->mask;
	return *slot;
}

/* The target's highest address, and log2 of its word size. */
struct address_format {
	u64 last;
	unsigned shift;
};

/* Returns `address` plus `words` words. On overflow, sets the error flag of `cursor`. */
K2P_INLINE u64 add_words(struct address_format format, struct k2p_cursor *cursor, u64 address,
			 u64 words)
{
	if (__builtin_expect(words <= (format.last - address) >> format.shift, 1))
		return address + (words << format.shift);
	cursor->has_error = true;
	return address;
}

/* Applies the steps of a sparse stack to `memory`, unless it is NULL. Returns the end address. */
K2P_INLINE u64 apply_steps(struct k2p_decoder *decoder, struct k2p_cursor *cursor,
			   struct address_format format, u64 address,
			   const struct k2p_stack_memory *memory, struct k2p_merge *merge)
{
	const u64 chunk_size = (u64)KPROF_LINE_WORDS << format.shift;

	for (;;) {
		u64 step = read_small_varint(cursor), kind = step % (1 << KPROF_STEP_BITS),
		    value = 0;

		address = add_words(format, cursor, address, step >> KPROF_STEP_BITS);
		if (memory)
			k2p_retain_words_below(merge, address);
		if (kind == KPROF_STEP_CODE) {
			value = read_dictionary_value(decoder, cursor);
		} else if (kind == KPROF_STEP_POINTER) {
			value = add_words(format, cursor, address, read_small_varint(cursor));
		} else if (kind == KPROF_STEP_FORGET && !cursor->has_error) {
			if (memory) {
				k2p_drop_merged_words(merge, memory, address & -chunk_size);
				k2p_drop_words_below(merge, address | (chunk_size - 1));
			}
			continue;
		} else if (kind != KPROF_STEP_ERASE) {
			cursor->has_error |= kind != KPROF_STEP_END;
			return address;
		}
		u64 next = add_words(format, cursor, address, 1);

		if (cursor->has_error)
			return address;
		if (memory)
			k2p_drop_words_below(merge, next);
		if (memory && kind != KPROF_STEP_ERASE)
			*merge->out++ = (struct k2p_stack_word){address, value};
		address = next;
	}
}

/* Returns the cursor after the segment. It is passed by value so that it stays in registers. */
static struct k2p_cursor decode_sparse_stack(struct k2p_decoder *decoder, struct k2p_cursor cursor,
					     u32 index, bool with_segments)
{
	struct k2p_sparse_stack_state *state = with_segments ? decoder->sparse_stacks : NULL;
	struct k2p_callchain_segment *segment = &decoder->sample.segments[index];
	u32 flags = k2p_read_byte(&cursor), mode = flags & KPROF_PART_USER;
	u64 pc = (decoder->pc[mode] + k2p_decode_zigzag(k2p_read_varint(&cursor))) & decoder->mask;
	u64 sp = (decoder->sp[mode] + k2p_decode_zigzag(k2p_read_varint(&cursor))) & decoder->mask;
	u64 fp = k2p_read_varint(&cursor);
	const struct address_format format = {decoder->mask, decoder->word_size / 4 + 1};
	struct k2p_sparse_stack stack = {.sp = sp,
					 .fp = fp ? add_words(format, &cursor, sp, fp - 1) : 0};

	decoder->has_seen_sparse_stack = true;
	decoder->pc[mode] = pc;
	decoder->sp[mode] = sp;
	stack.link = decoder->has_link ? read_dictionary_value(decoder, &cursor) : 0;
	cursor.has_error |= (sp & (decoder->word_size - 1)) || (with_segments && !state);
	*segment = (struct k2p_callchain_segment){.flags = flags, .pc = pc};
	if (!state) {
		apply_steps(decoder, &cursor, format, sp, NULL, NULL);
		return cursor;
	}
	struct k2p_stack_memory *memory = &state->memory[mode];
	struct k2p_merge merge = k2p_begin_merge(memory, sp, state->words[index]);

	stack.end = apply_steps(decoder, &cursor, format, sp, memory, &merge);
	stack.words = merge.words;
	stack.count = k2p_end_merge(memory, merge);
	state->stacks[index] = stack;
	segment->sparse_stack = &state->stacks[index];
	return cursor;
}

K2P_INLINE bool decode_sample(struct k2p_decoder *decoder, struct k2p_cursor *cursor, u32 tag,
			      struct k2p_sample_record *sample, bool with_segments)
{
	sample->event_number = tag & KPROF_TAG_EVENT;
	sample->ticks += k2p_read_varint(cursor);
	if (tag & KPROF_TAG_PERIOD)
		sample->period = k2p_read_varint(cursor);
	if (tag & KPROF_TAG_TASK) {
		sample->pid = read_small_varint(cursor);
		sample->tid = read_small_varint(cursor);
	}
	for (u32 i = 0; i < KPROF_MAX_PARTS; i++) {
		if (decoder->allows_sparse_stacks &&
		    (*cursor->position & KPROF_PART_SPARSE) == KPROF_PART_SPARSE) {
			*cursor = decode_sparse_stack(decoder, *cursor, i, with_segments);
			if (cursor->has_error)
				return false;
		} else if (!decode_segment(decoder, cursor, &sample->segments[i],
					   decoder->values[i], with_segments))
			return false;
		sample->segment_count = i + 1;
		if (!(sample->segments[i].flags & KPROF_PART_MORE))
			return true;
	}
	return false;
}

static enum k2p_decoded decode_metadata_record(struct k2p_decoder *decoder)
{
	struct k2p_cursor cursor = {decoder->record + 1, decoder->end, false};
	const struct k2p_cursor fields = k2p_read_payload(&cursor);

	if (cursor.has_error)
		return K2P_BLOCK_MALFORMED;
	decoder->next = cursor.position;
	if (!k2p_decode_metadata(*decoder->record, fields, &decoder->metadata))
		return K2P_BLOCK_BAD_METADATA;
	if (*decoder->record == KPROF_RECORD_TAG)
		decoder->sample.tag = decoder->metadata.tag.tag;
	else if (*decoder->record == KPROF_RECORD_WAIT)
		decoder->sample.offcpu = decoder->metadata.offcpu;
	else if (*decoder->record == KPROF_RECORD_MISSED)
		decoder->sample.missed_ticks = decoder->metadata.missed_ticks;
	else
		return K2P_BLOCK_METADATA;
	decoder->next_aux_type = *decoder->record;
	return K2P_BLOCK_METADATA;
}

K2P_INLINE enum k2p_decoded decode_next_record(struct k2p_decoder *decoder, bool with_segments)
{
	struct k2p_cursor cursor = {decoder->next, decoder->end, false};

	decoder->record = cursor.position;
	if (cursor.position == cursor.end)
		return decoder->samples_done < decoder->samples ? K2P_BLOCK_MALFORMED
								: K2P_BLOCK_END;
	u32 tag = *cursor.position++;

	if (tag >= KPROF_RECORD_SESSION)
		return decode_metadata_record(decoder);
	if (decoder->samples_done == decoder->samples ||
	    !decode_sample(decoder, &cursor, tag, &decoder->sample, with_segments))
		return K2P_BLOCK_MALFORMED;
	decoder->samples_done++;
	decoder->sample.aux_type = decoder->next_aux_type;
	decoder->next_aux_type = 0;
	decoder->next = cursor.position;
	return K2P_BLOCK_SAMPLE;
}

enum k2p_decoded k2p_decode_record(struct k2p_decoder *decoder)
{
	return decode_next_record(decoder, true);
}

enum k2p_decoded k2p_scan_record(struct k2p_decoder *decoder)
{
	return decode_next_record(decoder, false);
}
