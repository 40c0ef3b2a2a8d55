/* Appends the new contents of each block, and accounts for missed samples: see merge.h. */
#include "merge.h"

#include "model/model.h"

struct merged_session *find_merged_session(const struct merger *merger, u32 id)
{
	return k2p_table_find(&merger->sessions, &id, sizeof(id));
}

struct merged_cpu *get_merged_cpu(struct merger *merger, struct merged_session *session, u32 number)
{
	struct merged_cpu *cpu = k2p_table_get(merger->body->env, &session->cpus, &number,
					       sizeof(number), sizeof(*cpu));

	cpu->number = number;
	return cpu;
}

void merge_counts(struct merged_cpu *cpu, const struct k2p_counts_record *counts)
{
	u64 flags = cpu->counts.flags | counts->flags;

	if (counts->taken >= cpu->counts.taken)
		cpu->counts = *counts;
	cpu->counts.flags = flags;
}

static void add_counts(struct k2p_counts_record *sum, const struct k2p_counts_record *counts)
{
	sum->flags |= counts->flags;
	sum->taken += counts->taken;
	sum->missed += counts->missed;
	sum->filtered += counts->filtered;
	for (unsigned reason = 0; reason < KPROF_LOSS_REASONS; reason++)
		sum->lost[reason] += counts->lost[reason];
}

static struct merged_cpu *get_cpu(const struct merged_session *session, size_t index)
{
	return (struct merged_cpu *)session->cpus.entries.items[index]->value;
}

static void apply_session_record(struct merged_session *session,
				 const struct k2p_session_record *record)
{
	bool is_cleared = session->described && record->start_time > session->start_time;

	for (size_t i = 0; is_cleared && i < session->cpus.entries.count; i++) {
		struct merged_cpu *cpu = get_cpu(session, i);

		add_counts(&cpu->cleared, &cpu->counts);
		cpu->counts = (struct k2p_counts_record){0};
	}
	session->was_cleared |= is_cleared;
	session->described = true;
	session->overwrites = record->flags & KPROF_SESSION_OVERWRITE;
	session->start_time = k2p_max(session->start_time, record->start_time);
	session->latest_time = k2p_max(session->latest_time, session->start_time);
}

static void append_record_once(struct merger *merger, const struct merged_session *session)
{
	const struct k2p_decoder *decoder = &merger->decoder;
	size_t size = decoder->next - decoder->record;
	u8 key[sizeof(session->origin.session) + KPROF_BLOCK_MAX];

	memcpy(mempcpy(key, &session->origin.session, sizeof(session->origin.session)),
	       decoder->record, size);
	bool *seen = k2p_table_get(merger->body->env, &merger->records, key,
				   sizeof(session->origin.session) + size, sizeof(*seen));

	if (!*seen)
		k2p_append_record(merger->body, &session->origin, decoder->record, size);
	*seen = true;
}

static void merge_record(struct merger *merger, struct merged_session *session)
{
	const struct k2p_metadata *metadata = &merger->decoder.metadata;

	switch (metadata->type) {
	case KPROF_RECORD_COUNTS:
		if (metadata->counts.time >= session->start_time)
			merge_counts(get_merged_cpu(merger, session, metadata->counts.cpu),
				     &metadata->counts);
		break;
	case KPROF_RECORD_END:
		session->stopped |= !(metadata->end.flags & KPROF_END_RUNNING);
		session->latest_time = k2p_max(session->latest_time, metadata->end.time);
		session->names_lost = k2p_max(session->names_lost, metadata->end.names_lost);
		break;
	case KPROF_RECORD_OMITTED:
		break;
	case KPROF_RECORD_SESSION:
		apply_session_record(session, &metadata->session);
		[[fallthrough]];
	default:
		append_record_once(merger, session);
	}
}

/* A CPU's blocks are found in order, so `next_sample` identifies the new samples. */
static bool merge_samples(struct merger *merger, struct merged_session *session,
			  const struct k2p_block *block)
{
	struct merged_cpu *cpu = get_merged_cpu(merger, session, block->cpu);
	u64 first_new = k2p_max(cpu->next_sample, block->first + block->skip);
	u64 end = block->first + block->samples;

	if (first_new >= end)
		return false;
	k2p_append_block(merger->body, block->bytes, first_new - block->first);
	cpu->found += end - first_new;
	cpu->next_sample = end;
	return true;
}

