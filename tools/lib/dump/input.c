/*
 * Opens the input. A conversion reads it twice, so a pipe or a gzip file is first copied to a
 * spool: an unlinked temporary file in $TMPDIR.
 */
#include "unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

constexpr int MAX_GZIP_LAYERS = 2;
constexpr int SMALL_INPUT = 1 << 20;
constexpr int SMALL_INPUT_LIMIT = 1 << 30;
constexpr int MAX_COMPRESSION_RATIO = 1100;
constexpr int GZIP_ONLY = 16 + MAX_WBITS;

/* One gzip layer compresses by at most 1,032:1, so only a decompression bomb is rejected. */
void k2p_count_unpacked_bytes(struct k2p_unpacked *unpacked, u64 size)
{
	u64 packed = unpacked->packed_size;
	u64 limit = packed < SMALL_INPUT ? SMALL_INPUT_LIMIT
					 : k2p_multiply_saturating(packed, MAX_COMPRESSION_RATIO);

	unpacked->unpacked += size;
	if (unpacked->unpacked > limit)
		k2p_raise_error(
			unpacked->dump.env,
			"%s decompresses to more than %llu bytes, the limit for its size; if that "
			"is expected, decompress it first",
			unpacked->dump.input.name, limit);
}

void k2p_open_spool(struct k2p_env *env, struct k2p_output *spool)
{
	const char *directory = getenv("TMPDIR");

	directory = directory && *directory ? directory : "/tmp";
	char *path = k2p_format_string(env, "%s/kprof2perf-XXXXXX", directory);
	int fd = k2p_close_on_exit(env, mkostemp(path, O_CLOEXEC));

	if (fd < 0)
		k2p_raise_error(env, "cannot create a temporary file in %s: %s; set TMPDIR",
				directory, strerror(errno));
	unlink(path);
	k2p_output_open(spool, env, fd,
			k2p_format_string(env, "a temporary file in %s ($TMPDIR)", directory),
			K2P_BUFFER_SIZE);
}

void k2p_reopen_on_spool(struct k2p_input *input, struct k2p_output *spool)
{
	struct k2p_env *env = spool->env;

	k2p_output_flush(spool);
	k2p_free_memory(spool->buffer);
	k2p_close_fd(env, input->fd);
	k2p_input_open(input, env, spool->fd, input->name, K2P_BUFFER_SIZE);
}

static void spool_stream(struct k2p_env *env, struct k2p_input *input)
{
	struct k2p_output spool;
	ssize_t read_size;

	k2p_open_spool(env, &spool);
	while ((read_size =
			read(input->fd, spool.buffer + spool.used, spool.capacity - spool.used))) {
		if (read_size < 0 && errno != EINTR)
			k2p_raise_error(env, "cannot read %s: %s", input->name, strerror(errno));
		spool.used += read_size < 0 ? 0 : read_size;
		if (spool.used == spool.capacity)
			k2p_output_flush(&spool);
	}
	k2p_reopen_on_spool(input, &spool);
}

static bool is_gzip(struct k2p_input *input, u64 offset)
{
	size_t available;
	const u8 *bytes = k2p_input_peek(input, offset, 3, &available);

	return available >= 3 && !memcmp(bytes, "\037\213\010", 3);
}

/* A memory image is mostly zeros, which need no disk space as holes in a sparse file. */
static void flush_sparse_stack(struct k2p_output *spool)
{
	const u8 *bytes = spool->buffer;
	u64 end = k2p_output_get_size(spool);

	if (spool->used && !bytes[0] && !memcmp(bytes, bytes + 1, spool->used - 1) &&
	    !ftruncate(spool->fd, end) && lseek(spool->fd, end, SEEK_SET) >= 0) {
		spool->flushed = end;
		spool->used = 0;
	}
	k2p_output_flush(spool);
}

/* Inflates the member at `*offset`. Returns false if it is truncated or corrupt. */
static bool inflate_member(struct k2p_unpacked *unpacked, z_stream *stream,
			   struct k2p_output *spool, u64 *offset)
{
	struct k2p_input *input = &unpacked->dump.input;
	int status = Z_OK;

