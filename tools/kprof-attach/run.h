/* One run of the tool, from opening its files to the final report. */
#ifndef ATTACH_RUN_H
#define ATTACH_RUN_H

#include "base/base.h"

#include <signal.h>

struct request {
	const char *target;
	struct kprof2perf_options files; /* the kernel, the roots, the maps and the output */
	u64 frequency;			 /* polls per second; 0 for the maximum */
	u64 duration;			 /* in nanoseconds; 0 for no limit */
	bool pull, top, quiet;
};

/* A signal handler sets this to stop the run. */
extern volatile sig_atomic_t is_stop_requested;

/* Returns the exit status. */
int run_request(const struct request *request);

#endif
