/*
 * The decoded records of a dump. docs/format.md defines each field. A record points into its
 * decoder or input, and is valid until the next record is decoded.
 */
#ifndef K2P_RECORDS_H
#define K2P_RECORDS_H

#include "../base/base.h"

#include <kprof/format.h>

enum {
	K2P_MAX_CPUS = KPROF_METADATA_CORE,
	K2P_MAX_SEGMENT_VALUES = KPROF_MAX_DEPTH + KPROF_WINDOW_WORDS,
	K2P_BUILD_ID_SIZE = 20, /* perf's maximum */
};

/* An event's type and config are those of perf_event_attr. */
enum perf_event_code {
	PERF_TYPE_SOFTWARE = 1,
	PERF_TYPE_RAW = 4,
	PERF_SOFTWARE_CPU_CLOCK = 0,
	PERF_SOFTWARE_DUMMY = 9,
	PERF_SOFTWARE_BPF_OUTPUT = 10,
};

struct k2p_build_id {
	u8 size, bytes[K2P_BUILD_ID_SIZE];
};

static inline struct k2p_build_id k2p_make_build_id(const void *bytes, size_t size)
{
	struct k2p_build_id id = {.size = k2p_min(size, K2P_BUILD_ID_SIZE)};

	memcpy(id.bytes, bytes, id.size);
	return id;
}

/* Bytes from the dump, in an unknown encoding and not NUL-terminated. */
struct k2p_string {
	const u8 *bytes;
	size_t size;
};

struct k2p_stack_word {
	u64 address, value;
};

/* A word in [sp, end) that is absent was neither a code address nor a pointer up the stack. */
struct k2p_sparse_stack {
	u64 sp, end;
	u64 fp; /* 0 unless it points into the stack */
	u64 link;
	u32 count;
	const struct k2p_stack_word *words; /* sorted by address */
};

/* The frames of one execution context, as the profiler recorded them. */
struct k2p_callchain_segment {
	u8 flags, gap, window, copies;
	u16 candidate_count, count; /* `count` includes the return address candidates */
	u64 pc;
	const unaligned_u64 *values;		     /* candidates, then return addresses */
	const struct k2p_sparse_stack *sparse_stack; /* if not NULL, `values` is empty */
};

struct k2p_offcpu_record {
	u64 flags, runnable_ns, run_ns; /* the last two are nanoseconds */
	u32 last_cpu, waker_pid, waker_tid;
};

struct k2p_tag_record {
	u64 event, tag;
};

struct k2p_sample_record {
	u64 ticks, period;
	u32 event_number; /* the event's number in its session */
	u32 cpu, pid, tid;
	u32 segment_count;
	u32 aux_type; /* the type of the preceding auxiliary record, or 0 */
	u64 tag, missed_ticks;
	struct k2p_offcpu_record offcpu;
	struct k2p_callchain_segment segments[KPROF_MAX_PARTS];
};

/* Returns the timer periods that passed without an interrupt before `sample`. */
static inline u64 k2p_get_missed_ticks(const struct k2p_sample_record *sample)
{
	return sample->aux_type == KPROF_RECORD_MISSED ? sample->missed_ticks : 0;
}

struct k2p_session_record {
	u64 number, cpu_count, rate, start_time, flags, depth;
	u64 relocation_address, kernel_start, kernel_size;
	u64 frame_register, saved_fp_offset, return_offset;
	struct k2p_build_id build_id;
	u64 boot_id;
};

struct k2p_event_record {
	u64 number, flags, period, frequency, type, config, throttled;
	u8 unit, tag_kind;
};

/* A task, rename, mapping or exit record. Fields that its type lacks are 0. */
struct k2p_sideband_record {
	u64 id, time;
	u32 pid, tid, parent;
	u64 flags, start, size, offset;
	struct k2p_build_id build_id;
};

struct k2p_code_record {
	u64 start, size, linked;
};

/* The CRC-32C of the running kernel's `size` bytes at `start`. */
struct k2p_text_checksum_record {
	u64 start, size, checksum;
};

/* A `losses` record has only the time, `lost` and `missed`. */
struct k2p_counts_record {
	u64 cpu, time, flags, taken, kept, lost[KPROF_LOSS_REASONS], missed, filtered;
};

struct k2p_end_record {
	u64 time, flags, names_lost;
};

/* Any record that is not a sample. */
struct k2p_metadata {
	u32 type;		/* enum kprof_record_type, which selects the union member */
	struct k2p_string text; /* a name, a path, a command line or lines of the trace log */
	union {
		struct k2p_session_record session;
		struct k2p_event_record event;
		struct k2p_sideband_record sideband;
		struct k2p_counts_record counts;
		struct k2p_end_record end;
		struct k2p_code_record code;
		struct k2p_tag_record tag;
		struct k2p_offcpu_record offcpu;
		u64 check[KPROF_CHECK_FIELDS];
		struct k2p_text_checksum_record text_checksum;
		u64 omitted, log_size, missed_ticks;
	};
};

#endif
