/* Resolves each sampled program and module to an ELF file, and reports those not found. */
#include "files.h"

#include <errno.h>

constexpr int MAX_LISTED_MISSING = 20;
constexpr int MAX_LISTED_UNCHECKED = 5;

/* In NAME=ELF, a '*' in NAME matches any text, which replaces the '*' in ELF. */
static bool is_pattern(const char *map)
{
	const char *star = strchr(map, '*'), *equals = strchr(map, '=');

	return star && equals && star < equals && strchr(equals, '*');
}

static void check_pattern(struct k2p_files *files, const char *map)
{
	const char *path = strchr(map, '=') + 1, *slash = memrchr(path, '/', strcspn(path, "*"));
	struct stat status;

	if (slash &&
	    stat(k2p_format_string(files->env, "%.*s/", (int)(slash - path), path), &status))
		k2p_raise_error(files->env, "cannot use --map %s: %.*s: %s", map,
				(int)(slash - path), path, strerror(errno));
}

void k2p_check_paths(struct k2p_files *files)
{
	const struct kprof2perf_options *options = files->options;
	struct stat status;

	for (size_t i = 0; i < options->root_count; i++) {
		bool missing = stat(options->roots[i], &status);

		if (missing || !S_ISDIR(status.st_mode))
			k2p_raise_error(
				files->env, "cannot use %s as --root: %s", options->roots[i],
				missing ? strerror(errno) : "it is not a directory; try --map");
	}
	files->mapped = k2p_alloc_array(files->env, options->map_count, sizeof(struct k2p_elf *));
	for (size_t i = 0; i < options->map_count; i++) {
		const char *path = strchr(options->maps[i], '='), *reason = "expected NAME=ELF";

		if (is_pattern(options->maps[i]))
			check_pattern(files, options->maps[i]);
		else if (!path || !(files->mapped[i] = k2p_elf_open(files, path + 1, &reason)))
			k2p_raise_error(files->env, "cannot use --map %s: %s", options->maps[i],
					reason);
	}
}

/* Returns the text that the '*' in the NAME of `map` matches, or NULL if `name` does not match. */
static const char *match_pattern(struct k2p_env *env, const char *map, const char *name)
{
	size_t name_length = strcspn(map, "="), before = k2p_min(strcspn(map, "*"), name_length);
	size_t after = name_length - k2p_min(before + 1, name_length), length = strlen(name);

	if (length < before + after || (before == name_length && length != name_length) ||
	    memcmp(name, map, before) != 0 ||
	    memcmp(name + length - after, map + name_length - after, after) != 0)
		return nullptr;
	/* The name comes from the target, and must not select another directory. */
	if (memchr(name + before, '/', length - before - after))
		return nullptr;
	return k2p_format_string(env, "%.*s", (int)(length - before - after), name + before);
}

/* The last matching --map wins. A pattern matches only if its file exists. */
static struct k2p_elf *find_map_option(struct k2p_files *files, const char *name)
{
	for (size_t i = files->options->map_count; i--;) {
		const char *map = files->options->maps[i], *path = strchr(map, '=') + 1, *reason;
		const char *stem = match_pattern(files->env, map, name), *star = strchr(path, '*');
		struct k2p_elf *elf = stem ? files->mapped[i] : nullptr;

		if (stem && !elf && strcmp(stem, "..") != 0)
			elf = k2p_elf_open(files,
					   k2p_format_string(files->env, "%.*s%s%s",
							     (int)(star - path), path, stem,
							     star + 1),
					   &reason);
		if (elf)
			return elf;
	}
	return nullptr;
}

static bool validate_file(struct k2p_files *files, unsigned arch, struct k2p_dso *dso,
			  const struct k2p_elf *elf)
{
	struct k2p_env *env = files->env;

	if (!k2p_elf_matches_arch(elf, arch, false))
		dso->rejection_reason =
			k2p_format_string(env, "%s is for another architecture", elf->path);
	else if (dso->recorded_id.size && !k2p_is_same_build_id(&dso->recorded_id, &elf->id))
		dso->rejection_reason = k2p_format_string(
			env, "%s has been rebuilt: its build id is %s, and the dump's is %s",
			elf->path, elf->id.size ? k2p_format_build_id(env, &elf->id) : "absent",
			k2p_format_build_id(env, &dso->recorded_id));
	else
		return true;
	return false;
}

