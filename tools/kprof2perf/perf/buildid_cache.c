/*
 * Fills perf's build-id cache as perf record does: CACHE/PATH/ID/elf, and a link to that directory
 * at CACHE/.build-id/XX/REST. Each file gets the converter's symbol table, so that perf shows the
 * same names as the other outputs. A write error is a warning, and the conversion continues.
 * The files are private: an original may be so, and kallsyms has run-time kernel addresses.
 */
#include "buildid_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

struct cache {
	struct k2p_symbol_provider provider;
	struct k2p_files *files;
	struct k2p_profile *profile;
	const struct kprof2perf_options *options;
	const char *directory;
	bool is_enabled; /* false with -N, and after a failure */
};

struct entry {
	struct k2p_env *env;
	const struct cache *cache;
	struct k2p_dso *object;
	const char *directory, *temporary;
	struct k2p_output output;
};

static void make_parent_directories(struct k2p_env *env, const char *path)
{
	char *copy = k2p_format_string(env, "%s", path);

	for (char *slash = copy; (slash = strchr(slash + 1, '/'));) {
		*slash = 0;
		mkdir(copy, 0755);
		*slash = '/';
	}
	k2p_free_memory(copy);
}

static void open_file(struct entry *entry, const char *name)
{
	struct k2p_env *env = entry->env;

	entry->temporary =
		k2p_format_string(env, "%s/.%s-%ld", entry->directory, name, (long)getpid());
	int fd = k2p_close_on_exit(
		entry->env,
		open(entry->temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, K2P_PROFILE_MODE));

	if (fd < 0)
		k2p_raise_error(env, "cannot write to directory '%s': %s", entry->cache->directory,
				strerror(errno));
	k2p_output_open(&entry->output, env, fd, entry->cache->directory, K2P_BUFFER_SIZE);
}

static void close_file(struct entry *entry, const char *name)
{
	struct k2p_env *env = entry->env;

	k2p_output_flush(&entry->output);
	k2p_free_memory(entry->output.buffer);
	k2p_close_fd(entry->env, entry->output.fd);
	if (rename(entry->temporary, k2p_format_string(env, "%s/%s", entry->directory, name)))
		k2p_raise_error(env, "cannot write to directory '%s': %s", entry->cache->directory,
				strerror(errno));
}

static bool is_cached(const struct entry *entry, const char *name,
		      const struct k2p_cache_trailer *expected)
{
	int fd = open(k2p_format_string(entry->env, "%s/%s", entry->directory, name),
		      O_RDONLY | O_CLOEXEC);
	struct k2p_cache_trailer actual;
	bool matches = fd >= 0 && (!expected || (k2p_read_cache_trailer(fd, &actual) &&
						 !memcmp(&actual, expected, sizeof(actual))));

	if (matches)
		fchmod(fd, K2P_PROFILE_MODE);
	if (fd >= 0)
		close(fd);
	return matches;
}

/* Copies the file, where perf would hard-link it: a linker may overwrite the original. */
static void add_elf(struct entry *entry, const char *name, struct k2p_elf *elf, bool is_standalone)
{
	struct k2p_elf_copy copy = {.is_standalone = is_standalone};

	k2p_build_elf_copy(&copy, entry->object, elf);
	if (!is_cached(entry, name, &copy.trailer)) {
		open_file(entry, name);
		k2p_copy_with_header(&entry->output, copy.header, elf->fd, elf->size, elf->path);
		k2p_output_write(&entry->output, copy.appended.items, copy.appended.count);
		k2p_output_write(&entry->output, &copy.trailer, sizeof(copy.trailer));
		close_file(entry, name);
	}
	k2p_free_memory(copy.appended.items);
}

static void write_kallsym(struct entry *entry, u64 address, char kind, const char *name)
{
	k2p_output_printf(&entry->output, "%016llx %c ",
			  address + entry->cache->profile->first->kernel.bias, kind);
	k2p_output_write(&entry->output, name, strlen(name));
	k2p_output_write(&entry->output, "\n", 1);
}

/* Hotspot reads kernel symbols only in this form: run-time addresses, and no sizes. */
static void add_kallsyms(struct entry *entry)
{
	const struct k2p_symbol_table *table = k2p_get_symbol_table(entry->object->elf);
	const struct k2p_address_range *end = table->ranges.items + table->ranges.count;

	open_file(entry, "kallsyms");
	for (const struct k2p_address_range *range = table->ranges.items; range < end; range++) {
		const struct k2p_symbol *symbol = &table->functions.items[range->owner];

		write_kallsym(entry, range->start, symbol->binding == STB_LOCAL ? 't' : 'T',
			      k2p_replace_unprintable(entry->env, symbol->name));
		if (range + 1 == end || range[1].start != range->end)
			write_kallsym(entry, range->end, 't', "[unknown]");
	}
	close_file(entry, "kallsyms");
}

