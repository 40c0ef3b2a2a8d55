/*
 * Moves the CPUs' samples and their metadata to the queue. Under the lock. Between sessions these
 * functions do nothing.
 */
#ifndef KPROF_POLL_H
#define KPROF_POLL_H

#include <stdbool.h>

/* Moves the full blocks, and with `flush` a copy of each open one. */
void kprof_update_queue(bool flush);

/* Enqueues the session header and all sideband records, for a reader that starts here. */
void kprof_enqueue_header(void);

/* True if a reader consumes the queue, and so needs sideband records early. `start` clears it. */
extern bool kprof_is_streaming;

#endif
