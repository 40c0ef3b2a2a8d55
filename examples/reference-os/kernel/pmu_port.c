/* The architecture-independent PMU port. */
#include <kprof/pmu.h>

#include "os.h"

void pmu_port_handle_tick(void)
{
	kprof_pmu_tick();
}

void kprof_port_pmu_call(unsigned cpu, void (*function)(void *), void *argument)
{
	smp_call(cpu, function, argument);
}