static struct k2p_elf *try_path(struct k2p_files *files, unsigned arch, struct k2p_dso *dso,
				const char *root, const char *path)
{
	const char *host_path = k2p_resolve_path(files, root, path), *reason;

	/*
	 * A symbolic link out of the sysroot is followed only if a build id can verify its target.
	 */
	if (!host_path && dso->recorded_id.size)
		host_path = k2p_format_string(files->env, "%s/%s", root, path);
	struct k2p_elf *elf = host_path ? k2p_elf_open(files, host_path, &reason) : nullptr;
	struct stat status;

	if (!elf && host_path && !stat(host_path, &status))
		dso->rejection_reason =
			k2p_format_string(files->env, "cannot use %s: %s", host_path, reason);
	if (!elf || validate_file(files, arch, dso, elf))
		return elf;
	k2p_elf_close(elf);
	return nullptr;
}

static struct k2p_elf *find_elf_by_name(struct k2p_files *files, unsigned arch, struct k2p_dso *dso)
{
	const k2p_paths *paths = k2p_find_files_by_name(files, k2p_get_basename(dso->path));
	struct k2p_elf *found = nullptr;

	for (size_t i = 0; i < paths->count; i++) {
		if (found &&
		    (dso->recorded_id.size || paths->items[i].root != paths->items[i - 1].root))
			break;
		struct k2p_elf *elf =
			try_path(files, arch, dso, paths->items[i].root, paths->items[i].path);

		if (elf && found &&
		    (elf->size != found->size ||
		     memcmp(elf->bytes, found->bytes, elf->size) != 0)) {
			dso->rejection_reason = k2p_format_string(
				files->env, "both %s and %s match; select one with --map",
				found->path, elf->path);
			return nullptr;
		}
		found = found ? found : elf;
	}
	return found;
}

static void resolve_dso(struct k2p_files *files, unsigned arch, struct k2p_dso *dso)
{
	const struct kprof2perf_options *options = files->options;

	if (dso->is_searched)
		return;
	dso->is_searched = true;
	struct k2p_elf *elf = find_map_option(files, dso->path);

	elf = elf ? elf : find_map_option(files, k2p_get_basename(dso->path));
	dso->is_user_specified = elf;
	if (elf && !validate_file(files, arch, dso, elf))
		elf = nullptr;
	for (size_t i = 0; !elf && !dso->is_user_specified && i < options->root_count; i++)
		elf = try_path(files, arch, dso, options->roots[i], dso->path);
	if (!elf && !dso->is_user_specified)
		elf = find_elf_by_name(files, arch, dso);
	if (!elf && (elf = k2p_find_cached_file(files, &dso->recorded_id)) && dso->rejection_reason)
		k2p_log_message(files->env, KPROF2PERF_NOTE, "%s; using the copy in perf's cache",
				dso->rejection_reason);
	dso->found = elf;
}

static bool synthesize_mappings(struct k2p_dso_resolver *resolver, struct k2p_session *session,
				const struct k2p_sideband *process)
{
	struct k2p_files *files = (struct k2p_files *)resolver;
	const struct k2p_build_id none = {0};
	struct k2p_dso *dso = k2p_get_dso(&files->profile->dso_table, process->text, &none, false);

	if (!*process->text || process->pid == KPROF_KERNEL_PID)
		return true;
	resolve_dso(files, session->arch, dso);
	const struct k2p_elf *elf = dso->found;

	if (!elf || elf->header.e_type != ET_EXEC)
		return !elf;
	for (size_t i = 0; i < elf->segments.count; i++) {
		const struct k2p_segment *segment = &elf->segments.items[i];
		const struct k2p_sideband mapping = {
			.kind = K2P_SIDEBAND_MAPPING,
			.id = process->id,
			.time = process->time,
			.pid = process->pid,
			.start = segment->address,
			.size = segment->size,
			.offset = segment->offset,
			.dso = dso,
		};

		k2p_add_sideband(&files->profile->dso_table, session, &mapping);
	}
	return true;
}

