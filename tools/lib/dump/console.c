/*
 * Extracts a binary dump from the `dump console` lines of a log. Missing lines become zeros, which
 * the block reader reports as corruption.
 */
#include "unpack.h"

#include <stdlib.h>
#include <unistd.h>

#define PREFIX_LENGTH (sizeof(KPROF_LINE_PREFIX) - 1)

constexpr int HEX_DIGITS = 8;
constexpr int BODY_OFFSET = PREFIX_LENGTH + HEX_DIGITS + 1;
constexpr int FRAMING_SIZE = BODY_OFFSET + 1 + HEX_DIGITS;
constexpr int MAX_LINE_LENGTH = FRAMING_SIZE + KPROF_LINE_BYTES / 3 * 4;
constexpr int MAX_FRAGMENTS = 4;
constexpr int FRAGMENT_LIFETIME =
	200; /* in lines: another CPU's backtrace may separate the fragments */
constexpr int MAX_HOLE = 64 << 10; /* a longer hole is truncated, which shifts later offsets */

/* The first fragment of a dump line that another message interrupted. */
struct fragment {
	char text[MAX_LINE_LENGTH];
	size_t length;
	u64 line;
};

/* The latest log text without its line endings, which a terminal may have inserted. */
struct unwrapped {
	char text[2 * MAX_LINE_LENGTH + 1];
	size_t length;
};

struct console {
	struct k2p_unpacked *unpacked;
	struct k2p_line_reader *lines;
	struct k2p_output spool;
	struct fragment fragments[MAX_FRAGMENTS];
	struct unwrapped full_lines, last_words; /* `last_words` omits each line's timestamp */
	unsigned next_fragment, dump_count;
	bool open;
	u32 expected, size; /* the next line's offset; the declared size, or 0 */
	u64 start;	    /* of this dump in the spool */
};

static int decode_base64_digit(char c)
{
	if (c >= 'A' && c <= 'Z')
		return c - 'A';
	if (c >= 'a' && c <= 'z')
		return c - 'a' + 26;
	if (c >= '0' && c <= '9')
		return c - '0' + 52;
	return c == '+' ? 62 : c == '/' ? 63 : -1;
}

static bool parse_hex(const char *text, u32 *value)
{
	*value = 0;
	for (unsigned i = 0; i < HEX_DIGITS; i++) {
		bool digit = text[i] >= '0' && text[i] <= '9';

		if (!digit && (text[i] < 'a' || text[i] > 'f'))
			return false;
		*value = *value << 4 | (digit ? text[i] - '0' : text[i] - 'a' + 10);
	}
	return true;
}

static size_t decode_base64(const char *text, size_t length, u8 *bytes)
{
	u32 bits = 0, bit_count = 0;
	size_t size = 0;

	for (size_t i = 0; i < length && decode_base64_digit(text[i]) >= 0; i++) {
		bits = bits << 6 | decode_base64_digit(text[i]);
		bit_count += 6;
		if (bit_count >= 8)
			bytes[size++] = bits >> (bit_count -= 8);
	}
	return size;
}

static void add_hole(struct console *console, u32 size)
{
	static const u8 zeros[256];
	struct k2p_unpacked *unpacked = console->unpacked;

	if (size && !unpacked->missing_lines)
		unpacked->first_missing_line = console->lines->number;
	unpacked->missing_lines += ((u64)size + KPROF_LINE_BYTES - 1) / KPROF_LINE_BYTES;
	k2p_count_unpacked_bytes(unpacked, k2p_min(size, MAX_HOLE));
	for (size_t remaining = k2p_min(size, MAX_HOLE), chunk_size; remaining;
	     remaining -= chunk_size) {
		chunk_size = k2p_min(remaining, sizeof(zeros));
		k2p_output_write(&console->spool, zeros, chunk_size);
	}
	console->expected += size;
}

static void end_dump(struct console *console)
{
	if (console->open && console->size && (int32_t)(console->size - console->expected) > 0)
		add_hole(console, console->size - console->expected);
	console->open = false;
}

static void begin_dump(struct console *console, u32 size)
{
	end_dump(console);
	console->open = true;
	console->expected = 0;
	console->size = size;
	console->start = k2p_output_get_size(&console->spool);
	console->dump_count++;
}

