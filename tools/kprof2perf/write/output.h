/* The output file. Unless it is committed, it is removed when the k2p_env is freed. */
#ifndef K2P_OUTPUT_H
#define K2P_OUTPUT_H

#include "../../lib/model/files.h"
#include "write.h"

struct k2p_output_file {
	struct k2p_output output;
	bool seekable, committed;
	const struct kprof2perf_options *options;
	const char *temporary, *path; /* `temporary` is renamed to `path` */
};

[[nodiscard]] struct k2p_output_file *
k2p_open_output_file(struct k2p_env *env, const struct kprof2perf_options *options);
void k2p_commit_output_file(struct k2p_output_file *file);

#endif
