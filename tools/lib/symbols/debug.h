/*
 * A file's DWARF, indexed by address; internal to this layer. A compilation unit is indexed at the
 * first lookup of one of its addresses.
 *
 * A linker that discards a function leaves its DIEs at address 0. They overlap any real code at
 * that address, so a DIE at 0 is used only if it is shown to be the live one.
 */
#ifndef K2P_DEBUG_H
#define K2P_DEBUG_H

#include "symbols.h"

#include <dwarf.h>

/* A line table row, which applies up to the next row's address. */
struct k2p_line_row {
	u64 address;
	u32 file, line; /* line 0 is none */
};

/* A subprogram, or an inlined subroutine. */
struct k2p_scope {
	Dwarf_Die die;
	size_t outer; /* 1 + the index of the scope that it is inlined in, or 0 */
	struct k2p_source_frame source_frame; /* its names and call site; filled in on first use */
};

struct k2p_unit {
	Dwarf_Die die; /* with split DWARF, the skeleton */
	bool indexed;
	K2P_ARRAY(struct k2p_line_row) rows; /* by address */
	K2P_ARRAY(struct k2p_scope) scopes;
	k2p_address_ranges ranges; /* of the scopes */
};

/* The debug information of the live code at address 0. */
struct k2p_zero_code {
	struct k2p_unit *unit; /* NULL if there is none */
	const void *function;  /* the DIE's `addr`; NULL for assembly */
	u64 end;
	unsigned line;
};

struct k2p_debug {
	struct k2p_elf *elf;
	Dwarf *dwarf; /* NULL if it is absent or unreadable */
	u64 mask; /* address mask: a 64-bit kernel wrapped in ELF32 has 64-bit DWARF addresses */
	K2P_ARRAY(struct k2p_unit) units;
	k2p_address_ranges ranges; /* of the units */
	struct k2p_zero_code zero_code;
	bool warned;
};

static inline bool k2p_is_code(const struct k2p_debug *debug, u64 address)
{
	return address - debug->elf->start < debug->elf->end - debug->elf->start;
}

/* units.c */
struct k2p_debug *k2p_get_debug_info(struct k2p_elf *elf);
/* Returns the indexed unit that contains `address`, or NULL. */
struct k2p_unit *k2p_find_unit(struct k2p_debug *debug, u64 address);
/* Warns, once per file, that source lines or inlined frames are missing because of `cause`. */
void k2p_warn_debug_info(struct k2p_debug *debug, const char *cause);

/* scopes.c */
void k2p_index_scopes(struct k2p_debug *debug, struct k2p_unit *unit);
/* Sets `debug->zero_code` to a function of `unit`, if it best matches the symbols at 0 so far. */
void k2p_find_code_at_zero(struct k2p_debug *debug, struct k2p_unit *unit);
/* These two may return NULL. */
const char *k2p_get_linkage_name(Dwarf_Die *die);
const char *k2p_get_unit_file(struct k2p_debug *debug, struct k2p_unit *unit, u64 number);

/* line_table.c. For the unit of `debug->zero_code`, this also sets its end address. */
void k2p_index_rows(struct k2p_debug *debug, struct k2p_unit *unit);

#endif
