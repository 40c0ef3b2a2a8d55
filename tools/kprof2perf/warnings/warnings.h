/* Warnings about the quality of a profile. */
#ifndef K2P_WARNINGS_H
#define K2P_WARNINGS_H

#include "../../lib/symbols/symbols.h"
#include "../../lib/unwind/unwinder.h"
#include "../write/write.h"

struct k2p_sink *k2p_create_missing_symbols_sink(const struct k2p_profile *profile);
struct k2p_sink *k2p_create_skid_warning_sink(const struct k2p_profile *profile);
/* Call this after the last sample. */
void k2p_warn_unwind_failures(const struct k2p_elf_unwinder *unwinder);

#endif
