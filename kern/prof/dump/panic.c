/* Prints the profile after a kernel panic, without locking or allocating. */
#include "../buffer/queue.h"
#include "../core/port_info.h"
#include "../core/state.h"
#include "../trace/trace.h"
#include "console_encoding.h"
#include "dump_iterator.h"

#define TRACE_RECORD_BYTES 200

static struct {
	uint8_t bytes[KPROF_LINE_BYTES];
	size_t count;
	uint32_t offset, size;
	bool printing; /* otherwise the bytes are only counted */
} panic_dump;

/* The largest record is the session's, with the end record beside it. */
static uint8_t panic_block[320];

static void print_panic_line(const char *keyword, uint32_t number)
{
	struct kprof_console_line line;

	kprof_format_console_line(&line, keyword, number, panic_dump.bytes, panic_dump.count);
	kprof_port_write(line.text, line.length);
	panic_dump.offset += (uint32_t)panic_dump.count;
	panic_dump.count = 0;
}

static void put_panic_bytes(const uint8_t *bytes, size_t count)
{
	if (!panic_dump.printing)
		panic_dump.size += (uint32_t)count;
	while (panic_dump.printing && count--) {
		panic_dump.bytes[panic_dump.count++] = *bytes++;
		if (panic_dump.count == KPROF_LINE_BYTES)
			print_panic_line("", panic_dump.offset);
	}
}

static void put_panic_block(const struct kprof_block *block)
{
	put_panic_bytes((const uint8_t *)block, kprof_block_get_length(block));
}

static void put_panic_range(const struct kprof_block_range *range)
{
	uint8_t header[KPROF_HEADER_SIZE];

	kprof_finalize_block_range(range, (struct kprof_block *)header);
	put_panic_bytes(header, sizeof header);
	put_panic_bytes(range->page->bytes + sizeof header, range->length - sizeof header);
}

/* The count bounds the loop, in case the panic interrupted an update of the queue. */
static void put_panic_queue(const struct kprof_qio *queue)
{
	const struct kprof_page *page = queue->first;

	for (size_t pages_left = queue->pages; pages_left && page; pages_left--, page = page->next)
		put_panic_bytes(page->bytes, kprof_min(page->used, KPROF_PAGE_BYTES));
}

static void put_trace_log(struct kprof_writer *writer)
{
	static struct kprof_trace_cursor cursor;
	static char text[TRACE_RECORD_BYTES];
	struct kprof_string fragment = {text, 0};

	kprof_memset(&cursor, 0, sizeof cursor);
	while (KPROF_IS_ENABLED(TRACE) &&
	       (fragment.length = kprof_trace_read(&cursor, text, sizeof text))) {
		kprof_write_record(writer, &(struct kprof_record){KPROF_RECORD_TRACE_TEXT, 0, 1,
								  NULL, &fragment, 0});
	}
	kprof_writer_close(writer);
}

static void put_panic_dump(uint64_t now)
{
	struct kprof_dump_visitor visitor = {
		put_panic_queue,
		put_panic_range,
		{.buffer = panic_block, .size = sizeof panic_block, .emit_block = put_panic_block},
	};

	/*
	 * The profile is first, since it matters more than the log if the machine stops during
	 * output.
	 */
	kprof_visit_dump(&visitor, now, true);
	put_trace_log(&visitor.writer);
}

void kprof_dump_panic(void)
{
	if (!kprof_session.running && !kprof_count_queued_pages())
		return;
	/* This CPU's NMIs must not add samples between the measuring and printing passes. */
	uint32_t *busy = &kprof_get_this_cpu()->busy, was_busy = kprof_load_relaxed(busy);

	/* Ordered: pairs with the test of `busy` in record_sample(). */
	kprof_store_ordered(busy, 1);
	kprof_count_drops();

	uint64_t now = kprof_read_clock();

	kprof_memset(&panic_dump, 0, sizeof panic_dump);
	/* The console may copy its lines into the trace log. */
	kprof_trace_set_paused(true);
	put_panic_dump(now);
	print_panic_line("begin:", panic_dump.size);
	panic_dump.printing = true;
	put_panic_dump(now);
	if (panic_dump.count)
		print_panic_line("", panic_dump.offset);
	print_panic_line("end:", panic_dump.offset);
	kprof_trace_set_paused(false);
	kprof_store_release(busy, was_busy);
}
