/*
 * Flushes the sideband log, and evicts obsolete records: see sideband.h. The log keeps every record
 * that a future sample may need. An obsolete record moves to the queue after the last samples of
 * its task, so that overwrite mode drops it after them.
 */
#include "sideband.h"

#include "../buffer/queue.h"
#include "../core/lock.h"
#include "../core/state.h"
#include "metadata.h"
#include "sideband_log.h"

/* The size of the log between evictions, with a few hundred live records. */
#define TYPICAL_SIDEBAND_PAGES 32

struct sideband_cursor {
	struct kprof_page *page;
	size_t offset;
};

/* The fields that determine when a record becomes obsolete. */
struct sideband_key {
	uintptr_t start, size;
	uint32_t id, pid, tid;
	uint8_t type;
	bool is_end;
};

static struct {
	struct sideband_cursor unsent;
	/*
	 * A terminator takes effect one poll after it is seen, since its task may still run
	 * briefly.
	 */
	uint32_t id_at_poll, expired_id, ends_at_poll, expired_ends;
	uint32_t ends_at_eviction, pages_after_eviction;
} sideband_consumer;

void kprof_sideband_rewind(void)
{
	sideband_consumer.unsent =
		(struct sideband_cursor){kprof_sideband_log.oldest, KPROF_HEADER_SIZE};
}

void kprof_sideband_open_log(void)
{
	struct kprof_sideband_log *log = &kprof_sideband_log;
	struct kprof_page *page = kprof_page_create();

	KPROF_OPTIMIZER_HIDE_VAR(page); /* it is reserved, but gcc -O3 warns that it may be NULL */
	log->pages = log->last_id = log->ends = 0;
	log->oldest = log->newest = page;
	kprof_sideband_init_page(page);
	kprof_memset(&sideband_consumer, 0, sizeof sideband_consumer);
	kprof_sideband_rewind();
	kprof_kref_init(&log->kref);
	/* Ordered: pairs with acquire_sideband_log(), as does the store that closes the log. */
	kprof_store_ordered(&log->is_open, 1);
}

void kprof_sideband_close_log(void)
{
	struct kprof_sideband_log *log = &kprof_sideband_log;

	kprof_store_ordered(&log->is_open, 0);
	kprof_kref_put(&log->kref);
	for (uint32_t spins = 0; !kprof_kref_is_released(&log->kref); spins++)
		kprof_relax_cpu(spins);
	for (struct kprof_page *page; (page = log->oldest);) {
		struct kprof_block_range range = kprof_get_block_range(page);

		log->oldest = page->next;
		if (range.length > KPROF_HEADER_SIZE)
			kprof_queue_adopt_page(&range, true);
		else
			kprof_page_put(page);
	}
	kprof_store_relaxed(&log->fresh_pages, 0);
	kprof_session.sideband_slack = 0;
}

/* Advances *cursor past page ends, and returns its record, or NULL at the end of the log. */
static const uint8_t *peek_sideband_record(struct sideband_cursor *cursor)
{
	/* Acquire: pairs with commit_published_records() and kprof_sideband_add_page(). */
	while (cursor->offset ==
	       (kprof_convert_le32(kprof_load_acquire(kprof_get_commit_word(cursor->page))))) {
		struct kprof_page *next = kprof_load_acquire(&cursor->page->next);

		/* A producer may still be writing the next record of this page. */
		if (!next || cursor->offset != kprof_load_relaxed(&cursor->page->used))
			return NULL;
		*cursor = (struct sideband_cursor){next, KPROF_HEADER_SIZE};
	}
	return cursor->page->bytes + cursor->offset;
}

static bool copy_sideband_record(struct kprof_writer *writer, const uint8_t *record)
{
	uint8_t *destination =
		writer->failed ? NULL
			       : kprof_writer_reserve(writer, kprof_get_sideband_length(record));

	if (destination)
		kprof_memcpy(destination, record, kprof_get_sideband_length(record));
	return destination != NULL;
}

void kprof_sideband_send_records(struct kprof_writer *writer)
{
	for (const uint8_t *record; (record = peek_sideband_record(&sideband_consumer.unsent)) &&
				    copy_sideband_record(writer, record);)
		sideband_consumer.unsent.offset += kprof_get_sideband_length(record);
}

void kprof_sideband_visit_pages(kprof_range_visitor *visitor)
{
	/* Acquire: pairs with kprof_sideband_add_page(), which has initialized the page. */
	for (struct kprof_page *page = kprof_sideband_log.oldest; page;
	     page = kprof_load_acquire(&page->next)) {
		struct kprof_block_range range = kprof_get_block_range(page);

		if (range.length > KPROF_HEADER_SIZE)
			visitor(&range);
	}
}

void kprof_sideband_update_slack(void)
{
	uint32_t pages = kprof_load_relaxed(&kprof_sideband_log.pages);

	kprof_session.sideband_slack =
		pages < TYPICAL_SIDEBAND_PAGES ? TYPICAL_SIDEBAND_PAGES - pages : 0;
}

bool kprof_sideband_check_eviction(void)
{
	struct kprof_sideband_log *log = &kprof_sideband_log;
	uint32_t pages = kprof_load_relaxed(&log->pages);

	sideband_consumer.expired_id = sideband_consumer.id_at_poll;
	sideband_consumer.expired_ends = sideband_consumer.ends_at_poll;
	sideband_consumer.id_at_poll = kprof_load_relaxed(&log->last_id);
	sideband_consumer.ends_at_poll = kprof_load_relaxed(&log->ends);
	kprof_store_relaxed(&log->fresh_pages, 0);

	/*
	 * Eviction takes quadratic time, so it is deferred until it is likely to free many records.
	 */
	if (pages < kprof_session.max_sideband_pages)
		return pages >= 2 * sideband_consumer.pages_after_eviction + 3;
	return sideband_consumer.expired_ends - sideband_consumer.ends_at_eviction >
	       pages * (KPROF_PAGE_SPAN >> 9) >> 1;
}

