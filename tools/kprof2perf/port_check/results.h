/* The results that port_check.c collects from the samples, and report.c validates. */
#ifndef K2P_RESULTS_H
#define K2P_RESULTS_H

#include "../../lib/model/files.h"

enum k2p_check_source {
	K2P_BY_TIMER,
	K2P_BY_NMI,
	K2P_BY_WAIT,
	K2P_BY_EVENT,
	K2P_BY_COUNTER,
	K2P_CHECK_SOURCES,
};

/* One source's samples of the self-test workload. */
struct k2p_check_counts {
	bool expected;
	u64 samples, in_leaf;
	u64 correct;	/* have the expected frames, with no marker before the last of them */
	u64 complete;	/* and no marker after them */
	u64 other_task; /* have a different tid from the thread that ran the workload */
	const char *incorrect_stack, *incomplete_stack; /* an example of each */
};

/* A function that no instruction calls, but that has a caller in some samples. */
struct k2p_spurious_caller {
	const char *name;
	bool user;
	u64 samples;
};

struct k2p_check_results {
	struct k2p_profile *profile;
	struct k2p_session *session; /* the last that has a check record */
	struct k2p_check_counts source_counts[K2P_CHECK_SOURCES];
	struct k2p_table spurious_callers;
	u64 user_ticks;
	u64 above_top_count; /* workload stacks that needed a word above `stack_high` */
	const char *last_function_at_top;
	bool time_decreased;
};

/* Prints the report, and returns the number of failed checks. */
[[nodiscard]] unsigned k2p_print_check_report(const struct k2p_check_results *results, FILE *out);

#endif
