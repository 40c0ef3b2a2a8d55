/*
 * The lock that serializes all process-context code: commands, readers, draining and allocation. It
 * is the port's sleeping lock, or else a spin lock. The sampling path never takes it.
 */
#ifndef KPROF_LOCK_H
#define KPROF_LOCK_H

#include "../../lib/atomic.h"
#include "../../lib/compiler.h"

void kprof_lock(void);
/* Tries a spin lock once, but waits for a sleeping lock. */
bool kprof_try_lock(void);
void kprof_unlock(void);

/* Call it in each iteration of a busy-wait for another CPU. It may sleep. */
void kprof_relax_cpu(uint32_t spins);

extern uint32_t kprof_lock_is_held;
#define KPROF_ASSERT_LOCKED() KPROF_ASSERT(kprof_load_relaxed(&kprof_lock_is_held))

#endif
