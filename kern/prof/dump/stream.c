/*
 * Passes the queue's pages to the stream's reader, and counts the delivered samples: see stream.h.
 */
#include "stream.h"

#include "../../lib/printf.h"
#include "../buffer/queue.h"
#include "../core/lock.h"
#include "../core/settings.h"
#include "../core/state.h"
#include "metadata.h"
#include "poll.h"

static struct {
	struct kprof_page *page; /* removed from the queue, so that it cannot be dropped */
	size_t offset;
	bool page_was_cleared;
	bool is_open, saw_session;
} stream;

/* Counts the page's samples as delivered, or undoes that if `sign` is -1. */
static void count_delivery(const struct kprof_page *page, int sign)
{
	for (const struct kprof_block *block = NULL; (block = kprof_block_get_next(page, block));) {
		uint32_t session = kprof_convert_le32(block->session);
		unsigned samples = kprof_block_count_samples(block);

		if (sign > 0 && samples && session != kprof_queue.delivered_session) {
			kprof_queue.delivered_session = session;
			kprof_queue.delivered = 0;
		}
		if (sign > 0)
			kprof_queue.delivered += samples;
		else if (session == kprof_queue.delivered_session &&
			 kprof_queue.delivered >= samples)
			kprof_queue.delivered -= samples;
	}
}

static bool dequeue_stream_page(void)
{
	if (!kprof_queue.blocks.pages)
		kprof_update_queue(false);
	stream.page = kprof_qio_pop_page(&kprof_queue.blocks);
	stream.offset = 0;
	stream.page_was_cleared = false;
	if (stream.page)
		count_delivery(stream.page, 1);
	return stream.page != NULL;
}

long kprof_stream_read(void *buffer, size_t size)
{
	size_t copied = 0;

	size = kprof_min(size, INT32_MAX);
	kprof_is_streaming = true;
	stream.saw_session |= kprof_session.has_run;
	while (copied < size && (stream.page || dequeue_stream_page())) {
		size_t count = kprof_min(size - copied, stream.page->used - stream.offset);

		kprof_memcpy((uint8_t *)buffer + copied, stream.page->bytes + stream.offset, count);
		copied += count;
		stream.offset += count;
		if (stream.offset == stream.page->used) {
			kprof_page_put(stream.page);
			stream.page = NULL;
		}
	}
	if (copied || !size)
		return (long)copied;
	return kprof_session.running || (stream.is_open && !stream.saw_session) ? KPROF_AGAIN : 0;
}

void kprof_stream_handle_clear(void)
{
	stream.page_was_cleared = true;
	stream.saw_session |= kprof_session.has_run;
	/* kprof_read() has no close operation that would free the page. */
	if (stream.page && !stream.is_open && !kprof_session.running) {
		kprof_page_put(stream.page);
		stream.page = NULL;
	}
}

static int check_stream_available(struct kprof_error *error)
{
	if (KPROF_IS_ENABLED(FILES) && stream.is_open)
		return kprof_set_error(error, KPROF_BUSY, "kppipe already has a reader");
	if (kprof_is_overwrite_mode())
		return kprof_set_error(error, KPROF_BUSY,
				       "cannot stream in overwrite mode; read kpdata");
	return KPROF_OK;
}

long kprof_read(void *buffer, size_t size, struct kprof_error *error)
{
	kprof_lock();

	long result = check_stream_available(error);

	if (result == KPROF_OK)
		result = kprof_stream_read(buffer, size);
	kprof_unlock();
	return result;
}

#ifdef CONFIG_KPROF_FILES
/* Requeues the page, so that the next reader starts at a block boundary. */
static void requeue_partly_read_page(void)
{
	stream.offset = 0;
	if (stream.page && stream.page_was_cleared) {
		kprof_page_put(stream.page);
	} else if (stream.page && kprof_kref_is_shared(&stream.page->kref) && stream.page->next &&
		   stream.page->next != kprof_queue.blocks.first) {
		/*
		 * A snapshot follows page->next into the saved queue, so the page cannot be
		 * relinked.
		 */
		return;
	} else if (stream.page) {
		count_delivery(stream.page, -1);
		kprof_qio_prepend_page(&kprof_queue.blocks, stream.page);
	}
	stream.page = NULL;
}

int kprof_stream_open(struct kprof_error *error)
{
	struct kprof_writer writer = {.queue = &kprof_queue.blocks, .forced = true};
	int status = check_stream_available(error);

	if (status < 0)
		return status;
	requeue_partly_read_page();
	/*
	 * An earlier reader consumed the start. The session's trailer repeats all but this record.
	 */
	if (kprof_session.running || kprof_queue.blocks.pages) {
		if (kprof_queue.delivered && !kprof_reserve_reader_page())
			return kprof_set_error(error, KPROF_NO_MEMORY,
					       "not enough memory to open kppipe");
		kprof_write_omitted_count(&writer);
	}
	if (kprof_queue.delivered)
		kprof_enqueue_header();
	stream.is_open = true;
	stream.saw_session = false;
	return KPROF_OK;
}

bool kprof_stream_is_open(void)
{
	return stream.is_open;
}

void kprof_stream_close(void)
{
	requeue_partly_read_page();
	stream.is_open = false;
}
#endif
