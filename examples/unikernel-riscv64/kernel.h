/*
 * A unikernel for QEMU's virt board. It has no heap, threads, file system, libgcc or build id, and
 * handles a trap on the small interrupted stack. It runs in machine mode, or with SUPERVISOR on SBI
 * firmware. It samples by a timer, or by the counter that EVENT names.
 */
#ifndef KERNEL_H
#define KERNEL_H

#ifndef HARTS
#define HARTS 2
#endif
#if defined(EVENT) || defined(SUPERVISOR)
#define STACK_SIZE 2048
#else
#define STACK_SIZE 1024
#endif

#ifndef __ASSEMBLER__
#include "kprof_riscv_timer.h"

#define CLOCK_HZ 10000000
/*
 * Under -icount QEMU switches harts when a timer is set. A slow tick would delay timer samples, and
 * a fast one combined with counter overflows would starve the second hart.
 */
#ifdef EVENT
#define TICK_HZ 250
#else
#define TICK_HZ 4000
#endif
#define INTERRUPT_CAUSE(number) (~(UINTPTR_MAX >> 1) | (number))

/* board.c */
void uart_write_byte(char byte);
void print_text(const char *text);
void print_number(unsigned number);
_Noreturn void power_off(const char *failure);
_Noreturn void handle_unexpected_trap(void);

/* machine.c or supervisor.c, which also has kprof_port_clock() */
void hart_enable_traps(void);

/* main.c */
extern char stacks[HARTS][STACK_SIZE];
void hart_handle_tick(void);
void hart_handle_trap(uintptr_t cause, struct kprof_context *context);

/* port.c */
void profiler_start(void);
void profiler_finish(void);

/* counters.c */
#ifdef EVENT
void counters_init(void);
int counters_open(struct kprof_error *error);
void counters_handle_tick(void);
bool counters_handle_trap(uintptr_t cause, struct kprof_context *context);
#endif

/* work.c */
void handle_requests(void);
void scrub_memory(void);
#endif

#endif
