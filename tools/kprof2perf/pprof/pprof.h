/* pprof's profile.proto, gzipped. */
#ifndef K2P_PPROF_H
#define K2P_PPROF_H

#include "../write/output.h"

struct k2p_sink *k2p_create_pprof_sink(struct k2p_files *files,
				       struct k2p_output_file *output_file);

#endif
