/* Creates and reads snapshots: see snapshot.h. */
#include "snapshot.h"

#include "../../lib/printf.h"
#include "../buffer/queue.h"
#include "../core/port_info.h"
#include "dump_iterator.h"
#include "poll.h"

/* A segment's first byte is the size of its page count, 0 or 4. A block's first byte differs. */
#define PAGE_COUNT_SIZE sizeof(uint32_t)

static struct {
	struct kprof_snapshot *snapshot;
	struct kprof_writer *writer;
} snapshot_builder;

static bool append_snapshot_segment(const struct kprof_snapshot_segment *segment)
{
	struct kprof_qio *segment_list = &snapshot_builder.snapshot->segment_list;
	size_t count_size = segment->run_pages ? PAGE_COUNT_SIZE : 0;
	uint8_t *entry =
		kprof_reserve_for_reader(segment_list, KPROF_RANGE_ENTRY_SIZE + count_size);

	if (!entry) {
		snapshot_builder.writer->failed = true;
		return false;
	}
	*entry = (uint8_t)count_size;
	kprof_memcpy(entry + 1, &segment->range, KPROF_RANGE_ENTRY_SIZE - 1);
	kprof_memcpy(entry + KPROF_RANGE_ENTRY_SIZE, &segment->run_pages, count_size);
	kprof_qio_commit(segment_list, KPROF_RANGE_ENTRY_SIZE + count_size);
	/* The size of the segment list is added later, and these bytes are not part of the dump. */
	snapshot_builder.snapshot->size -= KPROF_RANGE_ENTRY_SIZE + count_size;
	return true;
}

static void share_range(const struct kprof_block_range *range)
{
	if (append_snapshot_segment(&(struct kprof_snapshot_segment){*range, 0})) {
		kprof_kref_get(&range->page->kref);
		snapshot_builder.snapshot->size += range->length;
	}
}

static void share_queue(const struct kprof_qio *queue)
{
	if (!queue->pages ||
	    !append_snapshot_segment(&(struct kprof_snapshot_segment){
		    {queue->first, (uint16_t)queue->last->used, 0, 0}, (uint32_t)queue->pages}))
		return;
	for (struct kprof_page *page = queue->first; page; page = page->next) {
		kprof_kref_get(&page->kref);
		snapshot_builder.snapshot->size += page->used;
	}
}

int kprof_snapshot_open(struct kprof_snapshot *snapshot, struct kprof_error *error)
{
	struct kprof_dump_visitor visitor = {
		share_queue, share_range, {.queue = &snapshot->segment_list}};

	kprof_update_queue(false);
	snapshot_builder.snapshot = snapshot;
	snapshot_builder.writer = &visitor.writer;

	bool succeeded = kprof_visit_dump(&visitor, kprof_read_clock(), false);

	snapshot_builder.writer = NULL;
	for (struct kprof_page *page = snapshot->segment_list.first; page; page = page->next)
		snapshot->size += page->used;
	if (succeeded)
		return KPROF_OK;
	kprof_snapshot_close(snapshot);
	return kprof_set_error(error, KPROF_NO_MEMORY, "not enough memory for a kpdata snapshot");
}

static void set_read_buffer(struct kprof_snapshot *snapshot, const uint8_t *bytes, size_t count)
{
	snapshot->bytes = bytes;
	snapshot->remaining = count;
}

static void begin_snapshot_page(struct kprof_snapshot *snapshot)
{
	const struct kprof_snapshot_segment *segment = &snapshot->segment;
	const struct kprof_page *page = segment->range.page;

	snapshot->in_header = !segment->run_pages;
	if (snapshot->in_header) {
		kprof_finalize_block_range(&segment->range, (struct kprof_block *)snapshot->header);
		set_read_buffer(snapshot, snapshot->header, KPROF_HEADER_SIZE);
	} else {
		/* NOLINTBEGIN(clang-analyzer-core.NullDereference): every segment has a page */
		set_read_buffer(snapshot, page->bytes,
				segment->run_pages > 1 ? page->used : segment->range.length);
		/* NOLINTEND(clang-analyzer-core.NullDereference) */
	}
}

/* Advances within the current segment. Returns false at its end. */
static bool advance_in_segment(struct kprof_snapshot *snapshot)
{
	struct kprof_snapshot_segment *segment = &snapshot->segment;
	struct kprof_page *page = segment->range.page;

	if (snapshot->in_header) {
		snapshot->in_header = false;
		set_read_buffer(snapshot, page->bytes + KPROF_HEADER_SIZE,
				segment->range.length - KPROF_HEADER_SIZE);
		return true;
	}
	segment->range.page = segment->run_pages > 1 ? page->next : NULL;
	kprof_page_put(page);
	if (!segment->range.page)
		return false;
	segment->run_pages--;
	begin_snapshot_page(snapshot);
	return true;
}

/*
 * Advances to the next bytes of the dump, releasing those already read. Returns false at the end.
 */
static bool advance_snapshot(struct kprof_snapshot *snapshot)
{
	struct kprof_qio *segment_list = &snapshot->segment_list;

	if (snapshot->segment.range.page && advance_in_segment(snapshot))
		return true;
	if (segment_list->first && snapshot->list_offset == segment_list->first->used) {
		kprof_page_put(kprof_qio_pop_page(segment_list));
		snapshot->list_offset = 0;
	}
	snapshot->remaining = 0;
	if (!segment_list->first)
		return false;

	const uint8_t *entry = segment_list->first->bytes + snapshot->list_offset;

	if (*entry <= PAGE_COUNT_SIZE) {
		snapshot->segment.run_pages = 0;
		kprof_memcpy(&snapshot->segment.range, entry + 1, KPROF_RANGE_ENTRY_SIZE - 1);
		kprof_memcpy(&snapshot->segment.run_pages, entry + KPROF_RANGE_ENTRY_SIZE, *entry);
		snapshot->list_offset += KPROF_RANGE_ENTRY_SIZE + *entry;
		begin_snapshot_page(snapshot);
	} else {
		set_read_buffer(snapshot, entry,
				kprof_block_get_length((const struct kprof_block *)entry));
		snapshot->list_offset += snapshot->remaining;
	}
	return true;
}

size_t kprof_snapshot_read(struct kprof_snapshot *snapshot, void *buffer, size_t size)
{
	size_t copied = 0;

	while (copied < size && (snapshot->remaining || advance_snapshot(snapshot))) {
		size_t count = kprof_min(size - copied, snapshot->remaining);

		/* NOLINTNEXTLINE(clang-analyzer-unix.cstring.NullArg): no bytes, no `left` */
		kprof_memcpy((uint8_t *)buffer + copied, snapshot->bytes, count);
		copied += count;
		set_read_buffer(snapshot, snapshot->bytes + count, snapshot->remaining - count);
	}
	return copied;
}

void kprof_snapshot_close(struct kprof_snapshot *snapshot)
{
	while (advance_snapshot(snapshot))
		continue;
	snapshot->size = 0;
}
