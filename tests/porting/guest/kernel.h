/* A uniprocessor kernel: common.c, with kernel.c under Linux or cortex_m.c on bare metal. */
#ifndef KERNEL_H
#define KERNEL_H

#include <stddef.h>
#include <stdint.h>

#define CPU_COUNT 1
#define CLOCK_HZ 1000
#define TICK_HZ 10

struct trap_frame {
	uintptr_t pc, fp, sp, lr;
};

extern struct thread {
	uintptr_t stack_low, stack_high;
} *current;

extern volatile uint32_t ticks;

unsigned cpu_number(void);
uint64_t read_clock(void);
void console_write(const char *bytes, size_t length);
_Noreturn void panic(const char *why);
void stop_ticks(void);

/* Its port, which is the one in docs/porting.md. */
void profile_tick(const struct trap_frame *frame);
void profile(void (*work)(void));

extern volatile unsigned sink;

void workload(void);
/* More work for each turn of the workload, where a test links it in. */
__attribute__((weak)) void run_complex_frames(unsigned turn);
__attribute__((weak)) void raise_exceptions(void);

#endif
