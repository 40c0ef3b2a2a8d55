/* Command-line parsing. */
#ifndef K2P_OPTIONS_H
#define K2P_OPTIONS_H

#include <kprof2perf.h>

struct command {
	struct kprof2perf_options options;
	bool check, trace,
		timeline; /* the library function to call; by default kprof2perf_convert() */
	bool shows_progress;
	enum kprof2perf_level last_level; /* the last level that is printed */

	/* The parser's state. */
	const char **roots, **maps;
	const struct k2p_output_format *format; /* of -f, or NULL */
	bool summary, has_filters;
};

/* Exits after --help, --version or a usage error. */
void parse_options(struct command *command, int argc, char **argv);

#endif
