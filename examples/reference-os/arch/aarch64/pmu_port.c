/* The PMU port on AArch64. The exception vectors route the PMU interrupt to port.c. */
#include <kprof/pmu.h>

#include "os.h"

void pmu_port_cpu_init(void)
{
	if (emulated)
		kprof_pmu_emulated();
}

/* A PMU with no events raises no interrupt, so IRQ_PMU can stay enabled. */
void kprof_port_pmu_route(enum kprof_pmu_route route)
{
	gic_set_nmi(IRQ_PMU, route == KPROF_PMU_NMI);
	gic_enable(IRQ_PMU);
}