static void make_entry_directory(struct entry *entry)
{
	struct k2p_env *env = entry->env;
	const char *cache = entry->cache->directory,
		   *id = k2p_format_build_id(env, &entry->object->id);
	const char *path = entry->object->path + strspn(entry->object->path, "/");

	/* The path comes from the dump, and must not escape the cache directory. */
	if (strstr(path, "..") || *path == '.' || strlen(path) > NAME_MAX)
		path = "guest";
	entry->directory = k2p_format_cache_path(entry->cache->files, &entry->object->id);
	if (!access(k2p_format_string(env, "%s/.", entry->directory), F_OK))
		return;
	make_parent_directories(env, k2p_format_string(env, "%s/%s/%s/", cache, path, id));
	make_parent_directories(env, entry->directory);
	unlink(entry->directory);
	if (symlink(k2p_format_string(env, "../../%s/%s", path, id), entry->directory) &&
	    errno != EEXIST)
		k2p_raise_error(env, "cannot write to directory '%s': %s", cache, strerror(errno));
}

static void fill_entry(void *argument)
{
	struct entry *entry = argument;
	struct k2p_elf *elf = entry->object->elf;
	bool kernel = entry->object == entry->cache->profile->dso_table.kernel;

	make_entry_directory(entry);
	if (!elf && !is_cached(entry, "elf", NULL)) {
		open_file(entry, "elf");
		k2p_write_marker_elf(&entry->output, entry->cache->profile, entry->object);
		close_file(entry, "elf");
	}
	if (!elf)
		return;
	/* perf reads no separate debug file for a kernel, and needs source lines more than code. */
	if (elf->debug && kernel) {
		add_elf(entry, "elf", elf->debug, true);
		add_elf(entry, K2P_CACHED_CODE, elf, true);
	} else {
		add_elf(entry, "elf", elf, !elf->debug);
	}
	if (elf->debug && !kernel)
		add_elf(entry, "debug", elf->debug, false);
	if (kernel)
		add_kallsyms(entry);
}

static void log_as_warning(void *argument, enum kprof2perf_level level, const char *line)
{
	const struct kprof2perf_options *options = argument;
	char text[PATH_MAX];

	(void)level;
	snprintf(text, sizeof(text), "cannot fill perf's build-id cache: %s", line);
	if (options->log)
		options->log(options->context, KPROF2PERF_WARNING, text);
}

/* Catches k2p_raise_error(), which would otherwise abort the conversion. */
static void try_fill_entry(struct cache *cache, struct k2p_dso *object)
{
	struct k2p_env *env = cache->profile->env, outer = *env;
	struct entry entry = {.env = env, .cache = cache, .object = object};

	env->log = log_as_warning;
	env->context = (void *)cache->options;
	cache->is_enabled = k2p_try_job(env, fill_entry, &entry) != KPROF2PERF_FAILED;
	env->log = outer.log;
	env->context = outer.context;
	memcpy(env->error_handler, outer.error_handler, sizeof(env->error_handler));
	if (!cache->is_enabled && entry.temporary)
		unlink(entry.temporary);
}

static void generate_cached_symbols(struct k2p_symbol_provider *provider, struct k2p_dso *object)
{
	struct cache *cache = (struct cache *)provider;
	struct k2p_env *env = cache->profile->env;
	const struct k2p_elf *elf = object->elf;
	char path[PATH_MAX];

	if (elf && cache->is_enabled)
		try_fill_entry(cache, object);
	if (!elf || cache->is_enabled)
		return;
	if (object == cache->profile->dso_table.kernel) {
		k2p_log_message(
			env, elf->id.size ? KPROF2PERF_NOTE : KPROF2PERF_WARNING,
			elf->id.size ? "the build-id cache is not used, so pass the kernel to "
				       "perf: perf report -k %s"
				     : "'%s' has no build id, so perf can find its symbols only in "
				       "the build-id cache",
			elf->id.size ? k2p_quote_shell_word(env, elf->path) : elf->path);
	} else if (realpath(elf->path, path)) {
		object->host_path = k2p_format_string(env, "%s", path);
		object->id = elf->id;
		/* In the original file, perf assumes that a module starts at its .text. */
		object->perf_code.start = k2p_max(elf->start, elf->text_address);
	}
}

struct k2p_symbol_provider *k2p_open_buildid_cache(struct k2p_files *files)
{
	struct k2p_profile *profile = files->profile;
	struct cache *cache = k2p_alloc_memory(profile->env, sizeof(*cache));

	*cache = (struct cache){{.generate_cached_symbols = generate_cached_symbols},
				files,
				profile,
				files->options,
				NULL,
				!files->options->no_cache};
	if (cache->is_enabled)
		cache->directory = k2p_get_cache_directory(files);
	for (unsigned marker = 0; cache->is_enabled && marker < K2P_MARKERS; marker++)
		if (profile->dso_table.markers[marker])
			try_fill_entry(cache, profile->dso_table.markers[marker]);
	if (cache->is_enabled && profile->label_dso)
		try_fill_entry(cache, profile->label_dso);
	cache->provider.has_labels = cache->is_enabled && profile->label_dso;
	if (profile->label_dso && !cache->is_enabled)
		k2p_log_message(
			profile->env, KPROF2PERF_NOTE,
			"tags are omitted: perf can read their names only from the build-id cache");
	return &cache->provider;
}
