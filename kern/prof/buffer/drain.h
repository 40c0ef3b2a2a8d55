/* Moves samples from the rings to the queue, and counts them per CPU. Under the lock. */
#ifndef KPROF_DRAIN_H
#define KPROF_DRAIN_H

#include "stats.h"

/* Moves the full blocks. Returns the number that the queue accepted. */
unsigned kprof_drain_full_blocks(void);

/* Copies the committed range of each CPU's oldest block. Returns false if the queue is full. */
bool kprof_drain_open_blocks(void);

/* Moves all blocks of a ring whose writer has stopped, ignoring the queue's limit. */
void kprof_drain_last_blocks(struct kprof_cpu_stats *stats);

/* Skips the committed samples of each CPU's oldest block, without counting them. */
void kprof_discard_open_blocks(void);

/* During a session. Returns the approximate number of pages in all rings. */
size_t kprof_count_ring_pages(void);

typedef void kprof_range_visitor(const struct kprof_block_range *range);

/*
 * Calls `visitor`, if not NULL, for each ring's oldest block, and counts its samples in `in_ring`,
 * without consuming them. If all CPUs are `halted` it needs no lock, and visits every block.
 */
void kprof_visit_rings(kprof_range_visitor *visitor, bool halted);

#endif
