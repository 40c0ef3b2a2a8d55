/*
 * The trace log. Each line is one entry of a circular buffer in static memory, so it works from the
 * start of C code, in any context, and lines are never interleaved.
 */
#include "trace.h"

#include "../../lib/cbuf.h"
#include "../../lib/math64.h"
#include "../../lib/printf.h"
#include "../../lib/varint.h"
#include "../buffer/block.h"
#include "../core/arch.h"
#include "../core/port_info.h"

#define TRACE_BYTES (CONFIG_KPROF_TRACE_KB * 1024u)
#define TRACE_PREFIX_MAX 48
#define TRACE_FRAMES_MAX 64
#define TRACE_TRUNCATED "[cut]"
#define TRACE_GAP "[gap] lines are missing here\n"

_Static_assert(TRACE_BYTES >= 4096 && TRACE_BYTES <= 4u << 20 && !(TRACE_BYTES & (TRACE_BYTES - 1)),
	       "CONFIG_KPROF_TRACE_KB must be a power of two, from 4 to 4096");

/* The layout that docs/format.md specifies for readers of a memory image. */
static struct {
	uint8_t label[KPROF_TRACE_LOG_AT - sizeof(uint32_t)];
	uint32_t clear_position;
	uint32_t words[TRACE_BYTES / sizeof(uint32_t)];
} trace_memory;

static struct kprof_cbuf trace_log = {.words = trace_memory.words, .size = TRACE_BYTES};
static uint32_t printx_on, trace_is_paused;

/* Splits text into lines. `input` buffers one byte, so that each reaches trace_put_byte(). */
struct trace_writer {
	struct kprof_text input;
	char byte;
	bool to_console, truncated, after_carriage_return;
	size_t text_offset, length; /* a length of 0: no line has begun */
	char line[TRACE_PREFIX_MAX + KPROF_TRACE_LINE_MAX + sizeof TRACE_TRUNCATED];
};

static void trace_begin_line(struct trace_writer *writer)
{
	struct kprof_text prefix = {writer->line, TRACE_PREFIX_MAX, 0, 0, false, NULL};
	uint64_t seconds = 0, ticks = 0;
	unsigned cpu = 0;

	/* Acquire: pairs with kprof_init(). */
	if (kprof_load_acquire(&kprof_initialised)) {
		seconds = kprof_divide_u64(kprof_read_clock(), kprof_host.clock_hz, &ticks);
		ticks = kprof_mul_div_u64(ticks, 1000000000, kprof_host.clock_hz);
		cpu = kprof_port_cpu();
	}
	kprof_text_format(&prefix, "[%llu.%09u]:cpu%u: ", (unsigned long long)seconds,
			  (unsigned)ticks, cpu);
	writer->text_offset = writer->length = prefix.length;
	writer->truncated = false;
}

static void trace_end_line(struct trace_writer *writer)
{
	if (writer->truncated) {
		kprof_memcpy(writer->line + writer->length, TRACE_TRUNCATED,
			     sizeof TRACE_TRUNCATED - 1);
		writer->length += sizeof TRACE_TRUNCATED - 1;
	}
	writer->line[writer->length++] = '\n';
	if (!kprof_load_relaxed(&trace_is_paused))
		kprof_cbuf_write(&trace_log, writer->line, writer->length);
	if (writer->to_console)
		kprof_port_write(writer->line + writer->text_offset,
				 writer->length - writer->text_offset);
	writer->length = 0;
}

static void trace_append_byte(struct trace_writer *writer, unsigned char byte)
{
	bool is_control = (byte < ' ' && byte != '\t') || byte == 0x7f;
	/* A UTF-8 character is begun only if all of it fits. */
	size_t needed = is_control || byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : byte >= 0xc0 ? 2 : 1;

	writer->truncated |= writer->length - writer->text_offset + needed > KPROF_TRACE_LINE_MAX;
	if (writer->truncated)
		return;
	if (is_control) {
		writer->line[writer->length++] = '\\';
		writer->line[writer->length++] = 'x';
		writer->line[writer->length++] = (char)('0' + (byte >> 4));
		byte = (unsigned char)"0123456789abcdef"[byte & 15];
	}
	writer->line[writer->length++] = (char)byte;
}

