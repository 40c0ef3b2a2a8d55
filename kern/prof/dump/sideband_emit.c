/* The producers of sideband records, which the kernel calls. Any context: see sideband_log.h. */
#include "../../lib/freelist.h"
#include "../core/port_info.h"
#include "../core/state.h"
#include "../sample/ranges.h"
#include "metadata.h"
#include "sideband_log.h"

/* kprof_wants_poll() returns true once the log has grown by this many pages since the last poll. */
#define EARLY_POLL_PAGES 4

struct kprof_sideband_log kprof_sideband_log;

void kprof_sideband_init_page(struct kprof_page *page)
{
	/* A record is unpublished while its first byte is 0. */
	kprof_memset(page->bytes, 0, sizeof page->bytes);
	kprof_block_begin(kprof_get_page_block(page), KPROF_METADATA_CORE, 0);
	page->used = KPROF_HEADER_SIZE;
	kprof_atomic_add(&kprof_sideband_log.pages, 1);
}

void kprof_sideband_add_page(struct kprof_page *last, struct kprof_page *page)
{
	kprof_sideband_init_page(page);
	while (!kprof_compare_swap_pointer(&last->next, NULL, page))
		last = kprof_load_acquire(&last->next);
}

/* Advances `newest` past the page `full`. Returns false if there is no next page. */
static bool advance_sideband_page(struct kprof_page *full, bool may_grow)
{
	/* Acquire: pairs with the swap in kprof_sideband_add_page(). */
	if (!kprof_load_acquire(&full->next)) {
		struct kprof_page *page = may_grow ? kprof_freelist_pop(0) : NULL;

		kprof_atomic_add(&kprof_sideband_log.fresh_pages, page ? 1 : EARLY_POLL_PAGES);
		if (!page)
			return false;
		kprof_sideband_add_page(full, page);
	}
	kprof_compare_swap_pointer(&kprof_sideband_log.newest, full,
				   kprof_load_acquire(&full->next));
	return true;
}

/* Reserves `length` bytes. Returns their page and sets *offset, or returns NULL. */
static struct kprof_page *reserve_sideband_record(size_t length, bool is_end, uint32_t *offset)
{
	/* Terminators may use one extra page, without which a full log could never shrink. */
	uint32_t max_pages = kprof_load_relaxed(&kprof_session.max_sideband_pages) + is_end;

	for (;;) {
		/*
		 * Ordered: pairs with kprof_sideband_evict_records(), which does not evict this
		 * page.
		 */
		struct kprof_page *page = kprof_load_ordered(&kprof_sideband_log.newest);
		uint32_t pages = kprof_load_relaxed(&kprof_sideband_log.pages);

		*offset = kprof_load_relaxed(&page->used);
		if (pages > max_pages && !is_end)
			return NULL;
		if (*offset + length > KPROF_PAGE_BYTES) {
			if (!advance_sideband_page(page, pages < max_pages))
				return NULL;
		} else if (kprof_compare_swap(&page->used, *offset, *offset + (uint32_t)length)) {
			return page;
		}
	}
}

/*
 * Ordered: pairs with the type's store in emit_sideband_record(). Of two producers that finish
 * concurrently, at least one sees the other's record.
 */
static void commit_published_records(struct kprof_page *page)
{
	for (;;) {
		uint32_t word = kprof_load_ordered(kprof_get_commit_word(page));
		uint32_t length = kprof_convert_le32(word);

		if (length == KPROF_PAGE_BYTES || !kprof_load_ordered(&page->bytes[length]))
			return;
		length += (uint32_t)kprof_get_sideband_length(page->bytes + length);
		kprof_compare_swap(kprof_get_commit_word(page), word, kprof_convert_le32(length));
	}
}

