/* The records that describe a session. Under the lock, or with all CPUs halted. */
#ifndef KPROF_METADATA_H
#define KPROF_METADATA_H

#include "record.h"

/* Sideband records dropped in the latest session. Incremented in any context. */
extern uint32_t kprof_sideband_lost;

/* Writes the session, event and kernel code records. */
void kprof_write_header(struct kprof_writer *writer);
void kprof_write_counts(struct kprof_writer *writer, uint64_t now);
/* Writes the text checksums, the counts and the end record. */
void kprof_write_trailer(struct kprof_writer *writer, uint64_t now);
/* Writes the number of samples that the stream has consumed, if any. */
void kprof_write_omitted_count(struct kprof_writer *writer);

/* Returns the maximum total size of the header and the trailer, excluding block headers. */
size_t kprof_get_max_metadata_size(void);

/* The header may leave the queue, so it and the loss counts have copies for memory images. */
extern uint8_t kprof_header_for_image[];
void kprof_save_header_for_image(void);
void kprof_save_losses_for_image(void);
void kprof_clear_image_copies(void);

#endif
