/*
 * A CPU's sampler: the ring, unwinder and encoder state for one session, and its memory. All
 * functions require the lock, except kprof_sampler_restart().
 */
#ifndef KPROF_SAMPLER_H
#define KPROF_SAMPLER_H

#include "../buffer/ring.h"
#include "encode.h"
#include "sample.h"
#include "sparse_stack.h"
#include "unwind_state.h"

struct kprof_sampler {
	struct kprof_cpu *cpu;
	size_t depth; /* process context may change it while the CPU samples */
	bool filters, uses_sparse_stacks;
	uint8_t scope;

	struct kprof_ring ring;
	struct kprof_unwind_state unwind_state;
	struct kprof_sparse_stack sparse[KPROF_IS_ENABLED(DWARF)];
	/* For kprof_port_outer_context(). A sparse stack needs its own and its outer context. */
	struct kprof_context outer[KPROF_IS_ENABLED(TRAPS) * (1 + KPROF_IS_ENABLED(DWARF))];
	struct kprof_encoder encoder; /* last: the dictionary and the chunks follow */
};

/* The value of kprof_cpu.sampler while process context uses the sampler. */
#define KPROF_SAMPLER_BORROWED ((struct kprof_sampler *)1)

/* The size of a sampler with `entries` dictionary entries and `chunks` cached chunks. */
#define KPROF_GET_SAMPLER_SIZE(entries, chunks)                                                    \
	(sizeof(struct kprof_sampler) + KPROF_GET_DICTIONARY_SIZE(entries) +                       \
	 KPROF_IS_ENABLED(DWARF) * (chunks) *                                                      \
		 (sizeof(struct kprof_stack_chunk) + KPROF_CHUNK_SIZE))

/* With CONFIG_KPROF_HEAP, the pages of one sampler, excluding its ring. */
#define KPROF_COUNT_SAMPLER_PAGES(uses_sparse_stacks)                                              \
	(KPROF_IS_ENABLED(HEAP) ? 1 + (uses_sparse_stacks) : 0)

/* Without a heap, call it once. `memory` has `size` bytes for each CPU's sampler. */
void kprof_set_sampler_memory(void *memory, size_t size);

/* Installs a sampler with the current settings on `cpu`. Its pages must be reserved. */
void kprof_sampler_install(unsigned cpu, uint32_t max_pages);
/* Waits until the sampler of `cpu` is not in use, moves its samples to the queue, and frees it. */
void kprof_sampler_remove(unsigned cpu);

/* During a session. Records a sample of `address` on CPU 0. */
void kprof_add_manual_sample(uintptr_t address);

/* For the sampler's owner. Resets the encoding state for the ring's newest block. */
void kprof_sampler_restart(struct kprof_sampler *sampler, uint64_t now);

#endif
