/*
 * Encodes a sample's header and addresses, in the format of docs/format.md, directly into the open
 * block. It does not access stacks or rings. Only its CPU's sampler calls it.
 *
 * On overflow the encoder sets `full` and writes nothing past the end of the block. It then needs
 * kprof_encoder_restart() before the next sample.
 */
#ifndef KPROF_ENCODE_H
#define KPROF_ENCODE_H

#include <kprof/format.h>

#include "../../lib/page.h"
#include "../../lib/varint.h"
#include "ranges.h"

/* Whether fast paths may use unaligned 64-bit accesses. */
#if KPROF_FOR_SPEED && (defined(__x86_64__) || defined(__AARCH64EL__))
#define KPROF_HAS_UNALIGNED_ACCESS 1
#else
#define KPROF_HAS_UNALIGNED_ACCESS 0
#endif

#define KPROF_DELTA_MAX (sizeof(uintptr_t) == 8 ? 10 : 5)
/* Deltas are moved a word at a time, so a new one needs space up to the end of its last word. */
#define KPROF_DELTA_SPACE (KPROF_DELTA_MAX + (sizeof(uintptr_t) == 8 ? 7 : 0))
/* The maximum size of a sample header, and the space required to begin a segment. */
#define KPROF_SAMPLE_HEADER_MAX 32
#define KPROF_SEGMENT_SPACE (20 + KPROF_DELTA_MAX + KPROF_DELTA_SPACE)
/* The space for a segment's start with its return address candidates, even if all are new. */
#define KPROF_WORST_SEGMENT_SPACE (KPROF_SEGMENT_SPACE + 2 * KPROF_WINDOW_WORDS * KPROF_DELTA_MAX)

#define KPROF_MIN_DICTIONARY_ENTRIES 8
/* The maximum number of outermost indices that a segment shares with the previous one. */
#define KPROF_SHARED_MAX (KPROF_PAGE_SPAN == KPROF_PAGE_SIZE ? KPROF_MAX_DEPTH + 8 : 24)

/* The previous segment of one mode, kernel or user. */
struct kprof_history {
	uintptr_t pc;
	size_t count;
	uint8_t indices[KPROF_SHARED_MAX]; /* aligned to the end of the array */
};

/* The segment being written. Its deltas accumulate after `limit`, and are moved when it ends. */
struct kprof_callchain_segment {
	uint8_t *flags;
	uint8_t *first, *callers; /* the first index, and the first after the candidates */
	uint8_t *next, *limit;
};

/*
 * A bucket refers to the two newest entries with its hash, which may have been replaced since. Four
 * buckets per entry make collisions rare. A smaller dictionary has one per entry, to save memory.
 */
#define KPROF_GET_BUCKET_SHIFT(entries) ((entries) == KPROF_SLOTS ? 2 : 0)
#define KPROF_GET_DICTIONARY_SIZE(entries)                                                         \
	((entries) * (sizeof(uintptr_t) + (2u << KPROF_GET_BUCKET_SHIFT(entries))))

/*
 * The block's address dictionary follows this structure in memory: the entries, then each bucket's
 * newer index, then each bucket's older index.
 */
struct kprof_encoder {
	uint8_t *out, *end; /* the end of the block's last sample, and of its page */
	uint8_t *deltas;    /* where the delta of the next new address goes */
	bool full;
	uint8_t index_bits; /* log2 of the number of dictionary entries */
	uint8_t last_entry; /* entries are replaced in FIFO order */
	size_t frames_left; /* until the depth limit */
	struct kprof_callchain_segment segment;
	struct kprof_text_filter text_filters[2 * KPROF_FOR_SPEED]; /* for frame pointer chains */

	/* The delta-encoding state of the block. The members before `time` start at 0. */
	uint64_t task; /* pid | tid << 32 */
	uint64_t weight;
	uintptr_t literal;
	struct kprof_history history[2];
	uint64_t time;
};