static void trace_put_byte(struct trace_writer *writer, char byte)
{
	if (!writer->length)
		trace_begin_line(writer);
	if (writer->after_carriage_return && byte != '\n')
		trace_append_byte(writer, '\r');
	writer->after_carriage_return = byte == '\r';
	if (byte == '\n')
		trace_end_line(writer);
	else if (byte != '\r')
		trace_append_byte(writer, (unsigned char)byte);
}

static bool trace_consume_input(struct kprof_text *input)
{
	struct trace_writer *writer = (struct trace_writer *)input;

	if (input->length)
		trace_put_byte(writer, writer->byte);
	input->length = 0;
	return true;
}

static void trace_init_writer(struct trace_writer *writer, bool to_console)
{
	kprof_memset(writer, 0, offsetof(struct trace_writer, line));
	writer->input.buffer = &writer->byte;
	writer->input.size = 1;
	writer->input.grow_buffer = trace_consume_input;
	writer->to_console = to_console;
}

static void trace_flush_line(struct trace_writer *writer)
{
	trace_consume_input(&writer->input);
	if (writer->length)
		trace_put_byte(writer, '\n');
}

/* Prints the kernel callers of the function whose frame is `frame`, through traps. */
static void trace_print_backtrace(struct trace_writer *writer, const void *frame)
{
	struct kprof_context context = {0};

	kprof_port_this_context(&context);
	kprof_context_from_frame(&context, frame);
	kprof_text_format(&writer->input, "backtrace (%s at %p):\n", KPROF_ANCHOR_SYMBOL,
			  (void *)kprof_relocation_address);
	for (int depth = 0; depth < TRACE_FRAMES_MAX && context.pc; depth++) {
		/* Symbolizers look up address - 1, so add 1 to an interrupted pc. */
		kprof_text_format(&writer->input, "  #%d %p\n", depth,
				  (void *)(context.pc + !(context.flags & KPROF_AT_CALL)));
		if (kprof_is_frame_on_stack(&context, context.fp)) {
			context.stack_low = kprof_get_frame_record(context.fp) + KPROF_WORD_SIZE;
			kprof_context_from_frame(&context, (const void *)context.fp);
		} else if (!KPROF_IS_ENABLED(TRAPS) || !kprof_port_outer_context(&context) ||
			   (context.flags & KPROF_USER)) {
			break;
		}
	}
}

/* Also prints a backtrace from `frame`, if it is not NULL. */
static void trace_print_formatted(const void *frame, bool to_console, const char *format,
				  va_list arguments)
{
	struct trace_writer writer;

	trace_init_writer(&writer, to_console);
	kprof_text_vformat(&writer.input, format, arguments);
	trace_flush_line(&writer);
	/* Acquire: pairs with kprof_init(). */
	if (frame && kprof_load_acquire(&kprof_initialised)) {
		trace_print_backtrace(&writer, frame);
		trace_flush_line(&writer);
	}
}

void kprof_trace_text(const char *text, size_t length)
{
	struct trace_writer writer;

	trace_init_writer(&writer, false);
	while (length--)
		trace_put_byte(&writer, *text++);
	trace_flush_line(&writer);
}

void kprof_trace_piece(struct kprof_trace_pieces *pieces, const char *text, size_t length)
{
	for (; length--; text++) {
		/* A few bytes past the limit are enough to mark the line as truncated. */
		if (pieces->length < sizeof pieces->text)
			pieces->text[pieces->length++] = *text;
		if (*text == '\n') {
			kprof_trace_text(pieces->text, pieces->length);
			pieces->length = 0;
		}
	}
}

