/*
 * Separates the sessions of different boots that have the same id, as when a kernel starts at the
 * same tick each time. Only their contents distinguish them, so this runs only for an id whose
 * records the index pass saw twice.
 *
 * The blocks of the id are divided into segments at each offset where another dump might begin. A
 * segment belongs to the latest boot with which it is consistent, and otherwise begins a new boot.
 * A second copy or snapshot of a session is consistent with it, so it still counts once.
 */
#include "dedup.h"

enum {
	RECENT_BOOTS = 16
};

/* A value that is the same in all records of one session. */
struct invariant {
	struct key {
		u64 type;    /* of a record; 0 for a block of samples */
		u64 cpu, id; /* `id` is a block's `first`, or a sideband record's id */
	} key;
	u64 value; /* for a block, its base time */
	/* For a block. A later copy may be longer, but begins with the same records. */
	u64 offset;
	u32 size, checksum;
	struct k2p_interval samples;
};

struct boot {
	struct k2p_table invariants, cpus; /* the second has the sample numbers of each CPU */
};

/* From `offset` on, the blocks of the session id belong to `boot`. */
struct boundary {
	u64 offset;
	u32 boot;
};

struct k2p_boots {
	K2P_ARRAY(struct boundary) boundaries;
	K2P_ARRAY(struct boot) boots;

	/* The current segment. */
	u64 start;
	K2P_ARRAY(struct invariant) invariants;
	struct k2p_table cpus;
	bool ended;
	u64 header;	      /* the offset of a session record after the last samples, or 0 */
	size_t before_header; /* the number of invariants before that record */
};

static k2p_intervals *get_sample_numbers(struct k2p_env *env, struct k2p_table *cpus, u64 cpu)
{
	return k2p_table_get(env, cpus, &cpu, sizeof(cpu), sizeof(k2p_intervals));
}

static void free_sample_numbers(struct k2p_table *cpus)
{
	for (size_t i = 0; i < cpus->entries.count; i++) {
		const k2p_intervals *set = (const void *)cpus->entries.items[i]->value;

		k2p_free_memory(set->items);
	}
	k2p_table_clear(cpus);
}

static u32 checksum_records(struct k2p_dump *dump, u64 block_offset, u32 size)
{
	size_t available;

	return k2p_compute_crc32c(
		dump->env, &dump->crc,
		k2p_input_peek(&dump->input, block_offset + KPROF_HEADER_SIZE, size, &available),
		size);
}

static bool is_equal_invariant(struct k2p_dump *dump, const struct invariant *a,
			       const struct invariant *b)
{
	const struct invariant *shorter = a->size < b->size ? a : b, *longer = shorter == a ? b : a;

	return a->value == b->value &&
	       shorter->checksum ==
		       (a->size == b->size ? longer->checksum
					   : checksum_records(dump, longer->offset, shorter->size));
}

static bool has_conflict(struct k2p_dump *dump, struct boot *boot,
			 const struct invariant *invariant)
{
	const struct invariant *existing =
		k2p_table_find(&boot->invariants, &invariant->key, sizeof(invariant->key));

	if (existing)
		return !is_equal_invariant(dump, existing, invariant);
	/* The blocks of one session partition its samples in only one way. */
	return invariant->size &&
	       k2p_intervals_overlap(get_sample_numbers(dump->env, &boot->cpus, invariant->key.cpu),
				     invariant->samples.start, invariant->samples.end);
}

static void add_invariant(struct k2p_env *env, struct boot *boot, const struct invariant *invariant)
{
	struct invariant *existing = k2p_table_get(env, &boot->invariants, &invariant->key,
						   sizeof(invariant->key), sizeof(*invariant));

	if (invariant->size >= existing->size)
		*existing = *invariant;
	if (invariant->size)
		k2p_add_interval(env, get_sample_numbers(env, &boot->cpus, invariant->key.cpu),
				 invariant->samples.start, invariant->samples.end);
}

static bool is_consistent(struct k2p_dump *dump, struct k2p_boots *boots, size_t boot,
			  size_t invariant_count)
{
	for (size_t i = 0; i < invariant_count; i++)
		if (has_conflict(dump, &boots->boots.items[boot], &boots->invariants.items[i]))
			return false;
	return true;
}

/* Prefers the boot of the previous segment. Returns the number of boots if none is consistent. */
static size_t find_boot(struct k2p_dump *dump, struct k2p_boots *boots, size_t invariant_count)
{
	size_t count = boots->boots.count;

	if (count &&
	    is_consistent(dump, boots, boots->boundaries.items[boots->boundaries.count - 1].boot,
			  invariant_count))
		return boots->boundaries.items[boots->boundaries.count - 1].boot;
	for (size_t back = 1; back <= k2p_min(count, RECENT_BOOTS); back++)
		if (is_consistent(dump, boots, count - back, invariant_count))
			return count - back;
	return count;
}

/* Ends the segment after its first `invariant_count` invariants. The next begins at `offset`. */
static void end_segment(struct k2p_dump *dump, struct k2p_boots *boots, size_t invariant_count,
			u64 offset)
{
	size_t boot = find_boot(dump, boots, invariant_count);

	if (boot == boots->boots.count)
		(void)K2P_ARRAY_PUSH(dump->env, boots->boots);
	for (size_t i = 0; i < invariant_count; i++)
		add_invariant(dump->env, &boots->boots.items[boot], &boots->invariants.items[i]);
	*K2P_ARRAY_PUSH(dump->env, boots->boundaries) = (struct boundary){boots->start, boot};
	boots->invariants.count -= invariant_count;
	if (invariant_count)
		memmove(boots->invariants.items, boots->invariants.items + invariant_count,
			boots->invariants.count * sizeof(struct invariant));
	free_sample_numbers(&boots->cpus);
	boots->start = offset;
	boots->ended = false;
	boots->header = 0;
}

