/*
 * The first pass over a dump of blocks. It decodes every record of every block and records all
 * corruption, so the sample iterator has no errors to report.
 */
#include "../base/checked.h"
#include "dedup.h"

enum {
	MIN_STALLED_SAMPLES = 8 /* an NMI, or a burst of late ticks, can repeat a timestamp */
};

/* While the clock is below an earlier reading, the profiler repeats that reading. */
static void measure_clock_stall(struct k2p_session *session, struct k2p_cpu *cpu,
				const struct k2p_sample_record *sample)
{
	if (sample->ticks != cpu->sampled.end)
		cpu->stalled_samples = 0;
	else if (sample->event_number == KPROF_EVENT_TIMER &&
		 ++cpu->stalled_samples >= MIN_STALLED_SAMPLES)
		session->stats.stalled_ns =
			k2p_max(session->stats.stalled_ns,
				k2p_multiply_saturating(cpu->stalled_samples, sample->period));
}

static void count_sample(struct k2p_env *env, struct k2p_session *session,
			 const struct k2p_block_reader *reader, struct k2p_extent *extent)
{
	const struct k2p_sample_record *sample = &reader->decoder.sample;
	enum k2p_sample_class sample_class = k2p_classify_sample(reader);

	if (sample_class == K2P_SAMPLE_DUPLICATE && !session->stats.duplicates++)
		session->stats.first_duplicate = extent->start;
	session->stats.cleared += sample->ticks < reader->not_before;
	if (sample_class != K2P_SAMPLE_NEW)
		return;
	measure_clock_stall(session, reader->cpu, sample);
	k2p_count_sample(env, session, reader->cpu, sample);
	session->stats.unverified += !reader->block.is_finalized;
	extent->earliest = k2p_min(extent->earliest, sample->ticks);
}

/* Indexes the records of the block at `offset`, up to the first malformed one. */
static void index_block(struct k2p_profile *profile, struct k2p_session *session,
			struct k2p_block_reader *reader, u64 offset)
{
	struct k2p_extent extent = {offset, offset + reader->block.length, K2P_U64_MAX};
	struct k2p_decoder *decoder = &reader->decoder;
	const u8 *bytes = reader->block.bytes;
	enum k2p_decoded decoded;

	k2p_begin_block(profile->dump, session, reader);
	while (k2p_has_record(decoded = k2p_scan_record(decoder))) {
		if (decoded == K2P_BLOCK_SAMPLE && decoder->sample.aux_type)
			k2p_add_aux_record(profile, session, &decoder->sample);
		if (decoded == K2P_BLOCK_SAMPLE)
			count_sample(profile->env, session, reader, &extent);
		else if (decoded == K2P_BLOCK_METADATA)
			k2p_add_metadata(profile, session, &decoder->metadata);
		else
			k2p_record_corruption(profile->dump, offset + (decoder->record - bytes),
					      offset + (decoder->next - bytes));
	}
	k2p_end_block(profile->env, reader);
	/*
	 * If the block only has too few samples, the corrupt offset is unknown: report all of it.
	 */
	if (decoded == K2P_BLOCK_MALFORMED)
		k2p_record_corruption(profile->dump,
				      offset + (decoder->record - bytes) % reader->block.length,
				      extent.end);
	if (reader->cpu)
		k2p_add_extent(profile->env, session, extent);
}

/* Returns the end offset of the last block, or 0 if there is none. */
static u64 index_all_blocks(struct k2p_profile *profile, struct k2p_block_reader *reader)
{
	struct k2p_dump *dump = profile->dump;
	const struct k2p_block *block = &reader->block;
	u64 block_count = 0, previous_end = 0;

	for (u64 offset = 0; k2p_find_block(dump, &offset, dump->input.size, &reader->block);
	     previous_end = offset += block->length) {
		struct k2p_session *session = k2p_get_session(
			profile, block->session, k2p_find_boot(profile, block->session, offset));

		if (k2p_is_resent_block(dump, previous_end, offset, &reader->block))
			session->is_concatenated = dump->has_gaps = true;
		else
			k2p_record_corruption(dump, previous_end, offset);
		session->arch = block->arch;
		session->word_size = block->word_size;
		/*
		 * The profiler finalizes every block that it exports, so any other is from a memory
		 * image.
		 */
		if (!block->is_finalized)
			dump->kind = K2P_IMAGE;
		index_block(profile, session, reader, offset);
		if (++block_count % 256 == 0)
			k2p_report_progress(dump, 0, offset);
	}
	if (block_count)
		k2p_record_corruption(dump, previous_end, dump->input.size);
	return previous_end;
}

bool k2p_index_blocks(struct k2p_profile *profile)
{
	struct k2p_dump *dump = profile->dump;
	struct k2p_block_reader *reader = k2p_alloc_memory(profile->env, sizeof(*reader));
	u64 previous_end = index_all_blocks(profile, reader);

	if (!previous_end) {
		k2p_free_memory(reader);
		k2p_reject_newer_version(dump);
		return false;
	}
	dump->has_sparse_stacks = reader->decoder.has_seen_sparse_stack;
	dump->is_validated = !dump->corruption.range_count && !dump->has_gaps;
	if (!dump->from_console && k2p_is_memory_image(dump, previous_end))
		dump->kind = K2P_IMAGE;
	profile->mixed_boots = k2p_separate_boots(profile, reader);
	if (profile->mixed_boots && dump->kind != K2P_IMAGE) {
		k2p_table_clear(&profile->sessions);
		profile->dso_table.sideband_count = 0;
		dump->corruption = (struct k2p_corruption){0};
		profile->mixed_boots = false;
		index_all_blocks(profile, reader);
	}
	k2p_free_memory(reader);
	return true;
}

static void reset_sample_counts(struct k2p_session *session)
{
	k2p_reset_seen_samples(session);
	for (size_t i = 0; i < session->cpus.entries.count; i++)
		k2p_get_nth_cpu(session, i)->samples = k2p_get_nth_cpu(session, i)->timer_samples =
			0;
	for (unsigned number = 0; number < KPROF_MAX_EVENTS; number++)
		if (session->event_entries[number])
			session->event_entries[number]->declared.samples = 0;
	session->stats = (struct k2p_sample_stats){.earliest = K2P_U64_MAX};
}

void k2p_recount_samples(struct k2p_profile *profile, struct k2p_session *session)
{
	struct k2p_block_reader *reader = k2p_alloc_memory(profile->env, sizeof(*reader));
	struct k2p_extent *extents = session->extents.items;
	size_t count = session->extents.count;

	reset_sample_counts(session);
	memset(&session->extents, 0, sizeof(session->extents));
	for (size_t i = 0; i < count; i++)
		for (u64 offset = extents[i].start;
		     k2p_find_block(profile->dump, &offset, extents[i].end, &reader->block);
		     offset += reader->block.length)
			if (reader->block.session == session->id)
				index_block(profile, session, reader, offset);
	k2p_free_memory(extents);
	k2p_free_memory(reader);
}
