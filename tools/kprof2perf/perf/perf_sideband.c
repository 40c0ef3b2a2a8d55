/*
 * Synthesizes the COMM, FORK and MMAP2 records of a task at its first sample, so that tasks without
 * samples have none. perf sorts records by time; these carry the time from which they apply.
 */
#include "perf_writer.h"

enum {
	PROTECT_READ = 1,
	PROTECT_EXECUTE = 4,
	MAP_PRIVATE_FLAG = 2,
	MAX_COMM = 255
};

/* The state of a thread as of its last synthesized record. */
struct thread {
	const struct k2p_process_image *image;
	const char *name;
	u32 pid;
	u64 from;
};

static void close_record_at(struct k2p_perf *perf, u32 pid, u32 tid, u64 time)
{
	perf->max_time = k2p_max(perf->max_time, time);
	k2p_perf_put_u32(perf, pid);
	k2p_perf_put_u32(perf, tid);
	k2p_perf_put_u64(perf, time);
	k2p_perf_put_u64(perf, 0); /* the CPU */
	k2p_perf_put_u64(perf, k2p_perf_get_event_id(perf->profile->selected_events.items[0]));
	k2p_perf_close_record(perf);
}

void k2p_perf_close_timed_record(struct k2p_perf *perf, u32 pid, u32 tid, u64 time)
{
	close_record_at(perf, pid, tid, k2p_max(time, perf->min_time));
}

/* perf keeps one DSO per path. Later builds get "/./" in their paths, and keep their file name. */
static void choose_path(struct k2p_perf *perf, struct k2p_dso *object)
{
	const char *path = object->host_path ? object->host_path : object->path;
	bool has_fixed_path = object == perf->profile->label_dso ||
			      object == perf->profile->dso_table.kernel ||
			      object == perf->profile->dso_table.markers[0] ||
			      object == perf->profile->dso_table.markers[1] ||
			      object == perf->profile->dso_table.markers[2];

	if (!has_fixed_path && path[0] != '/')
		path = k2p_format_string(perf->env, "/%s", path);
	/* perf treats these as JIT code, with symbols in the host's /tmp. */
	if (!strncmp(path, "//", 2) || !strncmp(path, "/tmp/perf-", 10))
		path = k2p_format_string(perf->env, "/.%s", path);
	/* perf identifies a module by its suffix and its file name only. */
	if (!has_fixed_path && object->in_kernel &&
	    strcmp(path + k2p_max(strlen(path), 3) - 3, ".ko") != 0)
		path = k2p_format_string(perf->env, "%s.ko", path);
	const char *key = object->in_kernel ? k2p_get_basename(path) : path;
	u32 *use_count =
		k2p_table_get(perf->env, &perf->paths, key, strlen(key), sizeof(*use_count));

	if (*use_count && (object->in_kernel || *use_count > 64)) {
		path = k2p_format_string(perf->env, "%.*s%u-%s",
					 (int)(k2p_get_basename(path) - path), path, *use_count + 1,
					 k2p_get_basename(path));
	} else {
		for (u32 i = 0; i < *use_count; i++)
			path = k2p_format_string(perf->env, "/.%s", path);
	}
	++*use_count;
	object->perf_path = path;
	if (!perf->seekable)
		k2p_perf_write_build_id(perf, object);
}

void k2p_perf_register_object(struct k2p_perf *perf, struct k2p_dso *object)
{
	if (object->perf_path)
		return;
	if (perf->provider)
		perf->provider->generate_cached_symbols(perf->provider, object);
	choose_path(perf, object);
}

