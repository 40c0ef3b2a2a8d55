/*
 * Sideband records of processes, threads and mappings. Producers append to the log from any
 * context, without a lock. The functions here are the consumer; call them under the lock, during a
 * session.
 */
#ifndef KPROF_SIDEBAND_H
#define KPROF_SIDEBAND_H

#include "../buffer/drain.h"
#include "record.h"

/* The maximum size of a sideband record, which is the unit of CONFIG_KPROF_NAME_SLOTS. */
#define KPROF_SIDEBAND_RECORD_MAX (56 + KPROF_BUILD_ID_MAX + KPROF_NAME_MAX)

#ifdef CONFIG_KPROF_NAMES

/* Allocates the log's first page, which must be reserved, and opens the log to producers. */
void kprof_sideband_open_log(void);
/* Closes the log, waits for active producers, and moves the whole log to the queue. */
void kprof_sideband_close_log(void);

/* Writes the records that have not been sent: after kprof_sideband_rewind(), all of them. */
void kprof_sideband_send_records(struct kprof_writer *writer);
void kprof_sideband_rewind(void);

/* Call it once per poll. Returns true if kprof_sideband_evict_records() is due. */
bool kprof_sideband_check_eviction(void);
/* Moves obsolete records from the log to the queue. */
void kprof_sideband_evict_records(void);

/* Call it when the log may have changed. Keeps heap usage constant while the log is small. */
void kprof_sideband_update_slack(void);

/* Calls `visitor` for each page of the log. With all CPUs halted it needs no lock. */
void kprof_sideband_visit_pages(kprof_range_visitor *visitor);

#else

/* These behave as an empty log. */
#define kprof_sideband_open_log() ((void)0)
#define kprof_sideband_close_log() ((void)0)
#define kprof_sideband_send_records(writer) ((void)0)
#define kprof_sideband_rewind() ((void)0)
#define kprof_sideband_check_eviction() false
#define kprof_sideband_evict_records() ((void)0)
#define kprof_sideband_update_slack() ((void)0)
#define kprof_sideband_visit_pages(visitor) ((void)0)

#endif

#endif
