/*
 * Buffered input and output that need only read(), write() and lseek(). An I/O error fails the
 * call. The pointer that k2p_input_peek() returns is valid until its next call.
 */
#include "base.h"

#include <errno.h>
#include <unistd.h>

static _Noreturn void raise_read_error(const struct k2p_input *input)
{
	k2p_raise_error(input->env, "cannot read %s: %s", input->name, strerror(errno));
}

void k2p_input_open(struct k2p_input *input, struct k2p_env *env, int fd, const char *name,
		    size_t capacity)
{
	off_t size = lseek(fd, 0, SEEK_END);

	k2p_free_memory(input->window);
	*input = (struct k2p_input){
		.env = env, .name = name, .fd = fd, .size = size, .capacity = capacity};
	if (size < 0)
		raise_read_error(input);
	input->window = k2p_alloc_memory(env, capacity + K2P_READ_PADDING);
}

void k2p_input_refill(struct k2p_input *input, u64 offset)
{
	size_t fill_size =
		offset < input->size ? k2p_min(input->capacity, input->size - offset) : 0;
	size_t kept_size = 0;

	if (offset >= input->start && offset < input->start + input->buffered_size) {
		kept_size = input->start + input->buffered_size - offset;
		memmove(input->window, input->window + (offset - input->start), kept_size);
	}
	input->start = offset;
	input->buffered_size = kept_size;
	if (lseek(input->fd, offset + kept_size, SEEK_SET) < 0)
		raise_read_error(input);
	while (input->buffered_size < fill_size) {
		ssize_t read_size = read(input->fd, input->window + input->buffered_size,
					 fill_size - input->buffered_size);

		if (read_size > 0)
			input->buffered_size += read_size;
		else if (read_size == 0)
			k2p_raise_error(input->env,
					"%s was truncated while it was being read; convert a copy",
					input->name);
		else if (errno != EINTR)
			raise_read_error(input);
	}
}

void k2p_output_open(struct k2p_output *output, struct k2p_env *env, int fd, const char *name,
		     size_t capacity)
{
	*output = (struct k2p_output){.env = env, .name = name, .fd = fd, .capacity = capacity};
	output->buffer = k2p_alloc_memory(env, capacity);
}

static _Noreturn void raise_write_error(const struct k2p_output *output)
{
	bool is_full = errno == ENOSPC || errno == EFBIG || errno == EDQUOT;

	k2p_raise_error(output->env, "cannot write %s: %s%s", output->name, strerror(errno),
			is_full ? "; free disk space, or choose another output path" : "");
}

int k2p_write_all(int fd, const u8 *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written_size = write(fd, bytes + done, size - done);

		if (written_size > 0)
			done += written_size;
		else if (written_size == 0 || errno != EINTR)
			return written_size ? errno : ENOSPC;
	}
	return 0;
}

static void drain_buffer(struct k2p_output *output, bool wait)
{
	errno = output->submit_buffer ? output->submit_buffer(output, wait)
				      : k2p_write_all(output->fd, output->buffer, output->used);
	if (errno)
		raise_write_error(output);
	output->flushed += output->used;
	output->used = 0;
}

void k2p_output_flush(struct k2p_output *output)
{
	drain_buffer(output, true);
}

void k2p_output_write(struct k2p_output *output, const void *data, size_t size)
{
	while (size) {
		size_t chunk_size = k2p_min(size, output->capacity - output->used);

		memcpy(output->buffer + output->used, data, chunk_size);
		output->used += chunk_size;
		data = (const u8 *)data + chunk_size;
		size -= chunk_size;
		if (output->used == output->capacity)
			drain_buffer(output, false);
	}
}

static void seek_output(struct k2p_output *output, u64 offset)
{
	k2p_output_flush(output);
	if (lseek(output->fd, offset, SEEK_SET) < 0)
		raise_write_error(output);
	output->flushed = offset;
}

void k2p_output_overwrite(struct k2p_output *output, u64 offset, const void *data, size_t size)
{
	u64 end = k2p_max(k2p_output_get_size(output), offset + size);

	seek_output(output, offset);
	k2p_output_write(output, data, size);
	seek_output(output, end);
}
