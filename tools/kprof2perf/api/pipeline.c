/* Passes each sample from the iterator, through the filter and the unwinder, to each sink. */
#include "pipeline.h"

/* An off-CPU sample with a pc of 0 has no known stack, so its callchain is only a marker. */
static void build_callchain(struct k2p_unwinder *unwinder, const struct k2p_sample *sample,
			    struct k2p_callchain *chain)
{
	if (!sample->event->is_offcpu || sample->record->segments[0].pc) {
		unwinder->unwind_sample(unwinder, sample, chain);
		if (sample->missed_ticks)
			k2p_prepend_marker(chain, K2P_MISSED_TICKS);
		return;
	}
	chain->entries[0] = K2P_CONTEXT_USER;
	chain->entries[1] = K2P_GET_MARKER_ADDRESS(K2P_INCOMPLETE);
	chain->length = 2;
	chain->interrupted_count = 0;
}

static void filter_sample(const struct k2p_pipeline *pipeline, const struct k2p_sample *sample,
			  struct k2p_callchain *chain)
{
	struct k2p_sample filtered[2];
	unsigned count = pipeline->filter->filter_sample(pipeline->filter, sample, filtered);
	bool unwound = false;

	for (unsigned i = 0; i < pipeline->sink_count; i++) {
		struct k2p_sink *sink = pipeline->sinks[i];

		if (!unwound && (count || sink->unfiltered)) {
			build_callchain(count ? pipeline->unwinder : pipeline->unselected_unwinder,
					sample, chain);
			unwound = true;
		}
		if (sink->unfiltered)
			sink->process_sample(sink, sample, chain);
		for (unsigned index = 0; !sink->unfiltered && index < count; index++)
			sink->process_sample(sink, &filtered[index], chain);
	}
}

static void process_session(const struct k2p_pipeline *pipeline, struct k2p_session *session,
			    struct k2p_callchain *chain)
{
	struct k2p_sink *const *sinks = pipeline->sinks;
	const unsigned count = pipeline->sink_count;
	const struct k2p_sample *sample;
	u64 min_time;

	for (unsigned i = 0; i < count; i++)
		if (sinks[i]->begin_session)
			sinks[i]->begin_session(sinks[i], session);
	while (k2p_advance_extent(pipeline->replay, &min_time)) {
		for (unsigned i = 0; i < count; i++)
			if (sinks[i]->advance_time)
				sinks[i]->advance_time(sinks[i], min_time);
		while ((sample = k2p_read_next_sample(pipeline->replay))) {
			if (pipeline->filter &&
			    (pipeline->filter->filters_all || sample->record->aux_type)) {
				filter_sample(pipeline, sample, chain);
				continue;
			}
			build_callchain(pipeline->unwinder, sample, chain);
			for (unsigned i = 0; i < count; i++)
				sinks[i]->process_sample(sinks[i], sample, chain);
		}
	}
}

void k2p_run_pipeline(struct k2p_env *env, const struct k2p_pipeline *pipeline)
{
	struct k2p_callchain *chain = k2p_alloc_memory(env, sizeof(*chain));
	struct k2p_session *session;

	while ((session = k2p_advance_session(pipeline->replay)))
		process_session(pipeline, session, chain);
	for (unsigned i = 0; i < pipeline->sink_count; i++)
		pipeline->sinks[i]->finish_output(pipeline->sinks[i]);
}
