/* Memory, strings and formatting. */
#include "base.h"

typedef uint64_t __attribute__((may_alias, aligned(1))) unaligned_word;

void *memcpy(void *to, const void *from, size_t size)
{
	const char *source = from;
	char *target = to;

#pragma GCC unroll 4
	for (; size >= 8; size -= 8, source += 8, target += 8)
		*(unaligned_word *)target = *(const unaligned_word *)source;
	while (size--)
		*target++ = *source++;
	return to;
}

void *memmove(void *to, const void *from, size_t size)
{
	if ((uintptr_t)to - (uintptr_t)from >= size)
		return memcpy(to, from, size);
	while (size--)
		((char *)to)[size] = ((const char *)from)[size];
	return to;
}

void *memset(void *to, int byte, size_t size)
{
	uint64_t word = (uint8_t)byte * 0x0101010101010101UL;
	char *target = to;

#pragma GCC unroll 4
	for (; size >= 8; size -= 8, target += 8)
		*(unaligned_word *)target = word;
	while (size--)
		*target++ = (char)byte;
	return to;
}

int memcmp(const void *a, const void *b, size_t size)
{
	const uint8_t *left = a, *right = b;

	for (size_t i = 0; i < size; i++)
		if (left[i] != right[i])
			return left[i] - right[i];
	return 0;
}

size_t strlen(const char *text)
{
	size_t length = 0;

	while (text[length])
		length++;
	return length;
}

const char *skip_prefix(const char *text, const char *prefix)
{
	while (*prefix)
		if (*text++ != *prefix++)
			return NULL;
	return text;
}

bool is_string_equal(const char *a, const char *b)
{
	const char *suffix = skip_prefix(a, b);

	return suffix && !*suffix;
}

struct output {
	char *next, *last;
};

static void put_field(struct output *output, const char *text, size_t length, size_t width)
{
	for (; width > length && output->next < output->last; width--)
		*output->next++ = ' ';
	while (length-- && output->next < output->last)
		*output->next++ = *text++;
}

static void put_number(struct output *output, unsigned long value, char conversion, size_t width)
{
	bool negative = conversion == 'd' && (long)value < 0;
	unsigned base = conversion == 'x' ? 16 : 10;
	char digits[24], *end = digits + sizeof(digits), *first = end;

	if (negative)
		value = -value;
	do
		*--first = "0123456789abcdef"[value % base];
	while (value /= base);
	if (negative)
		*--first = '-';
	put_field(output, first, end - first, width);
}

/* Supports %s, and %d, %u and %x with an optional `l`. Each accepts a field width. */
size_t vformat_string(char *buffer, size_t size, const char *format, va_list arguments)
{
	struct output output = {buffer, buffer + size - 1};

	for (; *format; format++) {
		size_t width = 0;

		if (*format != '%') {
			put_field(&output, format, 1, 0);
			continue;
		}
		while (*++format >= '0' && *format <= '9')
			width = width * 10 + *format - '0';
		if (*format == 's') {
			const char *text = va_arg(arguments, const char *);

			put_field(&output, text, strlen(text), width);
		} else if (*format == 'l') {
			put_number(&output, va_arg(arguments, unsigned long), *++format, width);
		} else {
			long value = va_arg(arguments, int);

			put_number(&output, *format == 'd' ? value : (uint32_t)value, *format,
				   width);
		}
	}
	*output.next = '\0';
	return output.next - buffer;
}

size_t format_string(char *buffer, size_t size, const char *format, ...)
{
	va_list arguments;
	size_t length;

	va_start(arguments, format);
	length = vformat_string(buffer, size, format, arguments);
	va_end(arguments);
	return length;
}
