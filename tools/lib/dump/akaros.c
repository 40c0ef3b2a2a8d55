/*
 * Reads Akaros dumps. They have no header or checksum, so a record is accepted if its sizes are
 * consistent and another record follows it. Next to a corrupt range, its addresses must also be
 * plausible code addresses.
 */
#include "dump.h"

enum record_type {
	KERNEL_STACK = 1,
	USER_STACK,
	MAPPING,
	PROCESS
};

enum {
	MAX_FRAMES = 1024,
	MAX_RECORD = 32 + 8 * MAX_FRAMES,
	LOOKAHEAD = 3 * MAX_RECORD,
	MAPPING_FIELDS = 36,
	PROCESS_FIELDS = 12,
	NULL_GUARD_SIZE = 0x10000, /* no code is this close to address 0 */
	MAX_SCORE = 200,
	PROBE_SIZE = 64 << 10,
};

/* Cold functions take this by value, so that its fields can stay in registers. */
struct record {
	const u8 *payload, *frames;
	u32 type, size, length; /* `size` is the payload's, `length` the record's */
	u32 frame_count;
	bool has_pid;
};

static bool is_canonical(u64 address)
{
	return address + (1ULL << 47) < 1ULL << 48;
}

K2P_INLINE bool parse_stack(struct record *record, bool has_info)
{
	record->has_pid = (record->type == USER_STACK) | (has_info & (record->size % 8 == 0));
	u32 fields = 8 * has_info + 8 + 4 * record->has_pid + 4;

	if (record->size < fields + 8)
		return false;
	record->frames = record->payload + fields;
	record->frame_count = k2p_read_le16(record->frames - 2);
	return record->size == fields + 8 * record->frame_count &&
	       record->frame_count <= MAX_FRAMES &&
	       k2p_read_le16(record->frames - 4) < K2P_MAX_CPUS &&
	       is_canonical(k2p_read_le64(record->frames));
}

static bool parse_path(struct record record)
{
	u32 fields = record.type == MAPPING ? MAPPING_FIELDS : PROCESS_FIELDS;

	if (record.size <= fields || record.payload[record.size - 1])
		return false;
	for (u32 i = fields; i < record.size - 1; i++)
		if (record.payload[i] < ' ')
			return false;
	return true;
}

K2P_INLINE bool parse_record(const u8 *bytes, const u8 *end, bool has_info, struct record *record)
{
	struct k2p_cursor cursor = {bytes, end, false};

	*record = (struct record){.type = k2p_read_byte(&cursor)};
	if (record->type < KERNEL_STACK || record->type > PROCESS)
		return false;
	u64 size = k2p_read_varint(&cursor);

	if (cursor.has_error || size > MAX_RECORD - 11 || size > (u64)(end - cursor.position))
		return false;
	record->payload = cursor.position;
	record->size = size;
	record->length = cursor.position - bytes + size;
	return record->type <= USER_STACK ? parse_stack(record, has_info) : parse_path(*record);
}

static bool is_plausible_record(struct record record)
{
	if (record.type > USER_STACK)
		return record.payload[record.size - 2] >= ' ' &&
		       k2p_read_le32(record.payload + (record.type == MAPPING ? 32 : 8)) < 1 << 24;
	for (u32 i = 0; i < record.frame_count; i++) {
		u64 address = k2p_read_le64(record.frames + 8 * i);

		if (!is_canonical(address) || address + NULL_GUARD_SIZE < 2 * NULL_GUARD_SIZE ||
		    address >> 63 != (record.type == KERNEL_STACK))
			return false;
	}
	return true;
}

static bool starts_record_sequence(const u8 *bytes, const u8 *end, bool has_info)
{
	struct record record, next;

	return parse_record(bytes, end, has_info, &record) && is_plausible_record(record) &&
	       (bytes + record.length == end ||
		parse_record(bytes + record.length, end, has_info, &next));
}

