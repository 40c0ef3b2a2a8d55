/* The dump as a consuming stream, with one reader at a time. Under the lock. */
#ifndef KPROF_STREAM_H
#define KPROF_STREAM_H

#include <kprof/kprof.h>

/* For kppipe. kprof_read() needs no open stream. */
int kprof_stream_open(struct kprof_error *error);
void kprof_stream_close(void);
bool kprof_stream_is_open(void);

/* Returns the bytes read, 0 at the end, or KPROF_AGAIN. */
long kprof_stream_read(void *buffer, size_t size);

/* Call it after the queue is cleared. */
void kprof_stream_handle_clear(void);

#endif
