/*
 * Lock-free free list of preallocated pages, used by the sampler and by sideband record producers.
 * Any context may pop a page, without waiting. Only the holder of the profiler's lock pushes one.
 * tests/models/freelist.pml is the model.
 */
#ifndef KPROF_FREELIST_H
#define KPROF_FREELIST_H

#include "page.h"

/* Any context. Returns a page with one reference, or NULL if at most `min_remaining` are left. */
struct kprof_page *kprof_freelist_pop(uint32_t min_remaining);
uint32_t kprof_freelist_get_count(void);

/*
 * Returns true if no pop is in progress. A pop in progress may still read a page that another pop
 * has removed. To avoid ABA and use after free, a popped page may be pushed again, or freed to the
 * kernel, only after this has returned true.
 */
bool kprof_freelist_is_quiescent(void);
void kprof_freelist_push(struct kprof_page *page);

#endif