/* Accepts a line that is a duplicate or fills a hole. Any other line belongs to a new dump. */
static bool accept_late_line(struct console *console, u32 lag, const u8 *bytes, size_t size)
{
	static const u8 zeros[KPROF_LINE_BYTES];
	struct k2p_output *spool = &console->spool;
	u8 stored[KPROF_LINE_BYTES];

	if (lag < size || lag > k2p_output_get_size(spool) - console->start)
		return false;
	u64 offset = k2p_output_get_size(spool) - lag;

	k2p_output_flush(spool);
	if (pread(spool->fd, stored, size, offset) != (ssize_t)size)
		return false;
	if (!memcmp(stored, bytes, size))
		return true;
	if (memcmp(stored, zeros, size) != 0)
		return false;
	k2p_output_overwrite(spool, offset, bytes, size);
	console->unpacked->missing_lines -= console->unpacked->missing_lines > 0;
	return true;
}

static void store_bytes(struct console *console, u32 offset, const u8 *bytes, size_t size)
{
	bool is_late = (int32_t)(offset - console->expected) < 0;

	if (console->dump_count && is_late &&
	    accept_late_line(console, console->expected - offset, bytes, size))
		return;
	if (!console->open || is_late)
		begin_dump(console, 0);
	add_hole(console, offset - console->expected);
	k2p_count_unpacked_bytes(console->unpacked, size);
	k2p_output_write(&console->spool, bytes, size);
	console->expected += size;
}

/*
 * Discards the fragments of a complete line, which a log line with the same suffix would duplicate.
 */
static void discard_fragments(struct console *console, const char *text, size_t length)
{
	for (struct fragment *fragment = console->fragments;
	     fragment < console->fragments + MAX_FRAGMENTS; fragment++)
		if (fragment->length >= BODY_OFFSET && fragment->length < length &&
		    !memcmp(fragment->text, text, fragment->length))
			fragment->length = 0;
}

/* Decodes `text` if it is exactly one dump line. */
static bool decode_line(struct console *console, const char *text, size_t length)
{
	struct k2p_dump *dump = &console->unpacked->dump;
	const char *fields = text + PREFIX_LENGTH;
	u8 bytes[KPROF_LINE_BYTES];
	u32 checksum, number;

	if (length <= FRAMING_SIZE || text[length - HEX_DIGITS - 1] != ':' ||
	    !parse_hex(text + length - HEX_DIGITS, &checksum) ||
	    checksum != k2p_compute_crc32c(dump->env, &dump->crc, text, length - HEX_DIGITS - 1))
		return false;
	discard_fragments(console, text, length);
	if (!memcmp(fields, "begin:", 6) && parse_hex(fields + 6, &number)) {
		if (!console->open || console->expected) /* otherwise it is a duplicate */
			begin_dump(console, number);
	} else if (!memcmp(fields, "end:", 4) && parse_hex(fields + 4, &number)) {
		console->size = number;
		end_dump(console);
	} else if (parse_hex(fields, &number)) {
		store_bytes(console, number, bytes,
			    decode_base64(text + BODY_OFFSET, length - FRAMING_SIZE, bytes));
	}
	return true;
}

/*
 * Returns the length of the prefix of `text` that could belong to a dump line. Sets `*line_length`
 * to the length of the complete line, or to 0.
 */
static size_t measure_line(const char *text, size_t max_length, size_t *line_length)
{
	size_t length = 0, colons = 0;

	*line_length = 0;
	for (; length < k2p_min(max_length, MAX_LINE_LENGTH); length++) {
		if (text[length] == ':' && ++colons == 3)
			*line_length = length + 1 + HEX_DIGITS;
		else if (text[length] != ':' && text[length] != '=' &&
			 decode_base64_digit(text[length]) < 0)
			break;
	}
	return length;
}

/* Tries each line length, and each offset at which the other message may have started. */
static bool join_fragment(struct console *console, const struct fragment *fragment, const char *end,
			  size_t tail)
{
	char text[MAX_LINE_LENGTH];

	for (size_t length = MAX_LINE_LENGTH; length > FRAMING_SIZE; length--) {
		for (size_t split = length - k2p_min(length, tail);
		     split <= k2p_min(fragment->length, length - 1); split++) {
			memcpy(text, fragment->text, split);
			memcpy(text + split, end - (length - split), length - split);
			if (!memcmp(text, KPROF_LINE_PREFIX, PREFIX_LENGTH) &&
			    decode_line(console, text, length))
				return true;
		}
	}
	return false;
}

