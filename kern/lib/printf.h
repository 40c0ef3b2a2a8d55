/* Formats text without a C library or a divide instruction. Any context. */
#ifndef KPROF_PRINTF_H
#define KPROF_PRINTF_H

#include <kprof/kprof.h>

#include "integers.h"

/* Bytes go to `buffer` after the first `skip`; those beyond `size` are dropped. */
struct kprof_text {
	char *buffer;
	size_t size, length, skip;
	bool truncated;
	/* Optional. Supplies a new buffer when this one is full, or returns false. */
	bool (*grow_buffer)(struct kprof_text *text);
};

void kprof_text_put_char(struct kprof_text *text, char byte);

/*
 * Supports %s, %c, %d, %u, %o, %x, %p and %%, with printf's flags, widths and length modifiers.
 * Cast a uint64_t to unsigned long long, since its type differs between kernels.
 */
void kprof_text_vformat(struct kprof_text *text, const char *format, va_list arguments)
	KPROF_PRINTF(2, 0);
void kprof_text_format(struct kprof_text *text, const char *format, ...) KPROF_PRINTF(2, 3);

/* Sets the error's text, with control characters replaced. */
void kprof_set_error_text(struct kprof_error *error, const char *format, ...) KPROF_PRINTF(2, 3);

/* A macro, so that the compiler and the static analyser see that it returns `status`. */
#define kprof_set_error(error, status, ...) (kprof_set_error_text(error, __VA_ARGS__), (status))

#endif
