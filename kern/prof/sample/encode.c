/* The encoder's out-of-line functions, which run less than once per frame: see encode.h. */
#include "encode.h"

/*
 * Dictionary entry 0 is never assigned, so a reader decodes index 0 as address 0. Empty buckets
 * refer to it. Address 0 ends a callchain and must not match, so the encoder's entry 0 has this
 * value.
 */
#define ENTRY_0_PLACEHOLDER 1

void kprof_encoder_restart(struct kprof_encoder *encoder, uint8_t *out, uint8_t *end, uint64_t now)
{
	struct kprof_dictionary dictionary = kprof_get_dictionary(encoder);
	size_t bucket = kprof_hash_address(dictionary, ENTRY_0_PLACEHOLDER);

	/* The entries keep their old addresses, but no bucket refers to them. */
	kprof_memset(dictionary.newer, 0, 2u << dictionary.bucket_bits);
	kprof_get_dictionary_entries(encoder)[0] = ENTRY_0_PLACEHOLDER;
	/* The placeholder must not match entry 0 either, so its bucket refers to entry 1. */
	dictionary.newer[bucket] = dictionary.newer[bucket + (1u << dictionary.bucket_bits)] = 1;
	kprof_get_dictionary_entries(encoder)[1] = 0;
	encoder->last_entry = 0;
	encoder->out = out;
	encoder->end = end;
	encoder->full = false;
	/* The history's indices need no reset, but one memset() is the smallest code. */
	kprof_memset(&encoder->task, 0,
		     (KPROF_FOR_SPEED ? offsetof(struct kprof_encoder, history[0].indices)
				      : offsetof(struct kprof_encoder, time)) -
			     offsetof(struct kprof_encoder, task));
	if (KPROF_FOR_SPEED)
		encoder->history[1].pc = encoder->history[1].count = 0;
	encoder->time = now;
}

bool kprof_put_address_out_of_line(struct kprof_encoder *encoder, uint8_t *index, uintptr_t address)
{
	return kprof_put_address(encoder, kprof_get_dictionary(encoder), index, address);
}

bool kprof_put_frame(struct kprof_encoder *encoder, uintptr_t address)
{
	struct kprof_callchain_segment *segment = &encoder->segment;

	if (!kprof_strip_pac(address))
		return true;
	if (segment->next != segment->limit &&
	    kprof_put_address_out_of_line(encoder, segment->next, address)) {
		segment->next++;
		return true;
	}
	/* Below the depth limit, the cause is a full block. */
	encoder->full |= kprof_count_segment_frames(encoder) < encoder->frames_left;
	*segment->flags |= KPROF_PART_CUT;
	return false;
}

uint8_t *kprof_put_long_counts(uint8_t *indices, size_t new_count, size_t shared)
{
	/* Volatile, or the loop becomes a call of memmove, which some ports get by without. */
	for (volatile uint8_t *index = indices + new_count; index-- != indices;)
		index[2] = index[0];
	kprof_put_two_byte_varint(kprof_put_two_byte_varint(indices - 2, new_count), shared);
	return indices + 2 + new_count;
}
