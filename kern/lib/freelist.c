/* The free list is a stack of pages, updated by compare-and-swap: see freelist.h. */
#include "freelist.h"

static struct {
	struct kprof_page *top;
	uint32_t count; /* pages on the stack that no pop has reserved */
	uint32_t active_pops;
} freelist;

uint32_t kprof_freelist_get_count(void)
{
	return kprof_load_relaxed(&freelist.count);
}

struct kprof_page *kprof_freelist_pop(uint32_t min_remaining)
{
	struct kprof_page *page;
	uint32_t count;

	do {
		count = kprof_freelist_get_count();
		if (count <= min_remaining)
			return NULL;
	} while (!kprof_compare_swap(&freelist.count, count, count - 1));

	/* Ordered: pairs with kprof_freelist_is_quiescent(). */
	kprof_atomic_add(&freelist.active_pops, 1);
	do
		page = kprof_load_ordered(&freelist.top);
	while (!kprof_compare_swap_pointer(&freelist.top, page, kprof_load_relaxed(&page->next)));
	kprof_atomic_add(&freelist.active_pops, (uint32_t)-1);
	kprof_store_relaxed(&page->next, NULL);
	return page;
}

bool kprof_freelist_is_quiescent(void)
{
	/* Ordered: pairs with the increment in kprof_freelist_pop(). */
	return kprof_load_ordered(&freelist.active_pops) == 0;
}

void kprof_freelist_push(struct kprof_page *page)
{
	struct kprof_page *top;

	do {
		top = kprof_load_relaxed(&freelist.top);
		kprof_store_relaxed(&page->next, top);
	} while (!kprof_compare_swap_pointer(&freelist.top, top, page));
	kprof_atomic_add(&freelist.count, 1);
}
