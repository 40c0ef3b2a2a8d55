/* The /prof directory: the file table, and the operations common to all files. */
#include "../../lib/bytes.h"
#include "../core/lock.h"
#include "../core/port_info.h"
#include "../core/state.h"
#include "../session/memory_limits.h"
#include "file.h"

/* The polling interval of a blocked reader. */
#define READER_POLL_INTERVAL_MS 20

/* The pages that all unprivileged open files may hold: each has one, and those of its unread text.
 */
#define MAX_UNPRIVILEGED_PAGES                                                                     \
	(KPROF_IS_ENABLED(HEAP) ? 64 : kprof_max(KPROF_POOL_BYTES / KPROF_PAGE_SPAN / 16, 4))

static size_t unprivileged_pages;

static const struct file_entry {
	struct kprof_file_info info;
	const struct kprof_file_ops *ops;
} file_table[] = {
	{{"kpctl", 0644}, &kprof_kpctl_ops},	   {{"kpdata", 0600}, &kprof_kpdata_ops},
	{{"kppipe", 0400}, &kprof_kppipe_ops},	   {{"kpstat", 0444}, &kprof_kpstat_ops},
#ifdef CONFIG_KPROF_TRACE
	{{"kptrace", 0600}, &kprof_kptrace_ops},   {{"kptrace_ctl", 0200}, &kprof_kptrace_ctl_ops},
	{{"kprintx", 0644}, &kprof_kprintx_ops},
#endif
#ifdef CONFIG_KPROF_MPSTAT
	{{"mpstat", 0644}, &kprof_mpstat_ops},	   {{"mpstat-raw", 0644}, &kprof_mpstat_raw_ops},
#endif
#ifdef CONFIG_KPROF_PMU
	{{"counters", 0600}, &kprof_counters_ops}, {{"msr", 0600}, &kprof_msr_ops},
#endif
#ifdef CONFIG_KPROF_EVENTS
	{{"events", 0600}, &kprof_events_ops},
#endif
};

_Static_assert(sizeof(struct kprof_file) <= KPROF_PAGE_BYTES,
	       "struct kprof_file must fit in KPROF_PAGE_BYTES");

/* An unprivileged file gets no page that is needed to start, stop or read a session. */
static void *alloc_file_page(unsigned access)
{
	if (!(access & KPROF_PRIVILEGED)) {
		size_t required_pages = kprof_session.running || kprof_is_heap_active()
						? kprof_session.reserved_pages
						: kprof_count_start_pages(&kprof_settings);

		if (unprivileged_pages == MAX_UNPRIVILEGED_PAGES ||
		    !kprof_reserve_pages(required_pages + 1))
			return NULL;
		unprivileged_pages++;
	}
	return kprof_reserve_reader_page() ? kprof_page_alloc() : NULL;
}

static void free_file_page(void *page, unsigned access)
{
	unprivileged_pages -= !(access & KPROF_PRIVILEGED);
	kprof_page_free(page);
}

const struct kprof_file_info *kprof_file_info(unsigned index)
{
	return index < KPROF_ARRAY_SIZE(file_table) ? &file_table[index].info : NULL;
}

static const struct file_entry *find_file(const char *name)
{
	size_t length = kprof_strlen(name);

	for (size_t i = 0; i < KPROF_ARRAY_SIZE(file_table); i++)
		if (kprof_strlen(file_table[i].info.name) == length &&
		    !kprof_memcmp(file_table[i].info.name, name, length))
			return &file_table[i];
	return NULL;
}

static int check_access(const struct kprof_file_info *info, unsigned access,
			struct kprof_error *error)
{
	unsigned requested = (access & KPROF_READ ? 4 : 0) | (access & KPROF_WRITE ? 2 : 0);

	if (requested & ~(info->mode >> 6))
		return kprof_set_error(error, KPROF_DENIED, "/prof/%s is %s", info->name,
				       info->mode & 0400 ? "read-only" : "write-only");
	if (!(access & KPROF_PRIVILEGED) && (requested & ~info->mode))
		return kprof_set_error(
			error, KPROF_DENIED,
			"permission denied: this access to /prof/%s requires privilege",
			info->name);
	return KPROF_OK;
}

static int open_file_entry(struct kprof_file **opened, const struct file_entry *entry,
			   unsigned access, struct kprof_error *error)
{
	struct kprof_file *file = alloc_file_page(access);

	if (!file)
		return kprof_set_error(error, KPROF_NO_MEMORY, "not enough memory to open %s%s",
				       entry->info.name,
				       access & KPROF_PRIVILEGED ? "" : " without privilege");
	kprof_memset(file, 0, sizeof *file);
	file->ops = entry->ops;
	file->access = access;

	int status = file->ops->open ? file->ops->open(file, error) : KPROF_OK;

	if (status < 0)
		free_file_page(file, access);
	else
		*opened = file;
	return status;
}

