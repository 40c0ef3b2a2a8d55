/* Diagnostics, and I/O on the /prof text files. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <os.h>

#include "base/base.h"
#include "prof.h"

#define NS_PER_SECOND 1000000000u

/* A single write keeps the command's output out of the line. Control characters are replaced. */
static void print_message(const char *format, va_list arguments)
{
	char text[768];

	vsnprintf(text, sizeof(text), format, arguments);
	k2p_replace_controls(text);
	fflush(stdout);
	fprintf(stderr, "prof: %s\n", text);
}

void log_message(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_message(format, arguments);
	va_end(arguments);
}

void exit_with_error(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_message(format, arguments);
	va_end(arguments);
	exit(EXIT_FAILURE);
}

void append_format(struct string_buffer *buffer, const char *format, ...)
{
	size_t remaining = sizeof(buffer->text) - buffer->length;
	va_list arguments;

	va_start(arguments, format);

	size_t length =
		(size_t)vsnprintf(buffer->text + buffer->length, remaining, format, arguments);

	va_end(arguments);
	if (length >= remaining)
		exit_with_error(
			"too many events or CPUs: the commands exceed the write limit of %zu bytes",
			sizeof(buffer->text));
	buffer->length += length;
}

int open_file_or_exit(const char *path, int flags)
{
	int fd = open(path, flags);

	if (fd < 0)
		exit_with_error("cannot open %s: %s", path, errstr());
	return fd;
}

bool try_send_commands(int fd, const char *commands)
{
	return write(fd, commands, strlen(commands)) >= 0;
}

void send_commands(int fd, const char *commands)
{
	if (!try_send_commands(fd, commands))
		exit_with_error("%s", errstr());
}

char *read_text(int fd)
{
	const size_t chunk_size = 4096;
	char *text = NULL;

	for (size_t length = 0;;) {
		char *resized = realloc(text, length + chunk_size + 1);

		if (!resized)
			exit_with_error("out of memory");
		text = resized;

		ssize_t bytes_read = read(fd, text + length, chunk_size);

		if (bytes_read < 0)
			exit_with_error("%s", errstr());
		length += (size_t)bytes_read;
		text[length] = 0;
		if (!bytes_read)
			return text;
	}
}

char *read_file(const char *path)
{
	int fd = open_file_or_exit(path, O_RDONLY);
	char *text = read_text(fd);

	close(fd);
	return text;
}

const char *find_value(const char *text, const char *name)
{
	size_t length = strlen(name);

	for (const char *match = text; (match = strstr(match, name)); match++)
		if ((match == text || match[-1] == '\n') && match[length] == ' ')
			return match + length + 1;
	return NULL;
}

uint64_t find_number(const char *text, const char *name)
{
	const char *value = find_value(text, name);

	return value ? strtoull(value, NULL, 10) : 0;
}

bool is_standard_output(const char *path)
{
	return path && !strcmp(path, "-");
}

void sleep_ns(uint64_t nanoseconds)
{
	struct timespec duration = {(time_t)(nanoseconds / NS_PER_SECOND),
				    (long)(nanoseconds % NS_PER_SECOND)};

	nanosleep(&duration, NULL);
}
