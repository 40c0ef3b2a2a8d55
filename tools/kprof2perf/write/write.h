/*
 * The interface of all outputs. Each is a sink, which receives every sample with its callchain, in
 * input order, and retains neither. This header is C11 and builds on newlib.
 */
#ifndef K2P_WRITE_H
#define K2P_WRITE_H

#include "../../lib/unwind/unwind.h"

struct k2p_sink {
	/* Called at the start of each session. May be NULL, as may `advance_time`. */
	void (*begin_session)(struct k2p_sink *sink, struct k2p_session *session);
	/* No later sample is older than `time`. */
	void (*advance_time)(struct k2p_sink *sink, u64 time);
	void (*process_sample)(struct k2p_sink *sink, const struct k2p_sample *process_sample,
			       const struct k2p_callchain *chain);
	void (*finish_output)(struct k2p_sink *sink);
	bool unfiltered; /* it receives every sample, and applies the filters itself */
};

/* Returns true if the event is reported by weight, tag and caller, instead of by leaf function. */
static inline bool k2p_is_weighted_event(const struct k2p_event *event)
{
	return event->is_offcpu || event->unit;
}

/* Rounds down to one decimal place, so that 100% is exact. */
static inline double k2p_compute_percent(u64 count, u64 total)
{
	return (double)(u64)(1000.0 * count / k2p_max(total, 1)) / 10;
}

#endif