void k2p_perf_write_mapping(struct k2p_perf *perf, const struct k2p_sideband *mapping,
			    const char *suffix)
{
	struct k2p_dso *object = mapping->dso;
	u8 identity[4 + K2P_BUILD_ID_SIZE] = {0};

	if (object)
		k2p_perf_register_object(perf, object);
	bool has_id = object && object->id.size;

	if (has_id) {
		identity[0] = object->id.size;
		memcpy(identity + 4, object->id.bytes, K2P_BUILD_ID_SIZE);
	}
	k2p_perf_open_record(perf, PERF_RECORD_MMAP2,
			     (object && object->in_kernel ? PERF_MISC_KERNEL : PERF_MISC_USER) |
				     (has_id ? PERF_MISC_MMAP_BUILD_ID : 0));
	k2p_perf_put_u32(perf, mapping->pid);
	k2p_perf_put_u32(perf, mapping->pid == KPROF_KERNEL_PID ? 0 : mapping->pid);
	k2p_perf_put_u64(perf, mapping->start);
	k2p_perf_put_u64(perf, mapping->size);
	k2p_perf_put_u64(perf, mapping->offset);
	k2p_perf_put_bytes(perf, identity, sizeof(identity));
	/* If it were executable, perf would look for an anonymous range's symbols in /tmp. */
	k2p_perf_put_u32(perf, object ? PROTECT_READ | PROTECT_EXECUTE : PROTECT_READ);
	k2p_perf_put_u32(perf, MAP_PRIVATE_FLAG);
	if (object)
		k2p_perf_put_bytes(perf, object->perf_path, strlen(object->perf_path));
	k2p_perf_put_text(perf, object ? suffix : "//anon");
	k2p_perf_close_timed_record(perf, mapping->pid, mapping->pid, mapping->time);
}

static void write_task(struct k2p_perf *perf, u32 type, u32 pid, u32 tid, u32 parent, u64 time)
{
	k2p_perf_open_record(perf, type, PERF_MISC_USER | PERF_MISC_FORK_EXEC);
	k2p_perf_put_u32(perf, pid);
	k2p_perf_put_u32(perf, parent);
	k2p_perf_put_u32(perf, tid);
	k2p_perf_put_u32(perf, parent);
	k2p_perf_put_u64(perf, time);
	close_record_at(perf, pid, tid, time);
}

static void write_comm(struct k2p_perf *perf, u32 pid, u32 tid, const char *name, u64 time,
		       bool exec)
{
	k2p_perf_open_record(perf, PERF_RECORD_COMM, PERF_MISC_USER | exec * PERF_MISC_COMM_EXEC);
	k2p_perf_put_u32(perf, pid);
	k2p_perf_put_u32(perf, tid);
	k2p_perf_put_bytes(perf, name, k2p_min(strlen(name), MAX_COMM));
	k2p_perf_put_text(perf, "");
	k2p_perf_close_timed_record(perf, pid, tid, time);
}

/* A FORK record makes perf discard the thread with that id. The process has no mappings. */
static void start_process(struct k2p_perf *perf, u32 pid, u32 parent, u64 time)
{
	/* Hotspot drops the mappings that have the same time as their process's fork. */
	u64 before = k2p_max(k2p_max(time, perf->min_time), 1) - 1;
	bool *used = k2p_table_get(perf->env, &perf->pids, &pid, sizeof(pid), sizeof(*used));

	/* Without an EXIT record, Hotspot would keep the symbols of the pid's previous process. */
	if (pid && *used)
		write_task(perf, PERF_RECORD_EXIT, pid, pid, 0, before);
	if (pid)
		write_task(perf, PERF_RECORD_FORK, pid, pid, parent == pid ? 0 : parent, before);
	*used = true;
}

static void map_markers(struct k2p_perf *perf, u32 pid, u64 time)
{
	for (unsigned marker = 0; marker < K2P_MARKERS; marker++) {
		const struct k2p_sideband mapping = {
			.pid = pid,
			.time = time,
			.start = K2P_GET_MARKER_START(marker),
			.size = K2P_MARKER_SIZE,
			.dso = perf->profile->dso_table.markers[marker],
		};

		if (mapping.dso)
			k2p_perf_write_mapping(perf, &mapping, "");
	}
	if (perf->has_labels) {
		const struct k2p_sideband mapping = {
			.pid = pid,
			.time = time,
			.start = K2P_LABEL_BASE,
			.size = K2P_GET_LABEL_OFFSET(perf->profile->labels.entries.count),
			.dso = perf->profile->label_dso,
		};

		k2p_perf_write_mapping(perf, &mapping, "");
	}
}

