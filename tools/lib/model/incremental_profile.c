/* Updates the model with each new sequence of blocks: see incremental_profile.h. */
#include "files.h"

struct session_state {
	struct k2p_session *recorded; /* its sideband records are in arrival order */
	struct k2p_session indexed;   /* a copy, whose records are indexed for lookups */
	size_t indexed_count;
	bool has_new_kernel_layout;
};

struct k2p_incremental_profile {
	struct k2p_files *files;
	struct k2p_elf *kernel;
	struct k2p_dump dump;
	struct k2p_profile *model;
	struct k2p_table sessions;
	struct k2p_decoder decoder;

	/* The last resolved sample. The next reuses its task and modules while they are valid. */
	struct k2p_sample sample;
	struct k2p_task task;
	struct k2p_maps modules;
};

struct k2p_incremental_profile *k2p_create_incremental_profile(struct k2p_files *files,
							       struct k2p_elf *kernel)
{
	struct k2p_incremental_profile *profile = k2p_alloc_memory(files->env, sizeof(*profile));

	profile->files = files;
	profile->kernel = kernel;
	profile->dump = (struct k2p_dump){.env = files->env, .input.name = "the target's profile"};
	profile->model = k2p_create_profile(&profile->dump);
	profile->decoder.sparse_stacks =
		k2p_alloc_memory(files->env, sizeof(struct k2p_sparse_stack_state));
	return profile;
}

const struct k2p_dso_table *k2p_get_dso_table(const struct k2p_incremental_profile *profile)
{
	return &profile->model->dso_table;
}

/* Starts the decoder on the block at `*offset`. Returns its session, or NULL at the end. */
static struct session_state *start_next_block(struct k2p_incremental_profile *profile,
					      const struct k2p_block_buffer *blocks, size_t *offset,
					      struct k2p_block *block)
{
	if (*offset == blocks->bytes.count)
		return nullptr;
	*block = k2p_decode_block_header(blocks->bytes.items + *offset);
	*offset += block->length;
	k2p_decoder_start(&profile->decoder, block);

	struct session_state *state =
		k2p_table_get(profile->dump.env, &profile->sessions, &block->session,
			      sizeof(block->session), sizeof(*state));

	if (!state->recorded) {
		state->recorded = k2p_get_session(profile->model, block->session, 0);
		state->recorded->arch = block->arch;
		state->recorded->word_size = block->word_size;
		state->recorded->clock.whole_ns = 1;
	}
	return state;
}

static void relocate_kernel(struct k2p_incremental_profile *profile, struct k2p_session *session)
{
	struct k2p_profile *model = profile->model;

	if (!model->first) {
		model->first = session;
		k2p_create_fixed_dsos(&model->dso_table, session);
	}
	k2p_map_kernel(&model->dso_table, session);
	session->is_selected = true;
	k2p_bind_kernel(profile->files, model, profile->kernel);
	session->is_selected = false;
}

static void rebuild_index(struct k2p_incremental_profile *profile, struct session_state *state)
{
	const struct k2p_session *recorded = state->recorded;
	struct k2p_dso_table *dso_table = &profile->model->dso_table;
	struct k2p_session *indexed = &state->indexed;
	size_t record_count = dso_table->sideband_count;

	k2p_free_memory(indexed->sideband.items);
	k2p_free_memory(indexed->images.items);
	k2p_free_memory(indexed->image_starts.items);
	k2p_free_memory(indexed->task_index.items);
	*indexed = *recorded;
	indexed->sideband = (typeof(indexed->sideband)){};
	indexed->sideband_ids = (struct k2p_table){};
	for (size_t i = 0; i < recorded->sideband.count; i++)
		*K2P_ARRAY_PUSH(dso_table->env, indexed->sideband) = recorded->sideband.items[i];
	k2p_index_sideband(dso_table, indexed);
	/* Mappings that are synthesized again must not accumulate toward the limit. */
	dso_table->sideband_count = record_count;
	state->indexed_count = recorded->sideband.count;
	profile->sample.session = nullptr;
}

void k2p_index_new_blocks(struct k2p_incremental_profile *profile,
			  const struct k2p_block_buffer *blocks)
{
	const struct k2p_metadata *metadata = &profile->decoder.metadata;
	struct session_state *state;
	struct k2p_block block;
	enum k2p_decoded decoded;

	for (size_t offset = 0; (state = start_next_block(profile, blocks, &offset, &block));)
		while (k2p_has_record(decoded = k2p_scan_record(&profile->decoder))) {
			if (decoded != K2P_BLOCK_METADATA)
				continue;
			k2p_add_metadata(profile->model, state->recorded, metadata);
			state->has_new_kernel_layout |= metadata->type == KPROF_RECORD_SESSION ||
							metadata->type == KPROF_RECORD_CODE;
		}
	for (size_t i = 0; i < profile->sessions.entries.count; i++) {
		state = (struct session_state *)profile->sessions.entries.items[i]->value;
		if (!state->recorded->has_session_record)
			continue;
		if (state->has_new_kernel_layout)
			relocate_kernel(profile, state->recorded);
		if (state->has_new_kernel_layout ||
		    state->indexed_count != state->recorded->sideband.count)
			rebuild_index(profile, state);
		state->has_new_kernel_layout = false;
	}
}

/* Resolves the decoder's current sample. */
static struct k2p_sample *resolve_sample(struct k2p_incremental_profile *profile,
					 struct k2p_session *session)
{
	const struct k2p_sample_record *record = &profile->decoder.sample;
	struct k2p_dso_table *dso_table = &profile->model->dso_table;
	struct k2p_task *task = &profile->task;

	if (profile->sample.session != session || task->pid != record->pid ||
	    task->tid != record->tid || !k2p_is_valid_at(&task->maps, record->ticks) ||
	    !k2p_is_valid_at(&profile->modules, record->ticks)) {
		k2p_find_task(dso_table, session, task, record, record->ticks);
		k2p_find_modules(dso_table, session, &profile->modules, record->ticks);
		profile->modules.process = &task->maps;
	}
	profile->sample = (struct k2p_sample){
		.record = record,
		.session = session,
		.time = record->ticks,
		.weight = record->period ? record->period : 1,
		.task = task,
		.modules = &profile->modules,
	};
	return &profile->sample;
}

void k2p_for_each_sample(struct k2p_incremental_profile *profile,
			 const struct k2p_block_buffer *blocks, k2p_sample_callback *callback,
			 void *context)
{
	struct k2p_decoder *decoder = &profile->decoder;
	struct session_state *state;
	struct k2p_block block;
	enum k2p_decoded decoded;

	for (size_t offset = 0; (state = start_next_block(profile, blocks, &offset, &block));)
		while (state->indexed.has_session_record &&
		       k2p_has_record(decoded = k2p_decode_record(decoder))) {
			if (decoded != K2P_BLOCK_SAMPLE || decoder->samples_done <= block.skip)
				continue;
			struct k2p_sample *sample = resolve_sample(profile, &state->indexed);

			sample->event = &k2p_get_event_entry(profile->dump.env, state->recorded,
							     sample->record->event_number)
						 ->declared;
			callback(context, sample);
		}
}

const struct k2p_sample *k2p_resolve_process(struct k2p_incremental_profile *profile,
					     u32 session_id, u32 pid)
{
	struct session_state *state =
		k2p_table_find(&profile->sessions, &session_id, sizeof(session_id));
	struct k2p_sample_record *record = &profile->decoder.sample;

	record->pid = record->tid = pid;
	record->ticks = 0;
	return resolve_sample(profile, &state->indexed);
}
