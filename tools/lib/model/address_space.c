/* Looks up sideband records by time, so samples may be in any order. The caller caches results. */
#include "model.h"

/* Builds the mapping tree of a process image and resolves its files, on first use. */
static void resolve_mappings(const struct k2p_dso_table *dso_table,
			     const struct k2p_session *session, const struct k2p_maps *maps)
{
	struct k2p_process_image *image = maps->image;

	if (!maps->count || !image->mapped)
		return;
	if (!image->mapping_tree)
		image->mapping_tree = k2p_build_mapping_tree(dso_table->env, image);
	for (; dso_table->resolver && image->resolved_count < maps->count; image->resolved_count++)
		if (image->records[image->resolved_count].dso)
			dso_table->resolver->resolve_mapping(
				dso_table->resolver, session,
				&image->records[image->resolved_count]);
}

/* Counts the records of `image` up to `time`. */
static u32 count_records_until(const struct k2p_process_image *image, u64 time)
{
	u32 low = 0, high = image->count;

	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (image->records[middle].time <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Finds the process image of `pid` at `time`, and the time range in which it is unchanged. */
static void find_maps(const struct k2p_session *session, struct k2p_maps *maps, u32 pid, u64 time)
{
	const struct k2p_image_start *starts = session->image_starts.items;
	size_t low = 0, high = session->image_starts.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (starts[middle].pid < pid ||
		    (starts[middle].pid == pid && starts[middle].time <= time))
			low = middle + 1;
		else
			high = middle;
	}
	*maps = (struct k2p_maps){.until = K2P_U64_MAX};
	if (low < session->image_starts.count && starts[low].pid == pid)
		maps->until = starts[low].time;
	if (!low || starts[low - 1].pid != pid)
		return;
	maps->image = &session->images.items[low - 1];
	maps->count = k2p_max(count_records_until(maps->image, time), 1);
	maps->from = maps->image->records[maps->count - 1].time;
	if (maps->count < maps->image->count)
		maps->until = maps->image->records[maps->count].time;
}

void k2p_find_modules(const struct k2p_dso_table *dso_table, struct k2p_session *session,
		      struct k2p_maps *modules, u64 time)
{
	find_maps(session, modules, KPROF_KERNEL_PID, time);
	modules->session = session;
	resolve_mappings(dso_table, session, modules);
}

/* The records of one process or thread, up to the time of an address space. */
struct task_records {
	const struct k2p_sideband *latest,
		*naming;		 /* the latest record, and the latest with a name */
	const struct k2p_sideband *next; /* the first later record */
};

static struct task_records find_task_records(const struct k2p_session *session,
					     const struct k2p_maps *maps, bool is_process, u32 tid)
{
	struct task_records task_records = {0};

	if (!maps->count || !maps->image->task_entry_count)
		return task_records;
	const struct k2p_task_entry *entries =
		session->task_index.items + maps->image->first_task_entry;
	const struct k2p_sideband *records = maps->image->records;
	size_t low = 0, high = maps->image->task_entry_count;
	u64 task = k2p_make_task_key(is_process, tid);

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (entries[middle].task < task ||
		    (entries[middle].task == task && entries[middle].record < maps->count))
			low = middle + 1;
		else
			high = middle;
	}
	if (low < maps->image->task_entry_count && entries[low].task == task)
		task_records.next = &records[entries[low].record];
	if (low && entries[low - 1].task == task) {
		task_records.latest = &records[entries[low - 1].record];
		if (records[entries[low - 1].named_record].text)
			task_records.naming = &records[entries[low - 1].named_record];
	}
	return task_records;
}

/* Returns the exit record of the thread or its process, unless the thread has a later record. */
static const struct k2p_sideband *find_exit(const struct task_records *process,
					    const struct task_records *thread)
{
	const struct k2p_sideband *last =
		process->latest && process->latest->kind == K2P_SIDEBAND_EXIT ? process->latest
									      : NULL;

	if (thread->latest && (!last || thread->latest > last))
		last = thread->latest;
	return last && last->kind == K2P_SIDEBAND_EXIT ? last : NULL;
}

static const char *format_task_name(struct k2p_dso_table *dso_table, u32 number)
{
	char text[sizeof("task-4294967295")];
	size_t size = snprintf(text, sizeof(text), "task-%llu", (u64)number);

	return k2p_intern_string(dso_table, (struct k2p_string){(const u8 *)text, size});
}

static bool has_text(const struct k2p_sideband *record)
{
	return record && record->text && *record->text;
}

static void set_task_names(struct k2p_dso_table *dso_table, const struct k2p_session *session,
			   struct k2p_task *task, const struct k2p_sideband *process,
			   const struct k2p_sideband *thread)
{
	bool use_numbers = !session->task_index.count; /* the kernel emitted no task records */

	task->named = has_text(process);
	if (task->named)
		task->process = process->kernel_thread || !task->pid
					? process->text
					: k2p_get_basename(process->text);
	else if (task->pid)
		task->process = use_numbers ? format_task_name(dso_table, task->pid) : "[unknown]";
	else
		task->process = *session->kernel_name ? session->kernel_name : "kernel";
	task->thread = has_text(thread) ? thread->text : task->process;
	if (use_numbers && task->tid && task->tid != task->pid)
		task->thread = format_task_name(dso_table, task->tid);
	task->idle = task->named && !task->pid;
}