/* Sample numbers that restart at 0, or repeat within the segment, may be from another boot. */
static void scan_samples(struct k2p_dump *dump, struct k2p_boots *boots,
			 const struct k2p_block *block, u64 offset)
{
	u32 size = block->length - KPROF_HEADER_SIZE;
	const struct invariant invariant = {
		.key = {0, block->cpu, block->first},
		.value = block->time,
		.offset = offset,
		.size = size,
		.checksum = checksum_records(dump, offset, size),
		.samples = {block->first + block->skip, block->first + block->samples},
	};
	bool is_duplicate =
		k2p_intervals_overlap(get_sample_numbers(dump->env, &boots->cpus, block->cpu),
				      invariant.samples.start, invariant.samples.end);

	if (boots->header && (is_duplicate || !invariant.samples.start))
		end_segment(dump, boots, boots->before_header, boots->header);
	else if (is_duplicate)
		end_segment(dump, boots, boots->invariants.count, offset);
	boots->header = 0;
	*K2P_ARRAY_PUSH(dump->env, boots->invariants) = invariant;
	k2p_add_interval(dump->env, get_sample_numbers(dump->env, &boots->cpus, block->cpu),
			 invariant.samples.start, invariant.samples.end);
}

static void scan_record(struct k2p_env *env, struct k2p_boots *boots,
			const struct k2p_metadata *record, u64 offset,
			size_t invariants_before_block)
{
	struct invariant invariant = {.key.type = record->type};

	switch (record->type) {
	case KPROF_RECORD_SESSION:
		invariant.value = record->session.boot_id;
		if (boots->cpus.entries.count) {
			boots->header = offset;
			boots->before_header = invariants_before_block;
		}
		break;
	case KPROF_RECORD_TASK:
	case KPROF_RECORD_RENAME:
	case KPROF_RECORD_MAPPING:
	case KPROF_RECORD_EXIT:
		invariant.key.id = record->sideband.id;
		invariant.value = record->sideband.time ^ record->sideband.start ^
				  (u64)record->sideband.pid << 32;
		break;
	case KPROF_RECORD_END:
		boots->ended = true;
		invariant.value = record->end.time;
		if (record->end.flags & KPROF_END_RUNNING)
			return;
		break;
	default:
		return;
	}
	*K2P_ARRAY_PUSH(env, boots->invariants) = invariant;
}

static void scan_block(struct k2p_dump *dump, struct k2p_boots *boots,
		       struct k2p_block_reader *reader, u64 offset)
{
	enum k2p_decoded decoded;
	size_t available;

	if (boots->ended)
		end_segment(dump, boots, boots->invariants.count, offset);
	if (reader->block.samples > reader->block.skip)
		scan_samples(dump, boots, &reader->block, offset);
	size_t invariants_before = boots->invariants.count;

	/* Comparison with earlier blocks may have moved the input window. */
	reader->block.bytes =
		k2p_input_peek(&dump->input, offset, reader->block.length, &available);
	k2p_decoder_start(&reader->decoder, &reader->block);
	while (k2p_has_record(decoded = k2p_scan_record(&reader->decoder)))
		if (decoded == K2P_BLOCK_METADATA)
			scan_record(dump->env, boots, &reader->decoder.metadata, offset,
				    invariants_before);
}

bool k2p_separate_boots(struct k2p_profile *profile, struct k2p_block_reader *reader)
{
	struct k2p_dump *dump = profile->dump;
	struct k2p_table *ids = &profile->boots;
	bool has_collision = false;

	for (size_t i = 0; i < profile->sessions.entries.count; i++) {
		const struct k2p_session *session = k2p_get_nth_session(profile, i);

		if (session->stats.duplicates || session->has_conflict)
			k2p_table_get(dump->env, ids, &session->id, sizeof(session->id),
				      sizeof(struct k2p_boots));
	}
	for (u64 offset = 0;
	     ids->entries.count && k2p_find_block(dump, &offset, dump->input.size, &reader->block);
	     offset += reader->block.length) {
		struct k2p_boots *boots = k2p_table_find(ids, &reader->block.session, sizeof(u32));

		if (boots)
			scan_block(dump, boots, reader, offset);
	}
	for (size_t i = 0; i < ids->entries.count; i++) {
		struct k2p_boots *boots = (struct k2p_boots *)ids->entries.items[i]->value;

		end_segment(dump, boots, boots->invariants.count, dump->input.size);
		has_collision |= boots->boots.count > 1;
		for (size_t boot = 0; boot < boots->boots.count; boot++) {
			k2p_table_clear(&boots->boots.items[boot].invariants);
			free_sample_numbers(&boots->boots.items[boot].cpus);
		}
	}
	if (!has_collision || dump->kind == K2P_IMAGE)
		k2p_table_clear(ids);
	return has_collision;
}

u32 k2p_find_boot(const struct k2p_profile *profile, u32 id, u64 offset)
{
	const struct k2p_boots *boots = k2p_table_find(&profile->boots, &id, sizeof(id));
	size_t count = boots ? K2P_FIND_UPPER_BOUND(boots->boundaries, offset) : 0;

	return count ? boots->boundaries.items[count - 1].boot : 0;
}
