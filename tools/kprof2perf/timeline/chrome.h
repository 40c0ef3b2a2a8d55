/*
 * A streaming writer for the Trace Event format, which Perfetto, speedscope and chrome://tracing
 * read. It is independent of samples. Times are in nanoseconds.
 */
#ifndef K2P_CHROME_H
#define K2P_CHROME_H

#include "../../lib/base/base.h"

struct k2p_track {
	u64 pid, tid;
};

struct k2p_chrome *k2p_open_chrome(struct k2p_output *output);
void k2p_close_chrome(struct k2p_chrome *chrome);

/* Each of these ends the previous event and begins one. `track_kind` is "thread" or "process". */
void k2p_chrome_set_track_name(struct k2p_chrome *chrome, struct k2p_track track,
			       const char *track_kind, const char *name);
void k2p_chrome_add_span(struct k2p_chrome *chrome, struct k2p_track track, const char *category,
			 const char *name, struct k2p_interval span);
void k2p_chrome_add_instant(struct k2p_chrome *chrome, struct k2p_track track, const char *category,
			    const char *name, u64 time);

/* These add an argument to the latest event. */
void k2p_chrome_add_text(struct k2p_chrome *chrome, const char *key, const char *text);
void k2p_chrome_add_number(struct k2p_chrome *chrome, const char *key, u64 number);

#endif
