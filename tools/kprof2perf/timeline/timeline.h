/* A timeline in the Trace Event format. It needs -lyajl. */
#ifndef K2P_TIMELINE_H
#define K2P_TIMELINE_H

#include "../write/output.h"

struct k2p_sink *k2p_create_timeline_sink(struct k2p_files *files,
					  struct k2p_output_file *output_file);

#endif