/* Validates a record with no valid successor: the corruption may have begun inside it. */
static bool is_intact_record(struct record record, const u8 *bytes, const u8 *end, bool has_info)
{
	for (u32 i = 1; i < record.length; i++)
		if (starts_record_sequence(bytes + i, end, has_info))
			return false;
	return is_plausible_record(record);
}

struct iterator {
	u64 offset; /* of `record` */
	struct record record, next;
	u64 next_window; /* `next` is valid while the input window starts at this offset */
	bool has_info, has_next;
};

/* Advances to the next record that starts before `limit`. */
K2P_INLINE bool advance_iterator(struct k2p_dump *dump, struct iterator *iterator, u64 limit)
{
	struct record *record = &iterator->record;
	bool is_synchronized = true;

	for (iterator->offset += record->length; iterator->offset < limit;
	     iterator->offset++, is_synchronized = false) {
		size_t available;
		const u8 *bytes =
			k2p_input_peek(&dump->input, iterator->offset, LOOKAHEAD, &available);
		const u8 *end = bytes + available;

		if (is_synchronized && iterator->has_next &&
		    iterator->next_window == dump->input.start)
			*record = iterator->next;
		else if (!parse_record(bytes, end, iterator->has_info, record))
			continue;
		if (dump->is_validated)
			return true;
		iterator->has_next = parse_record(bytes + record->length, end, iterator->has_info,
						  &iterator->next);
		iterator->next_window = dump->input.start;
		if (iterator->has_next || record->length == available
			    ? is_synchronized || is_plausible_record(*record)
			    : (is_synchronized || record->type <= USER_STACK) &&
				      is_intact_record(*record, bytes, end, iterator->has_info))
			return true;
	}
	return false;
}

struct k2p_akaros {
	struct k2p_dump *dump;
	struct iterator iterator;
	bool has_info;	/* layouts B and C, which differ in the size of a kernel stack */
	bool one_event; /* there are too many distinct ids for them to be event ids */
	u64 infos[KPROF_MAX_EVENTS];
	u32 info_count;
	u64 frames[MAX_FRAMES];
	struct k2p_akaros_record current;
};

static u32 get_event_number(struct k2p_akaros *reader, u64 info)
{
	u32 number = 0;

	while (number < reader->info_count && reader->infos[number] != info)
		number++;
	if (number == KPROF_MAX_EVENTS)
		reader->one_event = true;
	else if (number == reader->info_count)
		reader->infos[reader->info_count++] = info;
	return reader->one_event ? 0 : number;
}

K2P_INLINE void read_sample(struct k2p_akaros *reader, const struct record *record,
			    struct k2p_sample_record *sample)
{
	u32 pid = k2p_read_le32(record->frames - 8) & -(u32)record->has_pid;
	const unaligned_u64 *frames = (const unaligned_u64 *)record->frames;

	sample->event_number = reader->has_info && !reader->one_event
				       ? get_event_number(reader, k2p_read_le64(record->payload))
				       : 0;
	sample->ticks = k2p_read_le64(record->payload + 8 * reader->has_info);
	sample->cpu = k2p_read_le16(record->frames - 4);
	sample->pid = sample->tid = pid == UINT32_MAX ? 0 : pid;
	if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__) {
		for (u32 i = 0; i < record->frame_count; i++)
			reader->frames[i] = k2p_read_le64(record->frames + 8 * i);
		frames = reader->frames;
	}
	sample->segments[0].flags = (record->type == USER_STACK) * KPROF_PART_USER;
	sample->segments[0].count = record->frame_count - 1;
	sample->segments[0].pc = frames[0];
	sample->segments[0].values = frames + 1;
}

