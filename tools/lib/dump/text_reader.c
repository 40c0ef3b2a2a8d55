/* Reads text as terminals and editors save it: any line ending, UTF-16, and escape sequences. */
#include "unpack.h"

constexpr int END_OF_INPUT = -1;
constexpr int ESCAPE = 0x1b;
constexpr int BELL = 7;
constexpr int BYTE_ORDER_MARK = 0xfeff;
constexpr int PROBE_SIZE = 512;

/* UTF-16 has a byte order mark, or zeros in most of its odd or even bytes. */
static enum k2p_encoding detect_encoding(const u8 *bytes, size_t size)
{
	size_t zeros[2] = {0};

	if (size >= 2 && k2p_read_le16(bytes) == BYTE_ORDER_MARK)
		return K2P_UTF16_LE;
	if (size >= 2 && (bytes[0] << 8 | bytes[1]) == BYTE_ORDER_MARK)
		return K2P_UTF16_BE;
	for (size_t i = 0; i < size; i++)
		zeros[i % 2] += !bytes[i];
	if (zeros[1] > size / 3 && zeros[0] <= size / 32)
		return K2P_UTF16_LE;
	return zeros[0] > size / 3 && zeros[1] <= size / 32 ? K2P_UTF16_BE : K2P_BYTES;
}

struct k2p_line_reader *k2p_open_line_reader(struct k2p_input *input, bool decode)
{
	struct k2p_line_reader *lines = k2p_alloc_memory(input->env, sizeof(*lines));
	size_t available;
	const u8 *bytes = k2p_input_peek(input, 0, PROBE_SIZE, &available);

	lines->input = input;
	lines->encoding =
		decode ? detect_encoding(bytes, k2p_min(available, PROBE_SIZE)) : K2P_BYTES;
	if (available >= 3 && !memcmp(bytes, "\357\273\277", 3))
		lines->offset = 3;
	return lines;
}

/* Returns the next code unit, skipping the NULs with which serial lines pad. */
static inline int read_code_unit(struct k2p_line_reader *lines)
{
	size_t width = lines->encoding == K2P_BYTES ? 1 : 2, available;
	int unit;

	do {
		const u8 *bytes = k2p_input_peek(lines->input, lines->offset, width, &available);

		if (available < width)
			return END_OF_INPUT;
		lines->offset += width;
		unit = width == 1			 ? bytes[0]
		       : lines->encoding == K2P_UTF16_LE ? bytes[0] | bytes[1] << 8
							 : bytes[0] << 8 | bytes[1];
	} while (!unit || unit == BYTE_ORDER_MARK);
	return unit;
}

/* Skips a terminal escape sequence, and returns the code unit after it. */
static int skip_escape(struct k2p_line_reader *lines)
{
	int unit = read_code_unit(lines);

	if (unit == ']') { /* sets the window title */
		while (unit >= ' ')
			unit = read_code_unit(lines);
		return unit == BELL ? read_code_unit(lines) : unit;
	}
	int last_parameter_byte = unit == '[' ? '?' : '/';

	if (unit == '[')
		unit = read_code_unit(lines);
	while (unit >= ' ' && unit <= last_parameter_byte)
		unit = read_code_unit(lines);
	return unit > last_parameter_byte && unit <= '~' ? read_code_unit(lines) : unit;
}

static void add_utf8(struct k2p_line_reader *lines, u32 code_point)
{
	unsigned continuation_count =
		(code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);

	lines->text[lines->length++] = (continuation_count ? 0xff80 >> continuation_count : 0) |
				       code_point >> 6 * continuation_count;
	while (continuation_count--)
		lines->text[lines->length++] = 0x80 | (code_point >> 6 * continuation_count & 0x3f);
}

static void add_unit(struct k2p_line_reader *lines, u32 unit)
{
	if (lines->encoding == K2P_BYTES)
		lines->text[lines->length++] = unit;
	else if (unit >> 10 == 0xd800 >> 10)
		lines->surrogate = unit & 0x3ff;
	else if (unit >> 10 == 0xdc00 >> 10)
		add_utf8(lines, 0x10000 + (lines->surrogate << 10 | (unit & 0x3ff)));
	else
		add_utf8(lines, unit);
}

bool k2p_read_line(struct k2p_line_reader *lines)
{
	int unit = 0;

	lines->length = 0;
	lines->ended = false;
	while (lines->length < K2P_MAX_LINE && !lines->ended) {
		for (unit = read_code_unit(lines); unit == ESCAPE;)
			unit = skip_escape(lines);
		bool continues_ending = lines->after_return && (unit == '\n' || unit == '\r');

		lines->after_return = unit == '\r';
		if (continues_ending)
			continue;
		lines->ended = unit == END_OF_INPUT || unit == '\n' || unit == '\r';
		if (!lines->ended)
			add_unit(lines, unit);
		if (unit == ' ' && lines->length > K2P_MAX_LINE - 256)
			break; /* split a long line between words */
	}
	lines->text[lines->length] = 0;
	lines->number++;
	return unit != END_OF_INPUT || lines->length;
}
