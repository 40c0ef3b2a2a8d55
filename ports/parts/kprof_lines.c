/* A line buffer for writes to a device: see kprof_lines.h. */
#include "kprof_lines.h"

#define STRINGIFY(number) #number
#define FORMAT_LENGTH_ERROR(limit) "line too long: the limit is " STRINGIFY(limit) " bytes"

static void begin_line(struct kprof_lines *lines)
{
	lines->length = 0;
	lines->too_long = false;
}

static int end_line(struct kprof_lines *lines, kprof_line_runner *run, struct kprof_error *error)
{
	static const char too_long[] = FORMAT_LENGTH_ERROR(KPROF_LINE_MAX);
	int status = KPROF_OK;

	lines->text[lines->length] = '\0';
	if (lines->too_long) {
		status = KPROF_INVALID;
		if (error)
			__builtin_memcpy(error->text, too_long, sizeof too_long);
	} else if (lines->length) {
		status = run(lines->text, lines->length, error);
	}
	begin_line(lines);
	return status;
}

int kprof_lines_write(struct kprof_lines *lines, uint32_t writer, const char *bytes, size_t count,
		      kprof_line_runner *run, struct kprof_error *error)
{
	if (writer != lines->writer)
		begin_line(lines);
	lines->writer = writer;
	for (size_t i = 0; i < count; i++) {
		if (bytes[i] == '\n' || bytes[i] == '\r') {
			int status = end_line(lines, run, error);

			if (status < 0)
				return status;
		} else if (lines->length < KPROF_LINE_MAX) {
			lines->text[lines->length++] = bytes[i];
		} else {
			lines->too_long = true;
		}
	}
	return KPROF_OK;
}
