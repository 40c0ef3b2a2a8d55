/* Per-CPU time in interrupts, the kernel, user mode and idle. Under the lock. */
#ifndef KPROF_MPSTAT_H
#define KPROF_MPSTAT_H

#include <kprof/kprof.h>

/* Enables the accounting. */
void kprof_mpstat_init(void);
void kprof_mpstat_set_enabled(bool on);
void kprof_mpstat_reset(void);

/* Sets times[KPROF_CPU_STATES], in ticks. `with_current` includes the time in the current state. */
void kprof_mpstat_read(unsigned cpu, bool with_current, uint64_t *times);

#endif
