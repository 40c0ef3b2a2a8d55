/*
 * Selects the code whose checksums identify a kernel that has no build id. The port's range may
 * include unmapped memory, so the profiler reads only where a CPU has executed: each CPU keeps a
 * direct-mapped table of sampled pcs, and dump/metadata.c checksums the aligned chunks around them.
 */
#ifndef KPROF_TEXT_CHECKSUM_H
#define KPROF_TEXT_CHECKSUM_H

#include "arch.h"
#include "cpu.h"
#include "port_info.h"

/*
 * A reader cannot compare a chunk that also holds data, so each pc has a small one. An architecture
 * that protects memory only in pages adds the page, which covers more code.
 */
#define KPROF_MIN_TEXT_CHUNK 256
#define KPROF_TEXT_CHUNK_SHIFT 4
#define KPROF_TEXT_CHUNK_SIZES                                                                     \
	(KPROF_WORD_SIZE == 8 || (enum kprof_arch)KPROF_THIS_ARCH == KPROF_ARCH_I386 ? 2 : 1)

/* Atomic context, on `cpu`. */
KPROF_HOT void kprof_save_sampled_pc(struct kprof_cpu *cpu, uintptr_t pc)
{
	if (pc - kprof_host.kernel_start < kprof_checksummed_size)
		kprof_store_relaxed(
			&cpu->sampled_pcs[pc / KPROF_MIN_TEXT_CHUNK % KPROF_SAMPLED_PCS], pc);
}

#endif