static void load_dso(struct k2p_files *files, unsigned arch, struct k2p_dso *dso)
{
	resolve_dso(files, arch, dso);
	dso->reported = true;
	if (dso->found)
		k2p_elf_attach(files, dso->found, dso);
	if (dso->found && !dso->recorded_id.size && files->unchecked_count++ < MAX_LISTED_UNCHECKED)
		files->unchecked = k2p_format_string(
			files->env, "%s%s%s", files->unchecked ? files->unchecked : "",
			files->unchecked ? ", " : "", dso->found->path);
	if (!dso->found)
		*K2P_ARRAY_PUSH(files->env, files->missing) = dso;
}

static bool is_overlapping(u64 start, u64 size, u64 other_start, u64 other_size)
{
	return start - other_start < other_size || other_start - start < size;
}

/* Returns the first section that ends after the mapping's offset. There may be thousands. */
static size_t find_first_segment(const struct k2p_elf *elf, const struct k2p_sideband *mapping)
{
	size_t low = 0, high = elf->header.e_type == ET_REL ? elf->segments.count : 0;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (k2p_add_saturating(elf->segments.items[middle].offset,
				       elf->segments.items[middle].size) <= mapping->offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void resolve_mapping(struct k2p_dso_resolver *resolver, const struct k2p_session *session,
			    struct k2p_sideband *mapping)
{
	struct k2p_dso *dso = mapping->dso;

	if (!dso->reported)
		load_dso((struct k2p_files *)resolver, session->arch, dso);
	const struct k2p_elf *elf = dso->elf;

	mapping->covers_no_code = true;
	for (size_t i = elf ? find_first_segment(elf, mapping) : 0; elf && i < elf->segments.count;
	     i++) {
		const struct k2p_segment *segment = &elf->segments.items[i];
		bool covers = is_overlapping(mapping->offset, mapping->size, segment->offset,
					     segment->size);

		/* A program that runs at its link address needs no file offset from the kernel. */
		if (elf->header.e_type == ET_EXEC && !dso->in_kernel &&
		    is_overlapping(mapping->start, mapping->size, segment->address,
				   segment->size)) {
			mapping->offset = segment->offset + (mapping->start - segment->address);
			covers = true;
		}
		if (covers && (mapping->covers_no_code || mapping->offset == segment->offset)) {
			mapping->bias = mapping->start - mapping->offset + segment->offset -
					segment->address;
			mapping->covers_no_code = false;
		}
		if (dso->relocatable)
			break; /* k2p_lookup_range() computes the bias of each further section */
	}
}

struct k2p_files *k2p_create_files(struct k2p_env *env, const struct kprof2perf_options *options)
{
	struct k2p_files *files = k2p_alloc_memory(env, sizeof(*files));

	files->resolver = (struct k2p_dso_resolver){synthesize_mappings, resolve_mapping};
	files->env = env;
	files->options = options;
	return files;
}

void k2p_report_files(struct k2p_files *files)
{
	for (size_t i = 0; i < k2p_min(files->missing.count, MAX_LISTED_MISSING); i++) {
		const struct k2p_dso *dso = files->missing.items[i];

		k2p_log_message(files->env, KPROF2PERF_WARNING, "no symbols for %s: %s", dso->path,
				dso->rejection_reason	     ? dso->rejection_reason
				: files->options->root_count ? "it is in no --root directory"
							     : "pass its directory to --root");
	}
	if (files->missing.count > MAX_LISTED_MISSING)
		k2p_log_message(files->env, KPROF2PERF_WARNING, "no symbols for %zu more files",
				files->missing.count - MAX_LISTED_MISSING);
	if (files->unchecked_count)
		k2p_log_message(files->env, KPROF2PERF_NOTE,
				"the dump has no build id for %s%s, so the match is unchecked",
				files->unchecked,
				files->unchecked_count > MAX_LISTED_UNCHECKED ? " and others" : "");
}
