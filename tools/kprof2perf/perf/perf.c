/*
 * The perf.data sink, and its sample records. perf does its own symbolization, so this sink needs
 * no ELF file and also runs in the guest.
 */
#include "perf_writer.h"

enum {
	DEFAULT_MAX_STACK = 127, /* the default of perf's --max-stack */
	MIN_MAX_STACK = 2	 /* the sampled address and the marker */
};

struct sample_record {
	struct perf_header header;
	u64 id, ip;
	u32 pid, tid;
	u64 time;
	u32 cpu, unused;
	u64 period, length;
};

/* Prepends `label` to the callchain, as its innermost frame. */
static const u64 *add_label(struct k2p_perf *perf, const struct k2p_label *label, const u64 *chain,
			    u32 *length)
{
	/* A context entry applies until the next one, so a repeated one is dropped. */
	u32 skipped = chain[0] == K2P_CONTEXT_USER, kept = *length - skipped;

	perf->labelled.count = 0;
	u64 *labelled = K2P_ARRAY_EXTEND(perf->env, perf->labelled, *length = 2 + kept);

	labelled[0] = K2P_CONTEXT_USER;
	labelled[1] = K2P_LABEL_BASE + K2P_GET_LABEL_OFFSET(label->index) +
		      K2P_SYNTHETIC_FUNCTION_SIZE / 2;
	memcpy(labelled + 2, chain + skipped, kept * sizeof(*chain));
	return labelled;
}

/*
 * Limits the callchain to perf->max_stack frames, of which the last is then a marker. Otherwise
 * `perf report` drops the innermost frames of a longer one, and marks nothing.
 */
static const u64 *truncate_callchain(struct k2p_perf *perf, const u64 *chain, u32 *length)
{
	u32 frame_count = 0, kept_length = 0;

	for (u32 i = 0; i < *length; i++)
		if (chain[i] < K2P_CONTEXT_MIN && ++frame_count < perf->max_stack)
			kept_length = i + 1;
	if (frame_count <= perf->max_stack)
		return chain;
	perf->truncated_count++;
	perf->truncated.count = 0;
	u64 *truncated = K2P_ARRAY_EXTEND(perf->env, perf->truncated, *length = kept_length + 2);

	memcpy(truncated, chain, kept_length * sizeof(*chain));
	truncated[kept_length] = K2P_CONTEXT_USER;
	truncated[kept_length + 1] = K2P_GET_MARKER_ADDRESS(K2P_TRUNCATED);
	return truncated;
}

static void write_sample(struct k2p_sink *sink, const struct k2p_sample *sample,
			 const struct k2p_callchain *chain)
{
	struct k2p_perf *perf = (struct k2p_perf *)sink;
	struct k2p_output *output = perf->output;
	const struct k2p_maps *modules = sample->modules;
	u64 time = k2p_max(sample->time, perf->min_time);

	if (modules->count && modules->image->written_count < modules->count)
		k2p_perf_synthesize_modules(perf, modules);
	if (time < sample->task->written_time)
		k2p_perf_synthesize_task(perf, sample->task, time);
	perf->max_time = k2p_max(perf->max_time, time);

	u32 length;
	const u64 *addresses = k2p_perf_get_callchain(perf, sample, chain, &length);

	if (sample->label && perf->has_labels)
		addresses = add_label(perf, sample->label, addresses, &length);
	if (length > perf->max_stack)
		addresses = truncate_callchain(perf, addresses, &length);
	size_t size = sizeof(struct sample_record) + length * sizeof(u64);
	/* Record sizes are multiples of 8, so the buffer position is aligned. */
	bool fits = size < output->capacity - output->used;
	struct sample_record *record =
		fits ? (void *)(output->buffer + output->used)
		     : (void *)K2P_ARRAY_EXTEND(perf->env, perf->record, size);

	memcpy(record + 1, addresses, length * sizeof(u64));
	*record = (struct sample_record){
		.header = {PERF_RECORD_SAMPLE,
			   addresses[0] == K2P_CONTEXT_USER ? PERF_MISC_USER : PERF_MISC_KERNEL,
			   size},
		.id = k2p_perf_get_event_id(sample->event),
		.ip = addresses[1],
		.pid = sample->record->pid,
		.tid = sample->record->tid,
		.time = time,
		.cpu = k2p_get_sample_cpu(sample),
		.period = sample->weight,
		.length = length,
	};
	if (fits)
		output->used += size;
	else
		k2p_perf_close_record(perf);
}

/*
 * perf queues records to sort them. A FINISHED_ROUND record lets it flush those that precede the
 * previous such record, which bounds its memory. One may therefore be written only when no record
 * older than those can follow.
 */
static void advance_time(struct k2p_sink *sink, u64 time)
{
	struct k2p_perf *perf = (struct k2p_perf *)sink;

	perf->min_time = k2p_max(perf->min_time, time);
	if (perf->min_time <= perf->round_max_time)
		return;
	k2p_perf_open_record(perf, PERF_RECORD_FINISHED_ROUND, 0);
	k2p_perf_close_record(perf);
	perf->round_max_time = perf->max_time;
}

static void begin_session(struct k2p_sink *sink, struct k2p_session *session)
{
	struct k2p_perf *perf = (struct k2p_perf *)sink;
	const struct k2p_session *first = perf->profile->first;

	k2p_table_clear(&perf->threads);
	if (session->info.relocation_address && first->info.relocation_address)
		session->kernel.perf_shift =
			first->info.relocation_address - session->info.relocation_address;
}

static void finish_output(struct k2p_sink *sink)
{
	struct k2p_perf *perf = (struct k2p_perf *)sink;

	if (perf->profile->lost) {
		k2p_perf_open_record(perf, PERF_RECORD_LOST_SAMPLES, 0);
		k2p_perf_put_u64(perf, perf->profile->lost);
		k2p_perf_close_timed_record(perf, 0, 0, perf->max_time);
	}
	k2p_perf_write_end(perf);
	if (perf->truncated_count)
		k2p_log_message(
			perf->env, KPROF2PERF_NOTE,
			"truncated %llu stack%s to the innermost %u frames; to keep more, pass "
			"--max-stack N to both kprof2perf and perf",
			perf->truncated_count, k2p_get_plural_suffix(perf->truncated_count),
			(unsigned)perf->max_stack);
}

struct k2p_sink *k2p_create_perf_sink(struct k2p_profile *profile, struct k2p_output *output,
				      bool seekable, struct k2p_symbol_provider *provider,
				      unsigned max_stack)
{
	struct k2p_perf *perf = k2p_alloc_memory(profile->env, sizeof(*perf));

	perf->sink =
		(struct k2p_sink){begin_session, advance_time, write_sample, finish_output, false};
	perf->profile = profile;
	perf->env = profile->env;
	perf->output = output;
	perf->provider = provider;
	perf->seekable = seekable;
	perf->max_stack = max_stack ? k2p_max(max_stack, MIN_MAX_STACK) : DEFAULT_MAX_STACK;
	perf->has_labels = provider && provider->has_labels;
	k2p_perf_write_start(perf);
	k2p_perf_synthesize_kernel(perf);
	return &perf->sink;
}
