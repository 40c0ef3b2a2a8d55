/* Declarations shared by the files of the LK port. */
#ifndef KPROF_LK_PORT_H
#define KPROF_LK_PORT_H

#include "kprof_threads.h"

/* Declares the __real_ and __wrap_ symbols of a function that rules.mk wraps. */
#define DECLARE_WRAPPER(function) __typeof__(function) __real_##function, __wrap_##function

/* For each CPU, the context that an interrupt is about to preempt, or NULL. */
extern const struct kprof_context *kprof_lk_preempted[SMP_MAX_CPUS];

int kprof_lk_declare_events(struct kprof_error *error);

/* Called on each CPU. */
void kprof_lk_register_interrupts(void);

#endif
