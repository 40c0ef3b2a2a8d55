/*
 * The processes, threads and mappings of a session, and their DSOs. Sideband records are added in
 * any order, indexed once, and then looked up by time, so samples may also be in any order.
 */
#ifndef K2P_SIDEBAND_H
#define K2P_SIDEBAND_H

#include "../dump/records.h"

enum {
	K2P_MAX_SIDEBAND_RECORDS = 4000000,
	K2P_MAX_TEXT = 4095,
};

/* A marker is a pseudo-frame that replaces missing frames. It belongs to a synthetic DSO. */
enum k2p_marker {
	K2P_TRUNCATED,
	K2P_INCOMPLETE,
	K2P_MISSED_TICKS, /* always innermost; its DSO is NULL if the profile has none */
	K2P_MARKERS,
	K2P_NO_MARKER = K2P_MARKERS,
};

#define K2P_INCOMPLETE_NAME "[incomplete]"

/* Executable bytes of a file. */
struct k2p_segment {
	u64 address, size, offset;
};

/* A file that the target ran: its kernel, a module or a program. */
struct k2p_dso {
	const char *path;
	struct k2p_build_id recorded_id; /* by the profiler; may be empty */
	struct k2p_build_id id;		 /* written to the outputs; synthetic if none is recorded */
	bool in_kernel;

	/* Set by the DSO resolver, if there is one. */
	struct k2p_elf *found;			/* the matching file on the host */
	struct k2p_elf *elf;			/* the same, once its symbols are loaded */
	const char *rejection_reason;		/* why a candidate file was rejected */
	const char *reference;			/* the symbol by which perf relocates the kernel */
	u64 reference_address, reference_value; /* its run-time and link-time addresses */
	const struct k2p_segment *segments;	/* of a relocatable file: its sections, by offset */
	size_t segment_count;
	bool relocatable, is_searched, reported;
	bool is_user_specified; /* --map specified its file */

	/* State of the output writers. */
	const char *perf_path;	       /* unique among DSOs */
	const char *host_path;	       /* set if perf reads this file instead of its cache */
	struct k2p_interval perf_code; /* the link-time addresses that perf maps for kernel mode */
	u64 perf_bias;		       /* perf's addresses minus those */
	u64 samples;		       /* of the processes that run this program */
};

enum k2p_sideband_kind {
	K2P_SIDEBAND_PROCESS, /* a process image begins, with no mappings */
	K2P_SIDEBAND_THREAD,
	K2P_SIDEBAND_RENAME, /* of the main thread */
	K2P_SIDEBAND_MAPPING,
	K2P_SIDEBAND_EXIT,
};

/* One record of a task, a mapping or an exit. */
struct k2p_sideband {
	u64 id, time; /* ticks, or nanoseconds after k2p_index_sideband() */
	u32 pid, tid, parent;
	enum k2p_sideband_kind kind;
	bool kernel_thread;
	bool lacks_load_address; /* a position-independent process with no mapping record */
	bool covers_no_code;	 /* the mapping covers none of its file's code */
	const char *text;

	/* For a mapping. */
	u64 start, size, offset;
	struct k2p_dso *dso; /* NULL for an anonymous mapping */
	u64 bias;	     /* run-time minus link-time addresses */
	u64 perf_shift;	     /* with no ELF file, the displacement at which perf sees it */
};

static inline bool k2p_is_process_record(const struct k2p_sideband *sideband)
{
	return sideband->text && sideband->tid == sideband->pid &&
	       sideband->kind != K2P_SIDEBAND_RENAME;
}

/* The records of one pid, from a fork or exec to the next. */
struct k2p_process_image {
	struct k2p_sideband *records;
	u32 count;
	u32 first_task_entry, task_entry_count;
	u32 resolved_count;		       /* the number of records whose files are resolved */
	u32 written_count;		       /* the number of records written to perf */
	bool mapped;			       /* it has a mapping */
	bool forked;			       /* the FORK record of its process has been written */
	struct k2p_process_image *first_image; /* the first image of the process */
	struct k2p_interval inherited; /* bounds the mappings of the process's earlier images */
	struct k2p_dso *program;       /* may be NULL */
	struct k2p_mapping_tree *mapping_tree; /* NULL until a sample needs it */
};

/* The start of a process image. These are in a separate array, for a cache-friendly search. */
struct k2p_image_start {
	u64 time;
	u32 pid;
};

/* An entry of the task index. The u32 members index the records of its process image. */
struct k2p_task_entry {
	u64 task;
	u32 record;
	u32 named_record; /* the task's latest record with a name, if it has one */
};

static inline u64 k2p_make_task_key(bool is_process, u32 tid)
{
	return (u64)is_process << 32 | tid;
}

/* Addresses that belong to one mapping, or to none. */
struct k2p_range {
	u64 start, size, bias;
	struct k2p_elf *elf;	      /* NULL unless the code's file is known */
	struct k2p_sideband *mapping; /* NULL if no file is mapped */
};

