/*
 * Symbolizes the backtraces in a trace log. Other lines are copied unchanged, except that control
 * characters are escaped. The log may be text, or be embedded in a panic dump or a memory image.
 */
#include "../../lib/dump/unpack.h"
#include "../../lib/symbols/symbols.h"
#include "../write/output.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

constexpr int MIN_BYTES_PER_CONTROL = 50; /* minimum ratio of bytes to control characters in text */

struct trace {
	struct k2p_env env;
	const struct kprof2perf_options *options;
	struct k2p_input *input;
	struct k2p_output *output;
	struct k2p_elf *kernel;
	u64 offset, frame_count, resolved_count;
};

/* Returns the text after the line's first "]:cpuN: ", which precedes any caller-supplied text. */
static const char *find_message_text(const char *line)
{
	const char *text_cursor = strstr(line, "]:cpu");

	if (!text_cursor || !isdigit((u8)text_cursor[5]))
		return NULL;
	text_cursor += 5 + strspn(text_cursor + 5, "0123456789");
	return *text_cursor == ':' ? text_cursor + 1 + strspn(text_cursor + 1, " \t") : NULL;
}

static const char *parse_address(const char *text_cursor, u64 *address)
{
	char *end;

	if (strncasecmp(text_cursor, "0x", 2) != 0 || !isxdigit((u8)text_cursor[2]))
		return NULL;
	*address = strtoull(text_cursor, &end, 16);
	return end;
}

static bool parse_anchor(const char *line, u64 *anchor)
{
	static const char start[] = "backtrace (" KPROF_ANCHOR_SYMBOL " at ";
	const char *text = find_message_text(line);

	return text && !strncmp(text, start, sizeof(start) - 1) &&
	       parse_address(text + sizeof(start) - 1, anchor);
}

/* If `line` is a backtrace frame, returns the end of its address; otherwise NULL. */
static const char *parse_frame(const char *line, u64 *address)
{
	const char *text_cursor = find_message_text(line);

	if (!text_cursor || *text_cursor != '#' || !isdigit((u8)text_cursor[1]))
		return NULL;
	text_cursor += 1 + strspn(text_cursor + 1, "0123456789");
	text_cursor = parse_address(text_cursor + strspn(text_cursor, " \t"), address);
	return text_cursor && !text_cursor[strspn(text_cursor, " \t")] ? text_cursor : NULL;
}

static void write_text(struct trace *trace, const char *text)
{
	k2p_output_write(trace->output, text, strlen(text));
}

/* Escapes control characters other than tab, as the profiler does. */
static void write_escaped(struct trace *trace, const char *text, size_t length)
{
	const char *end = text + length, *control;
	unsigned size;

	for (; (control = k2p_find_control(text, &size)) && control < end; text = control + size) {
		k2p_output_write(trace->output, text, control - text + (*control == '\t'));
		for (unsigned i = 0; i < size && *control != '\t'; i++)
			k2p_output_printf(trace->output, "\\x%02x", (u8)control[i]);
	}
	k2p_output_write(trace->output, text, end - text);
}

static void write_source_line(struct trace *trace, const struct k2p_source_frame *source_frame)
{
	if (!source_frame->file)
		return;
	write_text(trace, " at ");
	write_text(trace, source_frame->file);
	k2p_output_printf(trace->output, ":%u", source_frame->line);
}

static void symbolize_frame(struct trace *trace, u64 address)
{
	struct k2p_source_frame source_frames[K2P_MAX_INLINED];

	address -= trace->offset;
	if (trace->kernel->header.e_machine == EM_ARM)
		address &= ~1ULL;
	struct k2p_symbol *symbol = k2p_find_function_symbol(trace->kernel, address - 1);

	trace->frame_count++;
	if (!symbol) {
		write_text(trace, " [unknown]");
		return;
	}
	unsigned count = k2p_get_source_frames(trace->kernel, symbol, address - 1, source_frames);

	trace->resolved_count++;
	for (unsigned i = 0; i < count; i++) {
		write_text(trace, i ? ", inlined in " : " ");
		write_text(trace, source_frames[i].function);
		if (i == count - 1)
			k2p_output_printf(trace->output, "+0x%llx", address - symbol->start);
		write_source_line(trace, &source_frames[i]);
	}
}