	while (status == Z_OK) {
		size_t available;

		stream->next_in = (u8 *)k2p_input_peek(input, *offset, 1, &available);
		stream->avail_in = available;
		stream->next_out = spool->buffer;
		stream->avail_out = spool->capacity;
		status = inflate(stream, Z_NO_FLUSH);
		*offset += available - stream->avail_in;
		spool->used = spool->capacity - stream->avail_out;
		k2p_count_unpacked_bytes(unpacked, spool->used);
		flush_sparse_stack(spool);
	}
	return status == Z_STREAM_END;
}

static void decompress_gzip(struct k2p_unpacked *unpacked)
{
	struct k2p_env *env = unpacked->dump.env;
	struct k2p_input *input = &unpacked->dump.input;
	z_stream stream = {.zalloc = k2p_zlib_alloc, .zfree = k2p_zlib_free, .opaque = env};
	struct k2p_output spool;
	u64 offset = 0;

	k2p_open_spool(env, &spool);
	inflateInit2(&stream, GZIP_ONLY);
	while (offset < input->size) {
		if (!is_gzip(input, offset)) {
			offset++;
			continue;
		}
		if (!inflate_member(unpacked, &stream, &spool, &offset) &&
		    !unpacked->gzip_error_offset)
			unpacked->gzip_error_offset = offset;
		inflateReset(&stream);
	}
	inflateEnd(&stream);
	if (unpacked->gzip_error_offset && !k2p_output_get_size(&spool))
		k2p_raise_error(env,
				"%s is a corrupt gzip file with no recoverable data; copy it again",
				input->name);
	k2p_reopen_on_spool(input, &spool);
}

struct k2p_unpacked *k2p_open_input(struct k2p_env *env, const struct kprof2perf_options *options)
{
	const char *path = options->input;
	bool has_path = path && strcmp(path, "-") != 0;
	struct k2p_unpacked *unpacked = k2p_alloc_memory(env, sizeof(*unpacked));
	struct k2p_input *input = &unpacked->dump.input;
	struct stat status;

	unpacked->dump.env = env;
	unpacked->dump.progress = options->progress;
	input->name = has_path ? path : "standard input";
	input->fd =
		has_path ? k2p_close_on_exit(env, open(path, O_RDONLY | O_CLOEXEC)) : STDIN_FILENO;
	if (input->fd < 0 || fstat(input->fd, &status))
		k2p_raise_error(env, "cannot open %s: %s", input->name, strerror(errno));
	if (S_ISDIR(status.st_mode))
		k2p_raise_error(env, "--input %s is a directory; expected a dump file",
				input->name);
	k2p_check_output_differs(env, options, &status, "the input");
	if (S_ISREG(status.st_mode) && status.st_size && lseek(input->fd, 0, SEEK_CUR) == 0)
		k2p_input_open(input, env, input->fd, input->name, K2P_BUFFER_SIZE);
	else
		spool_stream(env, input);
	unpacked->packed_size = input->size;
	for (unsigned layer = 0; layer < MAX_GZIP_LAYERS && is_gzip(input, 0); layer++)
		decompress_gzip(unpacked);
	if (is_gzip(input, 0))
		k2p_raise_error(env,
				"%s is gzipped more than %d times, the limit; decompress it first",
				input->name, MAX_GZIP_LAYERS);
	return unpacked;
}

void k2p_report_input(const struct k2p_unpacked *unpacked)
{
	struct k2p_env *env = unpacked->dump.env;

	if (unpacked->gzip_error_offset)
		k2p_log_message(
			env, KPROF2PERF_DAMAGE,
			"the gzip data is truncated or corrupt at byte %llu; the data before it is "
			"converted",
			unpacked->gzip_error_offset);
	if (unpacked->missing_lines)
		k2p_log_message(env, KPROF2PERF_DAMAGE,
				"%llu of the dump's lines are missing or corrupt in the log, first "
				"detected at log line %llu",
				unpacked->missing_lines, unpacked->first_missing_line);
}