/* The mappings of a process, or the kernel's modules, which are constant in [from, until). */
struct k2p_maps {
	u64 from, until;
	struct k2p_process_image *image;
	u32 count; /* the image's records up to this time; 0 with no image */
	unsigned oldest;
	struct k2p_range recent[4];

	/* Kernel only. Outside kernel code, the mappings of the sampled process apply. */
	struct k2p_session *session;
	struct k2p_maps *process;
	struct k2p_range process_range;
};

static inline bool k2p_is_valid_at(const struct k2p_maps *maps, u64 time)
{
	return time >= maps->from && time < maps->until;
}

struct k2p_task {
	struct k2p_maps maps;
	u32 pid, tid;
	const char *process, *thread;
	u64 exit_time; /* K2P_U64_MAX unless it has exited by this time */
	bool named;    /* a record names the process */
	bool idle;
	bool is_pid_reused; /* see k2p_is_pid_reused() */
	u64 written_time;   /* the time from which perf has these records, or K2P_U64_MAX */
};

struct k2p_session;

/* Resolves the target's files to host files. A conversion on the target has no resolver. */
struct k2p_dso_resolver {
	/*
	 * Adds the mappings of a process that has a name but no mapping records. Returns false if
	 * its file is position-independent, so that its load address is unknown.
	 */
	bool (*synthesize_mappings)(struct k2p_dso_resolver *resolver, struct k2p_session *session,
				    const struct k2p_sideband *process);
	/* Finds a mapping's file, and its bias. */
	void (*resolve_mapping)(struct k2p_dso_resolver *resolver,
				const struct k2p_session *session, struct k2p_sideband *mapping);
};

/* The interned strings and DSOs, which all sessions share. */
struct k2p_dso_table {
	struct k2p_env *env;
	const char *input_name;
	struct k2p_dso_resolver *resolver; /* may be NULL */
	struct k2p_table strings, dsos;
	size_t sideband_count;
	struct k2p_dso *kernel, *markers[K2P_MARKERS];
};

/*
 * After its exit record a task still runs in kernel mode, but not in user mode. A later user-mode
 * sample is therefore from a task that reuses the id, and whose records are lost.
 */
static inline bool k2p_is_pid_reused(const struct k2p_task *task,
				     const struct k2p_sample_record *record, u64 time)
{
	return time > task->exit_time && (record->segments[0].flags & KPROF_PART_USER);
}

/* sideband.c */

/* Returns the interned copy of `string`, with control characters replaced by '?'. */
const char *k2p_intern_string(struct k2p_dso_table *dso_table, struct k2p_string string);
/* `path` comes from k2p_intern_string(), or is a constant. */
struct k2p_dso *k2p_get_dso(struct k2p_dso_table *dso_table, const char *path,
			    const struct k2p_build_id *id, bool in_kernel);
struct k2p_build_id k2p_synthesize_build_id(const void *seed, size_t size);
/* Creates the DSOs of the markers, and of the kernel of `session`. */
void k2p_create_fixed_dsos(struct k2p_dso_table *dso_table, const struct k2p_session *session);
void k2p_map_kernel(const struct k2p_dso_table *dso_table, struct k2p_session *session);
/* Converts a task, rename, mapping or exit record. */
struct k2p_sideband k2p_convert_sideband(struct k2p_dso_table *dso_table,
					 const struct k2p_metadata *metadata);
void k2p_add_sideband(struct k2p_dso_table *dso_table, struct k2p_session *session,
		      const struct k2p_sideband *sideband);

/* task_index.c. Call it once, after the last k2p_add_sideband() and before any lookup. */
void k2p_index_sideband(struct k2p_dso_table *dso_table, struct k2p_session *session);

/* mapping_tree.c */
struct k2p_mapping_tree *k2p_build_mapping_tree(struct k2p_env *env,
						const struct k2p_process_image *image);
/*
 * Returns the newest mapping at `address` among the first `count` records of `image`, or NULL. The
 * result is the same for all of `*slice`.
 */
struct k2p_sideband *k2p_find_mapping(const struct k2p_process_image *image, u32 count, u64 address,
				      struct k2p_interval *slice);

/* address_space.c. A result is valid for the times [from, until), and the caller caches it. */
void k2p_find_task(struct k2p_dso_table *dso_table, const struct k2p_session *session,
		   struct k2p_task *task, const struct k2p_sample_record *record, u64 time);
void k2p_find_modules(const struct k2p_dso_table *dso_table, struct k2p_session *session,
		      struct k2p_maps *modules, u64 time);
const struct k2p_range *k2p_find_range(struct k2p_maps *maps, u64 address);

/*
 * The result is valid until the next lookup in `maps`. For the kernel it may belong to the sampled
 * process, and is then valid for that process only.
 */
static inline const struct k2p_range *k2p_lookup_range(struct k2p_maps *maps, u64 address)
{
	for (unsigned i = 0; i < K2P_ARRAY_SIZE(maps->recent); i++)
		if (address - maps->recent[i].start < maps->recent[i].size)
			return &maps->recent[i];
	return k2p_find_range(maps, address);
}

#endif
