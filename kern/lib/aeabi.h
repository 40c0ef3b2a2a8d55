/*
 * For bare-metal Arm targets clang calls these instead of memcpy and memset, also to copy or zero a
 * structure. They are static, so the kernel need not define them, and may have its own.
 */
#ifndef KPROF_AEABI_H
#define KPROF_AEABI_H

#if defined(__clang__) && defined(__ARM_EABI__) && !defined(__linux__)
#include <stddef.h>

void *kprof_kernel_memcpy(void *destination, const void *source, size_t size) __asm__("memcpy");
void *kprof_kernel_memset(void *destination, int byte, size_t size) __asm__("memset");

/* Without no_builtin, each function would be compiled into a call of itself. */
#define KPROF_AEABI static __attribute__((__used__, __no_builtin__)) void

#define KPROF_DEFINE_AEABI_FUNCTIONS(alignment)                                                    \
	KPROF_AEABI __aeabi_memcpy##alignment(void *destination, const void *source, size_t size)  \
	{                                                                                          \
		kprof_kernel_memcpy(destination, source, size);                                    \
	}                                                                                          \
	KPROF_AEABI __aeabi_memset##alignment(void *destination, size_t size, int byte)            \
	{                                                                                          \
		kprof_kernel_memset(destination, byte, size);                                      \
	}                                                                                          \
	KPROF_AEABI __aeabi_memclr##alignment(void *destination, size_t size)                      \
	{                                                                                          \
		kprof_kernel_memset(destination, 0, size);                                         \
	}

KPROF_DEFINE_AEABI_FUNCTIONS()
KPROF_DEFINE_AEABI_FUNCTIONS(4)
KPROF_DEFINE_AEABI_FUNCTIONS(8)
#endif

#endif
