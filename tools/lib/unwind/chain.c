/*
 * Builds a callchain from a sample's segments as recorded, which needs no ELF files. It is C11 and
 * builds on newlib. It does not accept sparse stacks.
 */
#include "builder.h"

/* Bit 55 of an AArch64 address is never part of the PAC, and has the value of the upper bits. */
static u64 clear_signature_bits(u64 address, unsigned address_bits)
{
	u64 signature = ~0ULL << address_bits;

	return address >> 55 & 1 ? address | signature : address & ~signature;
}

/* The PAC occupies the unused address bits, and the dump does not record the address width. */
u64 k2p_strip_signature(struct k2p_maps *space, u64 address)
{
	static const u8 narrower_widths[] = {47, 42, 39, 36};
	u64 stripped = clear_signature_bits(address, 48);

	if (k2p_lookup_range(space, address)->elf)
		return address;
	if (k2p_lookup_range(space, stripped)->mapping)
		return stripped;
	for (size_t i = 0; i < K2P_ARRAY_SIZE(narrower_widths); i++)
		if (k2p_lookup_range(space, clear_signature_bits(address, narrower_widths[i]))
			    ->mapping)
			return clear_signature_bits(address, narrower_widths[i]);
	return stripped;
}

enum k2p_marker k2p_add_recorded_frames(struct k2p_callchain_builder *builder,
					const struct k2p_sample *sample,
					const struct k2p_callchain_segment *segment)
{
	const struct k2p_session *session = sample->session;
	struct k2p_maps *space = k2p_get_sample_maps(sample, segment->flags & KPROF_PART_USER);
	const unaligned_u64 *values = segment->values;

	k2p_add_frame(builder, k2p_get_leaf_address(session, space, segment),
		      segment->flags & KPROF_PART_AT_CALL);
	if ((segment->flags & KPROF_PART_LINK) && (session->info.flags & KPROF_SESSION_NO_CHAIN))
		return K2P_INCOMPLETE;
	u32 i = segment->candidate_count, count = segment->count;

	if (k2p_may_omit_leaf_caller(segment)) {
		if (i == count && !(segment->flags & KPROF_PART_CUT))
			return K2P_INCOMPLETE;
		if (i < count) {
			k2p_add_marker(builder, K2P_INCOMPLETE);
			k2p_add_frame(builder, k2p_get_code_address(session, space, values[i++]),
				      true);
		}
	}
	u64 *next = builder->next;

	/* An address that perf would parse as a context entry ends the callchain. */
	for (; i < count; i++) {
		u64 address = k2p_get_code_address(session, space, values[i]);

		if (address >= K2P_CONTEXT_MIN)
			break;
		*next++ = address;
	}
	builder->next = next;
	if (i == count && (segment->flags & KPROF_PART_CUT))
		return K2P_TRUNCATED;
	return i < count || (segment->flags & KPROF_PART_BROKEN) ? K2P_INCOMPLETE : K2P_NO_MARKER;
}

void k2p_copy_recorded_callchain(struct k2p_unwinder *unwinder, const struct k2p_sample *sample,
				 struct k2p_callchain *chain)
{
	struct k2p_callchain_builder builder = k2p_begin_callchain(chain);

	(void)unwinder;
	for (u32 i = 0; i < sample->record->segment_count; i++) {
		k2p_begin_segment(&builder, &sample->record->segments[i]);
		enum k2p_marker marker =
			k2p_add_recorded_frames(&builder, sample, &sample->record->segments[i]);

		if (marker != K2P_NO_MARKER)
			k2p_add_marker(&builder, marker);
	}
	k2p_end_callchain(&builder);
}

void k2p_prepend_marker(struct k2p_callchain *chain, enum k2p_marker marker)
{
	const u64 entries[] = {K2P_CONTEXT_USER, K2P_GET_MARKER_ADDRESS(marker)};

	memmove(chain->entries + K2P_ARRAY_SIZE(entries), chain->entries,
		chain->length * sizeof(*entries));
	memcpy(chain->entries, entries, sizeof(entries));
	chain->length += K2P_ARRAY_SIZE(entries);
	for (u32 i = 0; i < chain->interrupted_count; i++)
		chain->interrupted[i] += K2P_ARRAY_SIZE(entries);
}
