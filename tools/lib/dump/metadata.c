/*
 * Decodes metadata records. Absent fields are 0 or empty and extra fields are ignored, so the
 * writer may be older or newer than this reader.
 */
#include "block.h"

enum {
	TYPE_BITS = KPROF_RECORD_SESSION - 1
};

static u64 read_number(struct k2p_cursor *fields)
{
	return fields->position < fields->end ? k2p_read_varint(fields) : 0;
}

static struct k2p_string read_string(struct k2p_cursor *fields)
{
	if (fields->position == fields->end)
		return (struct k2p_string){fields->position, 0};
	const struct k2p_cursor string = k2p_read_payload(fields);

	return (struct k2p_string){string.position, string.end - string.position};
}

static struct k2p_build_id read_build_id(struct k2p_cursor *fields)
{
	struct k2p_string id = read_string(fields);

	return k2p_make_build_id(id.bytes, id.size);
}

static void decode_session(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	struct k2p_session_record *session = &metadata->session;

	session->number = read_number(fields);
	session->cpu_count = read_number(fields);
	session->rate = read_number(fields);
	session->start_time = read_number(fields);
	session->flags = read_number(fields);
	session->depth = read_number(fields);
	session->relocation_address = read_number(fields);
	session->kernel_start = read_number(fields);
	session->kernel_size = read_number(fields);
	session->frame_register = read_number(fields);
	session->saved_fp_offset = k2p_decode_zigzag(read_number(fields));
	session->return_offset = k2p_decode_zigzag(read_number(fields));
	session->build_id = read_build_id(fields);
	metadata->text = read_string(fields);
	session->boot_id = read_number(fields);
}

static void decode_event(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	struct k2p_event_record *event = &metadata->event;

	event->number = read_number(fields);
	event->flags = read_number(fields);
	event->period = read_number(fields);
	event->frequency = read_number(fields);
	event->type = read_number(fields);
	event->config = read_number(fields);
	event->throttled = read_number(fields);
	metadata->text = read_string(fields);

	u64 unit_and_kind = read_number(fields), unit = unit_and_kind % (1 << KPROF_TAG_KIND_SHIFT);

	event->unit = unit <= KPROF_UNIT_NANOSECONDS ? unit : KPROF_UNIT_UNSTATED;
	event->tag_kind = unit_and_kind >> KPROF_TAG_KIND_SHIFT;
	fields->has_error |= event->number >= KPROF_MAX_EVENTS;
}

static void decode_sideband_header(struct k2p_cursor *fields, struct k2p_sideband_record *name)
{
	name->id = read_number(fields);
	name->time = read_number(fields);
	name->pid = read_number(fields);
}

static void decode_task(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	decode_sideband_header(fields, &metadata->sideband);
	metadata->sideband.tid = read_number(fields);
	metadata->sideband.flags = read_number(fields);
	metadata->text = read_string(fields);
	metadata->sideband.parent = read_number(fields);
}

static void decode_mapping(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	decode_sideband_header(fields, &metadata->sideband);
	metadata->sideband.start = read_number(fields);
	metadata->sideband.size = read_number(fields);
	metadata->sideband.offset = read_number(fields);
	metadata->sideband.build_id = read_build_id(fields);
	metadata->text = read_string(fields);
}

static void decode_exit(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	decode_sideband_header(fields, &metadata->sideband);
	metadata->sideband.tid = read_number(fields);
}

static void decode_counts(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	struct k2p_counts_record *counts = &metadata->counts;

	counts->cpu = read_number(fields);
	counts->time = read_number(fields);
	counts->flags = read_number(fields);
	counts->taken = read_number(fields);
	counts->kept = read_number(fields);
	for (unsigned reason = 0; reason < KPROF_LOSS_REASONS; reason++)
		counts->lost[reason] = read_number(fields);
	counts->missed = read_number(fields);
	counts->filtered = read_number(fields);
	fields->has_error |= counts->cpu >= K2P_MAX_CPUS;
}

static void decode_end(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	metadata->end.time = read_number(fields);
	metadata->end.flags = read_number(fields);
	metadata->end.names_lost = read_number(fields);
}

static void decode_omitted_count(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	metadata->omitted = read_number(fields);
}

