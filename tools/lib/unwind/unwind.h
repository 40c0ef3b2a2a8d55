/*
 * Builds a callchain from a sample. This header is C11 and builds on newlib, where callchains are
 * used as recorded; unwinder.h has the ELF-aware unwinder.
 */
#ifndef K2P_UNWIND_H
#define K2P_UNWIND_H

#include "../model/model.h"

/* A callchain has perf's layout: a context entry, then addresses, innermost first. */
#define K2P_CONTEXT_KERNEL (-128ULL)
#define K2P_CONTEXT_USER (-512ULL)
#define K2P_CONTEXT_MIN (-4095ULL)

/* A marker frame is an address in a synthetic ELF file, where no architecture has code. */
#define K2P_MARKER_SIZE 0x1000ULL
#define K2P_MARKER_BASE 0x0ffffffffff00000ULL
#define K2P_MARKER_OFFSET 0x100
#define K2P_GET_MARKER_START(marker) (K2P_MARKER_BASE + K2P_MARKER_SIZE * (marker))
/* Some readers look a caller up at its address minus 1, so this is inside the symbol. */
#define K2P_GET_MARKER_ADDRESS(marker) (K2P_GET_MARKER_START(marker) + K2P_MARKER_OFFSET + 8)

/* Labels are the functions of another synthetic ELF file, in index order. */
#define K2P_LABEL_BASE 0x0fffffffff000000ULL
#define K2P_SYNTHETIC_FUNCTION_SIZE 16ULL
#define K2P_GET_LABEL_OFFSET(index) (K2P_MARKER_OFFSET + K2P_SYNTHETIC_FUNCTION_SIZE * (index))

enum {
	K2P_MAX_MARKERS_PER_SEGMENT = 64, /* per segment; one more ends the segment */
	/* A segment has a context entry and a pc. A marker takes two entries, and a new context. */
	K2P_MAX_CHAIN =
		KPROF_MAX_PARTS * (K2P_MAX_SEGMENT_VALUES + 4 + 3 * K2P_MAX_MARKERS_PER_SEGMENT),
};

/*
 * A sample's callchain. It starts with a context entry and the sampled address. A marker may follow
 * anywhere, always in its own user context. Read it with k2p_read_next_frame().
 */
struct k2p_callchain {
	u32 length;
	u64 entries[K2P_MAX_CHAIN + 2]; /* with space for k2p_prepend_marker() */
	/* Ascending indices of the entries that are interrupted pcs, not return addresses. */
	u32 interrupted_count;
	u16 interrupted[KPROF_MAX_DEPTH];
};

struct k2p_frame {
	u64 address;
	bool user;
	bool is_return_address;
	enum k2p_marker marker;	    /* K2P_NO_MARKER for real code */
	u32 next, next_interrupted; /* iterator state */
};

/* Advances `frame`, initially zeroed, to the next outer frame. Returns false after the last. */
static inline bool k2p_read_next_frame(const struct k2p_callchain *chain, struct k2p_frame *frame)
{
	while (frame->next < chain->length && chain->entries[frame->next] >= K2P_CONTEXT_MIN)
		frame->user = chain->entries[frame->next++] == K2P_CONTEXT_USER;
	if (frame->next == chain->length)
		return false;
	bool interrupted = frame->next_interrupted < chain->interrupted_count &&
			   chain->interrupted[frame->next_interrupted] == frame->next;
	u64 marker = (chain->entries[frame->next] - K2P_MARKER_BASE) / K2P_MARKER_SIZE;

	frame->address = chain->entries[frame->next++];
	frame->next_interrupted += interrupted;
	frame->marker = frame->user && marker < K2P_MARKERS ? marker : K2P_NO_MARKER;
	frame->is_return_address = !interrupted && frame->marker == K2P_NO_MARKER;
	return true;
}

struct k2p_unwinder {
	void (*unwind_sample)(struct k2p_unwinder *unwinder, const struct k2p_sample *sample,
			      struct k2p_callchain *chain);
};

/* chain.c */

/* The `unwind_sample` of an unwinder that has no ELF files. */
void k2p_copy_recorded_callchain(struct k2p_unwinder *unwinder, const struct k2p_sample *sample,
				 struct k2p_callchain *chain);
/* Makes `marker` the innermost frame of `chain`. */
void k2p_prepend_marker(struct k2p_callchain *chain, enum k2p_marker marker);
u64 k2p_strip_signature(struct k2p_maps *space, u64 address);

/* Removes the pointer authentication code or the Thumb bit from the return address `value`. */
static inline u64 k2p_get_code_address(const struct k2p_session *session, struct k2p_maps *space,
				       u64 value)
{
	if (session->arch == KPROF_ARCH_AARCH64)
		return k2p_strip_signature(space, value);
	return session->arch == KPROF_ARCH_ARM ? value & ~1ULL : value;
}

static inline u64 k2p_get_leaf_address(const struct k2p_session *session, struct k2p_maps *space,
				       const struct k2p_callchain_segment *segment)
{
	return session->arch == KPROF_ARCH_AARCH64 && !(segment->flags & KPROF_PART_AT_CALL)
		       ? segment->pc
		       : k2p_get_code_address(session, space, segment->pc);
}

#endif
