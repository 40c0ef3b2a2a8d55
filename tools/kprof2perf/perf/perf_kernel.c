/*
 * Adapts kernel-mode addresses to perf's model. perf has one kernel layout for the entire profile,
 * with one address for each file, and does not look up process code in kernel mode. So each file
 * gets one address, its first run-time address if that is free, and callchains are relocated to
 * match.
 */
#include "perf_writer.h"

#include "../../lib/base/checked.h"

/* Addresses that no architecture uses, for modules whose run-time range is taken. */
#define SPARE_ADDRESSES 0x0e00000000000000ULL
/* Flipping this bit moves an address outside every kernel mapping. */
#define UNMAPPED_BIT (1ULL << 62)
#define PAGE_MASK 0xfffULL
#define MAX_RELOCATED_SIZE (1ULL << 32)

/* If the kernel's bounds are unknown, it extends to the nearest module on either side. */
static void clip_to_modules(const struct k2p_session *session, struct k2p_sideband *kernel)
{
	u64 end = k2p_add_saturating(kernel->start, kernel->size);

	for (size_t i = 0; session->info.relocation_address && i < session->sideband.count; i++) {
		const struct k2p_sideband *module = &session->sideband.items[i];

		if (module->pid != KPROF_KERNEL_PID || module->kind != K2P_SIDEBAND_MAPPING)
			continue;
		if (module->start > session->info.relocation_address)
			end = k2p_min(end, module->start);
		else if (k2p_is_in_bounds(module->start, module->size,
					  session->info.relocation_address))
			kernel->start = k2p_max(kernel->start, module->start + module->size);
	}
	kernel->size = end - k2p_min(end, kernel->start);
}

void k2p_perf_synthesize_kernel(struct k2p_perf *perf)
{
	struct k2p_dso *object = perf->profile->dso_table.kernel;
	struct k2p_sideband kernel = perf->profile->first->kernel;

	if (!object->elf)
		clip_to_modules(perf->profile->first, &kernel);
	u64 end = k2p_add_saturating(kernel.start, kernel.size);

	k2p_perf_register_object(perf, object);
	object->perf_bias = kernel.bias;
	/* A reference at 0 makes perf warn of kptr_restrict. */
	kernel.offset = k2p_max(object->reference_address, 1);
	k2p_perf_write_mapping(perf, &kernel,
			       object->reference_address ? object->reference : "_unknown");
	k2p_add_interval(perf->env, &perf->kernel_maps, kernel.start, end);
	/* A kernel with a low boot section and a high main section spans SPARE_ADDRESSES. */
	perf->spare_address = object->elf && SPARE_ADDRESSES - kernel.start < kernel.size
				      ? (end | PAGE_MASK) + 1
				      : SPARE_ADDRESSES;
}

/* Writes the mapping at its own address, or else at a spare one. Returns the displacement. */
static u64 write_disjoint_mapping(struct k2p_perf *perf, struct k2p_sideband mapping)
{
	enum {
		MAX_ATTEMPTS = 1000
	};
	u64 start = mapping.start;

	for (unsigned i = 0; i < MAX_ATTEMPTS &&
			     k2p_intervals_overlap(&perf->kernel_maps, mapping.start,
						   k2p_add_saturating(mapping.start, mapping.size));
	     i++) {
		mapping.size = k2p_min(mapping.size, MAX_RELOCATED_SIZE);
		mapping.start = perf->spare_address + (start & PAGE_MASK);
		perf->spare_address = ((mapping.start + mapping.size) | PAGE_MASK) + 1;
		if (!mapping.dso->elf)
			/* it has no symbols that could match an adjacent mapping's addresses */
			break;
	}
	k2p_add_interval(perf->env, &perf->kernel_maps, mapping.start,
			 k2p_add_saturating(mapping.start, mapping.size));
	k2p_perf_write_mapping(perf, &mapping, "");
	return mapping.start - start;
}

