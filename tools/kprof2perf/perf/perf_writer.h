/* The subset of perf.data that the converter writes, in the writing machine's byte order. */
#ifndef K2P_PERF_WRITER_H
#define K2P_PERF_WRITER_H

#include "perf.h"

enum perf_record_type {
	PERF_RECORD_COMM = 3,
	PERF_RECORD_EXIT = 4,
	PERF_RECORD_FORK = 7,
	PERF_RECORD_SAMPLE = 9,
	PERF_RECORD_MMAP2 = 10,
	PERF_RECORD_LOST_SAMPLES = 13,
	PERF_RECORD_HEADER_ATTR = 64,
	PERF_RECORD_HEADER_BUILD_ID = 67,
	PERF_RECORD_FINISHED_ROUND = 68,
	PERF_RECORD_EVENT_UPDATE = 78,
	PERF_RECORD_HEADER_FEATURE = 80,
};

enum perf_misc {
	PERF_MISC_KERNEL = 1,
	PERF_MISC_USER = 2,
	PERF_MISC_FORK_EXEC = 1 << 13, /* the child inherits no mappings */
	PERF_MISC_COMM_EXEC = 1 << 13,
	PERF_MISC_MMAP_BUILD_ID = 1 << 14,
	PERF_MISC_BUILD_ID_SIZE = 1 << 15,
};

struct perf_header {
	u32 type;
	u16 misc, size;
};

struct k2p_perf {
	struct k2p_sink sink;
	struct k2p_profile *profile;
	struct k2p_env *env;
	struct k2p_output *output;
	struct k2p_symbol_provider *provider;
	bool seekable, has_labels;
	u32 max_stack;
	u64 truncated_count; /* samples with more than `max_stack` frames */
	u64 data_start;
	k2p_bytes record;   /* the record being built */
	u64 min_time;	    /* no later record is older, except that a fork may be 1 ns older */
	u64 max_time;	    /* the latest timestamp written so far */
	u64 round_max_time; /* `max_time` at the last FINISHED_ROUND record */
	struct k2p_table threads, pids, paths;
	k2p_intervals kernel_maps; /* the address ranges that perf has for the kernel and modules */
	u64 spare_address;
	K2P_ARRAY(u64) relocated, labelled, truncated; /* buffers for a rewritten callchain */
};

static inline u64 k2p_perf_get_event_id(const struct k2p_event *event)
{
	return event->index + 1;
}

/* perf_header.c */
void k2p_perf_put_bytes(struct k2p_perf *perf, const void *data, size_t size);
void k2p_perf_put_u32(struct k2p_perf *perf, u32 value);
void k2p_perf_put_u64(struct k2p_perf *perf, u64 value);
void k2p_perf_put_text(struct k2p_perf *perf, const char *text);
void k2p_perf_open_record(struct k2p_perf *perf, u32 type, u32 misc);
void k2p_perf_close_record(struct k2p_perf *perf);
void k2p_perf_write_build_id(struct k2p_perf *perf, const struct k2p_dso *object);
void k2p_perf_write_start(struct k2p_perf *perf);
void k2p_perf_write_end(struct k2p_perf *perf);

/* perf_sideband.c */
void k2p_perf_close_timed_record(struct k2p_perf *perf, u32 pid, u32 tid, u64 time);
/* Chooses the path by which perf finds the file of `object`, once. */
void k2p_perf_register_object(struct k2p_perf *perf, struct k2p_dso *object);
void k2p_perf_write_mapping(struct k2p_perf *perf, const struct k2p_sideband *mapping,
			    const char *suffix);
void k2p_perf_synthesize_task(struct k2p_perf *perf, struct k2p_task *task, u64 time);

/* perf_kernel.c */
void k2p_perf_synthesize_kernel(struct k2p_perf *perf);
void k2p_perf_synthesize_modules(struct k2p_perf *perf, const struct k2p_maps *modules);
/* Returns the callchain with its addresses in perf's kernel layout, and sets `*length`. */
const u64 *k2p_perf_get_callchain(struct k2p_perf *perf, const struct k2p_sample *sample,
				  const struct k2p_callchain *chain, u32 *length);

#endif
