/*
 * Symbolization: resolves the frames of a callchain to files, functions and source lines. Every
 * output takes its names from here, perf.data through the build-id cache. Names are safe to print
 * and valid for the lifetime of the k2p_env, so they may be stored and compared as pointers.
 */
#ifndef K2P_SYMBOLS_H
#define K2P_SYMBOLS_H

#include "../model/files.h"
#include "../unwind/unwind.h"

/* A frame as an address in a file, which is the same in every process. */
struct k2p_location {
	struct k2p_dso *object; /* NULL outside every mapping */
	u64 address; /* ELF address; without an ELF file, the file offset; else run-time address */
	bool is_return_address;
	struct k2p_symbol *symbol;
	const char *name; /* never NULL after k2p_symbolize_location() */
};

/* Uses the mappings of `sample`, so it must be called while that sample is current. */
K2P_INLINE struct k2p_location k2p_locate_frame(const struct k2p_dso_table *catalogue,
						const struct k2p_sample *sample,
						const struct k2p_frame *frame)
{
	struct k2p_location location = {.address = frame->address,
					.is_return_address = frame->is_return_address};

	if (frame->marker != K2P_NO_MARKER && catalogue->markers[frame->marker])
		return (struct k2p_location){.object = catalogue->markers[frame->marker],
					     .name = catalogue->markers[frame->marker]->path};
	const struct k2p_range *range =
		k2p_lookup_range(k2p_get_sample_maps(sample, frame->user), frame->address);
	const struct k2p_sideband *mapping = range->mapping;

	if (!mapping || (mapping->dso->elf && !range->elf))
		return location;
	location.object = mapping->dso;
	if (range->elf || mapping == &sample->session->kernel)
		location.address -= range->bias;
	else
		location.address += mapping->offset - mapping->start;
	return location;
}

/* location.c: sets `symbol` and `name`. It is a separate step because it needs a search. */
void k2p_symbolize_location(struct k2p_location *location);

/* caller_summary.c: a callchain's function names, innermost first. Zero it once, then reuse it. */
struct k2p_symbolized_stack {
	K2P_ARRAY(const char *) names;
	size_t first_user_index; /* of the first user-mode frame, or names.count */
};

void k2p_symbolize_stack(const struct k2p_dso_table *catalogue, const struct k2p_sample *sample,
			 const struct k2p_callchain *chain, struct k2p_symbolized_stack *stack);
/*
 * Returns the index of the innermost frame outside the scheduler, locks and the event's function.
 */
size_t k2p_find_caller(const struct k2p_symbolized_stack *stack, const struct k2p_event *event);
/* Appends up to `count` names, as "inner < outer". */
void k2p_join_names(struct k2p_env *env, const struct k2p_symbolized_stack *stack, size_t first,
		    size_t count, k2p_bytes *text);
/* Sets `text` to that frame and a few of its callers: those in user mode, if there are any. */
void k2p_describe_callers(struct k2p_env *env, const struct k2p_symbolized_stack *stack,
			  const struct k2p_event *event, k2p_bytes *text);
/* Returns the name of the thread that ended `wait`, which must have KPROF_WAIT_WOKEN. */
const char *k2p_get_waker_name(struct k2p_profile *profile, const struct k2p_sample *wait);

/* address_ranges.c: an address range, and the index of the item that it belongs to. */
struct k2p_address_range {
	u64 start, end;
	size_t owner;
};

typedef K2P_ARRAY(struct k2p_address_range) k2p_address_ranges;
/* Sorts `ranges` and removes overlaps: a shared address goes to the greater `owner`. */
void k2p_flatten_ranges(struct k2p_env *env, k2p_address_ranges *ranges);
const struct k2p_address_range *k2p_find_address_range(const k2p_address_ranges *flat, u64 address);

/* table.c: a file's merged symbol table, built on first use. */
struct k2p_symbol_table {
	k2p_symbols functions;
	k2p_address_ranges ranges; /* disjoint; a function has several if others are nested in it */
};

const struct k2p_symbol_table *k2p_get_symbol_table(struct k2p_elf *elf);
struct k2p_symbol *k2p_find_function_symbol(struct k2p_elf *elf, u64 address);

/* plt.c: appends a symbol for each PLT stub whose target is known. */
void k2p_add_plt_symbols(struct k2p_elf *elf, k2p_symbols *symbols);

/* demangle.c */
const char *k2p_get_demangled_name(struct k2p_elf *elf, struct k2p_symbol *symbol);
const char *k2p_demangle_name(struct k2p_env *env, const char *name);

/* source.c: the source frames at an address, from the innermost inlined function outwards. */
constexpr int K2P_MAX_INLINED = 256;

struct k2p_source_frame {
	const char *function, *linkage, *file; /* `file` may be NULL */
	unsigned line;
};

[[nodiscard]] unsigned
k2p_get_source_frames(struct k2p_elf *elf, struct k2p_symbol *symbol, u64 address,
		      struct k2p_source_frame source_frames[K2P_MAX_INLINED]);
/* location.c: the same for a symbolized location. Returns at least 1. */
[[nodiscard]] unsigned
k2p_get_location_frames(const struct k2p_location *location,
			struct k2p_source_frame source_frames[K2P_MAX_INLINED]);

#endif