int kprof_file_open(struct kprof_file **file, const char *name, unsigned access,
		    struct kprof_error *error)
{
	const struct file_entry *entry = find_file(name);

	*file = NULL;
	if (!entry)
		return kprof_set_error(error, KPROF_NOT_FOUND, "/prof has no file '%.40s'", name);

	int status = kprof_require_initialization(error);

	if (status < 0 || (status = check_access(&entry->info, access, error)) < 0)
		return status;
	kprof_lock();
	status = open_file_entry(file, entry, access, error);
	kprof_unlock();
	return status;
}

/* A text buffer backed by a list of pages. */
struct paged_text {
	struct kprof_text text;
	struct kprof_page **link;
	struct kprof_page *page;
	unsigned access;
};

static bool add_text_page(struct kprof_text *text)
{
	struct paged_text *paged = (struct paged_text *)text;
	struct kprof_page *page = alloc_file_page(paged->access);

	if (!page)
		return false;
	kprof_store_relaxed(&page->next, NULL);
	page->used = KPROF_PAGE_BYTES;
	kprof_store_relaxed(paged->link, page);
	paged->page = page;
	paged->link = &page->next;
	text->buffer = (char *)page->bytes;
	text->size = KPROF_PAGE_BYTES;
	text->length = 0;
	return true;
}

static void drop_text_page(struct kprof_file *file)
{
	struct kprof_page *page = file->text;

	file->text = page->next;
	file->offset = 0;
	free_file_page(page, file->access);
}

static void free_file_text(struct kprof_file *file)
{
	while (file->text)
		drop_text_page(file);
	file->shown = false;
}

/* Formats the whole text at once, so that its values are consistent however slowly it is read. */
static bool format_file_text(struct kprof_file *file)
{
	struct paged_text paged = {.text = {.grow_buffer = add_text_page},
				   .link = &file->text,
				   .access = file->access};

	file->ops->show_text(file, &paged.text);
	if (paged.page)
		paged.page->used = (uint32_t)paged.text.length;
	file->shown = true;
	if (paged.text.truncated)
		free_file_text(file);
	return file->shown;
}

static long read_text(struct kprof_file *file, char *buffer, size_t size, struct kprof_error *error)
{
	size_t copied = 0;

	if (!file->shown && !format_file_text(file))
		return kprof_set_error(error, KPROF_NO_MEMORY,
				       "not enough memory to buffer the /prof file's text");
	while (copied < size && file->text) {
		size_t count = kprof_min(size - copied, file->text->used - file->offset);

		kprof_memcpy(buffer + copied, file->text->bytes + file->offset, count);
		copied += count;
		file->offset += count;
		if (file->offset == file->text->used)
			drop_text_page(file);
	}
	return (long)copied;
}

long kprof_file_read(struct kprof_file *file, void *buffer, size_t size, struct kprof_error *error)
{
	if (!(file->access & KPROF_READ))
		return kprof_set_error(error, KPROF_DENIED, "the file is not open for reading");
	size = kprof_min(size, INT32_MAX);
	for (;;) {
		kprof_lock();

		long result = file->ops->show_text ? read_text(file, buffer, size, error)
						   : file->ops->read(file, buffer, size, error);

		kprof_unlock();
		if (result != KPROF_AGAIN)
			return result;
		if (!KPROF_IS_ENABLED(THREADS))
			return kprof_set_error(error, KPROF_AGAIN,
					       "no data available; retry the read");
		if (KPROF_IS_ENABLED(THREADS) && !kprof_port_sleep(READER_POLL_INTERVAL_MS))
			return kprof_set_error(error, KPROF_INTERRUPTED,
					       "the blocking read of a /prof file was interrupted");
	}
}

long kprof_file_write(struct kprof_file *file, const void *buffer, size_t size,
		      struct kprof_error *error)
{
	if (!(file->access & KPROF_WRITE))
		return kprof_set_error(error, KPROF_DENIED, "the file is not open for writing");
	if (size > KPROF_WRITE_MAX)
		return kprof_set_error(error, KPROF_INVALID,
				       "write too long: %zu bytes, and the limit is %d", size,
				       KPROF_WRITE_MAX);
	kprof_lock();
	free_file_text(file);

	int status = file->ops->run_command
			     ? kprof_run_commands(buffer, size, file->ops->run_command, error)
			     : file->ops->write(file, buffer, size, error);

	kprof_unlock();
	return status < 0 ? status : (long)size;
}

void kprof_file_close(struct kprof_file *file)
{
	kprof_lock();
	if (file->ops->close)
		file->ops->close(file);
	free_file_text(file);
	free_file_page(file, file->access);
	kprof_unlock();
}
