/* Formats base64 lines with a checksum: see console_encoding.h. */
#include "console_encoding.h"

#include "../../lib/crc32c.h"

static void append_line_text(struct kprof_console_line *line, const char *text)
{
	while (*text)
		line->text[line->length++] = *text++;
}

static void append_line_hex(struct kprof_console_line *line, uint32_t value)
{
	for (int shift = 28; shift >= 0; shift -= 4)
		line->text[line->length++] = "0123456789abcdef"[value >> shift & 15];
}

static void append_line_base64(struct kprof_console_line *line, const uint8_t *bytes, size_t count)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

	for (size_t offset = 0; offset < count; offset += 3) {
		uint32_t group = 0;

		for (size_t i = 0; i < 3; i++)
			group = group << 8 | (offset + i < count ? bytes[offset + i] : 0);
		for (size_t i = 0; i < 4; i++)
			line->text[line->length++] =
				(char)(offset + i <= count ? digits[group >> (18 - 6 * i) & 63]
							   : '=');
	}
}

void kprof_format_console_line(struct kprof_console_line *line, const char *keyword,
			       uint32_t number, const uint8_t *bytes, size_t count)
{
	line->length = 0;
	append_line_text(line, KPROF_LINE_PREFIX);
	append_line_text(line, keyword);
	append_line_hex(line, number);
	if (count) {
		append_line_text(line, ":");
		append_line_base64(line, bytes, count);
	}

	uint32_t checksum = kprof_compute_crc32c(line->text, line->length);

	append_line_text(line, ":");
	append_line_hex(line, checksum);
	append_line_text(line, "\n");
}
