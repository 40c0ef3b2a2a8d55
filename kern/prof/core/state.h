/*
 * The state of the latest session, shared by all layers. Only session/ changes it, under the lock.
 * Fields that the sampling path reads are constant while it can run, unless stated otherwise.
 */
#ifndef KPROF_STATE_H
#define KPROF_STATE_H

#include "../../lib/page.h"

/* Without a heap or commands there are no limits: any user may take the whole static pool. */
#define KPROF_HAS_LIMITS (KPROF_IS_ENABLED(HEAP) || KPROF_IS_ENABLED(COMMANDS))

struct kprof_session {
	uint32_t id;	    /* in each block's header */
	uint32_t number;    /* of sessions since the boot */
	uint32_t cpu_count; /* at its start; all copies of its record must agree */
	uint64_t start;
	bool running;
	bool has_run; /* since the last `clear` */

	/* The division of pages: see session/memory_limits.c. */
	size_t freelist_pages;	     /* target size of the free list */
	size_t sideband_slack;	     /* added to that while the sideband log is small */
	size_t reserved_pages;	     /* pages reserved for `stop` and for readers */
	size_t stop_pages;	     /* the reserved pages that are for `stop` */
	size_t low_watermark;	     /* with fewer free pages, overwrite mode drops samples */
	uint32_t max_sideband_pages; /* limit of the sideband log; use relaxed loads */
	uint32_t sideband_reserve;   /* free list pages that no sampler pops; use relaxed loads */
};

extern struct kprof_session kprof_session;

/* Under the lock. */
static inline void kprof_refill_freelist(void)
{
	kprof_resize_freelist(kprof_session.freelist_pages +
				      (KPROF_IS_ENABLED(NAMES) ? kprof_session.sideband_slack : 0),
			      kprof_session.reserved_pages);
}

/* Under the lock. Returns true if a page is available, besides those reserved for `stop`. */
static inline bool kprof_reserve_reader_page(void)
{
	return kprof_reserve_pages(kprof_session.stop_pages + 1);
}

/* Bits of kprof_switch_watchers: the subsystems that hook context switches. */
enum kprof_switch_hook {
	KPROF_HOOK_OFFCPU = 1,
	KPROF_HOOK_COUNTERS = 2,
};

/* Under the lock. */
void kprof_set_switch_hook(enum kprof_switch_hook hook, bool on);

#endif
