/* A freestanding printf: see printf.h. */
#include "printf.h"

#include "features.h"
#include "math64.h"

/* The messages of the minimal configuration use only %u and %d of small numbers. */
#define HAS_FULL_PRINTF                                                                            \
	(KPROF_IS_ENABLED(COMMANDS) || KPROF_IS_ENABLED(TRACE) || KPROF_IS_ENABLED(EVENTS))

struct conversion {
	bool left, zero, alternate;
	char sign;
	int width, precision, longs;
};

void kprof_text_put_char(struct kprof_text *text, char byte)
{
	if (HAS_FULL_PRINTF && text->skip)
		text->skip--;
	else if (text->length < text->size || (HAS_FULL_PRINTF && !text->truncated &&
					       text->grow_buffer && text->grow_buffer(text)))
		text->buffer[text->length++] = byte;
	else
		text->truncated = true;
}

static void put_repeated_byte(struct kprof_text *text, char byte, int count)
{
	while (count-- > 0 && !text->truncated)
		kprof_text_put_char(text, byte);
}

static void put_field(struct kprof_text *text, const struct conversion *spec, const char *prefix,
		      const char *bytes, int length, int zeros)
{
	int padding = spec->width - length - zeros - (prefix[0] ? 1 + (prefix[1] != 0) : 0);

	if (!spec->left && !spec->zero)
		put_repeated_byte(text, ' ', padding);
	while (*prefix)
		kprof_text_put_char(text, *prefix++);
	put_repeated_byte(text, '0',
			  zeros + (spec->zero && !spec->left && padding > 0 ? padding : 0));
	while (length--)
		kprof_text_put_char(text, *bytes++);
	if (spec->left)
		put_repeated_byte(text, ' ', padding);
}

static void put_number(struct kprof_text *text, const struct conversion *spec, uint64_t value,
		       char specifier)
{
	bool hex = specifier == 'x' || specifier == 'X' || specifier == 'p';
	char digits[22], sign[2] = {spec->sign, 0};
	const char *prefix = hex && (specifier == 'p' || (spec->alternate && value)) ? "0x" : sign;
	int count = 0;

	do {
		uint64_t digit;

		value = kprof_divide_u64(value, hex ? 16 : specifier == 'o' ? 8 : 10, &digit);
		digits[sizeof digits - ++count] =
			(char)(digit + (digit < 10 ? '0' : (specifier == 'X' ? 'A' : 'a') - 10));
	} while (value);
	put_field(text, spec, prefix, digits + sizeof digits - count, count,
		  spec->precision > count ? spec->precision - count : 0);
}

static int parse_format_count(const char **format, va_list *arguments)
{
	int count = 0;

	if (**format == '*') {
		++*format;
		return va_arg(*arguments, int);
	}
	while (**format >= '0' && **format <= '9')
		count = (count & 0xffff) * 10 + *(*format)++ - '0';
	return count;
}

static const char *parse_conversion(struct conversion *spec, const char *format, va_list *arguments)
{
	for (;; format++) {
		if (*format == '-')
			spec->left = true;
		else if (*format == '0')
			spec->zero = true;
		else if (*format == '#')
			spec->alternate = true;
		else if (*format == '+' || *format == ' ')
			spec->sign = *format;
		else
			break;
	}
	spec->width = parse_format_count(&format, arguments);
	spec->precision = -1;
	if (*format == '.') {
		format++;
		spec->precision = parse_format_count(&format, arguments);
	}
	for (;; format++) {
		if (*format == 'l' || *format == 'z' || *format == 't')
			spec->longs++;
		else if (*format == 'j')
			spec->longs = 2;
		else if (*format != 'h')
			return format;
	}
}

static void put_integer(struct kprof_text *text, struct conversion *spec, char specifier,
			va_list *arguments)
{
	bool wide = spec->longs > 1 || ((spec->longs || specifier == 'p') && sizeof(void *) == 8);
	uint64_t value = wide ? va_arg(*arguments, uint64_t) : va_arg(*arguments, unsigned);

	if (specifier == 'd' || specifier == 'i') {
		if (!wide)
			value = (uint64_t)(int)value;
		if ((int64_t)value < 0) {
			value = -value;
			spec->sign = '-';
		}
	}
	put_number(text, spec, value, specifier);
}

/* Returns false for an unknown conversion, whose argument cannot be skipped. */
static bool put_conversion(struct kprof_text *text, struct conversion *spec, char specifier,
			   va_list *arguments)
{
	if (specifier == 's') {
		const char *string = va_arg(*arguments, const char *);
		int length = 0;

		if (!string)
			string = "(null)";
		while (length != spec->precision && string[length])
			length++;
		put_field(text, spec, "", string, length, 0);
	} else if (specifier == 'c' || specifier == '%') {
		char byte = (char)(specifier == 'c' ? va_arg(*arguments, int) : '%');

		put_field(text, spec, "", &byte, 1, 0);
	} else if (specifier == 'd' || specifier == 'i' || specifier == 'u' || specifier == 'o' ||
		   specifier == 'x' || specifier == 'X' || specifier == 'p') {
		put_integer(text, spec, specifier, arguments);
	} else {
		return false;
	}
	return true;
}

static void format_with_all_conversions(struct kprof_text *text, const char *format,
					va_list arguments)
{
	bool is_supported = true;
	va_list rest;

	va_copy(rest, arguments);
	for (; *format; format++) {
		if (*format == '%' && is_supported) {
			struct conversion spec = {0};
			const char *specifier = parse_conversion(&spec, format + 1, &rest);

			is_supported = put_conversion(text, &spec, *specifier, &rest);
			if (is_supported) {
				format = specifier;
				continue;
			}
		}
		kprof_text_put_char(text, *format);
	}
	va_end(rest);
}

static void put_small_number(struct kprof_text *text, unsigned value)
{
	uint64_t digit, rest = kprof_divide_u64(value, 10, &digit);

	if (rest)
		put_small_number(text, (unsigned)rest);
	kprof_text_put_char(text, (char)('0' + digit));
}

void kprof_text_vformat(struct kprof_text *text, const char *format, va_list arguments)
{
	if (HAS_FULL_PRINTF) {
		format_with_all_conversions(text, format, arguments);
		return;
	}
	for (; *format; format++) {
		if (*format == '%') {
			put_small_number(text, va_arg(arguments, unsigned));
			format++;
		} else {
			kprof_text_put_char(text, *format);
		}
	}
}

void kprof_text_format(struct kprof_text *text, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	kprof_text_vformat(text, format, arguments);
	va_end(arguments);
}

void kprof_set_error_text(struct kprof_error *error, const char *format, ...)
{
	if (!error)
		return;

	struct kprof_text text = {.buffer = error->text, .size = sizeof error->text - 1};
	va_list arguments;

	va_start(arguments, format);
	kprof_text_vformat(&text, format, arguments);
	va_end(arguments);
	for (size_t i = 0; HAS_FULL_PRINTF && i < text.length; i++)
		if ((unsigned char)error->text[i] < ' ' || error->text[i] == 0x7f)
			error->text[i] = '?';
	error->text[text.length] = 0;
}
