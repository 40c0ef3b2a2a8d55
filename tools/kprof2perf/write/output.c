/* Writes to a temporary file and renames it, so that the output is either complete or absent. */
#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* Each full buffer wakes the writer thread, which is expensive in a virtual machine. */
constexpr int OUTPUT_BUFFER_SIZE = 1 << 20;

/* Resolves symbolic links, so that the file is replaced and the link is kept. */
static const char *resolve_symlinks(struct k2p_env *env, const char *path)
{
	char link[PATH_MAX];
	ssize_t length;

	for (unsigned depth = 0; depth < 40 && (length = readlink(path, link, sizeof(link))) > 0;
	     depth++)
		path = k2p_format_string(env, "%.*s%.*s",
					 link[0] == '/' ? 0 : (int)(k2p_get_basename(path) - path),
					 path, (int)length, link);
	return path;
}

static void set_temporary_path(struct k2p_output_file *file, const char *path)
{
	file->temporary = path;
	if (file->options->temporary)
		file->options->temporary(file->options->context, path);
}

static int open_temporary_file(struct k2p_env *env, struct k2p_output_file *file, const char *path,
			       const struct stat *old)
{
	file->path = resolve_symlinks(env, path);
	const char *name = k2p_get_basename(file->path);
	int fd = -1;

	errno = EEXIST;
	for (unsigned attempt = 0; fd < 0 && errno == EEXIST; attempt++) {
		const char *temporary =
			k2p_format_string(env, "%.*s.kprof2perf-%ld-%u", (int)(name - file->path),
					  file->path, (long)getpid(), attempt);

		fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, K2P_PROFILE_MODE);
		if (fd >= 0)
			set_temporary_path(file, temporary);
	}
	if (fd >= 0 && old)
		fchmod(fd, old->st_mode & 0777);
	return fd;
}

static bool is_standard_output(const char *path)
{
	return !path || !strcmp(path, "/dev/stdout") || !strcmp(path, "/dev/fd/1");
}

static void discard_uncommitted_output(void *argument)
{
	struct k2p_output_file *file = argument;

	if (file->committed)
		return;
	if (file->temporary)
		unlink(file->temporary);
	else if (file->seekable && ftruncate(file->output.fd, 0))
		return;
	set_temporary_path(file, NULL);
}

struct k2p_output_file *k2p_open_output_file(struct k2p_env *env,
					     const struct kprof2perf_options *options)
{
	struct k2p_output_file *file = k2p_alloc_memory(env, sizeof(*file));
	const char *path = k2p_get_output_path(options);
	struct stat status;
	int fd = STDOUT_FILENO;

	file->options = options;
	k2p_defer_cleanup(env, discard_uncommitted_output, file);
	if (!is_standard_output(path)) {
		bool exists = !stat(path, &status);

		fd = k2p_close_on_exit(env, exists && !S_ISREG(status.st_mode)
						    ? open(path, O_WRONLY | O_CLOEXEC)
						    : open_temporary_file(env, file, path,
									  exists ? &status : NULL));
	}
	if (fd < 0 || fstat(fd, &status))
		k2p_raise_error(env, "cannot write %s: %s; pass a writable path to -o",
				path ? path : "standard output", strerror(errno));
	file->seekable =
		S_ISREG(status.st_mode) && !status.st_size && !(fcntl(fd, F_GETFL) & O_APPEND);
	if (S_ISFIFO(status.st_mode))
		fcntl(fd, F_SETPIPE_SZ, K2P_BUFFER_SIZE);
	k2p_output_open(&file->output, env, fd, path ? path : "standard output",
			OUTPUT_BUFFER_SIZE);
	return file;
}

void k2p_commit_output_file(struct k2p_output_file *file)
{
	k2p_output_flush(&file->output);
	file->committed = !file->temporary;
	if (file->committed)
		return;
	/* A network file system reports a full disk only when the file is closed. */
	int copy = dup(file->output.fd);

	if (copy < 0 || close(copy) || rename(file->temporary, file->path))
		k2p_raise_error(file->output.env, "cannot write %s: %s", file->path,
				strerror(errno));
	file->committed = true;
	set_temporary_path(file, NULL);
}
