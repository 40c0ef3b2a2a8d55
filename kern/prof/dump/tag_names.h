/*
 * The names of software events' tags, which are part of the header. They can be far larger than the
 * rest of it, so a static pool holds one copy, and other headers repeat them only if that copy may
 * have left the queue. Under the lock, or with all CPUs halted.
 */
#ifndef KPROF_TAG_NAMES_H
#define KPROF_TAG_NAMES_H

#include "record.h"

/* The free pages of a static pool that tag names leave, so that a session can stop and be read. */
extern size_t kprof_tag_name_watermark;

/* Returns the maximum size of the records, for the session's events and those that are open. */
size_t kprof_get_tag_names_size(void);
void kprof_write_tag_names(struct kprof_writer *writer);
/* Makes the next header include all names. */
void kprof_rewind_tag_names(void);

#endif