static void decode_rename(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	decode_sideband_header(fields, &metadata->sideband);
	metadata->sideband.tid = read_number(fields);
	metadata->text = read_string(fields);
}

static void decode_code(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	metadata->code.start = read_number(fields);
	metadata->code.size = read_number(fields);
	metadata->code.linked = read_number(fields);
}

static void decode_text(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	metadata->text = read_string(fields);
}

static void decode_losses(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	metadata->counts.time = read_number(fields);
	for (unsigned reason = 0; reason < KPROF_LOSS_REASONS; reason++)
		metadata->counts.lost[reason] = read_number(fields);
	metadata->counts.missed = read_number(fields);
}

static void decode_trace_log(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	metadata->log_size = read_number(fields);
}

static void decode_tag(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	metadata->tag.tag = read_number(fields);
}

static void decode_tag_name(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	metadata->tag.event = read_number(fields);
	metadata->tag.tag = read_number(fields);
	metadata->text = read_string(fields);
	fields->has_error |= metadata->tag.event >= KPROF_MAX_EVENTS;
}

static void decode_offcpu(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	struct k2p_offcpu_record *wait = &metadata->offcpu;

	wait->flags = read_number(fields);
	wait->runnable_ns = read_number(fields);
	wait->run_ns = read_number(fields);
	wait->last_cpu = read_number(fields);
	wait->waker_pid = read_number(fields);
	wait->waker_tid = read_number(fields);
}

static void decode_check(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	for (unsigned field = 0; field < KPROF_CHECK_FIELDS; field++)
		metadata->check[field] = read_number(fields);
}

static void decode_missed_ticks(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	metadata->missed_ticks = read_number(fields);
}

static void decode_text_checksum(struct k2p_cursor *fields, struct k2p_metadata *metadata)
{
	metadata->text_checksum.start = read_number(fields);
	metadata->text_checksum.size = read_number(fields);
	metadata->text_checksum.checksum = read_number(fields);
}

bool k2p_decode_metadata(u32 type, struct k2p_cursor fields, struct k2p_metadata *metadata)
{
	static void (*const decoders[])(struct k2p_cursor *, struct k2p_metadata *) = {
		[KPROF_RECORD_SESSION & TYPE_BITS] = decode_session,
		[KPROF_RECORD_EVENT & TYPE_BITS] = decode_event,
		[KPROF_RECORD_TASK & TYPE_BITS] = decode_task,
		[KPROF_RECORD_MAPPING & TYPE_BITS] = decode_mapping,
		[KPROF_RECORD_EXIT & TYPE_BITS] = decode_exit,
		[KPROF_RECORD_COUNTS & TYPE_BITS] = decode_counts,
		[KPROF_RECORD_END & TYPE_BITS] = decode_end,
		[KPROF_RECORD_OMITTED & TYPE_BITS] = decode_omitted_count,
		[KPROF_RECORD_RENAME & TYPE_BITS] = decode_rename,
		[KPROF_RECORD_CODE & TYPE_BITS] = decode_code,
		[KPROF_RECORD_COMMAND & TYPE_BITS] = decode_text,
		[KPROF_RECORD_LOSSES & TYPE_BITS] = decode_losses,
		[KPROF_RECORD_TRACE_TEXT & TYPE_BITS] = decode_text,
		[KPROF_RECORD_TRACE_LOG & TYPE_BITS] = decode_trace_log,
		[KPROF_RECORD_TAG & TYPE_BITS] = decode_tag,
		[KPROF_RECORD_TAG_NAME & TYPE_BITS] = decode_tag_name,
		[KPROF_RECORD_WAIT & TYPE_BITS] = decode_offcpu,
		[KPROF_RECORD_CHECK & TYPE_BITS] = decode_check,
		[KPROF_RECORD_MISSED & TYPE_BITS] = decode_missed_ticks,
		[KPROF_RECORD_TEXT_CHECKSUM & TYPE_BITS] = decode_text_checksum,
	};

	memset(metadata, 0, sizeof(*metadata));
	metadata->type = type;
	if (type - KPROF_RECORD_SESSION < K2P_ARRAY_SIZE(decoders))
		decoders[type - KPROF_RECORD_SESSION](&fields, metadata);
	return !fields.has_error;
}
