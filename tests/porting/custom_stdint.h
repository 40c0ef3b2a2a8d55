/* A kernel's custom standard headers: types that differ from the compiler's, and no limits. */
#ifndef CUSTOM_STDINT_H
#define CUSTOM_STDINT_H

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
typedef long intptr_t;
typedef unsigned long uintptr_t;
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef _Bool bool;
enum {
	false,
	true
};

#define NULL ((void *)0)
/* As in Unikraft, where a header that kprof does not know defines the rest. */
#define offsetof(type, member) offset_by_another_header(type, member)

typedef __builtin_va_list va_list;
#define va_start(list, last) __builtin_va_start(list, last)
#define va_arg(list, type) __builtin_va_arg(list, type)
#define va_copy(to, from) __builtin_va_copy(to, from)
#define va_end(list) __builtin_va_end(list)

void *memset(void *to, int byte, unsigned size);
char *memcpy(char *to, const char *from, int size);
int memcmp(const void *a, const void *b, unsigned size);

#endif
