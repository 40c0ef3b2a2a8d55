/* Prints a snapshot as lines of text, for a kernel that has only a console. Process context. */
#include "../core/lock.h"
#include "../core/port_info.h"
#include "console_encoding.h"
#include "snapshot.h"

static struct {
	struct kprof_snapshot snapshot;
	uint32_t offset;
	bool is_open;
} console;

/* Returns 1 if more lines follow this one, 0 if none does, or an error. */
static int format_next_console_line(struct kprof_console_line *line, struct kprof_error *error)
{
	uint8_t bytes[KPROF_LINE_BYTES];

	if (!console.is_open) {
		if (kprof_require_initialization(error) < 0)
			return KPROF_INVALID;
		if (kprof_snapshot_open(&console.snapshot, error) < 0)
			return KPROF_NO_MEMORY;
		console.is_open = true;
		console.offset = 0;
		kprof_format_console_line(line, "begin:", (uint32_t)console.snapshot.size, NULL, 0);
		return 1;
	}

	size_t count = kprof_snapshot_read(&console.snapshot, bytes, sizeof bytes);

	kprof_format_console_line(line, count ? "" : "end:", console.offset, bytes, count);
	console.offset += (uint32_t)count;
	if (!count) {
		kprof_snapshot_close(&console.snapshot);
		console.is_open = false;
	}
	return count != 0;
}

int kprof_dump_console(size_t line_count, struct kprof_error *error)
{
	int more = 1;

	for (; line_count && more > 0; line_count--) {
		struct kprof_console_line line;

		kprof_lock();
		more = format_next_console_line(&line, error);
		kprof_unlock();
		/* Outside the lock, so that a slow console blocks no other caller. */
		if (more >= 0)
			kprof_port_write(line.text, line.length);
	}
	return more;
}
