/* Links pages into a queue: see qio.h. */
#include "qio.h"

uint8_t *kprof_qio_reserve(struct kprof_qio *queue, size_t length, size_t limit)
{
	if (length > kprof_qio_get_free_bytes(queue)) {
		struct kprof_page *page = queue->pages < limit ? kprof_page_create() : NULL;

		if (!page)
			return NULL;
		kprof_qio_append_page(queue, page);
	}
	return queue->last->bytes + queue->last->used;
}

void kprof_qio_append_page(struct kprof_qio *queue, struct kprof_page *page)
{
	struct kprof_qio single_page = {page, page, 1};

	kprof_store_relaxed(&page->next, NULL);
	kprof_qio_splice(queue, &single_page);
}

struct kprof_page *kprof_qio_pop_page(struct kprof_qio *queue)
{
	struct kprof_page *page = queue->first;

	if (page) {
		queue->first = page->next;
		if (!--queue->pages)
			queue->last = NULL;
	}
	return page;
}

void kprof_qio_prepend_page(struct kprof_qio *queue, struct kprof_page *page)
{
	kprof_store_relaxed(&page->next, queue->first);
	queue->first = page;
	if (!queue->pages++)
		queue->last = page;
}

void kprof_qio_splice(struct kprof_qio *destination, struct kprof_qio *source)
{
	if (!source->first)
		return;
	kprof_store_relaxed(destination->last ? &destination->last->next : &destination->first,
			    source->first);
	destination->last = source->last;
	destination->pages += source->pages;
	source->first = source->last = NULL;
	source->pages = 0;
}

void kprof_qio_clear(struct kprof_qio *queue)
{
	for (struct kprof_page *page; (page = kprof_qio_pop_page(queue));)
		kprof_page_put(page);
}
