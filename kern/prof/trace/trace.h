/* The internal interface of the trace log. kprof.h has the public functions. */
#ifndef KPROF_TRACE_H
#define KPROF_TRACE_H

#include <kprof/kprof.h>

#ifdef CONFIG_KPROF_TRACE
/* For kprof_init(). Writes the block that locates the log in a memory image. */
void kprof_trace_write_label(void);
/* Any context. While the log is paused, new lines are dropped. */
void kprof_trace_set_paused(bool paused);
#else
#define kprof_trace_write_label() ((void)0)
#define kprof_trace_set_paused(paused) ((void)0)
#endif

#endif