/* numbers[0] and numbers[1], the id and the time, are filled in here. */
static void emit_sideband_record(const struct kprof_record *record, uint64_t *numbers, bool is_end)
{
	uint32_t offset;

	numbers[0] = kprof_atomic_add(&kprof_sideband_log.last_id, 1);
	numbers[1] = kprof_read_clock();

	struct kprof_page *page =
		reserve_sideband_record(kprof_get_record_length(record), is_end, &offset);

	if (!page) {
		kprof_atomic_add(&kprof_sideband_lost, 1);
		return;
	}
	kprof_encode_record_body(page->bytes + offset, record);
	/* Ordered: pairs with commit_published_records() in another producer. */
	kprof_store_ordered(&page->bytes[offset], record->type);
	commit_published_records(page);
	kprof_atomic_add(&kprof_sideband_log.ends, is_end);
}

static bool acquire_sideband_log(void)
{
	return kprof_load_relaxed(&kprof_sideband_log.is_open) &&
	       kprof_kref_get_unless_zero(&kprof_sideband_log.kref);
}

static struct kprof_string truncate_name(const char *name)
{
	size_t length = name ? kprof_strlen(name) : 0;
	size_t kept = kprof_min(length, KPROF_NAME_MAX);

	return (struct kprof_string){name ? name + (length - kept) : NULL, kept};
}

static void emit_task_record(uint8_t type, uint32_t pid, uint32_t tid, unsigned flags,
			     const char *name, uint32_t parent_pid)
{
	if (!acquire_sideband_log())
		return;

	bool is_exit = type == KPROF_RECORD_EXIT;
	uint64_t numbers[] = {0, 0, pid, tid, flags};
	struct kprof_string text = truncate_name(name);

	emit_sideband_record(&(struct kprof_record){type, type == KPROF_RECORD_TASK ? 5 : 4,
						    !is_exit, numbers, &text, parent_pid},
			     numbers, is_exit);
	kprof_kref_put(&kprof_sideband_log.kref);
}

void kprof_announce_process(uint32_t pid, const char *name)
{
	kprof_announce_child(pid, 0, name);
}

void kprof_announce_child(uint32_t pid, uint32_t parent_pid, const char *name)
{
	emit_task_record(KPROF_RECORD_TASK, pid, pid, 0, name, parent_pid);
}

void kprof_announce_kernel_thread(uint32_t pid, const char *name)
{
	emit_task_record(KPROF_RECORD_TASK, pid, pid, KPROF_TASK_KERNEL, name, 0);
}

void kprof_announce_thread(uint32_t pid, uint32_t tid, const char *name)
{
	/* As a task record, the first thread's name would read as an exec. */
	emit_task_record(tid == pid ? KPROF_RECORD_RENAME : KPROF_RECORD_TASK, pid, tid, 0, name,
			 0);
}

void kprof_announce_exit(uint32_t pid, uint32_t tid)
{
	emit_task_record(KPROF_RECORD_EXIT, pid, tid, 0, NULL, 0);
}

void kprof_announce_mapping(const struct kprof_mapping *mapping)
{
	if (!acquire_sideband_log())
		return;

	uint64_t numbers[] = {0, 0, mapping->pid, mapping->start, mapping->size, mapping->offset};
	struct kprof_string strings[] = {
		{mapping->build_id, kprof_min(mapping->build_id_size, KPROF_BUILD_ID_MAX)},
		truncate_name(mapping->path),
	};

	if (mapping->path)
		kprof_ranges_add(mapping->start, mapping->size, mapping->pid != KPROF_MODULE);
	emit_sideband_record(&(struct kprof_record){KPROF_RECORD_MAPPING, KPROF_ARRAY_SIZE(numbers),
						    KPROF_ARRAY_SIZE(strings), numbers, strings, 0},
			     numbers, !mapping->path);
	kprof_kref_put(&kprof_sideband_log.kref);
}

bool kprof_wants_poll(void)
{
	return kprof_load_relaxed(&kprof_sideband_log.fresh_pages) >= EARLY_POLL_PAGES;
}
