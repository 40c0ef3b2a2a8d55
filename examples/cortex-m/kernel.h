/* A small preemptive kernel for a Cortex-M0 or M3, on QEMU's MPS2 board. */
#ifndef KERNEL_H
#define KERNEL_H

#include "kprof_cortex_m.h"

#define CLOCK_HZ 25000000
#define SCHEDULER_HZ 1439

/* Each scheduler tick refills the UART's FIFO, which drains in one tick at 460,800 baud. */
#define UART_FIFO_BYTES 32
_Static_assert(UART_FIFO_BYTES * 10 * SCHEDULER_HZ <= 460800,
	       "the byte rate exceeds 460,800 baud at 10 bits per byte");

#define TASK_COUNT 8
#define TASK_STACK_WORDS 160

/* The registers that the CPU pushes on exception entry. */
struct exception_frame {
	uint32_t r0, r1, r2, r3, r12, lr, pc, xpsr;
};

struct task {
	const char *name;
	void (*run)(void);
};

/* Handlers run on the main stack, and each task on its own, as the process stack. */
extern uint32_t task_stacks[TASK_COUNT][TASK_STACK_WORDS];
extern const uint32_t main_stack_low[];
extern const char code_start[], code_end[];

/* work.c */
extern const struct task tasks[TASK_COUNT];

/* board.c */
void board_init(void);
void scheduler_timer_start(void);
void request_switch(void);
void uart_write(const char *bytes, size_t length);
_Noreturn void power_off(const char *failure);

/* port.c. Each is called from the scheduler's tick, so that only one context calls into kprof. */
void profiler_start(void);
void profiler_stop(void);
/* Returns false once all data of a stopped session has been sent. */
bool profiler_send(void);

#endif
