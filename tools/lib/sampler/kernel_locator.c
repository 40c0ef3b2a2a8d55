/*
 * Finds the kernel's load address, and verifies it against the ELF file: see sampler.h.
 *
 * A matching build id in target memory is sufficient. Without one, code is compared: evenly spaced
 * windows when the kernel is located, and then each chunk when it is first sampled.
 */
#include "code_match.h"

constexpr int PROBE_WINDOWS = 64;
constexpr int PROBE_TOLERANCE =
	8; /* 1 window in this many may differ: code is freed, or copied late */
constexpr int MAX_MISMATCHES = 10;
constexpr int MAX_ALIASES = 64;
constexpr int MAX_CANDIDATES = 16;

[[noreturn]] static void reject_kernel(const struct k2p_kernel_locator *kernel, const char *reason)
{
	k2p_raise_error(kernel->elf->env, "%s is not the kernel that the target runs: %s",
			kernel->elf->path, reason);
}

enum build_id_status {
	ID_UNKNOWN, /* the file loads no build id, or its address is unreadable */
	ID_MISSING,
	ID_FOUND,
};

/* Checks for the file's build id in target memory at `bias`. Fails if another id is there. */
static enum build_id_status check_build_id(const struct k2p_kernel_locator *kernel, u64 bias)
{
	const struct k2p_build_id *id = &kernel->elf->id;
	u8 note[sizeof(ELF_NOTE_GNU) + K2P_BUILD_ID_SIZE];
	const size_t size = sizeof(ELF_NOTE_GNU) + id->size;
	const unsigned char *bits;
	GElf_Addr address = 0;

	if (dwfl_module_build_id(kernel->elf->module, &bits, &address) <= 0 || !address ||
	    k2p_read_target(kernel->target, address + bias - sizeof(ELF_NOTE_GNU), note, size) !=
		    size)
		return ID_UNKNOWN;
	if (memcmp(note, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) != 0)
		return ID_MISSING;
	const struct k2p_build_id target_id =
		k2p_make_build_id(note + sizeof(ELF_NOTE_GNU), id->size);

	if (!k2p_is_same_build_id(id, &target_id))
		reject_kernel(kernel,
			      k2p_format_string(kernel->elf->env,
						"its build id is %s, and the target's is %s",
						k2p_format_build_id(kernel->elf->env, id),
						k2p_format_build_id(kernel->elf->env, &target_id)));
	return ID_FOUND;
}

/* An image may lack its build id or be patched, but both together imply another kernel. */
static void mark_patched_call(struct k2p_kernel_locator *kernel)
{
	kernel->patched = true;
	if (kernel->lacks_id)
		reject_kernel(kernel,
			      "its code differs, and its build id is not in the target's memory");
}

/* Compares evenly spaced windows of the file's code, and counts each result. */
static void compare_probe_windows(const struct k2p_kernel_locator *kernel, u64 bias,
				  unsigned counts[CODE_IDENTICAL + 1])
{
	const struct k2p_elf *elf = kernel->elf;
	u64 total = 0, offset = 0;

	for (size_t i = 0; i < elf->sections.count; i++)
		total = k2p_add_saturating(total, elf->sections.items[i].size);
	const u64 stride = k2p_max(total / PROBE_WINDOWS, K2P_WINDOW_RADIUS);

	for (size_t i = 0; i < elf->sections.count; offset -= elf->sections.items[i++].size)
		for (; offset < elf->sections.items[i].size; offset += stride) {
			struct k2p_code_window window;

			k2p_read_window(&window, kernel->target,
					elf->sections.items[i].address + offset + bias);
			counts[k2p_compare_window(&window, elf, bias)]++;
		}
}

static void add_alias(struct k2p_kernel_locator *kernel, u64 start, u64 end, u64 bias)
{
	*K2P_ARRAY_PUSH(kernel->elf->env, kernel->aliases) =
		(struct k2p_code_alias){start + bias, end - start, bias};
}

/* Accepts `bias` if the entire kernel matches there. */
static bool try_bias(struct k2p_kernel_locator *kernel, u64 bias)
{
	unsigned counts[CODE_IDENTICAL + 1] = {0};
	enum build_id_status id = check_build_id(kernel, bias);
	bool build_id_matches = id == ID_FOUND;

	if (!build_id_matches)
		compare_probe_windows(kernel, bias, counts);
	unsigned match_count = counts[CODE_SIMILAR] + counts[CODE_IDENTICAL];

	kernel->has_partial_match |= match_count && counts[CODE_DIFFERENT];
	if (!build_id_matches && (match_count <= counts[CODE_NOT_COMPARED] ||
				  counts[CODE_DIFFERENT] * PROBE_TOLERANCE > match_count))
		return false;
	if (kernel->found) {
		add_alias(kernel, kernel->elf->start, kernel->elf->end, bias);
		return true;
	}
	kernel->found = true;
	kernel->bias = bias;
	kernel->build_id_matches = build_id_matches;
	kernel->lacks_id = id == ID_MISSING;
	if (counts[CODE_SIMILAR] || counts[CODE_DIFFERENT])
		mark_patched_call(kernel);
	return true;
}