void kprof_encoder_restart(struct kprof_encoder *encoder, uint8_t *out, uint8_t *end, uint64_t now);

/* Writes a segment's two counts as two bytes each, moving `indices`. Returns their new end. */
uint8_t *kprof_put_long_counts(uint8_t *indices, size_t new_count, size_t shared);

KPROF_HOT uintptr_t *kprof_get_dictionary_entries(struct kprof_encoder *encoder)
{
	return (uintptr_t *)((uintptr_t)encoder + sizeof *encoder);
}

KPROF_HOT struct kprof_text_filter *kprof_get_text_filter(struct kprof_encoder *encoder, bool user)
{
	return KPROF_FOR_SPEED ? encoder->text_filters + user : NULL;
}

/* With a heap the dictionary has its full size, which is a compile-time constant. */
KPROF_HOT unsigned kprof_get_index_bits(const struct kprof_encoder *encoder)
{
	return KPROF_IS_ENABLED(HEAP) ? (unsigned)__builtin_ctz(KPROF_SLOTS) : encoder->index_bits;
}

KPROF_HOT bool kprof_encoder_has_space(struct kprof_encoder *encoder, const uint8_t *out,
				       size_t size)
{
	if (KPROF_LIKELY(encoder->end - out >= (ptrdiff_t)size))
		return true;
	encoder->full = true;
	return false;
}

/* Returns the end of the sample header. */
KPROF_HOT uint8_t *kprof_put_sample_header(struct kprof_encoder *encoder,
					   const struct kprof_context *context, uint64_t weight,
					   uint64_t now, unsigned event)
{
	uint64_t elapsed = now - encoder->time;
	uint8_t *first = encoder->out, *out;
	uint64_t task = context->pid | (uint64_t)context->tid << 32;
	unsigned tag = event;

	/* An NMI can record a sample after the source has read `now`. */
	if (KPROF_UNLIKELY((int64_t)elapsed < 0))
		elapsed = 0;
	else
		encoder->time = now;
	out = kprof_put_varint_fast(first + 1, elapsed);
	if (weight != encoder->weight) {
		tag |= KPROF_TAG_PERIOD;
		encoder->weight = weight;
		out = kprof_put_varint_fast(out, weight);
	}
	if (KPROF_UNLIKELY(task != encoder->task)) {
		tag |= KPROF_TAG_TASK;
		encoder->task = task;
		out = kprof_put_varint_fast(kprof_put_varint_fast(out, (uint32_t)task), task >> 32);
	}
	*first = (uint8_t)tag;
	return out;
}

/* Writes the difference between `value` and *last, and updates *last. Returns the output's end. */
KPROF_HOT uint8_t *kprof_put_delta(uint8_t *out, uintptr_t *last, uintptr_t value)
{
	uintptr_t difference = value - *last;

	*last = value;
	return kprof_put_varint_fast(out, kprof_encode_zigzag(difference));
}

/* The location of the dictionary, computed once before a loop of lookups. */
struct kprof_dictionary {
	uintptr_t *entries;
	uint8_t *newer; /* by bucket */
	unsigned bucket_bits;
	const struct kprof_bounds *accepted; /* limits new addresses, and excludes 0; may be NULL */
};

KPROF_HOT struct kprof_dictionary kprof_get_dictionary(struct kprof_encoder *encoder)
{
	unsigned bits = kprof_get_index_bits(encoder);

	return (struct kprof_dictionary){
		kprof_get_dictionary_entries(encoder),
		(uint8_t *)(kprof_get_dictionary_entries(encoder) + (1u << bits)),
		bits + KPROF_GET_BUCKET_SHIFT(1u << bits), NULL};
}

/*
 * A pointer authentication code is in the top bits of `address`, so it does not change the bucket.
 */
KPROF_HOT size_t kprof_hash_address(struct kprof_dictionary dictionary, uintptr_t address)
{
	return (uint32_t)address * 0x9e3779b1u >> (32 - dictionary.bucket_bits);
}

