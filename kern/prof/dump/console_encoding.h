/* Encodes the dump as short checksummed lines of text: see docs/format.md. Any context. */
#ifndef KPROF_CONSOLE_ENCODING_H
#define KPROF_CONSOLE_ENCODING_H

#include <kprof/format.h>
#include <kprof/kprof.h>

struct kprof_console_line {
	char text[80];
	size_t length;
};

/* `keyword` is "begin:", "end:", or empty for a line of `count` bytes. */
void kprof_format_console_line(struct kprof_console_line *line, const char *keyword,
			       uint32_t number, const uint8_t *bytes, size_t count);

#endif
