/*
 * A dump file that is complete after each save: it ends with a trailer, which has the counts and
 * the end record, and which the next save overwrites. SIGKILL or a full disk therefore loses only
 * the samples since the last save. A pipe receives one trailer, at the end.
 */
#ifndef K2P_DUMP_FILE_H
#define K2P_DUMP_FILE_H

#include "../dump/dump.h"

struct k2p_dump_file {
	struct k2p_env *env;
	const char *path; /* NULL for no output */
	int fd;
	bool seekable, created, failed;
	u64 body_size, samples; /* saved so far */
	k2p_bytes trailer;
};

/* `path` may be "-". An existing file is unchanged until the first save. */
void k2p_open_dump_file(struct k2p_dump_file *file, struct k2p_env *env, const char *path);
/* Appends `body`, followed by `trailer`. */
void k2p_save_dump_file(struct k2p_dump_file *file, const struct k2p_block_buffer *body,
			const struct k2p_block_buffer *trailer);
void k2p_close_dump_file(struct k2p_dump_file *file);

#endif
