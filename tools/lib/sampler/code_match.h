/*
 * Identifies the ELF file that the target runs, and its bias, by comparing memory with files. The
 * target must be halted, with the CPU in question selected. A bias is run-time minus link-time
 * addresses.
 */
#ifndef K2P_CODE_MATCH_H
#define K2P_CODE_MATCH_H

#include "sampler.h"

/* code_match.c */

constexpr u64 K2P_WINDOW_RADIUS = 64;

/* The target's code around `address`, within one page. It is empty if that is unreadable. */
struct k2p_code_window {
	u64 address, start;
	size_t size;
	u8 bytes[2 * K2P_WINDOW_RADIUS];
};

enum k2p_code_match {
	CODE_NOT_COMPARED, /* the file has no code there, or the target's is unreadable */
	CODE_DIFFERENT,
	CODE_SIMILAR, /* as when the code has been relocated or patched */
	CODE_IDENTICAL,
};

void k2p_read_window(struct k2p_code_window *window, struct k2p_target *target, u64 address);
enum k2p_code_match k2p_compare_window(const struct k2p_code_window *window,
				       const struct k2p_elf *elf, u64 bias);
/*
 * Sets `*bias` to the next page-aligned bias at which `elf` matches `window` at least as well as
 * `min_match`. Returns false if there is none. Zero `*page` before the first call.
 */
[[nodiscard]] bool k2p_search_window(const struct k2p_code_window *window,
				     const struct k2p_elf *elf, enum k2p_code_match min_match,
				     u64 *page, u64 *bias);

/* programs.c */

struct k2p_program {
	const char *name; /* by which the converter finds the file, given the same options */
	struct k2p_elf *elf;
};

struct k2p_programs {
	struct k2p_target *target;
	K2P_ARRAY(struct k2p_program) list;
};

/* Opens the programs of the --map and --root options. */
void k2p_open_programs(struct k2p_programs *programs, struct k2p_files *files,
		       enum kprof_arch arch);
/* Returns the program that runs at the user-mode `pc`, or NULL if it is unknown. */
const struct k2p_program *k2p_identify_program(const struct k2p_programs *programs, u64 pc,
					       u64 *bias);

#endif
