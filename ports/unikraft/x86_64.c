/* kprof in Unikraft on x86-64. The scheduler uses the PIT, so the local APIC timer is unused. */
#include <uk/config.h>

#include "kprof_x86_timer.h"
#include "port.h"

#define VECTOR 0xf0
#define INTERRUPT_STACK 1
#define APIC_HZ 1000000000 /* in QEMU and in KVM */
/* With the paging API, devices are accessible only through the direct map. */
#ifdef CONFIG_PAGING
#define APIC 0xffffff80fee00000
#else
#define APIC 0xfee00000
#endif

/* The kernel's clock cannot be read in an interrupt, and is wrong with a TSC of 1 GHz or less. */
uint64_t kprof_port_clock(void)
{
	return kprof_x86_clock();
}

uint64_t get_clock_hz(void)
{
	return kprof_x86_clock_hz(APIC_HZ);
}

bool start_timer(void)
{
	return kprof_x86_timer_start(APIC, VECTOR, INTERRUPT_STACK);
}

void kprof_x86_host_describe(struct kprof_context *context)
{
	kprof_thread_describe(context);
}
