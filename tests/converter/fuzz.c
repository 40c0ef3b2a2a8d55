/*
 * The libFuzzer target for the input readers; READER names the one whose seeds it gets.
 *
 * An input's first byte selects the options. Checksums would reject nearly every mutation, so with
 * FIX_CHECKSUMS they are recomputed first. The ELF files are in the program's directory.
 */
#include "dump/dump.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum option_flag {
	FIX_CHECKSUMS = 1,
	WITH_FILES = 2,
	WITH_SUMMARY = 4,
	FORMAT_SHIFT = 3
};

static char *kernel, *root, *input_path, *output_path;
static int input;
static FILE *null_stream;
static struct k2p_env env;
static struct k2p_crc crc;
static unsigned errors;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	const char *program = (*argv)[0];
	int directory_length = (int)(k2p_get_basename(program) - program);

	(void)argc;
	input = memfd_create("input", 0);
	kernel = k2p_format_string(&env, "%.*sconverter.files/kernel.elf", directory_length,
				   program);
	root = k2p_format_string(&env, "%.*sconverter.files/root", directory_length, program);
	input_path = k2p_format_string(&env, "/proc/self/fd/%d", input);
	output_path = "/dev/null";
	null_stream = fopen(output_path, "w");
	if (input < 0 || !null_stream || access(kernel, R_OK))
		abort();
	return 0;
}

static void fix_block_checksums(u8 *data, size_t size)
{
	for (size_t offset = 0; offset + KPROF_HEADER_SIZE <= size; offset++) {
		u8 *block = data + offset;
		size_t length = k2p_read_le16(block + KPROF_AT_LENGTH);

		if (k2p_read_le32(block) != KPROF_BLOCK_MAGIC || length < KPROF_HEADER_SIZE ||
		    length > size - offset || !(block[KPROF_AT_FLAGS] & KPROF_BLOCK_SEALED))
			continue;
		u32 checksum = k2p_compute_crc32c(&env, &crc, block + KPROF_AT_VERSION,
						  length - KPROF_AT_VERSION);

		for (unsigned i = 0; i < sizeof(checksum); i++)
			block[KPROF_AT_CHECKSUM + i] = checksum >> 8 * i;
	}
}

static void fix_line_checksums(u8 *data, size_t size)
{
	constexpr int CHECKSUM_LENGTH = 9; /* a colon, and eight digits */
	char text[CHECKSUM_LENGTH + 1];

	for (u8 *line = data, *end; (end = memchr(line, '\n', data + size - line));
	     line = end + 1) {
		if (end - line <= CHECKSUM_LENGTH || memcmp(line, KPROF_LINE_PREFIX, 3) != 0)
			continue;
		snprintf(text, sizeof(text), ":%08x",
			 k2p_compute_crc32c(&env, &crc, line, end - line - CHECKSUM_LENGTH));
		memcpy(end - CHECKSUM_LENGTH, text, CHECKSUM_LENGTH);
	}
}

static void check_message(void *context, enum kprof2perf_level level, const char *line)
{
	(void)context;
	if (errors || !*line || strchr(line, '\n'))
		abort();
	errors += level == KPROF2PERF_ERROR;
}

static void fill_input(const u8 *data, size_t size, bool fix_checksums)
{
	u8 *copy = memcpy(k2p_alloc_memory(&env, size), data, size);

	if (fix_checksums) {
		fix_block_checksums(copy, size);
		fix_line_checksums(copy, size);
	}
	if (ftruncate(input, 0) || pwrite(input, copy, size, 0) != (ssize_t)size)
		abort();
	k2p_free_memory(copy);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	if (!size)
		return 0;
	bool trace = !strcmp(READER, "trace"), files = trace || (data[0] & WITH_FILES);
	const struct kprof2perf_options options = {
		.input = input_path,
		.output = output_path,
		.format = trace ? KPROF2PERF_PERF : data[0] >> FORMAT_SHIFT & 3,
		.kernel = files ? kernel : NULL,
		.roots = (const char *const *)&root,
		.root_count = files,
		.no_cache = true,
		.summary = data[0] & WITH_SUMMARY ? null_stream : NULL,
		.log = check_message,
	};

	fill_input(data + 1, size - 1, data[0] & FIX_CHECKSUMS);
	errors = 0;
	enum kprof2perf_status status =
		trace ? kprof2perf_trace(&options) : kprof2perf_convert(&options, NULL);

	if (errors != (status == KPROF2PERF_FAILED))
		abort();
	return 0;
}
