/* Fills perf's build-id cache with ELF files that have the converter's symbols. */
#ifndef K2P_BUILDID_CACHE_H
#define K2P_BUILDID_CACHE_H

#include "../../lib/symbols/symbols.h"
#include "perf.h"

struct k2p_symbol_provider *k2p_open_buildid_cache(struct k2p_files *files);

/* synthetic_elf.c */
void k2p_write_marker_elf(struct k2p_output *output, const struct k2p_profile *profile,
			  const struct k2p_dso *marker);

/* elf_symtab.c. The copy is `header`, the rest of the original, `appended`, and then `trailer`. */
struct k2p_elf_copy {
	bool is_standalone; /* set by the caller: perf reads no separate debug file for it */
	u8 header[K2P_HEADER_BYTES];
	k2p_bytes appended;
	struct k2p_cache_trailer trailer;
};

/* `file` is the ELF file of `object`, or its separate debug file. */
void k2p_build_elf_copy(struct k2p_elf_copy *result, const struct k2p_dso *object,
			struct k2p_elf *file);

#endif
