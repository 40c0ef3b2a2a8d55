/*
 * Sorts the sideband records of a session, groups them by process image, and indexes them by task,
 * for the lookups of address_space.c.
 */
#include "model.h"

#include <stdlib.h>

enum {
	MAX_BACKDATED = 256
};

static int compare_sideband(const void *left, const void *right)
{
	const struct k2p_sideband *a = left, *b = right;

	if (a->pid != b->pid)
		return k2p_compare_u64(a->pid, b->pid);
	if (a->time != b->time)
		return k2p_compare_u64(a->time, b->time);
	if (a->id != b->id)
		return k2p_compare_u64(a->id, b->id);
	return a->kind != b->kind ? k2p_compare_u64(a->kind, b->kind)
				  : k2p_compare_u64(a->start, b->start);
}

static void group_by_image(struct k2p_env *env, struct k2p_session *session)
{
	struct k2p_sideband *records = session->sideband.items;
	struct k2p_process_image *image = NULL;

	qsort(records, session->sideband.count, sizeof(*records), compare_sideband);
	session->images.count = 0;
	for (struct k2p_sideband *record = records; record < records + session->sideband.count;
	     record++) {
		if (!image || record->pid != record[-1].pid ||
		    record->kind == K2P_SIDEBAND_PROCESS) {
			image = K2P_ARRAY_PUSH(env, session->images);
			image->records = record;
		}
		image->count++;
		image->mapped |= record->kind == K2P_SIDEBAND_MAPPING;
	}
}

static void synthesize_mappings(struct k2p_dso_table *dso_table, struct k2p_session *session)
{
	size_t recorded = session->sideband.count, first = 0;

	/* Adding a record may move the others, so they are accessed by index. */
	for (size_t i = 0; i < session->images.count; first += session->images.items[i++].count) {
		const struct k2p_sideband record = session->sideband.items[first];

		if (k2p_is_process_record(&record) && !record.kernel_thread &&
		    !session->images.items[i].mapped &&
		    !dso_table->resolver->synthesize_mappings(dso_table->resolver, session,
							      &record))
			session->sideband.items[first].lacks_load_address = true;
	}
	if (session->sideband.count > recorded)
		group_by_image(dso_table->env, session);
}

/* The profiler numbers its sideband records from 1. Returns the first id that the input lacks. */
static u64 find_first_missing_id(struct k2p_env *env, const struct k2p_session *session)
{
	size_t count = session->sideband.count, id = 1;
	bool *present = k2p_alloc_memory(env, count + 2);

	for (size_t i = 0; i < count; i++)
		if (session->sideband.items[i].id <= count)
			present[session->sideband.items[i].id] = true;
	while (present[id])
		id++;
	k2p_free_memory(present);
	return id;
}

static bool is_overlapping(const struct k2p_sideband *a, const struct k2p_sideband *b)
{
	return a->start < b->start + b->size && b->start < a->start + a->size;
}

/* Makes the first record of `image`, and the mappings that follow it, valid from time 0. */
static void backdate_records(const struct k2p_process_image *image)
{
	struct k2p_sideband *records = image->records;

	for (size_t i = 0; i < k2p_min(image->count, MAX_BACKDATED); i++) {
		if (i ? records[i].kind != K2P_SIDEBAND_MAPPING
		      : records[i].kind == K2P_SIDEBAND_EXIT ||
				    records[i].kind == K2P_SIDEBAND_RENAME)
			break;
		for (size_t earlier = 0; earlier < i; earlier++)
			if (is_overlapping(&records[earlier], &records[i]))
				return;
		records[i].time = 0;
	}
}

/* Returns the DSO whose basename is the process name, or else the first. */
static struct k2p_dso *find_program(const struct k2p_process_image *image)
{
	const char *name = image->records->text ? k2p_get_basename(image->records->text) : "";
	struct k2p_dso *first = NULL;

	for (u32 i = 0; i < image->count; i++) {
		struct k2p_dso *dso = image->records[i].dso;

		if (dso && !strcmp(k2p_get_basename(dso->path), name))
			return dso;
		first = first ? first : dso;
	}
	return first;
}

/* An image that follows another of its pid, with no exit between them, began with an exec. */
static void link_exec_image(struct k2p_process_image *image,
			    const struct k2p_process_image *previous)
{
	struct k2p_interval used = previous->inherited;

	for (const struct k2p_sideband *record = previous->records; record < image->records;
	     record++) {
		if (record->kind == K2P_SIDEBAND_EXIT && record->tid == record->pid)
			return;
		if (!record->dso)
			continue;
		used.start = used.end ? k2p_min(used.start, record->start) : record->start;
		used.end = k2p_max(used.end, record->start + record->size);
	}
	image->first_image = previous->first_image;
	image->inherited = used;
}

static int compare_task_entries(const void *left, const void *right)
{
	const struct k2p_task_entry *a = left, *b = right;

	return a->task != b->task ? k2p_compare_u64(a->task, b->task)
				  : k2p_compare_u64(a->record, b->record);
}

static void index_tasks(struct k2p_env *env, struct k2p_session *session,
			struct k2p_process_image *image)
{
	const struct k2p_sideband *records = image->records;

	image->first_task_entry = session->task_index.count;
	for (u32 i = 0; i < image->count; i++) {
		bool is_process =
			records[i].tid == records[i].pid && records[i].kind != K2P_SIDEBAND_RENAME;

		if (records[i].kind != K2P_SIDEBAND_MAPPING)
			*K2P_ARRAY_PUSH(env, session->task_index) = (struct k2p_task_entry){
				k2p_make_task_key(is_process, records[i].tid), i, 0};
	}
	image->task_entry_count = session->task_index.count - image->first_task_entry;
	if (!image->task_entry_count)
		return;
	struct k2p_task_entry *entries = session->task_index.items + image->first_task_entry;

	qsort(entries, image->task_entry_count, sizeof(*entries), compare_task_entries);
	for (u32 i = 0; i < image->task_entry_count; i++) {
		bool continues = i && entries[i].task == entries[i - 1].task;

		entries[i].named_record = continues && !records[entries[i].record].text
						  ? entries[i - 1].named_record
						  : entries[i].record;
	}
}

void k2p_index_sideband(struct k2p_dso_table *dso_table, struct k2p_session *session)
{
	k2p_table_clear(&session->sideband_ids);
	if (!session->sideband.count)
		return;
	u64 missing = session->end.names_lost ? 0 : find_first_missing_id(dso_table->env, session);

	group_by_image(dso_table->env, session);
	if (dso_table->resolver)
		synthesize_mappings(dso_table, session);
	for (size_t i = 0; i < session->sideband.count; i++)
		session->sideband.items[i].time =
			k2p_convert_ticks(session, session->sideband.items[i].time);
	for (size_t i = 0; i < session->images.count; i++) {
		struct k2p_process_image *image = &session->images.items[i];

		image->first_image = image;
		image->program = find_program(image);
		/*
		 * The records of a task that predates the session may follow its first samples. But
		 * if an older record is missing, those samples may be from an earlier task with
		 * this pid.
		 */
		if (i && image[-1].records->pid == image->records->pid)
			link_exec_image(image, image - 1);
		else if (image->records->id < missing)
			backdate_records(image);
		index_tasks(dso_table->env, session, image);
		*K2P_ARRAY_PUSH(dso_table->env, session->image_starts) =
			(struct k2p_image_start){image->records->time, image->records->pid};
	}
}
