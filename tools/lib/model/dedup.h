/*
 * The state of one pass over a block. A sample may be in several blocks, and the index pass and the
 * sample iterator must select the same copy, so they share this code. Call k2p_classify_sample()
 * for each decoded sample, and end one block before beginning the next.
 */
#ifndef K2P_DEDUP_H
#define K2P_DEDUP_H

#include "model.h"

struct k2p_block_reader {
	struct k2p_block block;
	struct k2p_cpu *cpu; /* NULL if the block has no samples */
	bool overlaps;	     /* some of its samples were seen before */
	u64 not_before;	     /* in ticks */
	struct k2p_decoder decoder;
};

enum k2p_sample_class {
	K2P_SAMPLE_NEW,
	K2P_SAMPLE_SKIPPED, /* exported in a shorter copy of the block, or cleared */
	K2P_SAMPLE_DUPLICATE,
};

/* Begins decoding `reader->block`. */
void k2p_begin_block(const struct k2p_dump *dump, struct k2p_session *session,
		     struct k2p_block_reader *reader);
void k2p_end_block(struct k2p_env *env, const struct k2p_block_reader *reader);
/* Begins a new pass, in which no sample has been seen. */
void k2p_reset_seen_samples(struct k2p_session *session);

/*
 * session_collision.c. Returns true if sessions of several boots share an id; k2p_find_boot() then
 * returns the boot of the block at `offset`.
 */
bool k2p_separate_boots(struct k2p_profile *profile, struct k2p_block_reader *reader);
u32 k2p_find_boot(const struct k2p_profile *profile, u32 id, u64 offset);

static inline enum k2p_sample_class k2p_classify_sample(const struct k2p_block_reader *reader)
{
	u32 done = reader->decoder.samples_done;
	u64 sample_number = reader->block.first + done - 1;

	if (done <= reader->block.skip || reader->decoder.sample.ticks < reader->not_before)
		return K2P_SAMPLE_SKIPPED;
	return reader->overlaps && k2p_intervals_overlap(&reader->cpu->seen, sample_number,
							 sample_number + 1)
		       ? K2P_SAMPLE_DUPLICATE
		       : K2P_SAMPLE_NEW;
}

#endif
