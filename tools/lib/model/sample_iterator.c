/*
 * The second pass: resolves the time, event and task of each selected sample. It skips corrupt
 * ranges silently, because the index pass reported them. A profile can be iterated only once.
 */
#include "../base/checked.h"
#include "dedup.h"

struct k2p_sample_iterator {
	struct k2p_profile *profile;
	size_t next_session, next_extent;
	u64 offset, end; /* the unread range of the extent */
	bool in_block;
	struct k2p_block_reader reader;
	struct k2p_task *tasks; /* a cache, by tid */
	u32 task_mask;
	struct k2p_maps modules;
	struct k2p_sample sample;
};

struct k2p_sample_iterator *k2p_create_sample_iterator(struct k2p_profile *profile,
						       unsigned cached_tasks)
{
	struct k2p_sample_iterator *iterator = k2p_alloc_memory(profile->env, sizeof(*iterator));

	iterator->profile = profile;
	iterator->tasks = k2p_alloc_array(profile->env, cached_tasks, sizeof(*iterator->tasks));
	iterator->task_mask = cached_tasks - 1;
	iterator->sample.modules = &iterator->modules;
	if (profile->dump->has_sparse_stacks)
		iterator->reader.decoder.sparse_stacks =
			k2p_alloc_memory(profile->env, sizeof(struct k2p_sparse_stack_state));
	return iterator;
}

static void begin_session(struct k2p_sample_iterator *iterator, struct k2p_session *session)
{
	struct k2p_extent *extents = session->extents.items;

	iterator->sample.session = session;
	iterator->next_extent = 0;
	k2p_index_sideband(&iterator->profile->dso_table, session);
	k2p_reset_seen_samples(session);
	for (u32 i = 0; i <= iterator->task_mask; i++)
		iterator->tasks[i].maps.until = 0;
	iterator->modules.until = 0;
	for (size_t i = session->extents.count - 1; i--;)
		extents[i].earliest = k2p_min(extents[i].earliest, extents[i + 1].earliest);
}

struct k2p_session *k2p_advance_session(struct k2p_sample_iterator *iterator)
{
	while (iterator->next_session < iterator->profile->sessions.entries.count) {
		struct k2p_session *session =
			k2p_get_nth_session(iterator->profile, iterator->next_session++);

		if (session->is_selected && session->stats.samples) {
			begin_session(iterator, session);
			return session;
		}
	}
	return NULL;
}

bool k2p_advance_extent(struct k2p_sample_iterator *iterator, u64 *min_time)
{
	const struct k2p_session *session = iterator->sample.session;

	if (iterator->next_extent)
		k2p_report_progress(iterator->profile->dump, 1, iterator->end);
	if (iterator->next_extent == session->extents.count)
		return false;
	const struct k2p_extent *extent = &session->extents.items[iterator->next_extent++];

	if (extent->earliest == K2P_U64_MAX && session->stats.latest != K2P_U64_MAX)
		return false; /* the rest of the session has only duplicate samples */
	iterator->offset = extent->start;
	iterator->end = extent->end;
	if (iterator->profile->akaros)
		k2p_akaros_seek(iterator->profile->akaros, extent->start);
	*min_time = k2p_convert_ticks(session, extent->earliest);
	return true;
}

/* Advances to the extent's next block of this session. */
static bool advance_block(struct k2p_sample_iterator *iterator)
{
	struct k2p_block_reader *reader = &iterator->reader;

	if (iterator->in_block)
		k2p_end_block(iterator->profile->env, reader);
	iterator->in_block = false;
	while (!iterator->in_block && k2p_find_block(iterator->profile->dump, &iterator->offset,
						     iterator->end, &reader->block)) {
		const struct k2p_session *session = iterator->sample.session;

		iterator->in_block = reader->block.session == session->id &&
				     k2p_find_boot(iterator->profile, session->id,
						   iterator->offset) == session->boot;
		iterator->offset += reader->block.length;
	}
	if (iterator->in_block)
		k2p_begin_block(iterator->profile->dump, iterator->sample.session, reader);
	return iterator->in_block;
}

static const struct k2p_sample_record *read_block_sample(struct k2p_sample_iterator *iterator)
{
	struct k2p_block_reader *reader = &iterator->reader;

	for (;;) {
		enum k2p_decoded decoded =
			iterator->in_block ? k2p_decode_record(&reader->decoder) : K2P_BLOCK_END;

		if (decoded == K2P_BLOCK_SAMPLE && k2p_classify_sample(reader) == K2P_SAMPLE_NEW)
			return &reader->decoder.sample;
		if (!k2p_has_record(decoded) && !advance_block(iterator))
			return NULL;
	}
}

static const struct k2p_sample_record *read_akaros_sample(struct k2p_sample_iterator *iterator)
{
	const struct k2p_akaros_record *record;

	while ((record = k2p_akaros_read_record(iterator->profile->akaros, iterator->end)))
		if (record->is_sample)
			return &record->sample;
	return NULL;
}

static void resolve_task(struct k2p_sample_iterator *iterator, struct k2p_sample *sample)
{
	struct k2p_dso_table *dso_table = &iterator->profile->dso_table;
	const struct k2p_sample_record *record = sample->record;
	struct k2p_task *task = sample->task = &iterator->tasks[record->tid & iterator->task_mask];

	if (task->pid != record->pid || task->tid != record->tid ||
	    !k2p_is_valid_at(&task->maps, sample->time) ||
	    task->is_pid_reused != k2p_is_pid_reused(task, record, sample->time))
		k2p_find_task(dso_table, sample->session, task, record, sample->time);
	if (!k2p_is_valid_at(&iterator->modules, sample->time))
		k2p_find_modules(dso_table, sample->session, &iterator->modules, sample->time);
	iterator->modules.process = &task->maps;
}

const struct k2p_sample *k2p_read_next_sample(struct k2p_sample_iterator *iterator)
{
	struct k2p_sample *sample = &iterator->sample;
	const struct k2p_sample_record *record;

	if (sample->missed_ticks) {
		sample->missed_ticks = 0;
		sample->weight = k2p_max(sample->record->period, 1);
		return sample;
	}
	while ((record = iterator->profile->akaros ? read_akaros_sample(iterator)
						   : read_block_sample(iterator))) {
		const struct k2p_event_entry *event_entry =
			sample->session->event_entries[record->event_number];

		if (!event_entry || !event_entry->event->is_selected)
			continue;
		sample->record = record;
		sample->event = event_entry->event;
		sample->weight = k2p_max(record->period, 1);
		sample->missed_ticks = k2p_get_missed_ticks(record);
		if (sample->missed_ticks)
			sample->weight =
				k2p_multiply_saturating(sample->weight, sample->missed_ticks);
		sample->time = k2p_convert_ticks(sample->session, record->ticks);
		resolve_task(iterator, sample);
		return sample;
	}
	return NULL;
}
