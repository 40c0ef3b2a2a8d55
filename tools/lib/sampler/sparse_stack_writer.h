/*
 * The open sample block of one CPU, written with the profiler's encoder. Each stack is a sparse
 * stack, which the converter unwinds like the profiler's. The profiler's own scanner cannot be
 * used: it reads every word, of the host's size.
 */
#ifndef K2P_SPARSE_STACK_WRITER_H
#define K2P_SPARSE_STACK_WRITER_H

#include "../dump/dump.h"

struct k2p_stack_sample {
	u64 time, weight, pc;
	u32 pid;
	u8 flags; /* KPROF_PART_USER and KPROF_PART_BROKEN */
	struct k2p_sparse_stack stack;
};

struct k2p_sample_writer;

/* Full blocks are appended to `output`. */
struct k2p_sample_writer *k2p_create_sample_writer(struct k2p_block_buffer *output,
						   const struct k2p_block_origin *origin,
						   unsigned cpu);
void k2p_write_sample(struct k2p_sample_writer *block, const struct k2p_stack_sample *sample);
/* Appends the open block too, unless it is empty. */
void k2p_flush_sample_writer(struct k2p_sample_writer *block);

#endif
