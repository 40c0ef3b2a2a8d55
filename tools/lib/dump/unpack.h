/*
 * The host interface of the dump layer: pipes, gzip files and console logs. Each is unpacked into
 * an unlinked temporary file, which then replaces the input.
 */
#ifndef K2P_UNPACK_H
#define K2P_UNPACK_H

#include "../base/posix.h"
#include "dump.h"

/* A dump, and the errors that occurred in unpacking it. */
struct k2p_unpacked {
	struct k2p_dump dump;
	u64 gzip_error_offset; /* an offset in the compressed file, or 0 */
	u64 missing_lines, first_missing_line;
	u64 packed_size, unpacked; /* the original input size, and the total bytes unpacked */
};

/* input.c */

/* Opens the input of `options` as a seekable, uncompressed file. */
struct k2p_unpacked *k2p_open_input(struct k2p_env *env, const struct kprof2perf_options *options);
void k2p_report_input(const struct k2p_unpacked *unpacked);
/* Counts `size` bytes that are about to be unpacked, and fails if the total exceeds the limit. */
void k2p_count_unpacked_bytes(struct k2p_unpacked *unpacked, u64 size);
void k2p_open_spool(struct k2p_env *env, struct k2p_output *spool);
/* Closes `input`, and reopens it on the contents of `spool`. */
void k2p_reopen_on_spool(struct k2p_input *input, struct k2p_output *spool);

/* text_reader.c: reads lines as UTF-8, without terminal escape sequences. */
constexpr int K2P_MAX_LINE = 16384;

struct k2p_line_reader {
	struct k2p_input *input;
	u64 offset, number;
	u32 surrogate;
	enum k2p_encoding {
		K2P_BYTES,
		K2P_UTF16_LE,
		K2P_UTF16_BE
	} encoding;
	bool after_return, ended; /* `ended`: the line is not the start of a longer one */
	size_t length;
	char text[K2P_MAX_LINE + 8];
};

/* Without `decode`, only the ASCII characters of UTF-16 are correct, but also in a mixed file. */
struct k2p_line_reader *k2p_open_line_reader(struct k2p_input *input, bool decode);
bool k2p_read_line(struct k2p_line_reader *lines);

/* console.c: replaces the input with the dump that its lines encode, if there is one. */
bool k2p_extract_console(struct k2p_unpacked *unpacked);

/* trace_log.c: replaces a dump or a memory image with the trace log in it, if there is one. */
enum k2p_log_form {
	K2P_NO_DUMP,
	K2P_DUMP_WITHOUT_LOG,
	K2P_LOG_EXTRACTED,
};

enum k2p_log_form k2p_extract_trace_log(struct k2p_dump *dump);

#endif
