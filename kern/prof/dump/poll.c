/* Enqueues samples and metadata in the required order: see poll.h. */
#include "poll.h"

#include "../buffer/queue.h"
#include "../core/events.h"
#include "../core/lock.h"
#include "../core/settings.h"
#include "../core/state.h"
#include "metadata.h"
#include "sideband.h"
#include "tag_names.h"

/* The header is repeated after this many sample blocks, for a reader that missed the start. */
#define BLOCKS_BETWEEN_REPEATS 256

bool kprof_is_streaming;

static unsigned blocks_since_header;

static void enqueue_metadata(bool with_header, bool with_counts, bool with_sideband)
{
	struct kprof_writer writer = {.queue = &kprof_queue.blocks};

	if (with_header) {
		kprof_events_changed = false;
		blocks_since_header = 0;
		kprof_save_header_for_image();
		kprof_write_header(&writer);
	}
	if (with_counts)
		kprof_write_counts(&writer, kprof_read_clock());
	if (with_sideband)
		kprof_sideband_send_records(&writer);
	kprof_writer_close(&writer);
}

void kprof_enqueue_header(void)
{
	if (kprof_session.running) {
		if (KPROF_IS_ENABLED(EVENTS))
			kprof_rewind_tag_names();
		kprof_sideband_rewind();
		enqueue_metadata(true, false, true);
	}
}

void kprof_update_queue(bool flush)
{
	KPROF_ASSERT_LOCKED();
	if (!kprof_session.running)
		return;
	if (kprof_host.clock_bits)
		kprof_read_extended_clock(); /* so that no wrap is missed */

	/*
	 * A snapshot and a stopped session include the sideband log, so only a stream needs its
	 * records early. With a heap they are always sent early, as a redundant copy in case of
	 * corruption.
	 */
	bool sends_sideband = KPROF_IS_ENABLED(NAMES) && !kprof_is_overwrite_mode() &&
			      (kprof_is_streaming || KPROF_IS_ENABLED(HEAP));
	bool evicts = kprof_sideband_check_eviction();

	/* With only the timer, the session's first header has every event. */
	bool has_new_events = KPROF_EVENT_TABLE_SIZE > 1 || KPROF_IS_ENABLED(COMMANDS)
				      ? kprof_events_changed
				      : false;

	if (has_new_events || sends_sideband)
		enqueue_metadata(has_new_events, false, sends_sideband);
	blocks_since_header += kprof_drain_full_blocks();
	/*
	 * A snapshot includes the open blocks, so only a stream needs a flush. Evicted sideband
	 * records must follow all samples that refer to them.
	 */
	if (((flush && KPROF_IS_ENABLED(STREAM)) || evicts) && kprof_drain_open_blocks() && evicts)
		kprof_sideband_evict_records();
	if (blocks_since_header >= BLOCKS_BETWEEN_REPEATS && !kprof_is_overwrite_mode()) {
		if (KPROF_IS_ENABLED(NAMES) && kprof_is_streaming)
			kprof_sideband_rewind();
		enqueue_metadata(true, true, sends_sideband);
	}
	kprof_sideband_update_slack();
	kprof_refill_freelist();
	kprof_queue_reclaim_pages();
	if (kprof_losses_changed)
		kprof_save_losses_for_image();
}
