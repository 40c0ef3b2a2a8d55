/* Validates a port from the samples of kprof_check_run(). docs/port-check.md lists the checks. */
#ifndef K2P_PORT_CHECK_H
#define K2P_PORT_CHECK_H

#include "../../lib/unwind/unwinder.h"
#include "../write/write.h"

/* Fails unless `profile` has a port check. The sink sets `*failure_count` when it finishes. */
struct k2p_sink *k2p_create_port_check_sink(struct k2p_profile *profile,
					    const struct k2p_elf_unwinder *unwinder, FILE *out,
					    unsigned *failure_count);

#endif
