/*
 * The port functions on the sampling path. With CONFIG_KPROF_PORT_INLINE they are inlined into the
 * profiler; otherwise port.c compiles them.
 */
#ifndef KPROF_PORT_INLINE_H
#define KPROF_PORT_INLINE_H

#include <kprof/kprof.h>

#include "machine.h"

#ifdef CONFIG_KPROF_PORT_INLINE
#define PORT_FUNCTION static inline __attribute__((always_inline))
#else
#define PORT_FUNCTION
#endif

PORT_FUNCTION unsigned kprof_port_cpu(void)
{
	return machine_get_cpu_id();
}

PORT_FUNCTION uint64_t kprof_port_clock(void)
{
	return machine_read_clock();
}

static inline __attribute__((always_inline)) uint64_t port_read_table_entry(uint64_t parent,
									    uintptr_t index)
{
	const uint64_t *table = (const uint64_t *)(parent - PTE_TABLE + KERNEL_BASE);

	return __atomic_load_n(&table[index & 511], __ATOMIC_RELAXED);
}

static inline __attribute__((always_inline)) uint64_t port_lookup_pte(const uint64_t *top,
								      uintptr_t address)
{
	uint64_t entry =
		address >> 30 < 512 ? __atomic_load_n(&top[address >> 30], __ATOMIC_RELAXED) : 0;

	if (entry)
		entry = port_read_table_entry(entry, address >> 21);
	return entry ? port_read_table_entry(entry, address >> 12) : 0;
}

/*
 * In struct thread, pages.stack and pages.top immediately precede `task`. These tables map only
 * user-readable RAM. A page outlives the sample, because user_unmap() frees it only after every CPU
 * that could have read its entry has finished sampling.
 */
PORT_FUNCTION struct kprof_span kprof_port_user_span(const struct kprof_context *context,
						     uintptr_t address)
{
	const uint64_t *const *tables = (const uint64_t *const *)context->task;
	const struct kprof_span empty_span = {NULL, 0};
	uintptr_t offset = address & 4095, page = (address >> 12) - ((1 << 27) - 512);
	uint64_t entry;

	if (__builtin_expect(page < 512, 1))
		entry = __atomic_load_n(&tables[-2][page], __ATOMIC_RELAXED);
	else
		entry = port_lookup_pte(tables[-1], address);
	if (!(entry & PTE_VALID))
		return empty_span;
	return (struct kprof_span){(const char *)((entry & PTE_ADDRESS) + KERNEL_BASE + offset),
				   4096 - offset};
}

#endif
