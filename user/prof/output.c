/* Writes a profile to a temporary file, and renames it to the output path once it is complete. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <kprof/format.h>
#include <kprof2perf.h>
#include <os.h>

#include "base/base.h"
#include "prof.h"

#define PATH_SIZE 1024

/* Files to remove if the program fails; empty if there is none. */
static char temporary_dump_path[PATH_SIZE], temporary_perf_path[PATH_SIZE];

static void remove_temporary_files(void)
{
	if (temporary_dump_path[0])
		unlink(temporary_dump_path);
	if (temporary_perf_path[0])
		unlink(temporary_perf_path);
}

static int create_temporary_file(const char *path, const char *suffix, char *name)
{
	char candidate[PATH_SIZE];

	if (snprintf(candidate, PATH_SIZE, "%s.%d.%s", path, (int)getpid(), suffix) >= PATH_SIZE)
		exit_with_error("cannot write %.100s...: the path is too long", path);

	int fd = open(candidate, O_RDWR | O_CREAT | O_TRUNC, K2P_PROFILE_MODE);

	if (fd < 0)
		exit_with_error("cannot write %s: %s", path, errstr());
	memcpy(name, candidate, PATH_SIZE);
	return fd;
}

void output_open_file(struct output *output, const struct options *options)
{
	const char *default_path = options->perf ? "perf.data" : "prof.kprof";
	struct stat file_status;

	*output = (struct output){.path = options->output ? options->output : default_path,
				  .perf = options->perf,
				  .quiet = options->quiet};
	if (is_standard_output(output->path)) {
		output->path = "standard output";
		output->fd = STDOUT_FILENO;
		if (output->perf)
			exit_with_error(
				"cannot write standard output: --perf needs a regular file");
		if (isatty(output->fd))
			exit_with_usage("a dump is binary, and standard output is the console");
	} else if (stat(output->path, &file_status) < 0 || S_ISREG(file_status.st_mode)) {
		atexit(remove_temporary_files);
		output->fd = create_temporary_file(output->path, "part", temporary_dump_path);
	} else if (S_ISDIR(file_status.st_mode)) {
		exit_with_error("cannot write %s: it is a directory", output->path);
	} else if (output->perf) {
		exit_with_error("cannot write %s: --perf needs a regular file", output->path);
	} else {
		output->fd = open_file_or_exit(output->path, O_WRONLY);
	}
}

static void save_first_error(struct output *output)
{
	if (!output->error_text[0])
		strncpy(output->error_text, errstr(), sizeof(output->error_text) - 1);
}

static void write_all(struct output *output, const uint8_t *bytes, size_t size)
{
	while (size && !output->error_text[0]) {
		ssize_t written = write(output->fd, bytes, size);

		if (written <= 0) {
			save_first_error(output);
			return;
		}
		bytes += written;
		size -= (size_t)written;
		output->bytes += (uint64_t)written;
	}
}

/* Writes the complete blocks in `bytes`, and returns their total size. */
static size_t write_blocks(struct output *output, const uint8_t *bytes, size_t size)
{
	static uint8_t command[KPROF_BLOCK_MAX];
	size_t offset = 0, written = 0;

	for (size_t length; (length = get_block_length(bytes + offset, size - offset));
	     offset += length) {
		if (output->command_line && !output->has_session &&
		    has_session_record(bytes + offset)) {
			write_all(output, bytes + written, offset - written);
			output->has_session = true;
			write_all(output, bytes + offset, length);
			write_all(
				output, command,
				make_command_block(command, bytes + offset, output->command_line));
			written = offset + length;
		}
		output->samples += count_block_samples(bytes + offset);
	}
	write_all(output, bytes + written, offset - written);
	return offset;
}

void output_copy_dump(struct output *output, int fd)
{
	static uint8_t buffer[64 * 1024];
	size_t buffered = 0;
	ssize_t bytes_read = 0;

	while (!output->error_text[0] &&
	       (bytes_read = read(fd, buffer + buffered, sizeof(buffer) - buffered)) > 0) {
		buffered += (size_t)bytes_read;

		size_t consumed = write_blocks(output, buffer, buffered);

		buffered -= consumed;
		memmove(buffer, buffer + consumed, buffered);
	}
	if (bytes_read < 0)
		save_first_error(output);
	write_all(output, buffer, buffered);
}

static void print_log(void *context, enum kprof2perf_level level, const char *line)
{
	(void)context;
	if (level <= KPROF2PERF_WARNING)
		log_message("%s", line);
}

/* The temporary dump is the only copy of the samples, so it is kept. */
static _Noreturn void exit_keeping_dump(const struct output *output, const char *cause)
{
	log_message("cannot write %s: %s; the dump is in %s", output->path, cause,
		    temporary_dump_path);
	temporary_dump_path[0] = 0;
	exit(EXIT_FAILURE);
}

static void convert_to_perf(struct output *output)
{
	struct kprof2perf_result result;
	int fd = create_temporary_file(output->path, "perf", temporary_perf_path);

	if (lseek(output->fd, 0, SEEK_SET) < 0 ||
	    kprof2perf_convert_fd(output->fd, fd, print_log, NULL, &result) == KPROF2PERF_FAILED ||
	    close(fd) < 0)
		exit_keeping_dump(output, "the conversion failed");
	output->bytes = result.bytes;
}

static void print_summary(const struct output *output, const char *stats, const char *prefix)
{
	char lost[32], missed_name[32];

	snprintf(lost, sizeof(lost), "%slost", prefix);
	snprintf(missed_name, sizeof(missed_name), "%smissed_ticks", prefix);

	uint64_t missed = find_number(stats, missed_name);

	/* As kprof2perf, which warns above 1%. */
	if (100 * missed > missed + output->samples + find_number(stats, lost))
		log_message("%" PRIu64
			    " timer tick%s missed, shown as [missed ticks]: interrupts were "
			    "off, or the machine was paused",
			    missed, missed == 1 ? " was" : "s were");
	if (!output->samples)
		log_message("no sample was kept: try a longer run or a higher rate");
	log_message("%" PRIu64 " samples, %" PRIu64 " lost, %" PRIu64 " bytes in %s",
		    output->samples, find_number(stats, lost), output->bytes, output->path);
}

void output_finish_profile(struct output *output, const char *stats, const char *prefix)
{
	char *temporary_path = output->perf ? temporary_perf_path : temporary_dump_path;

	if (output->error_text[0])
		exit_with_error("cannot write %s: %s", output->path, output->error_text);
	if (output->perf)
		convert_to_perf(output);
	if (close(output->fd) < 0)
		exit_with_error("cannot write %s: %s", output->path, errstr());
	if (temporary_path[0] && rename(temporary_path, output->path) < 0)
		exit_keeping_dump(output, errstr());
	temporary_path[0] = 0;
	if (!output->quiet)
		print_summary(output, stats, prefix);
}
