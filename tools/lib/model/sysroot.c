/* Finds files in the sysroots: the --root directories, which mirror the target's file system. */
#include "files.h"

#include <elfutils/libdwelf.h>
#include <fts.h>
#include <limits.h>
#include <unistd.h>
#include <zlib.h>

constexpr int MAX_LINKS = 40;
constexpr int MAX_LISTED = 500000;

/*
 * Returns the host path of the target's `path`, or NULL. Symbolic links and ".." resolve inside
 * `root`, as on the target: a link to /bin/busybox must not select the host's.
 */
const char *k2p_resolve_path(struct k2p_files *files, const char *root, const char *path)
{
	char resolved[PATH_MAX], link[PATH_MAX];
	size_t base = strlen(root), length = base;

	snprintf(resolved, sizeof(resolved), "%s", root);
	for (unsigned links = 0; *(path += strspn(path, "/"));) {
		size_t component_length = strcspn(path, "/"), parent = length;

		if (length + component_length + 2 > sizeof(resolved))
			return nullptr;
		if (component_length == 2 && !memcmp(path, "..", 2)) {
			while (length > base && resolved[--length] != '/')
				continue;
		} else if (component_length != 1 || *path != '.') {
			length += sprintf(resolved + length, "/%.*s", (int)component_length, path);
		}
		resolved[length] = 0;
		path += component_length;
		ssize_t size = length > parent ? readlink(resolved, link, sizeof(link)) : 0;

		if (size <= 0)
			continue;
		if (++links > MAX_LINKS)
			return nullptr;
		path = k2p_format_string(files->env, "%.*s/%s", (int)size, link, path);
		length = link[0] == '/' ? base : parent;
		resolved[length] = 0;
	}
	return access(resolved, F_OK) ? nullptr : k2p_format_string(files->env, "%s", resolved);
}

static k2p_paths *get_path_list(struct k2p_files *files, const char *name)
{
	return k2p_table_get(files->env, &files->root_files, name, strlen(name), sizeof(k2p_paths));
}

static void list_root(struct k2p_files *files, size_t index)
{
	const char *root = files->options->roots[index];
	char *starts[] = {(char *)root, nullptr};
	FTS *traversal =
		fts_open(starts, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV, nullptr);
	const FTSENT *entry;

	for (unsigned seen = 0; traversal && seen < MAX_LISTED && (entry = fts_read(traversal));
	     seen++) {
		if (entry->fts_info != FTS_F && entry->fts_info != FTS_SL)
			continue;
		k2p_paths *paths = get_path_list(files, entry->fts_name);
		size_t skipped = strlen(root) - (root[strlen(root) - 1] == '/');

		*K2P_ARRAY_PUSH(files->env, *paths) = (struct k2p_path){
			root, k2p_format_string(files->env, "%s", entry->fts_path + skipped)};
	}
	if (traversal)
		fts_close(traversal);
}

const k2p_paths *k2p_find_files_by_name(struct k2p_files *files, const char *name)
{
	for (size_t i = 0; !files->roots_listed && i < files->options->root_count; i++)
		list_root(files, i);
	files->roots_listed = true;
	return get_path_list(files, name);
}

static bool try_debug_file(struct k2p_files *files, struct k2p_elf *elf, const char *path,
			   const GElf_Word *crc)
{
	const char *reason;
	struct k2p_elf *debug = path ? k2p_elf_open(files, path, &reason) : nullptr;

	if (!debug)
		return false;
	bool matches = elf->id.size ? k2p_is_same_build_id(&elf->id, &debug->id)
				    : crc && *crc == crc32_z(0, debug->bytes, debug->size);

	if (matches && debug->has_symtab && debug->size != elf->size)
		elf->debug = debug;
	else
		k2p_elf_close(debug);
	return elf->debug;
}

/* Searches GDB's debug file paths, with each sysroot as "/", and then by name. */
static void find_debug_file(struct k2p_files *files, struct k2p_elf *elf)
{
	static const char *const sibling_formats[] = {"%.*s%s", "%.*s.debug/%s"};
	static const char *const build_id_formats[] = {"/usr/lib/debug/.build-id/%.2s/%s.debug",
						       "/.build-id/%.2s/%s.debug"};
	struct k2p_env *env = files->env;
	const char *base_name = k2p_get_basename(elf->path),
		   *id = k2p_format_build_id(env, &elf->id);
	GElf_Word crc;
	const char *link = dwelf_elf_gnu_debuglink(elf->elf, &crc);
	const char *name =
		link ? k2p_get_basename(link) : k2p_format_string(env, "%s.debug", base_name);

	for (size_t i = 0; i < K2P_ARRAY_SIZE(sibling_formats); i++)
		if (try_debug_file(files, elf,
				   k2p_format_string(env, sibling_formats[i],
						     (int)(base_name - elf->path), elf->path, name),
				   link ? &crc : nullptr))
			return;
	for (size_t i = 0; *id && i < files->options->root_count * K2P_ARRAY_SIZE(build_id_formats);
	     i++)
		if (try_debug_file(
			    files, elf,
			    k2p_resolve_path(
				    files,
				    files->options->roots[i / K2P_ARRAY_SIZE(build_id_formats)],
				    k2p_format_string(
					    env,
					    build_id_formats[i % K2P_ARRAY_SIZE(build_id_formats)],
					    id, id + 2)),
			    nullptr))
			return;
	const k2p_paths *candidates = k2p_find_files_by_name(files, name);

	for (size_t i = 0; i < candidates->count; i++)
		if (try_debug_file(files, elf,
				   k2p_resolve_path(files, candidates->items[i].root,
						    candidates->items[i].path),
				   link ? &crc : nullptr))
			return;
}

static bool has_dwarf(const struct k2p_elf *elf)
{
	GElf_Shdr section;

	return k2p_find_section(elf->elf, ".debug_info", &section);
}

/*
 * A stripped file uses the symbols of a cached copy, so that it does not replace them in the cache.
 */
static void find_cached_debug_file(struct k2p_files *files, struct k2p_elf *elf)
{
	static const char *const names[] = {"debug", "elf"};

	for (size_t i = 0; i < K2P_ARRAY_SIZE(names) && !elf->debug; i++) {
		struct k2p_elf *cached = k2p_open_cached_file(files, &elf->id, names[i]);

		if (cached && cached->has_symtab && cached->size != elf->size &&
		    (!elf->has_symtab || has_dwarf(cached)))
			elf->debug = cached;
		else if (cached)
			k2p_elf_close(cached);
	}
}

void k2p_find_debug_file(struct k2p_files *files, struct k2p_elf *elf)
{
	GElf_Word crc;

	if (!elf->has_symtab || dwelf_elf_gnu_debuglink(elf->elf, &crc))
		find_debug_file(files, elf);
	if (!elf->has_symtab || !has_dwarf(elf))
		find_cached_debug_file(files, elf);
}

struct k2p_elf *k2p_find_file_in_roots(struct k2p_files *files, const char *name,
				       const struct k2p_build_id *id)
{
	const k2p_paths *candidates = k2p_find_files_by_name(files, name);

	for (size_t i = 0; i < candidates->count; i++) {
		const char *path = k2p_resolve_path(files, candidates->items[i].root,
						    candidates->items[i].path),
			   *reason;
		struct k2p_elf *elf = path ? k2p_elf_open(files, path, &reason) : nullptr;

		if (elf && k2p_is_same_build_id(id, &elf->id))
			return elf;
		if (elf)
			k2p_elf_close(elf);
	}
	return nullptr;
}
