/* Tokenizing, string buffers and errors, with no C library. Only kprof_shell.c includes it. */
#ifndef KPROF_SHELL_TEXT_H
#define KPROF_SHELL_TEXT_H

#include "kprof_parts.h"

/* A substring. */
struct slice {
	const char *data;
	size_t length;
};

/* A line under construction. Overflow is truncated; the last byte is reserved for a terminator. */
struct string_buffer {
	char text[KPROF_LINE_MAX];
	size_t length;
};

/* The error message of the current command. */
static struct kprof_error shell_error;

static struct slice make_slice(const char *text)
{
	struct slice slice = {text, 0};

	/* Volatile, so that the compiler emits no call to strlen(), which a kernel may lack. */
	while (((const volatile char *)text)[slice.length])
		slice.length++;
	return slice;
}

/* Removes and returns the first token of *rest. Whitespace and `separator` delimit tokens. */
static struct slice consume_token(struct slice *rest, char separator)
{
	struct slice token = {rest->data, 0};

	for (; rest->length; rest->data++, rest->length--) {
		if ((unsigned char)*rest->data > ' ' && *rest->data != separator)
			token.length++;
		else if (token.length)
			break;
		else
			token.data++;
	}
	return token;
}

static bool skip_prefix(struct slice *token, const char *prefix, bool ignore_case)
{
	struct slice expected = make_slice(prefix);

	for (size_t i = 0; i < expected.length; i++) {
		int byte = i < token->length ? token->data[i] : 0;

		if (ignore_case && byte >= 'A' && byte <= 'Z')
			byte += 'a' - 'A';
		if (byte != prefix[i])
			return false;
	}
	token->data += expected.length;
	token->length -= expected.length;
	return true;
}

static bool is_token(struct slice token, const char *name)
{
	return skip_prefix(&token, name, true) && !token.length;
}

static void append_slice(struct string_buffer *buffer, struct slice slice)
{
	for (size_t i = 0; i < slice.length && buffer->length < sizeof buffer->text - 1; i++)
		buffer->text[buffer->length++] = slice.data[i];
	buffer->text[buffer->length] = 0;
}

static void append_text(struct string_buffer *buffer, const char *text)
{
	append_slice(buffer, make_slice(text));
}

static void init_buffer(struct string_buffer *buffer, const char *text)
{
	buffer->length = 0;
	append_text(buffer, text);
}

/* Converts by doubling decimal digits, since small CPUs have no divide instruction. */
static void append_number(struct string_buffer *buffer, const char *prefix, uint64_t number)
{
	char digits[20];
	size_t first = sizeof digits - 1;

	digits[first] = '0';
	for (int bit = 0; bit < 64; bit++, number <<= 1) {
		int carry = (int)(number >> 63);

		for (size_t i = sizeof digits; i-- > first;) {
			int doubled = 2 * (digits[i] - '0') + carry;

			carry = doubled > 9;
			digits[i] = (char)('0' + doubled - 10 * carry);
		}
		if (carry)
			digits[--first] = '1';
	}
	append_text(buffer, prefix);
	append_slice(buffer, (struct slice){digits + first, sizeof digits - first});
}

static void print_buffer(struct string_buffer *buffer)
{
	buffer->text[buffer->length++] = '\n';
	kprof_port_write(buffer->text, buffer->length);
	buffer->length = 0;
}

/* Prints complete lines, and keeps an incomplete one in *line for the next call. */
static void print_lines(struct string_buffer *line, struct slice text)
{
	for (size_t i = 0; i < text.length; i++) {
		if (text.data[i] == '\n')
			print_buffer(line);
		else
			append_slice(line, (struct slice){text.data + i, 1});
	}
}

/* Sets shell_error to `message`, followed by `token` in quotes unless it is empty. */
static int set_error_with_token(int status, const char *message, struct slice token)
{
	struct string_buffer buffer;

	init_buffer(&buffer, message);
	if (token.length) {
		append_text(&buffer, " '");
		append_slice(&buffer, token);
		append_text(&buffer, "'");
	}
	__builtin_memcpy(shell_error.text, buffer.text, buffer.length + 1);
	return status;
}

static int set_error(int status, const char *message)
{
	return set_error_with_token(status, message, make_slice(""));
}

#endif
