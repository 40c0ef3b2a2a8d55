/* Acquires and releases the profiler's lock: see lock.h. */
#include "lock.h"

#include "../../lib/page.h"
#include "state.h"

/* Pages cached during a session, so that steady streaming allocates nothing. */
#define SPARE_PAGES 8

#define SPINS_BEFORE_SLEEP 100000

uint32_t kprof_lock_is_held;

void kprof_relax_cpu(uint32_t spins)
{
	if (KPROF_IS_ENABLED(THREADS) && spins > SPINS_BEFORE_SLEEP)
		kprof_port_sleep(1);
}

bool kprof_try_lock(void)
{
	if (KPROF_IS_ENABLED(THREADS))
		kprof_port_lock();
	return kprof_compare_swap(&kprof_lock_is_held, 0, 1);
}

void kprof_lock(void)
{
	while (!kprof_try_lock())
		continue;
}

void kprof_unlock(void)
{
	KPROF_ASSERT_LOCKED();
	/* Pages that were freed under the lock go to the free list, or back to the heap. */
	kprof_refill_freelist();
	if (KPROF_IS_ENABLED(HEAP))
		kprof_trim_page_cache(
			kprof_session.running ? kprof_session.reserved_pages + SPARE_PAGES : 0);
	/* Release: pairs with the next holder's kprof_try_lock(). */
	kprof_store_release(&kprof_lock_is_held, 0);
	if (KPROF_IS_ENABLED(THREADS))
		kprof_port_unlock();
}
