/* x86-64 definitions for the linker script, assembly files and kprof_port_inline.h. */
#ifndef MACHINE_H
#define MACHINE_H

/* All of RAM is mapped here, and the interrupt controllers in the last 4 MiB. */
#define KERNEL_BASE 0xffffffff80000000
#define RAM_START 0

/* Offsets in struct arch_cpu, which GS points to in the kernel. */
#define ARCH_CPU_THREAD 0
#define ARCH_CPU_ID 16
#define ARCH_CPU_USER_SP 24
#define ARCH_CPU_KERNEL_SP 36

#ifndef __ASSEMBLER__

#include <stdint.h>

#define PTE_VALID 1UL
#define PTE_TABLE 0x27UL /* the accessed bit is preset, so the CPU never writes it */
#define PTE_ADDRESS 0x7ffff000UL

static inline __attribute__((always_inline)) unsigned machine_get_cpu_id(void)
{
	unsigned id;

	__asm__ volatile("movl %%gs:%c1, %0" : "=r"(id) : "i"(ARCH_CPU_ID));
	return id;
}

static inline __attribute__((always_inline)) uint64_t machine_read_clock(void)
{
	return __builtin_ia32_rdtsc();
}

#endif
#endif
