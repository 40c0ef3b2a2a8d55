/* Writes the tag name records: see tag_names.h. */
#include "tag_names.h"

#include "../buffer/queue.h"
#include "../core/events.h"
#include "../core/settings.h"

#define TAG_NAME_BOUND 6 /* the maximum size of a record, without the name */

size_t kprof_tag_name_watermark;

/* A bit for each event number whose names were added to the queue. */
static uint32_t events_with_queued_names;

void kprof_rewind_tag_names(void)
{
	events_with_queued_names = 0;
}

static bool has_queued_tag_names(unsigned number)
{
	return (events_with_queued_names >> number & 1) && !kprof_is_overwrite_mode() &&
	       !kprof_queue.delivered;
}

/*
 * Adds the size of the names of event `number` to *size, and writes them unless `writer` is NULL.
 * If `uses_pool`, they are limited to half of the pool and to its free pages. Returns false at a
 * limit.
 */
static bool write_event_tag_names(struct kprof_writer *writer, unsigned number, bool uses_pool,
				  size_t *size)
{
	const struct kprof_software_event *declared =
		kprof_get_event_declaration(&kprof_event_table[number].event);

	for (uint32_t tag = 0; declared && tag < declared->tag_name_count; tag++) {
		struct kprof_string name = {declared->tag_names[tag], 0};
		uint64_t numbers[] = {number, tag};

		if (!name.bytes)
			continue;
		name.length = kprof_min(kprof_strlen(name.bytes), KPROF_SOFTWARE_NAME_MAX);
		*size += TAG_NAME_BOUND + name.length;
		if (uses_pool && (*size > KPROF_POOL_BYTES / 2 ||
				  !kprof_reserve_pages(kprof_tag_name_watermark + 1)))
			return false;
		if (writer)
			kprof_write_record(writer, &(struct kprof_record){KPROF_RECORD_TAG_NAME, 2,
									  1, numbers, &name, 0});
	}
	return true;
}

size_t kprof_get_tag_names_size(void)
{
	size_t size = 0;

	for (unsigned number = 0; number < KPROF_EVENT_TABLE_SIZE; number++)
		if (kprof_event_table[number].in_session ||
		    kprof_event_table[number].reference_count)
			write_event_tag_names(NULL, number, false, &size);
	return size;
}

void kprof_write_tag_names(struct kprof_writer *writer)
{
	bool uses_pool = writer->queue && !kprof_is_heap_active();
	size_t size = 0;

	for (unsigned number = 0; number < KPROF_EVENT_TABLE_SIZE; number++) {
		if (!kprof_event_table[number].in_session ||
		    (uses_pool && has_queued_tag_names(number)))
			continue;

		bool is_complete = write_event_tag_names(writer, number, uses_pool, &size);

		/* A repetition would not get past the size limit either. */
		if (writer->queue == &kprof_queue.blocks && !writer->failed &&
		    (is_complete || size > KPROF_POOL_BYTES / 2))
			events_with_queued_names |= 1u << number;
	}
}
