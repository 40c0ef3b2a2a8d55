/* The calls that are added to xv6, through defs.h. README.md says where each one goes. */
#ifndef KPROF_XV6_H
#define KPROF_XV6_H

#include "kprof_riscv_timer.h"

#define KPROF_XV6_DEVICE 9 /* the last major number, which exercises are unlikely to use */
#define KPROF_XV6_NS_PER_TICK 100
#define KPROF_XV6_INLINE static inline __attribute__((always_inline))

struct proc;

void kprof_xv6_init(void);
void kprof_xv6_hart(void);
void kprof_xv6_panic(void);

void kprof_xv6_fork(struct proc *child);
void kprof_xv6_exec(struct proc *p);
void kprof_xv6_exit(void);
void kprof_xv6_wake(struct proc *p);
void kprof_xv6_run(struct proc *p);
void kprof_xv6_ran(struct proc *p);

extern struct kprof_software_event kprof_xv6_lock_wait, kprof_xv6_kalloc_event;

/* Returns the start time of a spin lock wait, or 0 if there is no event to emit. */
KPROF_XV6_INLINE uint64_t kprof_xv6_spin(bool is_locked)
{
	return is_locked && kprof_is_watched(&kprof_xv6_lock_wait) ? kprof_riscv_clock() : 0;
}

KPROF_XV6_INLINE void kprof_xv6_spun(const void *lock, uint64_t start_time)
{
	if (start_time)
		kprof_report(&kprof_xv6_lock_wait,
			     (kprof_riscv_clock() - start_time) * KPROF_XV6_NS_PER_TICK,
			     (uintptr_t)lock);
}

KPROF_XV6_INLINE void kprof_xv6_kalloc(const void *page)
{
	if (page)
		kprof_report(&kprof_xv6_kalloc_event, 4096, 0);
}

#endif
