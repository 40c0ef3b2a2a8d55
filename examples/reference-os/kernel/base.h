/* Basic kernel definitions: sizes, error numbers, strings, locks and logging. */
#ifndef BASE_H
#define BASE_H

#include "machine.h"

#define MAX_CPUS 8
#define MAX_THREADS 256
#define STACK_SIZE 16384
#define PAGE_SIZE 4096

#ifndef __ASSEMBLER__

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* 1 if Kconfig defines `option`, else 0, for use in a C `if`. */
#define IS_ENABLED(option) EXPAND_OPTION(option)
#define EXPAND_OPTION(value) TEST_OPTION(ENABLED_IS_##value)
#define ENABLED_IS_1 0,
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument may expand to two */
#define TEST_OPTION(placeholder) SELECT_SECOND_ARGUMENT(placeholder 1, 0, 0)
#define SELECT_SECOND_ARGUMENT(first, second, ...) second

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PAGE_ALIGN_DOWN(address) ((address) & ~(uintptr_t)(PAGE_SIZE - 1))
#define PAGE_ALIGN_UP(address) PAGE_ALIGN_DOWN((address) + PAGE_SIZE - 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define NORETURN __attribute__((noreturn))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define CHECK_PRINTF_FORMAT(format_index)                                                          \
	__attribute__((format(printf, format_index, (format_index) + 1)))

#define LOAD_ACQUIRE(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE_RELEASE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)
#define ATOMIC_EXCHANGE(variable, value) __atomic_exchange_n(&(variable), value, __ATOMIC_SEQ_CST)
#define ATOMIC_ADD(variable, value) __atomic_add_fetch(&(variable), value, __ATOMIC_SEQ_CST)
#define COMPARE_AND_SWAP(variable, old, new) __sync_bool_compare_and_swap(&(variable), old, new)

enum error_number {
	EPERM = 1,
	ENOENT = 2,
	ESRCH = 3,
	EINTR = 4,
	EIO = 5,
	E2BIG = 7,
	ENOEXEC = 8,
	EBADF = 9,
	ECHILD = 10,
	EAGAIN = 11,
	ENOMEM = 12,
	EACCES = 13,
	EFAULT = 14,
	EBUSY = 16,
	EEXIST = 17,
	EXDEV = 18,
	ENODEV = 19,
	ENOTDIR = 20,
	EISDIR = 21,
	EINVAL = 22,
	EMFILE = 24,
	EFBIG = 27,
	ENOSPC = 28,
	ESPIPE = 29,
	EPIPE = 32,
	ERANGE = 34,
	ENOSYS = 88,
	ENOTEMPTY = 90,
	ENAMETOOLONG = 91,
	ENOTSUP = 134,
};

enum signal_number {
	SIGINT = 2,
	SIGILL = 4,
	SIGTRAP = 5,
	SIGFPE = 8,
	SIGKILL = 9,
	SIGSEGV = 11,
	SIGNALS = 32,
};

ALWAYS_INLINE void *phys_to_virt(uintptr_t physical)
{
	return (void *)(physical + KERNEL_BASE);
}

ALWAYS_INLINE uintptr_t virt_to_phys(const void *address)
{
	return (uintptr_t)address - KERNEL_BASE;
}

/* string.c */
void *memcpy(void *to, const void *from, size_t size);
void *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int memcmp(const void *a, const void *b, size_t size);
size_t strlen(const char *text);
bool is_string_equal(const char *a, const char *b);
/* Returns the suffix of `text` after `prefix`, or NULL if the prefix does not match. */
const char *skip_prefix(const char *text, const char *prefix);
/* These truncate the output to fit `size`, and return the stored length. */
size_t vformat_string(char *buffer, size_t size, const char *format, va_list arguments);
size_t format_string(char *buffer, size_t size, const char *format, ...) CHECK_PRINTF_FORMAT(3);

/* Held with interrupts disabled. spin_lock() returns the previous interrupt state. */
struct spinlock {
	int held;
};

struct mutex {
	int state;
};

/* console.c. printk() always writes to the trace log, and after boot also to the console. */
extern bool console_verbose;
void console_write(const char *bytes, size_t length);
/* Buffers pending UART input up to a Ctrl-C. Returns true if it received a Ctrl-C. */
bool console_poll(void);
long console_read(char *buffer, size_t size);
void console_end_input(void);
void printk(const char *format, ...) CHECK_PRINTF_FORMAT(1);
NORETURN void panic(const char *format, ...) CHECK_PRINTF_FORMAT(1);
NORETURN void power_off(int status);

#endif
#endif
