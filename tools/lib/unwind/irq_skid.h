/* Finds the instructions at which a masked sampling interrupt is delivered. */
#ifndef K2P_IRQ_SKID_H
#define K2P_IRQ_SKID_H

#include "step.h"

/* Why an interrupt that is taken at an instruction may have been pending earlier. */
enum k2p_skid_cause {
	K2P_SKID_NONE,
	K2P_SKID_IRQS_MASKED, /* interrupts were masked */
	K2P_SKID_NMIS_MASKED, /* pseudo-NMIs were masked too */
	K2P_SKID_SYSCALL,     /* a system call has just returned, with interrupts masked */
};

static inline bool k2p_is_function_entry(const struct k2p_resolved_address *resolved)
{
	return resolved->info.function &&
	       resolved->info.function->start == resolved->address - resolved->bias;
}

/* `resolved->code` must be set. `caller` is used only at a function's entry, and may be zeroed. */
enum k2p_skid_cause k2p_find_skid_cause(const struct k2p_resolved_address *resolved,
					const struct k2p_resolved_address *caller);

#endif
