/* File descriptors that close when the call ends, and other host helpers. */
#include "posix.h"

#include <stdarg.h>
#include <unistd.h>

static void close_descriptor(void *fd)
{
	close((int)(intptr_t)fd);
}

int k2p_close_on_exit(struct k2p_env *env, int fd)
{
	if (fd >= 0)
		k2p_defer_cleanup(env, close_descriptor, (void *)(intptr_t)fd);
	return fd;
}

void k2p_close_fd(struct k2p_env *env, int fd)
{
	k2p_run_cleanup(env, close_descriptor, (void *)(intptr_t)fd);
}

void k2p_output_printf(struct k2p_output *output, const char *format, ...)
{
	char text[128];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	k2p_output_write(output, text, strlen(text));
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return S_ISREG(a->st_mode) && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

void k2p_check_output_differs(struct k2p_env *env, const struct kprof2perf_options *options,
			      const struct stat *input, const char *input_name)
{
	const char *path = k2p_get_output_path(options);
	struct stat target;

	if (options->format != KPROF2PERF_NO_OUTPUT &&
	    !(path ? stat(path, &target) : fstat(STDOUT_FILENO, &target)) &&
	    is_same_file(&target, input))
		k2p_raise_error(env, "the output is the same file as %s; pass another path to -o",
				input_name);
}

void *k2p_zlib_alloc(void *env, unsigned count, unsigned size)
{
	return k2p_alloc_array(env, count, size);
}

void k2p_zlib_free([[maybe_unused]] void *env, void *memory)
{
	k2p_free_memory(memory);
}
