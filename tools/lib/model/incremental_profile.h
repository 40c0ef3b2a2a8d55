/*
 * The model of a dump that is still growing. A conversion makes two passes over an entire dump;
 * here the caller makes them over each new sequence of blocks, and the sideband records are indexed
 * again whenever there are new ones. Times stay in ticks.
 */
#ifndef K2P_INCREMENTAL_PROFILE_H
#define K2P_INCREMENTAL_PROFILE_H

#include "model.h"

struct k2p_files;
struct k2p_incremental_profile;

/* `sample` is valid until the callback returns. */
typedef void k2p_sample_callback(void *context, const struct k2p_sample *sample);

[[nodiscard]] struct k2p_incremental_profile *
k2p_create_incremental_profile(struct k2p_files *files, struct k2p_elf *kernel);
/* The first pass: adds the metadata of `blocks`. Fails if they are from another kernel. */
void k2p_index_new_blocks(struct k2p_incremental_profile *profile,
			  const struct k2p_block_buffer *blocks);
/* The second pass: resolves each sample of `blocks` whose session has been indexed. */
void k2p_for_each_sample(struct k2p_incremental_profile *profile,
			 const struct k2p_block_buffer *blocks, k2p_sample_callback *callback,
			 void *context);
/*
 * Returns a sample with no stack, which has the task and mappings of `pid` at time 0 of the indexed
 * session `session_id`. It is valid until the next call for `profile`.
 */
const struct k2p_sample *k2p_resolve_process(struct k2p_incremental_profile *profile,
					     u32 session_id, u32 pid);
const struct k2p_dso_table *k2p_get_dso_table(const struct k2p_incremental_profile *profile);

#endif