/* The slow path of kprof_put_address(), and the only one when optimizing for size. */
KPROF_HOT bool kprof_put_address_slow(struct kprof_encoder *encoder,
				      struct kprof_dictionary dictionary, uint8_t *index,
				      uintptr_t address)
{
	uint8_t *newer = dictionary.newer + kprof_hash_address(dictionary, address);
	uint8_t *older = newer + (1u << dictionary.bucket_bits);
	size_t entry = *older;

	address = kprof_strip_pac(address);
	if (dictionary.entries[entry] == address ||
	    ((KPROF_HAS_POINTER_AUTH || !KPROF_FOR_SPEED) &&
	     dictionary.entries[entry = *newer] == address)) {
		*index = (uint8_t)entry;
		return true;
	}
	if (!(dictionary.accepted ? kprof_is_in_bounds(*dictionary.accepted, address) : address) ||
	    !kprof_encoder_has_space(encoder, encoder->deltas, KPROF_DELTA_SPACE)) {
		*index = 0;
		return false;
	}
	entry = ++encoder->last_entry;
	if (KPROF_UNLIKELY(entry >= 1u << kprof_get_index_bits(encoder))) {
		entry = encoder->last_entry = 1;
		KPROF_OPTIMIZER_HIDE_VAR(entry); /* a branch is shorter than conditional moves */
	}
	dictionary.entries[entry] = address;
	encoder->deltas = kprof_put_delta(encoder->deltas, &encoder->literal, address);
	*older = *newer;
	*newer = (uint8_t)entry;
	*index = (uint8_t)(entry | KPROF_CODE_NEW);
	return true;
}

/*
 * Stores the dictionary index of `address` in *index; the delta of a new address goes to
 * encoder->deltas. Returns false if the delta does not fit, or if `address` is 0 or is not
 * accepted. The index of 0 is still stored.
 */
KPROF_HOT bool kprof_put_address(struct kprof_encoder *encoder, struct kprof_dictionary dictionary,
				 uint8_t *index, uintptr_t address)
{
	if (!KPROF_FOR_SPEED)
		return kprof_put_address_slow(encoder, dictionary, index, address);

	size_t entry = dictionary.newer[kprof_hash_address(dictionary, address)];

	*index = (uint8_t)entry;
	if (KPROF_LIKELY(dictionary.entries[entry] == address))
		return true;
	/* Otherwise the compiler keeps the bucket in a register, at a cost to every frame. */
	KPROF_OPTIMIZER_HIDE_VAR(address);
	return kprof_put_address_slow(encoder, dictionary, index, address);
}

/* kprof_put_address() as an out-of-line function, for infrequent calls. */
bool kprof_put_address_out_of_line(struct kprof_encoder *encoder, uint8_t *index,
				   uintptr_t address);

/* kprof_put_address() outside a loop: inline for speed, or a call for size. */
KPROF_HOT void kprof_put_single_address(struct kprof_encoder *encoder, uint8_t *index,
					uintptr_t address)
{
	if (KPROF_FOR_SPEED)
		kprof_put_address(encoder, kprof_get_dictionary(encoder), index, address);
	else
		kprof_put_address_out_of_line(encoder, index, address);
}

/*
 * Writes a segment's pc at `out`, after its flags and masks. Returns where the caller writes the
 * indices of `candidate_count` return address candidates. The callchain then goes to segment.next.
 */
KPROF_HOT uint8_t *kprof_begin_indices(struct kprof_encoder *encoder, uint8_t *out, bool user,
				       uintptr_t pc, size_t candidate_count)
{
	/* Leave two bytes for the counts. */
	uint8_t *first = kprof_put_delta(out, &encoder->history[user].pc, pc) + 2;
	uint8_t *callers = first + candidate_count;
	/* Deltas are longer than indices, and get five eighths of the space. */
	size_t max_frames =
		kprof_min(encoder->frames_left - 1, (size_t)(encoder->end - callers) * 3 >> 3);

	encoder->segment.first = first;
	encoder->segment.callers = encoder->segment.next = callers;
	encoder->segment.limit = callers + max_frames;
	encoder->deltas = callers + max_frames + 2;
	return first;
}

