/* The sinks that print the sections of --summary to options->summary or `out`, in this order. */
#ifndef K2P_SUMMARY_H
#define K2P_SUMMARY_H

#include "../../lib/symbols/symbols.h"
#include "../../lib/unwind/unwinder.h"
#include "../write/write.h"

struct k2p_sink *k2p_create_summary_sink(const struct k2p_profile *profile,
					 const struct k2p_elf_unwinder *unwinder,
					 const struct kprof2perf_options *options);
struct k2p_sink *k2p_create_event_summary_sink(struct k2p_profile *profile, FILE *out);
struct k2p_sink *k2p_create_last_stacks_sink(const struct k2p_profile *profile, FILE *out);

#endif