/*
 * Decodes the dump line at `start`, if it is complete and ends after `min_end`. Returns its end, or
 * NULL.
 */
static const char *decode_complete_line(struct console *console, const char *start,
					const char *min_end, const char *end)
{
	size_t line_length, length = measure_line(start, end - start, &line_length);

	return start + line_length > min_end && line_length && line_length <= length &&
			       decode_line(console, start, line_length)
		       ? start + line_length
		       : nullptr;
}

/* Appends a log line to `rows`. Returns true if that completes a dump line. */
static bool unwrap_line(struct console *console, struct unwrapped *rows, const char *row,
			const char *end)
{
	size_t kept = k2p_min(rows->length, MAX_LINE_LENGTH),
	       added = k2p_min(end - row, MAX_LINE_LENGTH);
	const char *boundary = rows->text + kept;
	bool decoded = false;

	memmove(rows->text, rows->text + rows->length - kept, kept);
	memcpy(rows->text + kept, row, added);
	rows->length = kept + added;
	rows->text[rows->length] = 0;
	for (const char *start = rows->text;
	     (start = strstr(start, KPROF_LINE_PREFIX)) && start < boundary; start++)
		decoded |=
			decode_complete_line(console, start, boundary, boundary + added) != nullptr;
	if (row + added < end) {
		rows->length = MAX_LINE_LENGTH;
		memcpy(rows->text, end - MAX_LINE_LENGTH, MAX_LINE_LENGTH);
	}
	return decoded;
}

static size_t measure_last_word(const char *text, const char *end)
{
	size_t length = 0, line_length;

	while (end - length > text && length < MAX_LINE_LENGTH &&
	       measure_line(end - length - 1, 1, &line_length))
		length++;
	return length;
}

static void match_tail(struct console *console, const char *end, size_t tail)
{
	static const struct fragment prefix = {KPROF_LINE_PREFIX, PREFIX_LENGTH, 0};

	if (!tail || !strchr("0123456789abcdef", end[-1]))
		return;
	for (unsigned i = 0; i < MAX_FRAGMENTS; i++) {
		struct fragment *fragment = &console->fragments[i];

		if (fragment->length &&
		    console->lines->number - fragment->line <= FRAGMENT_LIFETIME &&
		    join_fragment(console, fragment, end, tail)) {
			fragment->length = 0;
			return;
		}
	}
	if (tail > HEX_DIGITS && end[-HEX_DIGITS - 1] == ':')
		join_fragment(console, &prefix, end, tail);
}

static void read_line(struct console *console)
{
	const char *text = console->lines->text, *end = text + console->lines->length;

	while (end > text && (end[-1] == ' ' || end[-1] == '\t'))
		end--;
	size_t tail = measure_last_word(text, end), line_length;

	if (unwrap_line(console, &console->full_lines, text, end))
		console->last_words = console->full_lines;
	else
		unwrap_line(console, &console->last_words, end - tail, end);
	for (const char *start = text; (start = strstr(start, KPROF_LINE_PREFIX));) {
		const char *after = decode_complete_line(console, start, start, end);

		if (after) {
			text = start = after;
			continue;
		}
		struct fragment *fragment =
			&console->fragments[console->next_fragment++ % MAX_FRAGMENTS];

		fragment->length = measure_line(start, end - start, &line_length);
		fragment->line = console->lines->number;
		memcpy(fragment->text, start, fragment->length);
		start += PREFIX_LENGTH;
	}
	match_tail(console, end, k2p_min(tail, end - text));
}

bool k2p_extract_console(struct k2p_unpacked *unpacked)
{
	struct k2p_dump *dump = &unpacked->dump;
	struct console console = {.unpacked = unpacked,
				  .lines = k2p_open_line_reader(&dump->input, false)};

	k2p_open_spool(dump->env, &console.spool);
	while (k2p_read_line(console.lines)) {
		read_line(&console);
		if (console.lines->number % 16384 == 0)
			k2p_report_progress(dump, 0, console.lines->offset);
	}
	end_dump(&console);
	if (!console.dump_count)
		return false;
	dump->from_console = true;
	dump->may_repeat = console.dump_count > 1;
	k2p_reopen_on_spool(&dump->input, &console.spool);
	return true;
}