static void read_sideband(struct record record, struct k2p_metadata *metadata)
{
	const u8 *bytes = record.payload;
	u32 fields = record.type == MAPPING ? MAPPING_FIELDS : PROCESS_FIELDS;
	struct k2p_sideband_record *name = &metadata->sideband;

	metadata->type = record.type == MAPPING ? KPROF_RECORD_MAPPING : KPROF_RECORD_TASK;
	metadata->text = (struct k2p_string){bytes + fields, record.size - fields};
	*name = (struct k2p_sideband_record){.time = k2p_read_le64(bytes)};
	name->pid = name->tid = k2p_read_le32(bytes + fields - 4);
	if (record.type == MAPPING) {
		name->start = k2p_read_le64(bytes + 8);
		name->size = k2p_read_le64(bytes + 16);
		name->offset = k2p_read_le64(bytes + 24);
	}
}

void k2p_akaros_seek(struct k2p_akaros *reader, u64 offset)
{
	reader->iterator = (struct iterator){.offset = offset, .has_info = reader->has_info};
}

const struct k2p_akaros_record *k2p_akaros_read_record(struct k2p_akaros *reader, u64 limit)
{
	const struct record *record = &reader->iterator.record;
	struct k2p_akaros_record *current = &reader->current;

	if (!advance_iterator(reader->dump, &reader->iterator, limit))
		return NULL;
	current->start = reader->iterator.offset;
	current->end = current->start + record->length;
	current->is_sample = record->type <= USER_STACK;
	if (current->is_sample)
		read_sample(reader, record, &current->sample);
	else
		read_sideband(*record, &current->metadata);
	return current;
}

u64 k2p_akaros_get_event_id(const struct k2p_akaros *reader, u32 number)
{
	return reader->infos[number];
}

bool k2p_akaros_has_events(const struct k2p_akaros *reader)
{
	return reader->info_count > 1 && !reader->one_event;
}

/* Counts the consecutive stack records that parse in one layout, in [offset, limit). */
static u32 score_layout(struct k2p_dump *dump, bool has_info, u64 offset, u64 limit)
{
	struct iterator iterator = {.offset = offset, .has_info = has_info};
	u32 score = 0;

	for (; score < MAX_SCORE && advance_iterator(dump, &iterator, limit);
	     offset = iterator.offset + iterator.record.length)
		score += iterator.record.type <= USER_STACK && iterator.offset == offset;
	return score;
}

static bool detect_layout(struct k2p_dump *dump, bool only_from_start, bool *has_info)
{
	u64 size = dump->input.size;
	size_t available;
	const u8 *start = k2p_input_peek(&dump->input, 0, LOOKAHEAD, &available);
	struct record record;
	bool from_start = parse_record(start, start + available, false, &record) ||
			  parse_record(start, start + available, true, &record);

	if (only_from_start && !from_start)
		return false;
	u64 limit = only_from_start ? k2p_min(size, PROBE_SIZE) : size;
	u32 score_without_info = 0, score_with_info = 0;

	for (u64 offset = 0;
	     offset < limit && k2p_max(score_with_info, score_without_info) < MAX_SCORE;
	     offset += PROBE_SIZE) {
		score_without_info +=
			score_layout(dump, false, offset, k2p_min(limit, offset + PROBE_SIZE));
		score_with_info +=
			score_layout(dump, true, offset, k2p_min(limit, offset + PROBE_SIZE));
	}
	*has_info = score_with_info > score_without_info;
	return k2p_max(score_with_info, score_without_info) >=
	       (from_start && !only_from_start ? 1 : 3);
}

struct k2p_akaros *k2p_open_akaros(struct k2p_dump *dump, bool only_from_start)
{
	bool has_info;

	if (dump->kind == K2P_IMAGE || !detect_layout(dump, only_from_start, &has_info))
		return NULL;
	struct k2p_akaros *reader = k2p_alloc_memory(dump->env, sizeof(*reader));

	reader->dump = dump;
	reader->has_info = has_info;
	reader->current.sample.period = reader->current.sample.segment_count = 1;
	k2p_akaros_seek(reader, 0);
	dump->kind = K2P_AKAROS;
	k2p_log_message(dump->env, KPROF2PERF_DEBUG, "the input is an Akaros dump with layout %s",
			has_info ? "B or C" : "A");
	return reader;
}
