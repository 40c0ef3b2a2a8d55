/* The part of the kernel that is the same under Linux and on a Cortex-M. */
#include "kernel.h"

unsigned cpu_number(void)
{
	return 0;
}

uint64_t read_clock(void)
{
	uint32_t now = ticks * (CLOCK_HZ / TICK_HZ); /* Thumb-1 has no wider product */

	return now;
}
