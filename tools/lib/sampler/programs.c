/*
 * Identifies user programs by their code, because a debugger has no process information: see
 * code_match.h. Programs that are linked at one address may share much code, so a tie is resolved
 * at an address where the files differ.
 */
#include "code_match.h"

#include <glob.h>

constexpr int MAX_PROGRAMS = 1000;

struct match {
	const struct k2p_program *program;
	u64 bias;
};

static bool add_program(struct k2p_programs *programs, const char *name, struct k2p_elf *elf,
			enum kprof_arch arch)
{
	if (k2p_elf_get_arch(elf) != arch || elf->header.e_type == ET_REL || !elf->sections.count)
		return false;
	if (programs->list.count == MAX_PROGRAMS)
		k2p_raise_error(
			elf->env,
			"there are more than %d programs, the limit; pass fewer to --program, "
			"--map and --root",
			MAX_PROGRAMS);
	*K2P_ARRAY_PUSH(elf->env, programs->list) = (struct k2p_program){name, elf};
	return true;
}

/* Files that are not programs of `arch` are skipped. */
static void try_add_file(struct k2p_programs *programs, struct k2p_files *files, const char *name,
			 const char *path, enum kprof_arch arch)
{
	const char *reason;
	struct k2p_elf *elf = path ? k2p_elf_open(files, path, &reason) : nullptr;

	if (elf && !add_program(programs, name, elf, arch))
		k2p_elf_close(elf);
}

static void free_paths(void *paths)
{
	globfree(paths);
}

/* `map` is NAME=ELF, with a '*' in each. */
static void try_add_pattern(struct k2p_programs *programs, struct k2p_files *files, const char *map,
			    enum kprof_arch arch)
{
	struct k2p_env *env = files->env;
	const char *pattern = strchr(map, '=') + 1, *star = strchr(map, '*');
	size_t prefix_length = strcspn(pattern, "*"), fixed_length = strlen(pattern) - 1;
	glob_t *paths = k2p_alloc_memory(env, sizeof(*paths));

	glob(pattern, GLOB_NOESCAPE, nullptr, paths);
	k2p_defer_cleanup(env, free_paths, paths);
	for (size_t i = 0; i < paths->gl_pathc; i++) {
		const char *path = paths->gl_pathv[i];

		if (strlen(path) >= fixed_length)
			try_add_file(programs, files,
				     k2p_format_string(env, "%.*s%.*s%.*s", (int)(star - map), map,
						       (int)(strlen(path) - fixed_length),
						       path + prefix_length,
						       (int)(pattern - star - 2), star + 1),
				     path, arch);
	}
}

void k2p_open_programs(struct k2p_programs *programs, struct k2p_files *files, enum kprof_arch arch)
{
	const struct kprof2perf_options *options = files->options;

	for (size_t i = 0; i < options->map_count; i++) {
		const char *map = options->maps[i];
		const char *name =
			k2p_format_string(files->env, "%.*s", (int)strcspn(map, "="), map);

		if (!files->mapped[i])
			try_add_pattern(programs, files, map, arch);
		else if (!add_program(programs, name, files->mapped[i], arch))
			k2p_raise_error(
				files->env,
				"architecture mismatch: %s is not a program for the kernel's "
				"architecture",
				files->mapped[i]->path);
	}
	k2p_find_files_by_name(files, ""); /* fills `root_files` */
	for (size_t i = 0; i < files->root_files.entries.count; i++) {
		const k2p_paths *paths =
			(const k2p_paths *)files->root_files.entries.items[i]->value;

		for (const struct k2p_path *entry = paths->items;
		     entry < paths->items + paths->count; entry++)
			try_add_file(programs, files, entry->path,
				     k2p_resolve_path(files, entry->root, entry->path), arch);
	}
}

/* Finds an address at which the two programs differ, starting in the page of `pc`. */
static bool find_difference(struct match first, struct match second, u64 pc, u64 *address)
{
	const struct k2p_elf *elf = first.program->elf;
	const struct k2p_segment *section = k2p_find_code_section(elf, pc - first.bias);
	u64 offset = pc - first.bias - section->address;

	offset -= k2p_min(offset, pc % K2P_TARGET_PAGE_SIZE);
	for (u64 remaining = section->size; remaining--; offset = (offset + 1) % section->size) {
		*address = section->address + offset + first.bias;
		const u8 *second_byte =
			k2p_elf_get_bytes(second.program->elf, *address - second.bias, 1);

		if (second_byte && *second_byte != elf->bytes[section->offset + offset])
			return true;
	}
	return false;
}

static bool is_exact_match(struct match match, const struct k2p_code_window *window)
{
	return k2p_compare_window(window, match.program->elf, match.bias) == CODE_IDENTICAL;
}

/*
 * Sets `*best` to whichever of the two programs the target runs. Returns false if that is unknown.
 */
static bool resolve_tie(struct k2p_target *target, struct match *best, struct match candidate,
			u64 pc)
{
	struct k2p_code_window window;
	u64 address;

	if (!best->program) {
		*best = candidate;
	} else if (find_difference(*best, candidate, pc, &address)) {
		k2p_read_window(&window, target, address);
		if (!window.size)
			return false;
		if (!is_exact_match(*best, &window))
			*best = is_exact_match(candidate, &window) ? candidate : (struct match){0};
	}
	return true;
}

const struct k2p_program *k2p_identify_program(const struct k2p_programs *programs, u64 pc,
					       u64 *bias)
{
	struct match best = {0};
	struct k2p_code_window window;

	if (!programs->list.count)
		return nullptr;
	k2p_read_window(&window, programs->target, pc);
	for (size_t i = 0; i < programs->list.count; i++) {
		struct match match = {&programs->list.items[i], 0};
		const struct k2p_elf *elf = match.program->elf;

		if (elf->header.e_type == ET_EXEC && is_exact_match(match, &window) &&
		    !resolve_tie(programs->target, &best, match, pc))
			return nullptr;
		for (u64 page = 0;
		     elf->header.e_type == ET_DYN &&
		     k2p_search_window(&window, elf, CODE_IDENTICAL, &page, &match.bias);)
			if (!resolve_tie(programs->target, &best, match, pc))
				return nullptr;
	}
	*bias = best.bias;
	return best.program;
}
