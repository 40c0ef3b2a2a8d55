/* The table of output formats, which the command and the library share. */
#ifndef K2P_FORMATS_H
#define K2P_FORMATS_H

#include "../write/output.h"

struct k2p_output_format {
	const char *name; /* the argument of -f; NULL if it has none */
	const char
		*default_path; /* used instead of standard output if that is a terminal, or NULL */
	bool is_binary;
	bool has_one_event; /* only the first selected event is written */
	struct k2p_sink *(*create_sink)(struct k2p_files *files,
					struct k2p_output_file *output_file);
};

/*
 * The table is indexed by enum kprof2perf_format, and ends with the timeline. That entry has no
 * `create_sink`: kprof2perf_timeline() supplies it, so that only its callers need -lyajl.
 */
constexpr unsigned K2P_FORMAT_TIMELINE = KPROF2PERF_NO_OUTPUT + 1;
constexpr unsigned K2P_FORMAT_COUNT = K2P_FORMAT_TIMELINE + 1;
extern const struct k2p_output_format k2p_output_formats[K2P_FORMAT_COUNT];

/* convert.c: converts to `format`, which is NULL if `options->format` is invalid. */
[[nodiscard]] enum kprof2perf_status k2p_convert_to_format(const struct kprof2perf_options *options,
							   const struct k2p_output_format *format,
							   struct kprof2perf_result *result);

#endif
