/* A reference count. The holder of the last reference releases the object. */
#ifndef KPROF_KREF_H
#define KPROF_KREF_H

#include "atomic.h"

struct kprof_kref {
	uint32_t count;
};

/*
 * Release: pairs with kprof_kref_get_unless_zero(), whose caller then sees the initialized object.
 */
static inline void kprof_kref_init(struct kprof_kref *kref)
{
	kprof_store_release(&kref->count, 1);
}

/* For a caller that already holds a reference. */
static inline void kprof_kref_get(struct kprof_kref *kref)
{
	kprof_atomic_add(&kref->count, 1);
}

/* For a count that outlives its object. Returns false if the object has been released. */
static inline bool kprof_kref_get_unless_zero(struct kprof_kref *kref)
{
	uint32_t count;

	do
		count = kprof_load_relaxed(&kref->count);
	while (count && !kprof_compare_swap(&kref->count, count, count + 1));
	return count != 0;
}

/* True if that was the last reference. */
static inline bool kprof_kref_put(struct kprof_kref *kref)
{
	return kprof_atomic_add(&kref->count, (uint32_t)-1) == 0;
}

/* Returns true if the caller's is not the only reference. Acquire: pairs with kprof_kref_put(). */
static inline bool kprof_kref_is_shared(struct kprof_kref *kref)
{
	return kprof_load_acquire(&kref->count) > 1;
}

/* Acquire: pairs with the last kprof_kref_put(), so every holder's writes are visible. */
static inline bool kprof_kref_is_released(struct kprof_kref *kref)
{
	return kprof_load_acquire(&kref->count) == 0;
}

#endif
