/* Keeps a dump file valid while it grows: see dump_file.h. */
#include "dump_file.h"

#include "../base/posix.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

[[noreturn]] static void raise_write_error(struct k2p_dump_file *file, int error)
{
	file->failed = true;
	k2p_raise_error(file->env, "cannot write %s: %s",
			strcmp(file->path, "-") ? file->path : "standard output", strerror(error));
}

void k2p_open_dump_file(struct k2p_dump_file *file, struct k2p_env *env, const char *path)
{
	struct stat status;

	*file = (struct k2p_dump_file){.env = env, .path = path, .fd = STDOUT_FILENO};
	if (!path || !strcmp(path, "-"))
		return;
	bool is_new = lstat(path, &status);

	file->fd = k2p_close_on_exit(env,
				     open(path, O_WRONLY | O_CREAT | O_CLOEXEC, K2P_PROFILE_MODE));
	if (file->fd < 0 || fstat(file->fd, &status))
		raise_write_error(file, errno);
	file->created = is_new;
	file->seekable = S_ISREG(status.st_mode);
}

/*
 * Writes `body` and `trailer` after the saved body, and truncates the file. Returns 0 or an errno
 * value.
 */
static int write_end(const struct k2p_dump_file *file, const k2p_bytes *body,
		     const k2p_bytes *trailer)
{
	k2p_bytes combined = {0};

	/* A single write, so that SIGKILL leaves either the old end or the new one. */
	k2p_append_bytes(file->env, &combined, body->items, body->count);
	k2p_append_bytes(file->env, &combined, trailer->items, trailer->count);
	int error = lseek(file->fd, (off_t)file->body_size, SEEK_SET) < 0
			    ? errno
			    : k2p_write_all(file->fd, combined.items, combined.count);

	k2p_free_memory(combined.items);
	return !error && ftruncate(file->fd, (off_t)(file->body_size + combined.count)) ? errno
											: error;
}

void k2p_save_dump_file(struct k2p_dump_file *file, const struct k2p_block_buffer *body,
			const struct k2p_block_buffer *trailer)
{
	int error = 0;

	if (file->failed)
		return;
	if (file->seekable)
		error = write_end(file, &body->bytes, &trailer->bytes);
	else if (file->path)
		error = k2p_write_all(file->fd, body->bytes.items, body->bytes.count);
	/* The previous trailer fits in space that the file already had. */
	if (error && file->seekable)
		write_end(file, &(k2p_bytes){0}, &file->trailer);
	if (error)
		raise_write_error(file, error);
	file->body_size += body->bytes.count;
	file->samples += body->samples;
	file->trailer.count = 0;
	k2p_append_bytes(file->env, &file->trailer, trailer->bytes.items, trailer->bytes.count);
}

void k2p_close_dump_file(struct k2p_dump_file *file)
{
	int error = 0;

	if (file->created && !file->body_size)
		unlink(file->path);
	if (!file->path || file->failed)
		return;
	if (!file->seekable)
		error = k2p_write_all(file->fd, file->trailer.items, file->trailer.count);
	if (error)
		raise_write_error(file, error);
}
