/* The perf.data output. This header is C11 and builds on newlib. */
#ifndef K2P_PERF_H
#define K2P_PERF_H

#include "../write/write.h"

/* Makes the symbols of `object` available to perf, just before its first record is written. */
struct k2p_symbol_provider {
	void (*generate_cached_symbols)(struct k2p_symbol_provider *provider,
					struct k2p_dso *object);
	bool has_labels; /* perf can find the symbols of the profile's label_dso */
};

/*
 * Without `seekable` it writes perf's pipe format. `provider` may be NULL. `max_stack` is
 * that of struct kprof2perf_options.
 */
struct k2p_sink *k2p_create_perf_sink(struct k2p_profile *profile, struct k2p_output *output,
				      bool seekable, struct k2p_symbol_provider *provider,
				      unsigned max_stack);

#endif
