/*
 * The portable interface of the dump layer. It detects the input format, finds the blocks or Akaros
 * records, decodes them, and encodes new blocks. It stores no records, and has no notion of
 * sessions or processes. It builds as C11 on newlib; unpack.h is the host interface.
 */
#ifndef K2P_DUMP_H
#define K2P_DUMP_H

#include "block.h"
#include "block_writer.h"

enum {
	K2P_MAX_LISTED_RANGES = 10
};

enum k2p_input_kind {
	K2P_DUMP,
	K2P_IMAGE,
	K2P_AKAROS,
};

/* The ranges of an input that cannot be decoded. */
struct k2p_corruption {
	u64 range_count, bytes, last_end;
	struct k2p_interval listed[K2P_MAX_LISTED_RANGES];
};

/* An input and its detected properties. Set `env` and open `input` before any other use. */
struct k2p_dump {
	struct k2p_env *env;
	struct k2p_input input;
	struct k2p_crc crc;
	enum k2p_input_kind kind;
	struct k2p_corruption corruption;
	bool is_validated; /* a full pass found no corruption, so later passes skip validation */
	bool has_gaps;	   /* that are not corruption: see k2p_is_resent_block() */
	bool from_console; /* extracted from a log, with zeros for missing lines */
	bool has_sparse_stacks;
	bool may_repeat; /* the input concatenates several dumps, which may overlap */
	void (*progress)(void *context, uint64_t done, uint64_t total); /* may be NULL */
};

/* Reports the progress of `pass`, 0 or 1, over the input. */
static inline void k2p_report_progress(const struct k2p_dump *dump, unsigned pass, u64 offset)
{
	if (dump->progress)
		dump->progress(dump->env->context, pass * dump->input.size + offset,
			       2 * dump->input.size);
}

/* input_errors.c */

/*
 * Fails on file types that are mistaken for a dump, and classifies an ELF core as a memory image.
 */
void k2p_reject_other_formats(struct k2p_dump *dump);
_Noreturn void k2p_reject_unknown_format(struct k2p_dump *dump);
/* Records [start, end) as corrupt, unless it is empty. Call it in increasing offset order. */
void k2p_record_corruption(struct k2p_dump *dump, u64 start, u64 end);
/*
 * Returns true if [start, end) is a prefix of a complete block that follows, as when a reader of
 * kppipe stops within a block and the next reader receives it again. `block` is at `end`, and its
 * `bytes` may be updated.
 */
bool k2p_is_resent_block(struct k2p_dump *dump, u64 start, u64 end, struct k2p_block *block);
void k2p_report_corruption(const struct k2p_dump *dump);

/* scan.c */

/*
 * Finds the first valid block that starts in [*offset, end), and sets `*offset` to it. Its bytes
 * are in the input window.
 */
bool k2p_find_block(struct k2p_dump *dump, u64 *offset, u64 end, struct k2p_block *block);
/* Fails if the input starts with a block of an unsupported, newer format version. */
void k2p_reject_newer_version(struct k2p_dump *dump);
/* After a full pass, returns true if the undecodable ranges are the rest of a memory image. */
bool k2p_is_memory_image(const struct k2p_dump *dump, u64 last_block_end);

/* akaros.c */

struct k2p_akaros_record {
	u64 start, end; /* in the input */
	bool is_sample;
	struct k2p_sample_record sample;
	struct k2p_metadata metadata; /* otherwise: a task or a mapping */
};

struct k2p_akaros;

/*
 * Returns NULL unless the input is an Akaros dump. Without `only_from_start`, detection may read
 * the entire input.
 */
struct k2p_akaros *k2p_open_akaros(struct k2p_dump *dump, bool only_from_start);
void k2p_akaros_seek(struct k2p_akaros *reader, u64 offset);
/* Returns the next record that starts before `limit`, or NULL. */
const struct k2p_akaros_record *k2p_akaros_read_record(struct k2p_akaros *reader, u64 limit);
/* Returns the Akaros id of event `number`. */
u64 k2p_akaros_get_event_id(const struct k2p_akaros *reader, u32 number);
/* Returns true if the ids distinguish events: there are from 2 to KPROF_MAX_EVENTS of them. */
bool k2p_akaros_has_events(const struct k2p_akaros *reader);

#endif