void kprof_trace_vprintk(bool backtrace, const char *format, va_list arguments)
{
	trace_print_formatted(backtrace ? __builtin_frame_address(0) : NULL, false, format,
			      arguments);
	kprof_compiler_barrier(); /* prevent a tail call, which would pop the frame first */
}

void kprof_trace_printk(bool backtrace, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	trace_print_formatted(backtrace ? __builtin_frame_address(0) : NULL, false, format,
			      arguments);
	va_end(arguments);
}

void kprof_trace_printx(bool backtrace, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (kprof_load_relaxed(&printx_on))
		trace_print_formatted(backtrace ? __builtin_frame_address(0) : NULL, false, format,
				      arguments);
	va_end(arguments);
}

void kprof_printx(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (kprof_load_relaxed(&printx_on))
		trace_print_formatted(NULL, true, format, arguments);
	va_end(arguments);
}

void kprof_set_printx(bool on)
{
	kprof_store_relaxed(&printx_on, on);
}

enum trace_cursor_state {
	CURSOR_POSITION,
	CURSOR_DROPPED,
	CURSOR_BEGUN,
	CURSOR_SINCE_END, /* bytes read since the reader last reached the end */
};

static bool trace_fetch_line(struct kprof_trace_cursor *cursor)
{
	uint32_t *state = cursor->state;
	struct kprof_cbuf_cursor position = {state[CURSOR_POSITION], state[CURSOR_DROPPED]};

	/* Ensures that a read terminates even if the writers outpace it. */
	if (state[CURSOR_SINCE_END] > 2 * TRACE_BYTES)
		return false;
	if (!state[CURSOR_BEGUN])
		kprof_cbuf_rewind(&trace_log, &position);

	int length = kprof_cbuf_read(&trace_log, &position, cursor->line, sizeof cursor->line);

	if (length == KPROF_CBUF_GAP) {
		length = sizeof TRACE_GAP - 1;
		kprof_memcpy(cursor->line, TRACE_GAP, sizeof TRACE_GAP - 1);
	}
	state[CURSOR_POSITION] = position.position;
	state[CURSOR_DROPPED] = position.dropped;
	state[CURSOR_BEGUN] = true;
	state[CURSOR_SINCE_END] += (uint32_t)length;
	cursor->length = (uint16_t)length;
	cursor->taken = 0;
	return length != 0;
}

size_t kprof_trace_read(struct kprof_trace_cursor *cursor, char *buffer, size_t size)
{
	size_t copied = 0;

	while (copied < size && (cursor->taken < cursor->length || trace_fetch_line(cursor))) {
		size_t count = kprof_min(size - copied, (size_t)(cursor->length - cursor->taken));

		kprof_memcpy(buffer + copied, cursor->line + cursor->taken, count);
		copied += count;
		cursor->taken += (uint16_t)count;
	}
	if (!copied)
		cursor->state[CURSOR_SINCE_END] = 0;
	return copied;
}

void kprof_trace_clear(void)
{
	kprof_cbuf_clear(&trace_log);
	kprof_store_relaxed(&trace_memory.clear_position,
			    kprof_load_relaxed(&trace_log.clear_position));
}

void kprof_trace_set_paused(bool paused)
{
	kprof_store_relaxed(&trace_is_paused, paused);
}

void kprof_trace_write_label(void)
{
	struct kprof_block *block = (struct kprof_block *)trace_memory.label;
	uint8_t *end = kprof_put_varint(block->records + 2, TRACE_BYTES);

	kprof_block_begin(block, KPROF_METADATA_CORE, 0);
	block->records[0] = KPROF_RECORD_TRACE_LOG;
	block->records[1] = (uint8_t)(end - block->records - 2);
	kprof_block_finalize(block, (size_t)(end - trace_memory.label));
}

bool kprof_printx_is_on(void)
{
	return kprof_load_relaxed(&printx_on);
}