/* Returns the number of frames in the segment so far, including its pc. */
KPROF_HOT size_t kprof_count_segment_frames(const struct kprof_encoder *encoder)
{
	return 1 + (size_t)(encoder->segment.next - encoder->segment.callers);
}

/* Appends `address`, unless it is 0. At a limit, marks the segment truncated and returns false. */
bool kprof_put_frame(struct kprof_encoder *encoder, uintptr_t address);

/* Saves the `count` indices before `end` in *last. Returns the length of the common suffix. */
KPROF_HOT size_t kprof_match_common_suffix(struct kprof_history *last, const uint8_t *end,
					   size_t count)
{
	uint8_t *saved = last->indices + sizeof last->indices;
	size_t max_shared = kprof_min(count, last->count), shared = 0;

	if (KPROF_SHARED_MAX < KPROF_MAX_DEPTH)
		count = kprof_min(count, KPROF_SHARED_MAX);
	last->count = count;
#if KPROF_HAS_UNALIGNED_ACCESS
	/* Eight at a time. The last load can extend before the indices, into the sample header. */
	const uint8_t *first = end - count;
	uint64_t difference;

	do
		difference =
			*(const kprof_unaligned64 *)(end -= 8) ^ *(kprof_unaligned64 *)(saved -= 8);
	while (!difference && end > first);
	if (!difference)
		return max_shared;
	shared = (size_t)(first + count - end) - 8 + ((size_t)__builtin_clzll(difference) >> 3);
	for (;; end -= 8, saved -= 8) {
		*(kprof_unaligned64 *)saved = *(const kprof_unaligned64 *)end & 0x7f7f7f7f7f7f7f7f;
		if (end <= first)
			return kprof_min(shared, max_shared);
		KPROF_OPTIMIZER_HIDE_VAR(
			end); /* or the compiler computes a trip count, which costs more */
	}
#else
	for (size_t i = 0; i < count; i++) {
		uint8_t index = *--end;

		saved--;
		shared += shared == i && i < max_shared && index == *saved;
		*saved = index & (uint8_t)~KPROF_CODE_NEW;
	}
	return shared;
#endif
}

/* Moves the bytes in [delta, end) down to `out`. They are too few for a memmove to be faster. */
KPROF_HOT uint8_t *kprof_move_deltas(uint8_t *out, const uint8_t *delta, const uint8_t *end)
{
	size_t size = (size_t)(end - delta);

	for (size_t i = 0; i < size; i += KPROF_HAS_UNALIGNED_ACCESS ? 8 : 1) {
		if (KPROF_HAS_UNALIGNED_ACCESS)
			*(kprof_unaligned64 *)(out + i) = *(const kprof_unaligned64 *)(delta + i);
		else
			out[i] = delta[i];
		KPROF_OPTIMIZER_HIDE_VAR(i); /* or the loop becomes a call of memmove */
	}
	return out + size;
}

/* Removes the suffix shared with the previous segment, and writes the counts. Returns the end. */
KPROF_HOT uint8_t *kprof_end_indices(struct kprof_encoder *encoder, bool user)
{
	const struct kprof_callchain_segment *segment = &encoder->segment;
	uint8_t *first = segment->first, *out = segment->next;
	size_t count = (size_t)(out - first);
	size_t shared = kprof_match_common_suffix(&encoder->history[user], out, count);

	if (KPROF_LIKELY(count < 0x80)) {
		first[-2] = (uint8_t)(count - shared);
		first[-1] = (uint8_t)shared;
		out -= shared;
	} else {
		out = kprof_put_long_counts(first, count - shared, shared);
	}
	return kprof_move_deltas(out, segment->limit + 2, encoder->deltas);
}

#endif
