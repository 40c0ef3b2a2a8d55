/*
 * Accumulates the metadata of each session. Records may be duplicated and in any order, so adding
 * one is idempotent.
 */
#include "model.h"

/* perf may flush at the end of each extent, so it buffers about two. */
enum {
	EXTENT_SIZE = 256 << 10
};

enum {
	IDS_PER_ENTRY = 256
};

struct k2p_profile *k2p_create_profile(struct k2p_dump *dump)
{
	struct k2p_profile *profile = k2p_alloc_memory(dump->env, sizeof(*profile));

	profile->env = profile->dso_table.env = dump->env;
	profile->dump = dump;
	profile->dso_table.input_name = dump->input.name;
	return profile;
}

struct k2p_session *k2p_get_session(struct k2p_profile *profile, u32 id, u32 boot)
{
	const u32 key[] = {id, boot};
	struct k2p_session *session =
		k2p_table_get(profile->env, &profile->sessions, key, sizeof(key), sizeof(*session));

	if (profile->sessions.entries.count > K2P_MAX_SESSIONS)
		k2p_raise_error(profile->env, "%s has more than %d sessions, the limit; split it",
				profile->dump->input.name, K2P_MAX_SESSIONS);
	if (!session->kernel_name) {
		session->id = id;
		session->boot = boot;
		session->kernel_name = "";
		session->stats.earliest = K2P_U64_MAX;
	}
	return session;
}

struct k2p_cpu *k2p_get_cpu(struct k2p_env *env, struct k2p_session *session, u32 number)
{
	struct k2p_cpu *cpu =
		k2p_table_get(env, &session->cpus, &number, sizeof(number), sizeof(*cpu));

	cpu->number = number;
	return cpu;
}

struct k2p_event_entry *k2p_get_event_entry(struct k2p_env *env, struct k2p_session *session,
					    u32 number)
{
	if (!session->event_entries[number])
		session->event_entries[number] =
			k2p_alloc_memory(env, sizeof(struct k2p_event_entry));
	return session->event_entries[number];
}

void k2p_add_extent(struct k2p_env *env, struct k2p_session *session, struct k2p_extent extent)
{
	size_t count = session->extents.count;
	struct k2p_extent *last = count ? &session->extents.items[count - 1] : NULL;

	if (count && extent.end - last->start <= EXTENT_SIZE) {
		last->end = extent.end;
		last->earliest = k2p_min(last->earliest, extent.earliest);
	} else {
		*K2P_ARRAY_PUSH(env, session->extents) = extent;
	}
}

u64 k2p_sum_lost_samples(const struct k2p_counts_record *counts)
{
	u64 lost = 0;

	for (unsigned reason = 0; reason < KPROF_LOSS_REASONS; reason++)
		lost += counts->lost[reason];
	return lost;
}

static void add_session_record(struct k2p_profile *profile, struct k2p_session *session,
			       const struct k2p_metadata *metadata)
{
	/* A memory image contains copies from before a `clear`, in any order. */
	u64 start_time = k2p_max(session->info.start_time, metadata->session.start_time);

	if (metadata->session.cpu_count > K2P_MAX_CPUS)
		k2p_raise_error(profile->env, "%s declares %llu CPUs, and the limit is %d",
				profile->dump->input.name, metadata->session.cpu_count,
				K2P_MAX_CPUS);
	session->has_conflict |=
		session->has_session_record && session->info.boot_id != metadata->session.boot_id;
	session->cleared |= session->has_session_record &&
			    session->info.start_time != metadata->session.start_time;
	session->info = metadata->session;
	session->info.start_time = start_time;
	session->kernel_name = k2p_intern_string(&profile->dso_table, metadata->text);
	session->has_session_record = true;
}

static void declare_event(struct k2p_profile *profile, struct k2p_session *session,
			  const struct k2p_metadata *metadata)
{
	const struct k2p_event_record *record = &metadata->event;
	struct k2p_event *event =
		&k2p_get_event_entry(profile->env, session, record->number)->declared;

	event->name = k2p_intern_string(&profile->dso_table, metadata->text);
	event->flags = record->flags;
	event->period = record->period;
	event->frequency = record->frequency;
	event->type = record->type;
	event->config = record->config;
	event->unit = record->unit;
	event->tag_kind = record->tag_kind;
	event->throttled = k2p_max(event->throttled, record->throttled);
}

static void add_sideband_once(struct k2p_profile *profile, struct k2p_session *session,
			      const struct k2p_metadata *metadata)
{
	const struct k2p_sideband sideband = k2p_convert_sideband(&profile->dso_table, metadata);
	/* Ids are dense, so a bitmap keeps the table small enough for the CPU cache. */
	u64 key[] = {sideband.id / IDS_PER_ENTRY, sideband.kind}, bit = sideband.id % IDS_PER_ENTRY;
	u8 *bitmap = k2p_table_get(profile->env, &session->sideband_ids, key, sizeof(key),
				   IDS_PER_ENTRY / 8);

	if (!(bitmap[bit / 8] >> bit % 8 & 1))
		k2p_add_sideband(&profile->dso_table, session, &sideband);
	bitmap[bit / 8] |= 1 << bit % 8;
}

