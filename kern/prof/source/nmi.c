/* Shares one NMI between the sampling timer and the counters. */
#include <kprof/pmu.h>

#include "../../lib/features.h"
#include "../core/cpu.h"

bool kprof_nmi(struct kprof_context *context)
{
	struct kprof_cpu *cpu = kprof_get_this_cpu();
	uintptr_t pc = context->pc;
	int handled_count = (KPROF_IS_ENABLED(PMU) && kprof_pmu_interrupt(context)) +
			    kprof_port_timer_nmi(context);

	/*
	 * A second source that was handled here may have latched its own NMI. That NMI arrives
	 * immediately, at the same pc, and finds no source pending.
	 */
	bool latched = cpu->nmi_may_be_latched && cpu->nmi_pc == pc;

	cpu->nmi_may_be_latched = handled_count > 1 || (handled_count && latched);
	cpu->nmi_pc = pc;
	return handled_count || latched;
}
