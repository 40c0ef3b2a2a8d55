/* Pipes. A write of up to PAGE_SIZE bytes is atomic. */
#include "file.h"

struct pipe {
	struct mutex lock;
	bool has_reader, has_writer;
	size_t start, length;
	char *page;
};

static long pipe_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	struct pipe *pipe = file->data;
	bool not_killed = true;

	(void)offset;
	mutex_lock(&pipe->lock);
	while (not_killed && !pipe->length && pipe->has_writer)
		not_killed = wait_on_channel(&pipe->length, &pipe->lock);
	size = not_killed ? MIN(size, pipe->length) : 0;
	memcpy(buffer, pipe->page + pipe->start, size);
	pipe->start += size;
	pipe->length -= size;
	wake_up(&pipe->length);
	mutex_unlock(&pipe->lock);
	return not_killed ? (long)size : -EINTR;
}

static long pipe_write(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	struct pipe *pipe = file->data;
	bool not_killed = true;
	long result;

	(void)offset;
	mutex_lock(&pipe->lock);
	while (not_killed && pipe->has_reader && pipe->length + size > PAGE_SIZE)
		not_killed = wait_on_channel(&pipe->length, &pipe->lock);
	result = !not_killed ? -EINTR : pipe->has_reader ? (long)size : -EPIPE;
	if (result > 0) {
		memmove(pipe->page, pipe->page + pipe->start, pipe->length);
		memcpy(pipe->page + pipe->length, buffer, size);
		pipe->start = 0;
		pipe->length += size;
		wake_up(&pipe->length);
	}
	mutex_unlock(&pipe->lock);
	return result;
}

static void pipe_close(struct file *file)
{
	struct pipe *pipe = file->data;
	bool unused;

	mutex_lock(&pipe->lock);
	*(file_is_writable(file) ? &pipe->has_writer : &pipe->has_reader) = false;
	unused = !pipe->has_reader && !pipe->has_writer;
	wake_up(&pipe->length);
	mutex_unlock(&pipe->lock);
	if (unused) {
		if (pipe->page)
			page_free(pipe->page);
		kfree(pipe);
	}
}

static struct file *open_pipe_end(struct pipe *pipe, int flags)
{
	static const struct file_operations operations = {
		.read = pipe_read, .write = pipe_write, .close = pipe_close};
	struct file *file = file_create(flags);

	if (file) {
		file->operations = &operations;
		file->data = pipe;
		file->mode = FILE_PIPE | 0600;
	}
	return file;
}

int pipe_create(struct file **reader, struct file **writer)
{
	struct pipe *pipe = kmalloc(sizeof(*pipe));

	if (!pipe)
		return -ENOMEM;
	*reader = open_pipe_end(pipe, 0);
	if (!*reader) {
		kfree(pipe);
		return -ENOMEM;
	}
	pipe->page = page_alloc_uninitialized();
	*writer = pipe->page ? open_pipe_end(pipe, OPEN_WRITE_ONLY) : NULL;
	if (!*writer) {
		file_release(*reader);
		return -ENOMEM;
	}
	pipe->has_reader = pipe->has_writer = true;
	return 0;
}
