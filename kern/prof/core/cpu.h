/*
 * Per-CPU state that outlives sessions. Only its CPU writes it, in atomic context, except for the
 * two fields that process context sets. No two CPUs share a cache line.
 */
#ifndef KPROF_CPU_H
#define KPROF_CPU_H

#include "../../lib/atomic.h"
#include "../../lib/compiler.h"
#include "../../lib/features.h"
#include "sample_attributes.h"

/* The reason that an interrupt or a period recorded no sample. */
enum kprof_drop_reason {
	KPROF_DROP_RING_FULL,
	KPROF_DROP_NO_MEMORY,
	KPROF_DROP_NESTED,
	KPROF_DROP_MISSED,
	KPROF_DROP_FILTERED,
	KPROF_DROP_REASONS,
};

/* The sampling timer. Its next interval is `min_interval` plus up to `jitter_range` ticks. */
struct kprof_timer {
	uint32_t generation; /* set in process context; 0 is off, and each restart changes it */
	uint32_t generation_seen;
	uint32_t period_us, random;
	uint64_t period_ns; /* a sample's weight, while the setting is `period_us` */
#ifdef CONFIG_KPROF_TIMER
	uint64_t deadline, min_interval, jitter_range;
	uint64_t min_gap;	 /* minimum ticks that the sampled code runs between two samples */
	uint64_t lateness_limit; /* an interrupt less late than this takes the fast path */
	uint64_t missed_ticks;	 /* skipped periods that no sample has recorded yet */
	struct kprof_sample_attributes
		attributes; /* of a late tick; here to save interrupt stack */
#if defined(CONFIG_KPROF_TASKS) || defined(CONFIG_KPROF_EVENTS)
#define KPROF_HAS_OVERHEAD_FRAMES
	/*
	 * See kprof_attribute_pending_tick(). The deadline is truncated to one word, for atomicity.
	 */
	const struct kprof_sample_attributes *overhead_frame;
	uintptr_t overhead_deadline;
#endif
#endif
};

#define KPROF_SAMPLED_PCS (KPROF_IS_ENABLED(HEAP) || CONFIG_KPROF_STATIC_KB >= 16 ? 16 : 4)

struct kprof_cpu {
	uint32_t busy;		       /* inside the sampler */
	struct kprof_sampler *sampler; /* set in process context; NULL between sessions */
	struct kprof_timer timer;
	/* These wrap and are never reset: kprof_count_drops() accumulates their differences. */
	uint32_t drop_counts[KPROF_DROP_REASONS];
	uintptr_t sampled_pcs[KPROF_SAMPLED_PCS]; /* see text_checksum.h; use relaxed accesses */
#ifdef CONFIG_KPROF_NMI
	uintptr_t nmi_pc;
	bool nmi_may_be_latched;
#endif
} KPROF_CACHE_ALIGNED;

/* The last entry stands in for every out-of-range CPU index, and never samples. */
#define KPROF_CPU_ENTRIES (CONFIG_KPROF_MAX_CPUS + 1)
extern struct kprof_cpu kprof_cpus[KPROF_CPU_ENTRIES];

/* Atomic context. Returns the next deadline of the CPU's sampling timer. */
#ifdef CONFIG_KPROF_TIMER
#define kprof_get_next_deadline(cpu) ((cpu)->timer.deadline)
#else
#define kprof_get_next_deadline(cpu) 0
#endif

/* Atomic context. */
KPROF_HOT struct kprof_cpu *kprof_get_this_cpu(void)
{
	unsigned index = kprof_port_cpu();

	if (KPROF_UNLIKELY(index >= CONFIG_KPROF_MAX_CPUS))
		index = CONFIG_KPROF_MAX_CPUS;
	return &kprof_cpus[index];
}

#endif
