/* Definitions that a kernel's own <stdint.h> and <stddef.h> may lack. */
#ifndef KPROF_INTEGERS_H
#define KPROF_INTEGERS_H

#include <stddef.h>
#include <stdint.h>

#ifndef INT32_MAX
#define INT32_MAX __INT32_MAX__
#endif
#ifndef UINT16_MAX
#define UINT16_MAX __UINT16_MAX__
#endif
#ifndef UINT32_MAX
#define UINT32_MAX __UINT32_MAX__
#endif
#ifndef UINT64_MAX
#define UINT64_MAX __UINT64_MAX__
#endif
#ifndef UINTPTR_MAX
#define UINTPTR_MAX __UINTPTR_MAX__
#endif
#ifndef SIZE_MAX
#define SIZE_MAX __SIZE_MAX__
#endif

/* Unikraft's <stddef.h> defines it with a macro from a header that it does not include. */
#undef offsetof
#define offsetof(type, member) __builtin_offsetof(type, member)

#endif
