/*
 * The --top view of the hottest functions. On a terminal it fills the screen, and older samples
 * decay; otherwise a table is printed periodically. A table of the entire run is printed at the
 * end.
 */
#ifndef ATTACH_TOP_H
#define ATTACH_TOP_H

#include "model/files.h"

struct top;

struct top *top_create(struct k2p_env *env, struct k2p_incremental_profile *profile,
		       const char *kernel_path);
/* Adds the samples of `blocks`, and displays the result under `status`, unless that is NULL. */
void top_add_samples(struct top *top, const struct k2p_block_buffer *blocks, const char *status);
/* Handles pending key presses. Returns false if the user quits. */
bool top_read_keys(struct top *top);
/* Restores the terminal. Nothing else may be printed before this. */
void top_close_screen(struct top *top);
void top_print_totals(struct top *top);

#endif