void k2p_locate_kernel(struct k2p_kernel_locator *kernel)
{
	if (!kernel->found && kernel->elf->header.e_type == ET_EXEC)
		try_bias(kernel, 0);
}

static bool find_bias(const struct k2p_kernel_locator *kernel, u64 pc, u64 *bias)
{
	for (size_t i = 0; i < kernel->aliases.count; i++) {
		*bias = kernel->aliases.items[i].bias;
		if (pc - kernel->aliases.items[i].start < kernel->aliases.items[i].size)
			return true;
	}
	*bias = kernel->bias;
	return kernel->found && (k2p_find_code_section(kernel->elf, pc - *bias) ||
				 k2p_is_in_overlay(kernel->elf, pc - *bias));
}

/* Searches the file for the code at `pc`. It may be a trampoline: one page that is mapped twice. */
static void search_code(struct k2p_kernel_locator *kernel, u64 pc)
{
	const struct k2p_elf *elf = kernel->elf;
	struct k2p_code_window window;
	u64 bias, candidates = 0, last = 0;

	k2p_read_window(&window, kernel->target, pc);
	kernel->has_read_code |= window.size;
	enum k2p_code_match link_address_match =
		kernel->found ? CODE_NOT_COMPARED : k2p_compare_window(&window, elf, 0);

	kernel->has_other_code_at_link_address =
		link_address_match == CODE_DIFFERENT && elf->header.e_type == ET_EXEC;
	if (link_address_match != CODE_NOT_COMPARED && try_bias(kernel, 0))
		return;
	for (u64 page = 0; candidates < MAX_CANDIDATES &&
			   k2p_search_window(&window, elf, CODE_SIMILAR, &page, &bias);
	     candidates++, last = bias)
		if (try_bias(kernel, bias))
			return;
	if (kernel->found && candidates == 1 &&
	    k2p_compare_window(&window, elf, last) == CODE_IDENTICAL) {
		u64 start = pc - pc % K2P_TARGET_PAGE_SIZE - last;

		add_alias(kernel, k2p_max(start, elf->start),
			  k2p_min(start + K2P_TARGET_PAGE_SIZE, elf->end), last);
	}
}

/* Returns the cached result for the chunk of code at `pc`; CODE_NOT_COMPARED if it is new. */
static enum k2p_code_match *get_cached_match(struct k2p_kernel_locator *kernel, u64 pc)
{
	u64 chunk = pc / K2P_WINDOW_RADIUS;

	return k2p_table_get(kernel->elf->env, &kernel->chunk_matches, &chunk, sizeof(chunk),
			     sizeof(enum k2p_code_match));
}

static void check_code(struct k2p_kernel_locator *kernel, u64 pc, u64 bias)
{
	enum k2p_code_match *match = get_cached_match(kernel, pc);
	struct k2p_code_window window;

	if (*match < CODE_SIMILAR) {
		k2p_read_window(&window, kernel->target, pc);
		*match = k2p_compare_window(&window, kernel->elf, bias);
	}
	if (*match == CODE_SIMILAR || *match == CODE_DIFFERENT)
		mark_patched_call(kernel);
	if (*match == CODE_DIFFERENT && ++kernel->mismatch_count >= MAX_MISMATCHES)
		reject_kernel(kernel, k2p_format_string(kernel->elf->env,
							"its code differs at 0x%llx", pc - bias));
}

bool k2p_verify_kernel_pc(struct k2p_kernel_locator *kernel, u64 pc)
{
	u64 bias;

	if (!find_bias(kernel, pc, &bias) && kernel->aliases.count < MAX_ALIASES &&
	    !(kernel->found && *get_cached_match(kernel, pc) == CODE_DIFFERENT))
		search_code(kernel, pc);
	if (!find_bias(kernel, pc, &bias)) {
		if (kernel->found)
			*get_cached_match(kernel, pc) = CODE_DIFFERENT;
		kernel->unmatched_count++;
		kernel->last_unmatched_pc = pc;
		return false;
	}
	if (!kernel->build_id_matches)
		check_code(kernel, pc, bias);
	return true;
}

void k2p_raise_kernel_not_found(const struct k2p_kernel_locator *kernel)
{
	struct k2p_env *env = kernel->elf->env;

	if (!kernel->has_read_code)
		k2p_raise_error(
			env,
			"cannot read the target's memory, including the code that runs at 0x%llx",
			kernel->last_unmatched_pc);
	if (kernel->has_partial_match)
		reject_kernel(kernel, "only part of its code matches, so it has been rebuilt");
	if (kernel->has_other_code_at_link_address)
		reject_kernel(kernel, k2p_format_string(env, "its code differs at 0x%llx",
							kernel->last_unmatched_pc));
	reject_kernel(kernel, k2p_format_string(
				      env,
				      "it lacks the code that runs at 0x%llx. If that is firmware, "
				      "attach later, or to a target that is halted at its start",
				      kernel->last_unmatched_pc));
}
