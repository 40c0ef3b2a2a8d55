/* Empties the rings: see drain.h. */
#include "drain.h"

#include "../core/port_info.h"
#include "queue.h"

/* Returns the range of a ring's oldest block, skipping the samples that `stats` already counts. */
static struct kprof_block_range get_oldest_range(struct kprof_cpu_stats *stats,
						 struct kprof_page *page)
{
	struct kprof_block_range range = kprof_get_block_range(page);
	uint64_t first = kprof_convert_le64(kprof_get_page_block(page)->first);

	/* Uncounted samples before this block were overwritten in the ring. */
	if (KPROF_IS_ENABLED(COMMANDS) && stats->next_sample < first) {
		kprof_count_lost_samples(stats, KPROF_LOST_OVERWRITTEN, first - stats->next_sample);
		stats->next_sample = first;
	}
	range.skip = (uint16_t)(stats->next_sample - first);
	return range;
}

static bool move_block(struct kprof_cpu_stats *stats, struct kprof_page *page, bool forced)
{
	struct kprof_block_range range = get_oldest_range(stats, page);
	unsigned samples = range.samples - range.skip;

	if (!samples) {
		kprof_page_put(page);
		return false;
	}

	bool kept = kprof_queue_adopt_page(&range, forced);

	if (kept)
		stats->counts[KPROF_KEPT] += samples;
	else
		kprof_count_lost_samples(stats, KPROF_LOST_QUEUE_FULL, samples);
	stats->next_sample += samples;
	return kept;
}

unsigned kprof_drain_full_blocks(void)
{
	unsigned moved = 0;

	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		struct kprof_cpu_stats *stats = &kprof_per_cpu_stats[cpu];
		struct kprof_page *page;

		/*
		 * The loop terminates however fast the CPU samples: the free list is not refilled
		 * here.
		 */
		while ((page = kprof_ring_pop_page(stats->ring)))
			moved += move_block(stats, page, false);
	}
	kprof_count_drops();
	return moved;
}

void kprof_drain_last_blocks(struct kprof_cpu_stats *stats)
{
	for (struct kprof_page *page = stats->ring->oldest, *next; page; page = next) {
		next = page->next;
		move_block(stats, page, true);
	}
	stats->ring = NULL;
}

static bool copy_range_to_queue(const struct kprof_block_range *range)
{
	uint8_t *destination = kprof_queue_reserve(range->length, false);

	if (!destination)
		return false;
	kprof_finalize_block_range(range, (struct kprof_block *)destination);
	kprof_memcpy(destination + KPROF_HEADER_SIZE, range->page->bytes + KPROF_HEADER_SIZE,
		     range->length - KPROF_HEADER_SIZE);
	kprof_qio_commit(&kprof_queue.blocks, range->length);
	return true;
}

static bool consume_open_blocks(bool copy)
{
	bool all_consumed = true;

	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		struct kprof_cpu_stats *stats = &kprof_per_cpu_stats[cpu];

		if (!kprof_ring_try_lock(stats->ring))
			continue;

		struct kprof_block_range range = get_oldest_range(stats, stats->ring->oldest);
		unsigned samples = range.samples - range.skip;

		if ((KPROF_IS_ENABLED(STREAM) || KPROF_IS_ENABLED(NAMES)) && samples && copy &&
		    !copy_range_to_queue(&range)) {
			all_consumed = false;
		} else {
			stats->counts[KPROF_KEPT] += copy ? samples : 0;
			stats->next_sample += samples;
			/*
			 * The copy and its sideband records may be overwritten, so hide these
			 * samples from memory images.
			 */
			kprof_get_page_block(range.page)->skip = kprof_convert_le16(range.samples);
		}
		kprof_ring_unlock(stats->ring);
	}
	return all_consumed;
}

bool kprof_drain_open_blocks(void)
{
	return consume_open_blocks(true);
}

void kprof_discard_open_blocks(void)
{
	consume_open_blocks(false);
}

static uint32_t count_ring_pages(const struct kprof_ring *ring)
{
	return kprof_load_relaxed(&ring->pages_added) - ring->pages_drained;
}

size_t kprof_count_ring_pages(void)
{
	size_t pages = 0;

	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++)
		pages += count_ring_pages(kprof_per_cpu_stats[cpu].ring);
	return pages;
}

void kprof_visit_rings(kprof_range_visitor *visitor, bool halted)
{
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		struct kprof_cpu_stats *stats = &kprof_per_cpu_stats[cpu];
		struct kprof_ring *ring = stats->ring;

		halted &= KPROF_IS_ENABLED(PANIC);
		stats->in_ring = 0;
		if (!ring || (!halted && !kprof_ring_try_lock(ring)))
			continue;

		struct kprof_block_range range = get_oldest_range(stats, ring->oldest);

		/* The count bounds the loop, in case a CPU halted during an update. */
		for (uint32_t pages_left = halted ? count_ring_pages(ring) : 1;;) {
			stats->in_ring += range.samples - range.skip;
			if (visitor && range.samples != range.skip)
				visitor(&range);
			if (pages_left-- <= 1 || !range.page->next)
				break;
			range = kprof_get_block_range(range.page->next);
		}
		if (!halted)
			kprof_ring_unlock(ring);
	}
}