static void read_sideband_key(struct sideband_key *key, const uint8_t *field)
{
	key->type = *field++;
	kprof_read_varint(&field); /* the size */
	key->id = (uint32_t)kprof_read_varint(&field);
	while (*field++ & 0x80) /* the time */
		continue;
	key->pid = (uint32_t)kprof_read_varint(&field);
	key->start = (uintptr_t)kprof_read_varint(&field);
	key->tid = (uint32_t)key->start;
	key->size = 0;
	key->is_end = key->type == KPROF_RECORD_EXIT;
	if (key->type == KPROF_RECORD_MAPPING) {
		key->size = (uintptr_t)kprof_read_varint(&field);
		kprof_read_varint(&field); /* the offset */
		field += 1 + *field;	   /* the build id */
		key->is_end = *field == 0;
	}
}

static bool supersedes_record(const struct sideband_key *later, const struct sideband_key *earlier)
{
	if (later->pid != earlier->pid)
		return false;
	if (later->type == KPROF_RECORD_MAPPING)
		return earlier->type == KPROF_RECORD_MAPPING && earlier->size <= later->size &&
		       earlier->start - later->start <= later->size - earlier->size;
	if (later->type == KPROF_RECORD_RENAME)
		return earlier->type == KPROF_RECORD_RENAME;
	return later->tid == later->pid ||
	       (earlier->type != KPROF_RECORD_MAPPING && earlier->tid == later->tid);
}

static bool has_grace_period_expired(const struct sideband_key *key)
{
	return (int32_t)(key->id - sideband_consumer.expired_id) <= 0;
}

static bool is_record_obsolete(struct sideband_cursor cursor)
{
	const uint8_t *record = cursor.page->bytes + cursor.offset;
	struct sideband_key key, later;

	read_sideband_key(&key, record);
	if (key.is_end)
		return has_grace_period_expired(&key);
	for (;;) {
		cursor.offset += kprof_get_sideband_length(record);
		if (!(record = peek_sideband_record(&cursor)))
			return false;
		read_sideband_key(&later, record);
		if (supersedes_record(&later, &key))
			return has_grace_period_expired(&later);
	}
}

/* May use a reserved page, since an eviction frees as many pages as it allocates. */
static struct kprof_page *alloc_sideband_page(void)
{
	return kprof_reserve_reader_page() ? kprof_page_create() : NULL;
}

/* The pages that live records are copied to. The old pages stay intact for open snapshots. */
struct live_records {
	struct kprof_qio pages;
	struct kprof_page *spare;
};

static void retain_sideband_record(struct live_records *live, const uint8_t *record)
{
	size_t length = kprof_get_sideband_length(record);
	struct kprof_page *page = live->pages.last;

	if (!page || length > kprof_qio_get_free_bytes(&live->pages)) {
		kprof_sideband_init_page(live->spare);
		kprof_qio_append_page(&live->pages, page = live->spare);
		live->spare = NULL;
	}
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): one spare holds a whole old page */
	kprof_memcpy(page->bytes + page->used, record, length);
	kprof_qio_commit(&live->pages, length);
	*kprof_get_commit_word(page) = kprof_convert_le32(page->used);
}

void kprof_sideband_evict_records(void)
{
	struct kprof_sideband_log *log = &kprof_sideband_log;
	struct kprof_page *newest = kprof_load_ordered(&log->newest), *page;
	struct kprof_writer writer = {.queue = &kprof_queue.blocks};
	struct live_records live = {{NULL, NULL, 0}, NULL};

	/* If the log is full, its newest page must be evicted too. */
	if (kprof_load_relaxed(&log->pages) >= kprof_session.max_sideband_pages &&
	    kprof_load_relaxed(&newest->used) > KPROF_HEADER_SIZE &&
	    kprof_reserve_pages(kprof_session.reserved_pages + 1) && (page = kprof_page_create())) {
		kprof_sideband_add_page(newest, page);
		kprof_compare_swap_pointer(&log->newest, newest, kprof_load_acquire(&newest->next));
		newest = kprof_load_ordered(&log->newest);
	}
	/* Ordered: pairs with reserve_sideband_record(). A later producer sees no older page. */
	if (kprof_load_ordered(&log->kref.count) > 1)
		return;

	/* One spare page fits all records of a page, so allocation can fail only between pages. */
	while ((page = log->oldest) != newest &&
	       (live.spare || (live.spare = alloc_sideband_page()))) {
		for (size_t offset = KPROF_HEADER_SIZE; offset < page->used;
		     offset += kprof_get_sideband_length(page->bytes + offset))
			if (!is_record_obsolete((struct sideband_cursor){page, offset}) ||
			    !copy_sideband_record(&writer, page->bytes + offset))
				retain_sideband_record(&live, page->bytes + offset);
		log->oldest = page->next;
		if (sideband_consumer.unsent.page == page)
			sideband_consumer.unsent.page = NULL;
		kprof_atomic_add(&log->pages, (uint32_t)-1);
		kprof_page_put(page);
	}
	kprof_writer_close(&writer);
	if (live.spare)
		kprof_page_put(live.spare);
	if (live.pages.last) {
		kprof_store_relaxed(&live.pages.last->next, log->oldest);
		log->oldest = live.pages.first;
	}
	if (!sideband_consumer.unsent.page)
		kprof_sideband_rewind();
	sideband_consumer.ends_at_eviction = sideband_consumer.expired_ends;
	sideband_consumer.pages_after_eviction = kprof_load_relaxed(&log->pages);
}