static void add_moved_code(struct k2p_profile *profile, struct k2p_session *session,
			   const struct k2p_code_record *code)
{
	/* A port may derive these addresses from Thumb function pointers, which are odd. */
	u64 mask = session->arch == KPROF_ARCH_ARM ? ~1ULL : ~0ULL, start = code->start & mask;
	size_t index = 0;

	while (index < session->relocated_code.count &&
	       session->relocated_code.items[index].start != start)
		index++;
	if (index == K2P_MAX_MOVED_CODE)
		k2p_raise_error(profile->env,
				"%s has more than %d ranges of relocated code, the limit",
				profile->dump->input.name, K2P_MAX_MOVED_CODE);
	if (index == session->relocated_code.count)
		(void)K2P_ARRAY_PUSH(profile->env, session->relocated_code);
	session->relocated_code.items[index] = (struct k2p_sideband){
		.kind = K2P_SIDEBAND_MAPPING,
		.pid = KPROF_KERNEL_PID,
		.start = start,
		.size = code->size,
		.bias = start - (code->linked & mask),
	};
}

static void set_command(struct k2p_profile *profile, struct k2p_session *session,
			struct k2p_string line)
{
	session->command.count = 0;
	for (const u8 *position = line.bytes, *end = position + line.size; position < end;) {
		const u8 *stop = memchr(position, 0, end - position);
		const char *word = k2p_intern_string(&profile->dso_table,
						     (struct k2p_string){position, end - position});

		k2p_append_bytes(profile->env, &session->command, word, strlen(word) + 1);
		position = stop ? stop + 1 : end;
	}
}

const char *k2p_format_command_line(const struct k2p_profile *profile)
{
	const k2p_bytes *words = &profile->first->command;
	u8 *line = k2p_alloc_memory(profile->env, words->count + 1);

	for (size_t i = 0; i + 1 < words->count; i++)
		line[i] = words->items[i] ? words->items[i] : ' ';
	return (const char *)line;
}

static void update_counts(struct k2p_env *env, struct k2p_session *session,
			  const struct k2p_counts_record *counts)
{
	struct k2p_cpu *cpu = k2p_get_cpu(env, session, counts->cpu);

	/* A duplicate block can put older counts after newer ones. */
	if (counts->time >= cpu->counts.time)
		cpu->counts = *counts;
}

static void end_session(struct k2p_session *session, const struct k2p_end_record *end)
{
	if (!(end->flags & KPROF_END_RUNNING)) {
		session->has_conflict |= session->stopped && session->end.time != end->time;
		session->stopped = true;
	}
	session->end.time = k2p_max(session->end.time, end->time);
	session->end.flags |= end->flags;
	session->end.names_lost = k2p_max(session->end.names_lost, end->names_lost);
	session->ended = true;
}

static struct k2p_tag *find_tag(struct k2p_profile *profile, struct k2p_session *session,
				u32 event_entry, u64 value)
{
	const u64 key[] = {event_entry, value};
	struct k2p_tag *tag =
		k2p_table_get(profile->env, &session->tags, key, sizeof(key), sizeof(*tag));

	tag->event_number = event_entry;
	tag->value = value;
	return tag;
}

void k2p_add_aux_record(struct k2p_profile *profile, struct k2p_session *session,
			const struct k2p_sample_record *sample)
{
	if (sample->aux_type == KPROF_RECORD_WAIT) {
		session->has_offcpu_records = true;
		profile->has_short_waits |= (sample->offcpu.flags & KPROF_WAIT_SUM) != 0;
	} else if (sample->aux_type == KPROF_RECORD_TAG && profile->tag_count < K2P_MAX_TAGS) {
		struct k2p_tag *tag = find_tag(profile, session, sample->event_number, sample->tag);

		profile->tag_count += !tag->used;
		tag->used = true;
	}
}

void k2p_add_metadata(struct k2p_profile *profile, struct k2p_session *session,
		      const struct k2p_metadata *metadata)
{
	switch (metadata->type) {
	case KPROF_RECORD_SESSION:
		add_session_record(profile, session, metadata);
		break;
	case KPROF_RECORD_EVENT:
		declare_event(profile, session, metadata);
		break;
	case KPROF_RECORD_TASK:
	case KPROF_RECORD_RENAME:
	case KPROF_RECORD_MAPPING:
	case KPROF_RECORD_EXIT:
		add_sideband_once(profile, session, metadata);
		break;
	case KPROF_RECORD_CODE:
		add_moved_code(profile, session, &metadata->code);
		break;
	case KPROF_RECORD_COMMAND:
		set_command(profile, session, metadata->text);
		break;
	case KPROF_RECORD_COUNTS:
		update_counts(profile->env, session, &metadata->counts);
		break;
	case KPROF_RECORD_LOSSES:
		if (metadata->counts.time >= session->losses.time)
			session->losses = metadata->counts;
		break;
	case KPROF_RECORD_TAG_NAME:
		find_tag(profile, session, metadata->tag.event, metadata->tag.tag)->name =
			k2p_intern_string(&profile->dso_table, metadata->text);
		break;
	case KPROF_RECORD_TRACE_TEXT:
	case KPROF_RECORD_TRACE_LOG:
		profile->has_trace_log = true;
		break;
	case KPROF_RECORD_CHECK:
		session->has_check = true;
		memcpy(session->check, metadata->check, sizeof(session->check));
		break;
	case KPROF_RECORD_TEXT_CHECKSUM:
		if (session->text_checksums.count < K2P_MAX_TEXT_CHECKSUMS)
			*K2P_ARRAY_PUSH(profile->env, session->text_checksums) =
				metadata->text_checksum;
		break;
	case KPROF_RECORD_END:
		end_session(session, &metadata->end);
		break;
	case KPROF_RECORD_OMITTED:
		session->omitted = k2p_max(session->omitted, metadata->omitted);
		break;
	default: /* a record from a later release */
		break;
	}
}
