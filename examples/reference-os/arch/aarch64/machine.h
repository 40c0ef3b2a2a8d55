/* AArch64 definitions for the linker script, assembly files and kprof_port_inline.h. */
#ifndef MACHINE_H
#define MACHINE_H

/* The devices and all of RAM are mapped here. */
#define KERNEL_BASE 0xffffff8000000000
#define RAM_START 0x40000000

#ifndef __ASSEMBLER__

#include <stdint.h>

#define PTE_VALID 1UL
#define PTE_TABLE 3UL
#define PTE_ADDRESS 0xfffff000UL

static inline __attribute__((always_inline)) unsigned machine_get_cpu_id(void)
{
	uint64_t id;

	__asm__ volatile("mrs %0, tpidrro_el0" : "=r"(id));
	if (id > UINT32_MAX)
		__builtin_unreachable();
	return id;
}

static inline __attribute__((always_inline)) uint64_t machine_read_clock(void)
{
	uint64_t ticks;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
}

#endif
#endif