static struct thread *find_thread(struct k2p_perf *perf, u32 pid, u32 tid)
{
	u32 key[] = {tid, pid == tid};

	return k2p_table_get(perf->env, &perf->threads, key, sizeof(key), sizeof(struct thread));
}

/* perf keeps the process across an exec, so that it is listed under the program that it ran. */
static void start_image(struct k2p_perf *perf, const struct k2p_task *task)
{
	struct k2p_process_image *image = task->maps.image, *first_image = image->first_image;
	u64 time = image->records->time;
	/* perf also keeps the mappings of earlier images, until a new mapping overlaps them. */
	const struct k2p_sideband anonymous_mapping = {.pid = task->pid,
						       .time = time,
						       .start = image->inherited.start,
						       .size = image->inherited.end -
							       image->inherited.start};

	if (!first_image->forked)
		start_process(perf, task->pid, first_image->records->parent,
			      first_image->records->time);
	write_comm(perf, task->pid, task->pid, task->process, time, image != first_image);
	if (anonymous_mapping.size)
		k2p_perf_write_mapping(perf, &anonymous_mapping, "");
	map_markers(perf, task->pid, time);
	first_image->forked = true;
	*find_thread(perf, task->pid, task->pid) =
		(struct thread){image, task->process, task->pid, time};
}

static void synthesize_image(struct k2p_perf *perf, const struct k2p_task *task)
{
	struct k2p_process_image *image = task->maps.image;

	if (!image->written_count)
		start_image(perf, task);
	for (; image->written_count < task->maps.count; image->written_count++) {
		struct k2p_sideband *name = &image->records[image->written_count];

		if (name->kind == K2P_SIDEBAND_MAPPING && name->size)
			k2p_perf_write_mapping(perf, name, "");
	}
}

/* A process without sideband records has no mappings, even if its pid was used before. */
static void synthesize_unnamed_process(struct k2p_perf *perf, const struct k2p_task *task)
{
	struct thread *leader = find_thread(perf, task->pid, task->pid);
	u64 from = task->is_pid_reused ? task->exit_time + 1 : 0;

	if (leader->name && !leader->image && leader->from == from)
		return;
	start_process(perf, task->pid, 0, from);
	write_comm(perf, task->pid, task->pid, task->process, from, false);
	map_markers(perf, task->pid, from);
	*leader = (struct thread){NULL, task->process, task->pid, from};
}

void k2p_perf_synthesize_task(struct k2p_perf *perf, struct k2p_task *task, u64 time)
{
	const struct k2p_process_image *image = task->maps.image;

	if (task->pid == KPROF_KERNEL_PID) {
		task->written_time = 0;
		return;
	}
	if (image)
		synthesize_image(perf, task);
	else
		synthesize_unnamed_process(perf, task);

	struct thread *thread_state = find_thread(perf, task->pid, task->tid);
	bool is_leader = task->pid == task->tid;
	u64 from = is_leader ? task->maps.from : time;
	bool is_current = thread_state->name && thread_state->image == image &&
			  thread_state->pid == task->pid && thread_state->from <= time;

	if (!is_current && !is_leader)
		write_task(perf, PERF_RECORD_FORK, task->pid, task->tid, task->pid,
			   k2p_max(from, perf->min_time));
	if (!is_current || thread_state->name != task->thread) {
		write_comm(perf, task->pid, task->tid, task->thread, from, false);
		*thread_state = (struct thread){image, task->thread, task->pid, from};
	}
	task->written_time = thread_state->from;
}