static void synthesize_module(struct k2p_perf *perf, struct k2p_sideband *mapping)
{
	struct k2p_dso *object = mapping->dso;
	struct k2p_sideband module_mapping = *mapping;

	if (!object->elf) {
		mapping->perf_shift = write_disjoint_mapping(perf, *mapping);
	} else if (!object->perf_path && !mapping->covers_no_code) {
		k2p_perf_register_object(perf, object);
		module_mapping.start = object->perf_code.start + mapping->bias;
		module_mapping.size = object->perf_code.end - object->perf_code.start;
		object->perf_bias = mapping->bias + write_disjoint_mapping(perf, module_mapping);
	}
}

void k2p_perf_synthesize_modules(struct k2p_perf *perf, const struct k2p_maps *modules)
{
	for (struct k2p_process_image *image = modules->image;
	     image->written_count < modules->count; image->written_count++) {
		struct k2p_sideband *name = &image->records[image->written_count];

		if (name->dso && name->size)
			synthesize_module(perf, name);
	}
}

static u64 relocate_address(const struct k2p_perf *perf, const struct k2p_range *range, u64 address)
{
	const struct k2p_dso *object = range->mapping ? range->mapping->dso : NULL;
	u64 file_address = address - range->bias;

	if (object && !object->elf)
		return address + range->mapping->perf_shift;
	if (object && range->elf && file_address >= object->perf_code.start &&
	    file_address < object->perf_code.end)
		return file_address + object->perf_bias;
	return k2p_intervals_overlap(&perf->kernel_maps, address, address + 1)
		       ? address ^ UNMAPPED_BIT
		       : address;
}

static const u64 *relocate_callchain(struct k2p_perf *perf, const struct k2p_sample *sample,
				     const struct k2p_callchain *chain, u32 *length)
{
	u64 context = 0;

	perf->relocated.count = 0;
	u64 *start = K2P_ARRAY_EXTEND(perf->env, perf->relocated, (size_t)2 * chain->length),
	    *entry = start;

	for (struct k2p_frame frame = {0}; k2p_read_next_frame(chain, &frame);) {
		const struct k2p_range *range =
			frame.user ? NULL : k2p_lookup_range(sample->modules, frame.address);
		bool user = !range || (range->mapping && range->mapping->pid != KPROF_KERNEL_PID);
		u64 frame_context = user ? K2P_CONTEXT_USER : K2P_CONTEXT_KERNEL;

		if (context != frame_context)
			*entry++ = context = frame_context;
		*entry++ = user ? frame.address
				: k2p_min(relocate_address(perf, range, frame.address),
					  K2P_CONTEXT_MIN - 1);
	}
	*length = entry - start;
	return start;
}

/* Returns true if all kernel frames are in the kernel image, at the address that perf has. */
static bool is_in_perf_layout(const struct k2p_sample *sample, const struct k2p_callchain *chain)
{
	const struct k2p_sideband *kernel = &sample->session->kernel;
	const u64 *entry = chain->entries, *end = entry + chain->length;
	u64 start = 0, size = 0;

	if (kernel->perf_shift || kernel->bias != kernel->dso->perf_bias)
		return false;
	for (; entry < end; entry++) {
		if (*entry - start < size || *entry == K2P_CONTEXT_KERNEL)
			continue;
		/* Kernel segments come first, so kernel frames can follow only a marker. */
		if (*entry == K2P_CONTEXT_USER) {
			if (*++entry - K2P_MARKER_BASE >= K2P_MARKERS * K2P_MARKER_SIZE)
				break;
			continue;
		}
		const struct k2p_range *range = k2p_lookup_range(sample->modules, *entry);

		if (range->mapping != kernel)
			return false;
		start = range->start;
		size = k2p_min(range->size, K2P_CONTEXT_MIN - k2p_min(start, K2P_CONTEXT_MIN));
	}
	return true;
}

const u64 *k2p_perf_get_callchain(struct k2p_perf *perf, const struct k2p_sample *sample,
				  const struct k2p_callchain *chain, u32 *length)
{
	*length = chain->length;
	if ((chain->entries[0] == K2P_CONTEXT_USER && !sample->missed_ticks) ||
	    is_in_perf_layout(sample, chain))
		return chain->entries;
	return relocate_callchain(perf, sample, chain, length);
}