void merge_block(struct merger *merger, const struct k2p_block *block)
{
	struct merged_session *session =
		k2p_table_get(merger->body->env, &merger->sessions, &block->session,
			      sizeof(block->session), sizeof(*session));
	struct k2p_decoder *decoder = &merger->decoder;
	bool is_metadata = block->cpu == KPROF_METADATA_CORE;
	enum k2p_decoded decoded;

	session->origin = (struct k2p_block_origin){block->session, block->arch, block->word_size};
	if (!is_metadata && !merge_samples(merger, session, block))
		return;
	k2p_decoder_start(decoder, block);
	while (k2p_has_record(decoded = k2p_scan_record(decoder)))
		if (decoded == K2P_BLOCK_SAMPLE)
			session->latest_time = k2p_max(session->latest_time, decoder->sample.ticks);
		else if (decoded == K2P_BLOCK_METADATA && is_metadata)
			merge_record(merger, session);
}

/*
 * Assigns a reason to each sample that the CPU took and the dump lacks. Samples that were never
 * written keep the kernel's reason, but the kernel may also have lost some that were pulled in
 * time. The remainder were overwritten, or consumed by a reader in the kernel and counted as kept.
 */
static struct k2p_counts_record reconcile_counts(const struct merged_session *session,
						 const struct merged_cpu *cpu)
{
	static const enum kprof_loss reasons[] = {KPROF_LOST_RING_FULL, KPROF_LOST_NESTED,
						  KPROF_LOST_QUEUE_FULL};
	struct k2p_counts_record counts = cpu->cleared;

	add_counts(&counts, &cpu->counts);
	counts.taken = k2p_max(counts.taken, cpu->found);
	u64 absent = counts.taken - cpu->found;

	for (size_t i = 0; i < K2P_ARRAY_SIZE(reasons); i++) {
		counts.lost[reasons[i]] = k2p_min(counts.lost[reasons[i]], absent);
		absent -= counts.lost[reasons[i]];
	}
	counts.lost[KPROF_LOST_OVERWRITTEN] = session->overwrites ? absent : 0;
	counts.kept = counts.taken - k2p_sum_lost_samples(&counts);
	return counts;
}

static u64 write_session_trailer(const struct merged_session *session,
				 struct k2p_block_buffer *trailer)
{
	const struct k2p_block_origin *origin = &session->origin;
	u64 omitted = 0, absent = 0;

	for (size_t i = 0; i < session->cpus.entries.count; i++) {
		const struct merged_cpu *cpu = get_cpu(session, i);
		const struct k2p_counts_record counts = reconcile_counts(session, cpu);

		/* The kernel may have state for CPUs that never came online. */
		if (!counts.taken && !counts.missed && !counts.filtered && !counts.flags)
			continue;
		omitted += counts.kept - cpu->found;
		absent += counts.taken - cpu->found;
		k2p_encode_record(
			trailer, origin,
			(struct k2p_record_fields){
				KPROF_RECORD_COUNTS,
				K2P_INIT_NUMBERS(cpu->number, session->latest_time, counts.flags,
						 counts.taken, counts.kept, counts.lost[0],
						 counts.lost[1], counts.lost[2], counts.lost[3],
						 counts.missed, counts.filtered)});
	}
	if (omitted)
		k2p_encode_record(trailer, origin,
				  (struct k2p_record_fields){KPROF_RECORD_OMITTED,
							     K2P_INIT_NUMBERS(omitted)});
	k2p_encode_record(
		trailer, origin,
		(struct k2p_record_fields){
			KPROF_RECORD_END, K2P_INIT_NUMBERS(session->latest_time,
							   session->stopped ? 0 : KPROF_END_RUNNING,
							   session->names_lost)});
	return absent;
}

u64 write_merged_trailer(const struct merger *merger, struct k2p_block_buffer *trailer)
{
	u64 absent = 0;

	for (size_t i = 0; i < merger->sessions.entries.count; i++)
		absent += write_session_trailer(
			(const struct merged_session *)merger->sessions.entries.items[i]->value,
			trailer);
	return absent;
}
