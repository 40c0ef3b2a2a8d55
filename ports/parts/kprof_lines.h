/*
 * A line buffer for writes to a device. kprof accepts only complete commands, but a minimal `echo`
 * writes each word separately, and a terminal each key. It needs only kprof's header.
 */
#ifndef KPROF_LINES_PART_H
#define KPROF_LINES_PART_H

#include "kprof_parts.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The incomplete line. Zero-initialize it, and serialize the calls that use it. */
struct kprof_lines {
	uint32_t writer;
	size_t length;
	bool too_long;
	char text[KPROF_LINE_MAX + 1];
};

/* Runs one non-empty line, whose terminator is replaced by NUL. kprof_command() has this type. */
typedef int kprof_line_runner(const char *text, size_t length, struct kprof_error *error);

/*
 * Appends `count` bytes, and runs each line that an LF or CR completes. Returns 0, or the status of
 * the first line that fails; the bytes after that line are dropped. A line of more than
 * KPROF_LINE_MAX bytes fails at its terminator, and is not run.
 *
 * `writer` identifies the caller, for example by pid. Another writer's incomplete line is dropped,
 * so that a program that was killed in mid-line cannot alter the next command.
 */
int kprof_lines_write(struct kprof_lines *lines, uint32_t writer, const char *bytes, size_t count,
		      kprof_line_runner *run, struct kprof_error *error);

#ifdef __cplusplus
}
#endif

#endif
