/*
 * The interface of the sampler layer. It profiles a kernel that has no profiler: it halts a target,
 * unwinds each CPU, and writes the samples as a dump. It accesses the machine only through
 * target.h.
 */
#ifndef K2P_SAMPLER_H
#define K2P_SAMPLER_H

#include "../model/files.h"
#include "dump_file.h"
#include "target.h"

/* kernel_locator.c. The target must be halted, with the CPU in question selected. */

/* A range of kernel code that also runs at other addresses. */
struct k2p_code_alias {
	u64 start, size, bias;
};

/* Finds the kernel's load address, and verifies it. Set `target` and `elf`, and zero the rest. */
struct k2p_kernel_locator {
	struct k2p_target *target;
	struct k2p_elf *elf;
	bool found;
	bool build_id_matches; /* the file's build id is in target memory */
	bool lacks_id;	       /* the file loads a build id, and memory has other data there */
	bool patched;	       /* some code is only similar to the file's */
	u64 bias;
	K2P_ARRAY(struct k2p_code_alias) aliases;

	struct k2p_table chunk_matches; /* the result for each sampled chunk of code */
	u64 mismatch_count;		/* samples in kernel code that differs from the file */
	u64 unmatched_count;		/* samples outside the file's code */
	u64 last_unmatched_pc;
	bool has_partial_match, has_other_code_at_link_address;
	bool has_read_code; /* at any sampled address */
};

/* Checks for the kernel at its link address. Fails if another kernel is there. */
void k2p_locate_kernel(struct k2p_kernel_locator *kernel);
/* Returns true if the kernel-mode `pc` is in the kernel's code. Fails if another kernel runs. */
bool k2p_verify_kernel_pc(struct k2p_kernel_locator *kernel, u64 pc);
/* Fails, with the reason why the kernel has not been found. */
[[noreturn]] void k2p_raise_kernel_not_found(const struct k2p_kernel_locator *kernel);

/* sampler.c */

struct k2p_sampler_config {
	struct k2p_kernel_locator *kernel; /* and with it, the target */
	struct k2p_files *files;	   /* its --map and --root options name the user programs */
	struct k2p_incremental_profile *profile;
	struct k2p_block_buffer *body; /* the sampler appends to it, and the caller drains it */
	u64 period;		       /* the weight of a sample, in nanoseconds */
};

struct k2p_sampler;

/* Opens the user programs. It does not access the target. */
[[nodiscard]] struct k2p_sampler *k2p_create_sampler(const struct k2p_sampler_config *config);
/* Stops the target, takes one sample of every CPU, and resumes it. `time_ns` is monotonic. */
void k2p_sample_cpus(struct k2p_sampler *sampler, u64 time_ns);
/*
 * Appends all buffered samples to the body, and to `trailer` the records that would end the dump
 * now. Returns false if there is no sample yet. It does not access the target.
 */
[[nodiscard]] bool k2p_flush_sampler(struct k2p_sampler *sampler, struct k2p_block_buffer *trailer);
/* Logs the warnings and notes of the run. Fails if no sample was taken. */
void k2p_report_sampler(const struct k2p_sampler *sampler);

#endif
