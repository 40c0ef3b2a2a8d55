/*
 * The debug descriptor: a constant table from which a debugger locates the profiler's pages and
 * counts, without running kernel code. docs/format.md specifies it. The kernel never reads it.
 */
#include "debug_descriptor.h"

#include "../buffer/queue.h"
#include "../buffer/stats.h"
#include "../core/lock.h"
#include "../core/port_info.h"
#include "../core/state.h"
#include "metadata.h"
#include "sideband_log.h"

_Static_assert(offsetof(struct kprof_page, next) == KPROF_PAGE_BYTES &&
		       offsetof(struct kprof_cpu_stats, counts) == 0 &&
		       sizeof kprof_host.cpus == 4 &&
		       (int)KPROF_DROP_REASONS == KPROF_ROOT_SKIP_KINDS &&
		       (int)KPROF_COUNT_KINDS == KPROF_ROOT_COUNT_KINDS,
	       "the layout must match the debug descriptor in docs/format.md");

const uintptr_t kprof_root[KPROF_ROOT_WORDS] __attribute__((__used__)) = {
	[KPROF_ROOT_AT_MAGIC] = KPROF_ROOT_MAGIC,
	[KPROF_ROOT_LOCK] = (uintptr_t)&kprof_lock_is_held,
	[KPROF_ROOT_SESSION_ID] = (uintptr_t)&kprof_session.id,
	[KPROF_ROOT_SESSION_NUMBER] = (uintptr_t)&kprof_session.number,
	[KPROF_ROOT_CORES] = (uintptr_t)&kprof_host.cpus,
	[KPROF_ROOT_PARKED] = (uintptr_t)&kprof_queue.saved.first,
	[KPROF_ROOT_QUEUE] = (uintptr_t)&kprof_queue.blocks.first,
#if defined(CONFIG_KPROF_COMMANDS) || defined(CONFIG_KPROF_STREAM)
	[KPROF_ROOT_HEADER] = (uintptr_t)kprof_header_for_image,
#endif
#ifdef CONFIG_KPROF_NAMES
	[KPROF_ROOT_NAMES] = (uintptr_t)&kprof_sideband_log.oldest,
#endif
	[KPROF_ROOT_NAMES_LOST] = (uintptr_t)&kprof_sideband_lost,
	[KPROF_ROOT_LEDGERS] = (uintptr_t)kprof_per_cpu_stats,
	[KPROF_ROOT_LEDGER_SIZE] = sizeof kprof_per_cpu_stats[0],
	[KPROF_ROOT_SKIPS] = (uintptr_t)kprof_cpus[0].drop_counts,
	[KPROF_ROOT_SKIPS_APART] = sizeof kprof_cpus[0],
	[KPROF_ROOT_PAGE_NEXT] = offsetof(struct kprof_page, next),
	[KPROF_ROOT_PAGE_USED] = offsetof(struct kprof_page, used),
	[KPROF_ROOT_LEDGER_NEXT_SAMPLE] = offsetof(struct kprof_cpu_stats, next_sample),
	[KPROF_ROOT_LEDGER_SKIPS] = offsetof(struct kprof_cpu_stats, drops_seen),
	[KPROF_ROOT_LEDGER_RING] = offsetof(struct kprof_cpu_stats, ring),
	[KPROF_ROOT_RING_OLDEST] = offsetof(struct kprof_ring, oldest),
};