/* The log overwrites its oldest lines, so it may start with frames whose header line is gone. */
static void find_first_offset(struct trace *trace)
{
	struct k2p_line_reader *lines = k2p_open_line_reader(trace->input, true);
	bool prefixed = false;
	u64 anchor;

	while (k2p_read_line(lines)) {
		prefixed |= find_message_text(lines->text) || !strncmp(lines->text, "[gap]", 5);
		if (!parse_anchor(lines->text, &anchor))
			continue;
		if (!k2p_find_load_offset(trace->kernel, anchor, &trace->offset))
			k2p_raise_error(&trace->env,
					"--kernel '%s' has no symbol " KPROF_ANCHOR_SYMBOL
					"; pass the unstripped ELF file of the traced kernel",
					trace->kernel->path);
		if (trace->offset % 4096)
			k2p_log_message(
				&trace->env, KPROF2PERF_WARNING,
				"the address of " KPROF_ANCHOR_SYMBOL
				" in '%s' differs from the log's; if the kernel has been rebuilt, "
				"the symbols are wrong",
				trace->kernel->path);
		return;
	}
	if (!prefixed && trace->input->size)
		k2p_raise_error(
			&trace->env,
			"'%s' is not a trace log: no line starts with [SEC.NSEC]:cpuN:; copy "
			"/prof/kptrace",
			trace->input->name);
}

/* Text has few control characters. NULs, from a serial line or from UTF-16, are not counted. */
static bool is_binary(struct k2p_input *input)
{
	struct k2p_line_reader *lines = k2p_open_line_reader(input, true);
	u64 bytes = 0, control_count = 0;

	while (k2p_read_line(lines)) {
		bytes += lines->length + 1;
		for (const char *text_cursor = lines->text; *text_cursor; text_cursor++)
			control_count +=
				(u8)*text_cursor < ' ' && !strchr("\a\b\t\f", *text_cursor);
	}
	return control_count > bytes / MIN_BYTES_PER_CONTROL;
}

/* A console log may contain the trace log inside a panic dump, or as text. */
static void find_log(struct trace *trace, struct k2p_unpacked *input)
{
	struct k2p_dump *dump = &input->dump;

	if (dump->input.size)
		k2p_reject_other_formats(dump);
	enum k2p_log_form form = k2p_extract_trace_log(dump);

	if (form == K2P_LOG_EXTRACTED)
		return;
	if (form == K2P_DUMP_WITHOUT_LOG || dump->kind == K2P_IMAGE)
		k2p_raise_error(
			&trace->env,
			"'%s' contains no trace log: expected a panic dump or a memory image of a "
			"kernel with CONFIG_KPROF_TRACE, or a copy of /prof/kptrace",
			dump->input.name);
	if (is_binary(&dump->input))
		k2p_raise_error(&trace->env,
				"'%s' is not a trace log: it is binary; copy /prof/kptrace",
				dump->input.name);
	struct k2p_unpacked printed = {.dump.env = dump->env,
				       .packed_size = input->packed_size,
				       .unpacked = input->unpacked};

	k2p_input_open(&printed.dump.input, dump->env,
		       k2p_close_on_exit(dump->env, dup(dump->input.fd)), dump->input.name,
		       K2P_BUFFER_SIZE);
	if (k2p_extract_console(&printed) &&
	    k2p_extract_trace_log(&printed.dump) == K2P_LOG_EXTRACTED) {
		printed.gzip_error_offset = input->gzip_error_offset;
		*input = printed;
	}
}

static void annotate_trace(void *argument)
{
	struct trace *trace = argument;
	struct k2p_files *files = k2p_create_files(&trace->env, trace->options);
	u64 address;

	trace->kernel = k2p_open_kernel(files);
	if (!trace->kernel)
		k2p_raise_error(&trace->env,
				"--trace requires the kernel's ELF file; pass it with -k");
	struct k2p_unpacked *input = k2p_open_input(&trace->env, trace->options);

	find_log(trace, input);
	trace->input = &input->dump.input;
	k2p_elf_prepare(files, trace->kernel);
	find_first_offset(trace);
	struct k2p_output_file *output_file = k2p_open_output_file(&trace->env, trace->options);

	trace->output = &output_file->output;
	for (struct k2p_line_reader *lines = k2p_open_line_reader(trace->input, true);
	     k2p_read_line(lines);) {
		const char *end = parse_frame(lines->text, &address);

		write_escaped(trace, lines->text,
			      end ? (size_t)(end - lines->text) : lines->length);
		if (end)
			symbolize_frame(trace, address);
		else if (parse_anchor(lines->text, &address))
			k2p_find_load_offset(trace->kernel, address, &trace->offset);
		if (lines->ended)
			write_text(trace, "\n");
	}
	k2p_commit_output_file(output_file);
	k2p_report_input(input);
	if (trace->frame_count && !trace->resolved_count)
		k2p_log_message(
			&trace->env, KPROF2PERF_WARNING,
			"no frame resolves to a symbol in '%s'; check that it is the traced kernel",
			trace->kernel->path);
}

enum kprof2perf_status kprof2perf_trace(const struct kprof2perf_options *options)
{
	struct trace trace = {.env = {.log = options->log, .context = options->context},
			      .options = options};
	enum kprof2perf_status status = k2p_try_job(&trace.env, annotate_trace, &trace);

	k2p_free_all(&trace.env);
	return status;
}
