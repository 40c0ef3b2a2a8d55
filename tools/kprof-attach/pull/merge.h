/*
 * Merges the blocks found in kernel memory into one dump, and appends each sample and record once,
 * however often it is seen. It writes its own counts, which must describe this dump: it has fewer
 * samples than the kernel kept if another reader consumed some, and more if the kernel has since
 * overwritten some that were pulled.
 */
#ifndef ATTACH_MERGE_H
#define ATTACH_MERGE_H

#include "dump/dump.h"

struct merged_cpu {
	u32 number;
	u64 next_sample; /* earlier samples were appended, or are lost */
	u64 found;
	struct k2p_counts_record counts;  /* the kernel's latest */
	struct k2p_counts_record cleared; /* the sum of the counts that `clear` has reset */
};

struct merged_session {
	struct k2p_block_origin origin;
	bool described, overwrites, stopped;
	bool was_cleared; /* since the caller last reset this */
	u64 start_time, latest_time, names_lost;
	struct k2p_table cpus;
};

/* Set `body`, and zero the rest. */
struct merger {
	struct k2p_block_buffer *body;
	struct k2p_table sessions, records;
	struct k2p_decoder decoder;
};

/* `block` must have a verified checksum, and be followed by K2P_READ_PADDING readable bytes. */
void merge_block(struct merger *merger, const struct k2p_block *block);
/* Returns NULL if no block of session `id` has been merged. */
struct merged_session *find_merged_session(const struct merger *merger, u32 id);
struct merged_cpu *get_merged_cpu(struct merger *merger, struct merged_session *session,
				  u32 number);
/* Stores the kernel's `counts`, unless later ones are stored. */
void merge_counts(struct merged_cpu *cpu, const struct k2p_counts_record *counts);
/* Writes the trailer of every session. Returns the number of samples taken but not in the dump. */
u64 write_merged_trailer(const struct merger *merger, struct k2p_block_buffer *trailer);

#endif
