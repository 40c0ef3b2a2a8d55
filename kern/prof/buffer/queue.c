/* Adds to the queue within its limit: see queue.h. */
#include "queue.h"

#include "../core/lock.h"
#include "../core/settings.h"
#include "../core/state.h"
#include "stats.h"

struct kprof_queue kprof_queue;

static bool overwrite_oldest_page(void)
{
	struct kprof_page *page =
		kprof_is_overwrite_mode() ? kprof_qio_pop_page(&kprof_queue.blocks) : NULL;

	if (!page)
		return false;
	for (const struct kprof_block *block = NULL; (block = kprof_block_get_next(page, block));) {
		unsigned samples = kprof_block_count_samples(block);

		if (samples) {
			struct kprof_cpu_stats *stats =
				&kprof_per_cpu_stats[kprof_convert_le16(block->cpu)];

			stats->counts[KPROF_KEPT] -= samples;
			kprof_count_lost_samples(stats, KPROF_LOST_OVERWRITTEN, samples);
		}
	}
	kprof_page_put(page);
	return true;
}

/* Dropping a page that a snapshot shares would free no memory. */
static bool overwrite_unshared_page(void)
{
	struct kprof_page *oldest = kprof_queue.blocks.first;

	return oldest && !kprof_kref_is_shared(&oldest->kref) && overwrite_oldest_page();
}

static bool shrink_queue_below_limit(void)
{
	while (KPROF_HAS_LIMITS && kprof_queue.blocks.pages >= kprof_queue.limit)
		if (!overwrite_oldest_page())
			return false;
	return true;
}

uint8_t *kprof_queue_reserve(size_t length, bool forced)
{
	KPROF_ASSERT_LOCKED();
	if (!forced && length > kprof_qio_get_free_bytes(&kprof_queue.blocks)) {
		if (!shrink_queue_below_limit())
			return NULL;
		while (!kprof_reserve_pages(kprof_session.reserved_pages + 1))
			if (!overwrite_unshared_page())
				return NULL;
	}
	return kprof_qio_reserve(&kprof_queue.blocks, length, SIZE_MAX);
}

uint8_t *kprof_reserve_for_reader(struct kprof_qio *queue, size_t length)
{
	if (length > kprof_qio_get_free_bytes(queue) && !kprof_reserve_reader_page())
		return NULL;
	return kprof_qio_reserve(queue, length, SIZE_MAX);
}

bool kprof_queue_adopt_page(const struct kprof_block_range *range, bool forced)
{
	struct kprof_qio *blocks = &kprof_queue.blocks;
	struct kprof_page *page = range->page;
	bool fits_last_page = range->length <= kprof_qio_get_free_bytes(blocks);
	bool accepted = fits_last_page || forced || shrink_queue_below_limit();

	KPROF_ASSERT_LOCKED();
	if (accepted)
		kprof_finalize_block_range(range, kprof_get_page_block(page));
	if (accepted && !fits_last_page) {
		page->used = range->length;
		kprof_qio_append_page(blocks, page);
		return true;
	}
	if (accepted) {
		kprof_memcpy(kprof_queue_reserve(range->length, true), page->bytes, range->length);
		kprof_qio_commit(blocks, range->length);
	}
	kprof_page_put(page);
	return accepted;
}

void kprof_queue_reclaim_pages(void)
{
	while (kprof_is_overwrite_mode() &&
	       kprof_count_free_pages() < kprof_session.low_watermark && overwrite_unshared_page())
		continue;
}
