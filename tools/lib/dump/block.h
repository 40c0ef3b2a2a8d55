/*
 * Decodes the bytes of one block into records. It allocates nothing, never calls k2p_raise_error(),
 * and accepts arbitrary input. K2P_READ_PADDING bytes after the block must be readable.
 */
#ifndef K2P_BLOCK_H
#define K2P_BLOCK_H

#include "sparse_stack.h"

enum {
	/* The header prefix that is the same in every format version. */
	K2P_STABLE_HEADER_SIZE = KPROF_AT_SAMPLES,
	/* Most segments have fewer fresh dictionary indices, and a block header is longer. */
	K2P_SHORT_COPY_SIZE = 32,
};

struct k2p_block {
	const u8 *bytes;
	u32 length, session, cpu;
	u32 samples, skip; /* the first `skip` samples were exported in a shorter copy */
	u64 time, first;
	u8 version, arch, word_size;
	bool is_finalized;
};

/* Decodes KPROF_HEADER_SIZE bytes, without validation. */
struct k2p_block k2p_decode_block_header(const u8 *bytes);

enum k2p_decoded {
	K2P_BLOCK_END,
	K2P_BLOCK_SAMPLE,
	K2P_BLOCK_METADATA,
	K2P_BLOCK_BAD_METADATA, /* one record is malformed; decoding can continue */
	K2P_BLOCK_MALFORMED,	/* nothing from `record` on can be decoded */
};

/* Returns false once no further record of the block can be decoded. */
static inline bool k2p_has_record(enum k2p_decoded decoded)
{
	return decoded != K2P_BLOCK_END && decoded != K2P_BLOCK_MALFORMED;
}

struct k2p_decoder {
	/* The last decoded record, and its byte range. */
	struct k2p_sample_record sample;
	struct k2p_metadata metadata;
	const u8 *record, *next;
	u32 samples_done;
	bool has_seen_sparse_stack; /* in any block so far */
	struct k2p_sparse_stack_state *
		sparse_stacks; /* owned by the caller; if NULL, sparse stacks can only be skipped */

	/* Delta decoding state, private to block.c. */
	const u8 *end;
	u32 samples, next_aux_type;
	bool allows_sparse_stacks, has_link;
	u64 word_size, mask, pc[2], sp[2], dictionary[2 * KPROF_SLOTS];
	/* the last literal before this segment, then its own */
	u64 literals[1 + K2P_MAX_SEGMENT_VALUES + 1];
	u32 code_count[2];
	/*
	 * The indices of each mode are aligned to the array's end, so the shared suffix never
	 * moves.
	 */
	u8 codes[2][K2P_SHORT_COPY_SIZE + K2P_MAX_SEGMENT_VALUES];
	u64 values[KPROF_MAX_PARTS][K2P_MAX_SEGMENT_VALUES];
};

void k2p_decoder_start(struct k2p_decoder *decoder, const struct k2p_block *block);
enum k2p_decoded k2p_decode_record(struct k2p_decoder *decoder);
/*
 * Validates the same bytes as k2p_decode_record(), but skips the callchain segments, which is
 * faster. Do not mix the two in one block.
 */
enum k2p_decoded k2p_scan_record(struct k2p_decoder *decoder);

/* Decodes the fields of a metadata record of type `type`. Returns false if they are malformed. */
K2P_NODISCARD bool k2p_decode_metadata(u32 type, struct k2p_cursor fields,
				       struct k2p_metadata *metadata);

#endif
