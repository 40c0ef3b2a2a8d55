/* Shared by the library's public functions, the only code that uses every layer. */
#ifndef K2P_PIPELINE_H
#define K2P_PIPELINE_H

#include "../write/write.h"

enum {
	K2P_MAX_SINKS = 8
};

struct k2p_pipeline {
	struct k2p_sample_iterator *replay;
	struct k2p_unwinder *unwinder;
	/* For samples that only an unfiltered sink receives, so that they enter no statistics. */
	struct k2p_unwinder *unselected_unwinder;
	struct k2p_sample_filter *filter; /* may be NULL */
	struct k2p_sink *sinks[K2P_MAX_SINKS];
	unsigned sink_count;
};

/* Passes every sample through the unwinder to the sinks, then finishes the sinks. */
void k2p_run_pipeline(struct k2p_env *env, const struct k2p_pipeline *pipeline);

#endif
