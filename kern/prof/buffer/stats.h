/*
 * Per-CPU counts of kept, lost, missed and filtered samples. Under the lock, or with all CPUs
 * halted.
 */
#ifndef KPROF_STATS_H
#define KPROF_STATS_H

#include "ring.h"

/* In the order of the counts record, after `taken`. */
enum kprof_count {
	KPROF_KEPT,
	KPROF_LOST, /* one for each enum kprof_loss */
	KPROF_MISSED = KPROF_LOST + KPROF_LOSS_REASONS,
	KPROF_FILTERED,
	KPROF_COUNT_KINDS,
};

struct kprof_cpu_stats {
	uint64_t counts[KPROF_COUNT_KINDS];  /* of the latest session */
	uint64_t earlier[KPROF_COUNT_KINDS]; /* of earlier sessions whose data is queued */
	uint64_t next_sample;		     /* index of the first sample not in `counts` */
	uint32_t in_ring;		     /* uncounted samples at the last visit */
	uint32_t drops_seen[KPROF_DROP_REASONS];
	bool timer_ran, was_offline;
	struct kprof_ring *ring; /* NULL between sessions */
};

extern struct kprof_cpu_stats kprof_per_cpu_stats[CONFIG_KPROF_MAX_CPUS];
/* Set whenever a loss is counted. dump/metadata.c clears it. */
extern bool kprof_losses_changed;

void kprof_count_lost_samples(struct kprof_cpu_stats *stats, enum kprof_loss reason,
			      uint64_t samples);

/* Counts the samples that each CPU has dropped since the last call. */
void kprof_count_drops(void);

/* Resets `counts`. With `keep_earlier`, they are first added to `earlier`. */
void kprof_reset_cpu_stats(bool keep_earlier);

/* Sets sum[KPROF_COUNT_KINDS] to the total counts of the CPUs in [first, end). */
void kprof_sum_counts(uint64_t *sum, unsigned first, unsigned end, bool with_earlier);
uint64_t kprof_sum_losses(const uint64_t *counts);

#endif
