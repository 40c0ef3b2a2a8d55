/* Folded stacks, for flame graphs. */
#ifndef K2P_FOLDED_H
#define K2P_FOLDED_H

#include "../write/output.h"

struct k2p_sink *k2p_create_folded_sink(struct k2p_files *files,
					struct k2p_output_file *output_file);

#endif
