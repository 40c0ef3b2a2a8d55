/* Finds the target's files in perf's build-id cache, which perf or an earlier conversion filled. */
#include "../dump/unpack.h"
#include "files.h"

#include <stdlib.h>
#include <unistd.h>

static const char *read_cache_config(struct k2p_env *env, const char *home)
{
	const char *path = getenv("PERF_CONFIG");
	FILE *file = fopen(path ? path : k2p_format_string(env, "%s/.perfconfig", home), "re");
	char line[1024], section[64] = "", directory[1024] = "";

	while (file && fgets(line, sizeof(line), file))
		if (sscanf(line, " [%63[^]]", section) != 1 && !strcasecmp(section, "buildid") &&
		    sscanf(line, " dir = \"%1023[^\"\r\n]", directory) != 1)
			sscanf(line, " dir = %1023[^\r\n#;]", directory);
	if (file)
		fclose(file);
	size_t length = strlen(directory);

	while (length && (directory[length - 1] == ' ' || directory[length - 1] == '\t'))
		length--;
	return length ? k2p_format_string(env, "%.*s", (int)length, directory) : nullptr;
}

const char *k2p_get_cache_directory(struct k2p_files *files)
{
	const char *home = getenv("HOME");

	if (!files->cache)
		files->cache = read_cache_config(files->env, home ? home : ".");
	if (!files->cache)
		files->cache = k2p_format_string(files->env, "%s/.debug", home ? home : ".");
	return files->cache;
}

const char *k2p_format_cache_path(struct k2p_files *files, const struct k2p_build_id *id)
{
	const char *hex = k2p_format_build_id(files->env, id);

	return k2p_format_string(files->env, "%s/.build-id/%.2s/%s", k2p_get_cache_directory(files),
				 hex, hex + 2);
}

bool k2p_read_cache_trailer(int fd, struct k2p_cache_trailer *trailer)
{
	struct stat status;

	return !fstat(fd, &status) && (u64)status.st_size > sizeof(*trailer) &&
	       pread(fd, trailer, sizeof(*trailer), status.st_size - sizeof(*trailer)) ==
		       sizeof(*trailer) &&
	       !memcmp(trailer->magic, K2P_TRAILER_MAGIC, sizeof(trailer->magic)) &&
	       trailer->size >= sizeof(trailer->header) && trailer->size < (u64)status.st_size;
}

void k2p_copy_with_header(struct k2p_output *output, const u8 header[K2P_HEADER_BYTES], int fd,
			  u64 size, const char *name)
{
	struct k2p_input file = {0};
	size_t available;

	k2p_input_open(&file, output->env, fd, name, K2P_BUFFER_SIZE);
	k2p_output_write(output, header, K2P_HEADER_BYTES);
	for (u64 offset = K2P_HEADER_BYTES; offset < k2p_min(size, file.size);
	     offset += available) {
		const u8 *bytes = k2p_input_peek(&file, offset, 1, &available);

		k2p_output_write(output, bytes, k2p_min(available, size - offset));
	}
	k2p_free_memory(file.window);
}

int k2p_restore_original_elf(struct k2p_env *env, int fd, const char *path)
{
	struct k2p_cache_trailer trailer;
	struct k2p_output spool;

	if (!k2p_read_cache_trailer(fd, &trailer))
		return fd;
	k2p_open_spool(env, &spool);
	k2p_copy_with_header(&spool, trailer.header, fd, trailer.size, path);
	k2p_output_flush(&spool);
	k2p_free_memory(spool.buffer);
	k2p_close_fd(env, fd);
	return spool.fd;
}

struct k2p_elf *k2p_open_cached_file(struct k2p_files *files, const struct k2p_build_id *id,
				     const char *name)
{
	const char *reason;

	if (!id->size || files->options->no_cache)
		return nullptr;
	struct k2p_elf *elf = k2p_elf_open(
		files,
		k2p_format_string(files->env, "%s/%s", k2p_format_cache_path(files, id), name),
		&reason);

	if (!elf || k2p_is_same_build_id(id, &elf->id))
		return elf;
	k2p_elf_close(elf);
	return nullptr;
}

struct k2p_elf *k2p_find_cached_file(struct k2p_files *files, const struct k2p_build_id *id)
{
	struct k2p_elf *elf = k2p_open_cached_file(files, id, K2P_CACHED_CODE);

	return elf ? elf : k2p_open_cached_file(files, id, "elf");
}
