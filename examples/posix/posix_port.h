/* kprof in a Linux process: threads act as CPUs, and a signal as the timer interrupt. */
#ifndef POSIX_PORT_H
#define POSIX_PORT_H

#include <kprof/port.h>

/* Call it once, instead of kprof_init(). It also starts the polling thread. */
int posix_port_init(unsigned cpus, struct kprof_error *error);

/*
 * Registers the calling thread as `cpu`. Returns 0 or an errno value. With CONFIG_KPROF_DWARF its
 * callchains are complete. Otherwise they end at the calling function, which must not return before
 * the thread is unregistered.
 */
int posix_port_register_thread(unsigned cpu);
void posix_port_unregister_thread(void);

/* In posix_modules.c. It runs at session start; call it again after dlopen(). */
void posix_port_emit_modules(void);

#endif