void k2p_find_task(struct k2p_dso_table *dso_table, const struct k2p_session *session,
		   struct k2p_task *task, const struct k2p_sample_record *record, u64 time)
{
	*task = (struct k2p_task){
		.pid = record->pid, .tid = record->tid, .written_time = K2P_U64_MAX};
	find_maps(session, &task->maps, task->pid, time);
	struct task_records process = find_task_records(session, &task->maps, true, task->pid);
	const struct task_records thread =
		find_task_records(session, &task->maps, false, task->tid);
	const struct k2p_sideband *exit = find_exit(&process, &thread);

	task->exit_time = exit ? exit->time : K2P_U64_MAX;
	task->is_pid_reused = k2p_is_pid_reused(task, record, time);
	if (exit && task->is_pid_reused && exit->tid == task->pid) {
		task->maps.count = 0;
		task->maps.image = NULL;
		process = (struct task_records){0};
	}
	resolve_mappings(dso_table, session, &task->maps);
	set_task_names(dso_table, session, task, process.naming ? process.naming : process.next,
		       task->is_pid_reused ? NULL : thread.naming);
}

/*
 * Returns true if [start, start + size) contains `address`. Narrows `bounds` to addresses with the
 * same result.
 */
static bool narrow_bounds(struct k2p_interval *bounds, u64 address, u64 start, u64 size)
{
	u64 end = k2p_add_saturating(start, size);

	if (address < start) {
		bounds->end = k2p_min(bounds->end, start);
		return false;
	}
	if (address >= end) {
		bounds->start = k2p_max(bounds->start, end);
		return false;
	}
	*bounds = (struct k2p_interval){k2p_max(bounds->start, start), k2p_min(bounds->end, end)};
	return true;
}

/* Each section of a relocatable file has its own bias. Returns the one at `address`, or NULL. */
static const struct k2p_segment *find_section(const struct k2p_sideband *mapping, u64 address,
					      struct k2p_interval *bounds)
{
	const struct k2p_segment *sections = mapping->dso->segments;
	u64 offset = address - mapping->start + mapping->offset;
	size_t low = 0, high = mapping->dso->segment_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (sections[middle].offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	const struct k2p_segment *section = low ? &sections[low - 1] : NULL;

	if (!section || offset - section->offset >= section->size) {
		narrow_bounds(bounds, address, address, 1);
		return NULL;
	}
	u64 section_offset = k2p_min(offset - section->offset, address);

	narrow_bounds(bounds, address, address - section_offset,
		      section_offset + section->offset + section->size - offset);
	return section;
}

static struct k2p_range make_range(struct k2p_sideband *mapping, u64 address,
				   struct k2p_interval bounds)
{
	struct k2p_range range = {0};

	if (mapping && mapping->dso) {
		range.mapping = mapping;
		range.bias = mapping->bias;
		range.elf = mapping->covers_no_code ? NULL : mapping->dso->elf;
	}
	if (range.elf && mapping->dso->relocatable) {
		const struct k2p_segment *section = find_section(mapping, address, &bounds);

		if (section)
			range.bias = mapping->start - mapping->offset + section->offset -
				     section->address;
		else
			range.elf = NULL;
	}
	range.start = bounds.start;
	range.size = bounds.end - bounds.start;
	return range;
}

/* Returns the mapping that is known to be kernel text at `address`, or NULL. */
static struct k2p_sideband *find_kernel_code(struct k2p_session *session, u64 address,
					     struct k2p_interval *bounds)
{
	struct k2p_sideband *kernel = &session->kernel;
	const struct k2p_dso *dso = kernel->dso;

	for (size_t i = 0; dso->elf && i < session->relocated_code.count; i++) {
		struct k2p_sideband *moved = &session->relocated_code.items[i];

		if (narrow_bounds(bounds, address, moved->start, moved->size))
			return moved;
	}
	for (size_t i = 0; i < dso->segment_count; i++)
		if (narrow_bounds(bounds, address, dso->segments[i].address + kernel->bias,
				  dso->segments[i].size))
			return kernel;
	if (!dso->elf && session->info.kernel_size &&
	    narrow_bounds(bounds, address, kernel->start, kernel->size))
		return kernel;
	return NULL;
}

/*
 * In a unikernel, kernel mode also runs application code. The result is valid for one process only,
 * so it is not cached in the kernel's `recent`.
 */
static const struct k2p_range *find_process_range(struct k2p_maps *maps, u64 address,
						  struct k2p_interval bounds)
{
	struct k2p_sideband *kernel = &maps->session->kernel;
	const struct k2p_range *process_range = k2p_lookup_range(maps->process, address);

	narrow_bounds(&bounds, address, process_range->start, process_range->size);
	if (process_range->mapping &&
	    maps->session->info.relocation_address - process_range->start - 1 >=
		    process_range->size - 1) {
		maps->process_range = make_range(process_range->mapping, address, bounds);
	} else {
		bool inside = narrow_bounds(&bounds, address, kernel->start, kernel->size);

		maps->process_range = make_range(inside ? kernel : NULL, address, bounds);
	}
	return &maps->process_range;
}

const struct k2p_range *k2p_find_range(struct k2p_maps *maps, u64 address)
{
	struct k2p_interval bounds = {0, K2P_U64_MAX};
	struct k2p_sideband *mapping = NULL;

	if (maps->count && maps->image->mapped)
		mapping = k2p_find_mapping(maps->image, maps->count, address, &bounds);
	if (maps->session && !mapping)
		mapping = find_kernel_code(maps->session, address, &bounds);
	if (maps->session && !mapping)
		return find_process_range(maps, address, bounds);
	struct k2p_range *range = &maps->recent[maps->oldest++ % K2P_ARRAY_SIZE(maps->recent)];

	*range = make_range(mapping, address, bounds);
	return range;
}
