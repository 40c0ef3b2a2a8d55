/*
 * Converts kprof's dumps. docs/kprof2perf.md is the reference.
 * The library keeps no state between calls, prints no message itself and never exits.
 */
#ifndef KPROF2PERF_H
#define KPROF2PERF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The values are the command's exit statuses. */
enum kprof2perf_status {
	KPROF2PERF_CLEAN = 0,
	KPROF2PERF_FAILED = 1,
	KPROF2PERF_DAMAGED = 3, /* the input has corrupt data; the rest was converted */
	KPROF2PERF_FAULTY = 4,	/* only from kprof2perf_check(): a port check failed */
};

enum kprof2perf_level {
	KPROF2PERF_ERROR, /* why the call failed: one line, always the last */
	KPROF2PERF_DAMAGE,
	KPROF2PERF_WARNING,
	KPROF2PERF_NOTE,
	KPROF2PERF_DEBUG,
};

/* Receives each message as one line of text, without a newline. */
typedef void kprof2perf_log_fn(void *context, enum kprof2perf_level level, const char *line);

struct kprof2perf_result {
	uint64_t samples; /* converted */
	uint64_t lost;	  /* counted as lost by the profiler */
	uint64_t bytes;	  /* written */
};

/*
 * The portable interface: it needs only C11, read, write and lseek.
 *
 * Converts the binary dump in `dump_fd` to a perf.data in `perf_fd`, an empty file. Both must be
 * seekable, and stay open. After a failure the output has no header, so readers reject it; remove
 * it. `log` and `result` may be NULL. The call uses about 250 KB of heap and 8 KB of stack.
 */
enum kprof2perf_status kprof2perf_convert_fd(int dump_fd, int perf_fd, kprof2perf_log_fn *log,
					     void *context, struct kprof2perf_result *result);

/* The rest is in the host's library only. */

enum kprof2perf_format {
	KPROF2PERF_PERF,
	KPROF2PERF_FOLDED,
	KPROF2PERF_PPROF,
	KPROF2PERF_NO_OUTPUT, /* for a summary only */
};

/* What the count on a folded line means. */
enum kprof2perf_weight {
	KPROF2PERF_WEIGHT_AUTO, /* periods for off-CPU and software events, and varying periods */
	KPROF2PERF_WEIGHT_SAMPLES,
	KPROF2PERF_WEIGHT_PERIOD,
};

/* A list of numbers. An empty one selects all. */
struct kprof2perf_ranges {
	const struct kprof2perf_range {
		uint32_t first, last;
	} *at;
	size_t count;
};

/* Zero is the default of every field. */
struct kprof2perf_options {
	const char *input;  /* NULL or "-": standard input */
	const char *output; /* NULL or "-": standard output */
	enum kprof2perf_format format;
	enum kprof2perf_weight weight;
	const char *kernel; /* the kernel's ELF file */
	uint64_t kernel_size;
	const char *const *roots; /* directories that contain the guest's programs */
	size_t root_count;
	const char *const *maps; /* "NAME=ELF"; a '*' in both makes a pattern */
	size_t map_count;
	const char *event; /* converts only this event */
	unsigned session;  /* converts only this session; the input's first is 1 */
	bool no_cache;	   /* neither reads nor writes perf's build-id cache */
	FILE *summary;	   /* receives the summary */
	kprof2perf_log_fn *log;
	void (*progress)(void *context, uint64_t done, uint64_t total);
	/* Receives the temporary output path, then NULL, so that a signal handler can remove it. */
	void (*temporary)(void *context, const char *path);
	void *context;
	bool inlined;	       /* folded stacks have a frame for each inlined call */
	bool *losses_unknown;  /* set if the input lacks final counts, so `lost` is a lower bound */
	bool split_waits;      /* splits each off-CPU interval into blocked and runnable time */
	const char *trace_log; /* its lines are added to a timeline */

	/* Sample filters. Times are as `perf script` prints them; a `to_ns` of 0 is no limit. */
	bool no_idle;
	uint64_t from_ns, to_ns;
	struct kprof2perf_ranges pids, tids, cpus;

	/*
	 * The most frames of a sample in perf.data; 0 is perf's default of 127. A deeper stack
	 * keeps its innermost frames, and ends with [truncated].
	 */
	unsigned max_stack;

	bool patched_code; /* the kernel changes its code at run time, so checksums are ignored */
};

/* Converts any input that the command accepts. `result` may be NULL. */
enum kprof2perf_status kprof2perf_convert(const struct kprof2perf_options *options,
					  struct kprof2perf_result *result);

/* The same, to a timeline in the Trace Event format, with `format` left 0. It needs -lyajl. */
enum kprof2perf_status kprof2perf_timeline(const struct kprof2perf_options *options,
					   struct kprof2perf_result *result);

/*
 * Validates a dump that contains a kprof_check_run(), and prints the report. It uses only the
 * options that name the input and the ELF files, and `session`.
 */
enum kprof2perf_status kprof2perf_check(const struct kprof2perf_options *options, FILE *report);

/* Copies the trace log `input` to `output`, symbolizing its backtraces with `kernel`. */
enum kprof2perf_status kprof2perf_trace(const struct kprof2perf_options *options);

#ifdef __cplusplus
}
#endif

#endif
