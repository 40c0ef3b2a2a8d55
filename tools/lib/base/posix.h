/* The host interface of the base layer, which needs POSIX and is not built on newlib. */
#ifndef K2P_POSIX_H
#define K2P_POSIX_H

#include "base.h"

#include <sys/stat.h>

constexpr int K2P_BUFFER_SIZE = 256 << 10;

/* Closes `fd` when the call ends, unless it is negative. Returns `fd`. */
int k2p_close_on_exit(struct k2p_env *env, int fd);
/* Closes `fd` now, if it was passed to k2p_close_on_exit(). */
void k2p_close_fd(struct k2p_env *env, int fd);
/* Fails if the output of `options` would overwrite the file whose status is `input`. */
void k2p_check_output_differs(struct k2p_env *env, const struct kprof2perf_options *options,
			      const struct stat *input, const char *input_name);

/* Writes formatted text, truncated to 127 bytes. */
void k2p_output_printf(struct k2p_output *output, const char *format, ...) K2P_PRINTF(2);
/* Starts a thread that performs the write() calls of `output`. */
void k2p_start_writer(struct k2p_output *output);

/* zlib's allocators, whose opaque pointer is the k2p_env. */
void *k2p_zlib_alloc(void *env, unsigned count, unsigned size);
void k2p_zlib_free(void *env, void *memory);

/* Returns NULL for standard output. */
static inline const char *k2p_get_output_path(const struct kprof2perf_options *options)
{
	return options->output && strcmp(options->output, "-") != 0 ? options->output : nullptr;
}

#endif
