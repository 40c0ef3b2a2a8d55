/*
 * The board functions of kprof_cortex_m.h, on two Arm CMSDK timers: one interrupts, and the other
 * implements kprof_port_clock(). Both count at the bus clock, and start on first use. The defaults
 * are those of the MPS2 boards.
 */
#include "kprof_cortex_m.h"

#ifndef KPROF_CMSDK_SAMPLE_TIMER
#define KPROF_CMSDK_SAMPLE_TIMER 0x40000000
#endif
#ifndef KPROF_CMSDK_SAMPLE_INTERRUPT
#define KPROF_CMSDK_SAMPLE_INTERRUPT 8
#endif
#ifndef KPROF_CMSDK_CLOCK_TIMER
#define KPROF_CMSDK_CLOCK_TIMER 0x40001000
#endif

#define NVIC_ENABLE ((volatile uint32_t *)0xe000e100)
#define NVIC_UNPEND ((volatile uint32_t *)0xe000e280)
#define CLOCK_MAX (UINT32_MAX >> (32 - KPROF_CORTEX_M_CLOCK_BITS))

/* Decrements `value`; at 0 it interrupts and continues from `reload`. */
struct cmsdk_timer {
	uint32_t control, value, reload, interrupt;
};

enum cmsdk_control {
	CMSDK_ON = 1,
	CMSDK_INTERRUPTS = 8,
};

uint64_t kprof_port_clock(void)
{
	volatile struct cmsdk_timer *timer = (volatile struct cmsdk_timer *)KPROF_CMSDK_CLOCK_TIMER;

	if (!timer->control) {
		timer->reload = CLOCK_MAX;
		timer->control = CMSDK_ON;
	}
	return CLOCK_MAX - timer->value;
}

void kprof_cortex_m_host_timer(uint32_t ticks)
{
	volatile struct cmsdk_timer *timer =
		(volatile struct cmsdk_timer *)KPROF_CMSDK_SAMPLE_TIMER;
	unsigned word = KPROF_CMSDK_SAMPLE_INTERRUPT / 32;
	uint32_t bit = 1u << KPROF_CMSDK_SAMPLE_INTERRUPT % 32;

	timer->control = 0;
	timer->interrupt = 1;
	NVIC_UNPEND[word] = bit;
	if (!ticks)
		return;
	timer->reload = UINT32_MAX;
	timer->value = ticks;
	NVIC_ENABLE[word] = bit;
	timer->control = CMSDK_ON | CMSDK_INTERRUPTS;
}
