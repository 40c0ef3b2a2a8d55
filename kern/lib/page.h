/*
 * The page allocator, backed by a static pool or the kernel's heap. A freed page is cached until
 * kprof_trim_page_cache(), so an allocation that follows a free cannot fail. All functions require
 * the profiler's lock; code without it uses freelist.h.
 */
#ifndef KPROF_PAGE_H
#define KPROF_PAGE_H

#include "features.h"
#include "kref.h"

#define KPROF_POOL_BYTES                                                                           \
	(KPROF_IS_ENABLED(HEAP) && !KPROF_IS_ENABLED(BOOT)                                         \
		 ? 0                                                                               \
		 : CONFIG_KPROF_STATIC_KB * (size_t)1024)

/*
 * A small pool is divided into 64 pages of at least 512 bytes, so that the few pages without
 * samples are a small fraction of it. The PMU requires full-size pages.
 */
#if defined(CONFIG_KPROF_HEAP) || defined(CONFIG_KPROF_PMU) || CONFIG_KPROF_STATIC_KB >= 256
#define KPROF_PAGE_SPAN KPROF_PAGE_SIZE
#elif CONFIG_KPROF_STATIC_KB > 32
#define KPROF_PAGE_SPAN (CONFIG_KPROF_STATIC_KB * 16)
#else
#define KPROF_PAGE_SPAN 512
#endif
#define KPROF_PAGE_BYTES (KPROF_PAGE_SPAN - 16)

/* A page of samples or sideband records, which counts towards `memory` in kpstat. */
struct kprof_page {
	uint8_t bytes[KPROF_PAGE_BYTES] __attribute__((__aligned__(8)));
	struct kprof_page
		*next; /* store atomically: a concurrent kprof_freelist_pop() may read it */
	struct kprof_kref kref;
	uint32_t used;
};

/* Returns an empty page with one reference, or NULL. */
struct kprof_page *kprof_page_create(void);
void kprof_page_put(struct kprof_page *page);

/* Allocates KPROF_PAGE_SPAN uninitialized bytes. */
void *kprof_page_alloc(void);
void kprof_page_free(void *page);

/* Call it once, before any allocation. Reserves the first `bytes` of the pool, and returns them. */
void *kprof_reserve_pool_bytes(size_t bytes);

/* True if pages come from the heap: with CONFIG_KPROF_BOOT, after kprof_pages_use_heap(). */
bool kprof_is_heap_active(void);
void kprof_pages_use_heap(void);

/* Counts the pages available without a heap allocation, including the free list. */
size_t kprof_count_free_pages(void);
/*
 * Guarantees the next `count` allocations, from the heap or else the free list, or returns false.
 */
bool kprof_reserve_pages(size_t count);

/* Reserves `reserved_count` pages, and then grows or shrinks the free list to `count` pages. */
void kprof_resize_freelist(size_t count, size_t reserved_count);
/* Frees cached heap pages until `keep_count` remain. */
void kprof_trim_page_cache(size_t keep_count);

/* Returns the bytes of the pages in use, and of the heap pages in the free list. */
uint64_t kprof_get_memory_usage(void);

uint32_t kprof_convert_kb_to_pages(uint32_t kb);

#endif
