/* The PMU port on x86-64. An overflow raises an NMI, or shares VECTOR_KERNEL. */
#include <kprof/pmu.h>

#include "os.h"

static enum kprof_pmu_route routes[MAX_CPUS];

void pmu_port_cpu_init(void)
{
	kprof_port_pmu_route(KPROF_PMU_OFF);
}

void kprof_port_pmu_route(enum kprof_pmu_route route)
{
	routes[machine_get_cpu_id()] = route;
	LAPIC(LAPIC_PERFORMANCE) = route == KPROF_PMU_NMI   ? APIC_NMI
				   : route == KPROF_PMU_IRQ ? VECTOR_KERNEL
							    : APIC_MASKED;
}

void pmu_port_handle_interrupt(struct trap_frame *frame)
{
	if (routes[machine_get_cpu_id()] == KPROF_PMU_IRQ) {
		struct kprof_context context;

		port_fill_context(&context, frame, get_current_thread(), frame_is_user(frame));
		kprof_pmu_interrupt(&context);
	}
}

bool kprof_port_msr_read(uint32_t msr, uint64_t *value)
{
	return msr_read_safe(msr, value);
}

bool kprof_port_msr_write(uint32_t msr, uint64_t value)
{
	return msr_write_safe(msr, value);
}
