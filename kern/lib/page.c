/* The page allocator and its cache of freed pages: see page.h. */
#include "page.h"

#include "bytes.h"
#include "compiler.h"
#include "freelist.h"
#include "math64.h"

_Static_assert(sizeof(struct kprof_page) == KPROF_PAGE_SPAN, "a page is one allocation");

/* The extra byte avoids a zero-length array if there is no pool. */
static uint8_t page_pool[KPROF_POOL_BYTES + 1] KPROF_CACHE_ALIGNED;

static struct {
	struct kprof_page *cache;
	size_t cached_count, cached_heap_count;
	size_t pool_pages, pool_allocated; /* pages are allocated from the end of the pool */
	size_t in_use;			   /* from kprof_page_create(), and in the free list */
	bool heap_ready;
} allocator;

bool kprof_is_heap_active(void)
{
	return KPROF_IS_ENABLED(HEAP) && (!KPROF_IS_ENABLED(BOOT) || allocator.heap_ready);
}

void kprof_pages_use_heap(void)
{
	allocator.heap_ready = true;
}

void *kprof_reserve_pool_bytes(size_t bytes)
{
	allocator.pool_pages =
		(size_t)kprof_divide_u64(KPROF_POOL_BYTES - bytes, KPROF_PAGE_SPAN, NULL);
	return page_pool;
}

static bool is_heap_page(const void *page)
{
	return KPROF_IS_ENABLED(HEAP) &&
	       ((uintptr_t)page < (uintptr_t)page_pool ||
		(uintptr_t)page >= (uintptr_t)page_pool + KPROF_POOL_BYTES);
}

static void add_cached_page(struct kprof_page *page)
{
	kprof_store_relaxed(&page->next, allocator.cache);
	allocator.cache = page;
	allocator.cached_count++;
	allocator.cached_heap_count += is_heap_page(page);
}

static size_t count_unused_pool_pages(void)
{
	return kprof_is_heap_active() ? 0 : allocator.pool_pages - allocator.pool_allocated;
}

static struct kprof_page *alloc_new_page(void)
{
	if (KPROF_IS_ENABLED(HEAP) && kprof_is_heap_active())
		return kprof_port_page_alloc();
	if (!count_unused_pool_pages())
		return NULL;
	return (void *)(page_pool + KPROF_POOL_BYTES -
			++allocator.pool_allocated * KPROF_PAGE_SPAN);
}

static struct kprof_page *alloc_cached_or_new_page(void)
{
	struct kprof_page *page = allocator.cache;

	if (!page)
		return alloc_new_page();
	allocator.cache = page->next;
	allocator.cached_count--;
	allocator.cached_heap_count -= is_heap_page(page);
	return page;
}

static struct kprof_page *reclaim_freelist_page(void)
{
	struct kprof_page *page = kprof_freelist_pop(0);

	allocator.in_use -= page != NULL;
	return page;
}

void *kprof_page_alloc(void)
{
	struct kprof_page *page = alloc_cached_or_new_page();

	return page ? page : reclaim_freelist_page();
}

void kprof_page_free(void *memory)
{
	struct kprof_page *page = memory;

	/*
	 * Leave no stale block for a memory image, and no kernel address for the page's next user.
	 */
	kprof_memset(page->bytes, 0, sizeof page->bytes);
	add_cached_page(page);
}

static struct kprof_page *init_page(struct kprof_page *page)
{
	if (page) {
		kprof_store_relaxed(&page->next, NULL);
		page->used = 0;
		kprof_kref_init(&page->kref);
		allocator.in_use++;
	}
	return page;
}

struct kprof_page *kprof_page_create(void)
{
	return init_page(kprof_page_alloc());
}

void kprof_page_put(struct kprof_page *page)
{
	if (kprof_kref_put(&page->kref)) {
		allocator.in_use--;
		kprof_page_free(page);
	}
}

size_t kprof_count_free_pages(void)
{
	return allocator.cached_count + count_unused_pool_pages() + kprof_freelist_get_count();
}

bool kprof_reserve_pages(size_t count)
{
	while (allocator.cached_count + count_unused_pool_pages() < count) {
		struct kprof_page *page = kprof_is_heap_active() ? alloc_new_page() : NULL;

		if (!page && !(page = reclaim_freelist_page()))
			return false;
		add_cached_page(page);
	}
	return true;
}

void kprof_resize_freelist(size_t count, size_t reserved_count)
{
	struct kprof_page *page;

	kprof_reserve_pages(reserved_count);
	while (kprof_freelist_get_count() > count && (page = reclaim_freelist_page()))
		add_cached_page(page);
	if (!kprof_freelist_is_quiescent())
		return;

	/* Read the count once, so that the loop terminates however fast the CPUs pop pages. */
	for (size_t freelist_count = kprof_freelist_get_count(); freelist_count < count;
	     freelist_count++) {
		if (allocator.cached_count + count_unused_pool_pages() > reserved_count)
			page = alloc_cached_or_new_page();
		else
			page = kprof_is_heap_active() ? alloc_new_page() : NULL;
		if (!page)
			break;
		kprof_freelist_push(init_page(page));
	}
}

void kprof_trim_page_cache(size_t keep_count)
{
	struct kprof_page **link = &allocator.cache;

	while (KPROF_IS_ENABLED(HEAP) && allocator.cached_heap_count > keep_count &&
	       kprof_freelist_is_quiescent()) {
		struct kprof_page *page = *link;

		if (!is_heap_page(page)) {
			link = &page->next;
			continue;
		}
		kprof_store_relaxed(link, page->next);
		allocator.cached_count--;
		allocator.cached_heap_count--;
		if (KPROF_IS_ENABLED(HEAP))
			kprof_port_page_free(page);
	}
}

uint64_t kprof_get_memory_usage(void)
{
	return (uint64_t)((allocator.in_use -
			   (kprof_is_heap_active() ? 0 : kprof_freelist_get_count())) *
			  (KPROF_PAGE_SPAN / 16))
	       << 4;
}

uint32_t kprof_convert_kb_to_pages(uint32_t kb)
{
	return (uint32_t)kprof_divide_u64((uint64_t)kb << 10, KPROF_PAGE_SPAN, NULL);
}
