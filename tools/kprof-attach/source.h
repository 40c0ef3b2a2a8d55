/* The interface between the polling loop and a sample source: halt-mode sampling, or --pull. */
#ifndef ATTACH_SOURCE_H
#define ATTACH_SOURCE_H

#include "remote/target.h"

/* The state that the loop shares with its source. */
struct setup {
	struct k2p_env *env;
	struct gdb_target target;
	struct k2p_kernel_locator kernel;
	struct k2p_files *files;
	struct k2p_incremental_profile *profile;
	struct k2p_block_buffer body; /* the source appends to it, and the loop drains it */
	u64 period;		      /* the mean time between polls, in nanoseconds */
	bool is_continuous;	      /* there will be more than one poll */
};

struct source {
	/* Stops the target if it is running, and reads its samples. It may leave it halted. */
	void (*poll_target)(struct source *source);
	/*
	 * Appends all buffered data to the body, and to `trailer` the records that would end the
	 * dump now. Returns false if there is no profile yet. It does not access the target.
	 */
	bool (*flush_blocks)(struct source *source, struct k2p_block_buffer *trailer);
	/* Logs the warnings and notes of the run. Fails if there is no profile. */
	void (*report_results)(struct source *source);
	u64 poll_count;
	u64 missed_count; /* samples that the kernel took, and that the dump lacks */
};

struct source *create_halt_source(struct setup *setup);
/* Fails if the kernel's ELF file has no profiler. */
struct source *create_pull_source(struct setup *setup);

#endif
