/*
 * Tracks which samples of each CPU a pass has seen, as intervals of sample numbers. An intact dump
 * needs one interval per CPU.
 */
#include "dedup.h"

void k2p_begin_block(const struct k2p_dump *dump, struct k2p_session *session,
		     struct k2p_block_reader *reader)
{
	const struct k2p_block *block = &reader->block;

	k2p_decoder_start(&reader->decoder, block);
	/* A memory image may still contain samples from before a `clear`. */
	reader->not_before = dump->kind == K2P_IMAGE ? session->info.start_time : 0;
	reader->cpu = block->samples ? k2p_get_cpu(dump->env, session, block->cpu) : NULL;
	reader->overlaps =
		reader->cpu && k2p_intervals_overlap(&reader->cpu->seen, block->first + block->skip,
						     block->first + block->samples);
}

void k2p_end_block(struct k2p_env *env, const struct k2p_block_reader *reader)
{
	const struct k2p_block *block = &reader->block;

	if (reader->decoder.samples_done > block->skip)
		k2p_add_interval(env, &reader->cpu->seen, block->first + block->skip,
				 block->first + reader->decoder.samples_done);
}

void k2p_reset_seen_samples(struct k2p_session *session)
{
	for (size_t i = 0; i < session->cpus.entries.count; i++)
		k2p_get_nth_cpu(session, i)->seen.count = 0;
}
