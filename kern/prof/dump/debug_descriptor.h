/* The table from which a debugger locates the profile in memory: see debug_descriptor.c. */
#ifndef KPROF_DEBUG_DESCRIPTOR_H
#define KPROF_DEBUG_DESCRIPTOR_H

#include <kprof/format.h>
#include <stdint.h>

extern const uintptr_t kprof_root[KPROF_ROOT_WORDS];

/* References kprof_root, so that the linker's garbage collection keeps it. */
static inline void kprof_retain_debug_descriptor(void)
{
	__asm__ volatile("" : : "r"(kprof_root));
}

#endif
