/* A two-CPU kernel that uses the x86-64 or the AArch64 timer helper. */
#ifndef KERNEL_H
#define KERNEL_H

#define CPU_COUNT 2
#define STACK_SIZE 16384

#ifndef __ASSEMBLER__
#include "kprof_threads.h"

extern char stacks[CPU_COUNT][STACK_SIZE];

void kernel_main(unsigned cpu);

/* Defined per architecture, as are kprof_port_cpu() and kprof_port_clock(). */
bool start_cpu(unsigned cpu);
uint64_t get_clock_hz(void);
void put_byte(char byte);
void power_off(void);
void wait_for_interrupt(void);
#endif

#endif
