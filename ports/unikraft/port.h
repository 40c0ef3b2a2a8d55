/* Declarations shared by the files of the Unikraft port. */
#ifndef KPROF_UNIKRAFT_PORT_H
#define KPROF_UNIKRAFT_PORT_H

#include "kprof_threads.h"

extern struct kprof_software_event allocated;

/* Defined in x86_64.c or arm64.c. */
uint64_t get_clock_hz(void);
bool start_timer(void);

#endif
