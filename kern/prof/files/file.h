/* The interface that a /prof file implements. files.c has the file table, and takes the lock. */
#ifndef KPROF_FILE_H
#define KPROF_FILE_H

#include <kprof/kprof.h>

#include "../../lib/page.h"
#include "../../lib/parse.h"
#include "../../lib/printf.h"

#define KPROF_FILE_STATE_SIZE (KPROF_PAGE_BYTES - 48)

struct kprof_file {
	const struct kprof_file_ops *ops;
	unsigned access;
	/* Zeroed at open, for the file's own use. */
	uint64_t state[KPROF_FILE_STATE_SIZE / sizeof(uint64_t)];
	struct kprof_page *text; /* unread output of `show` */
	size_t offset;
	bool shown;
};

/* Each is optional, and is called under the lock. */
struct kprof_file_ops {
	int (*open)(struct kprof_file *file, struct kprof_error *error);
	/* Formats the whole text of the file, at its first read. */
	void (*show_text)(struct kprof_file *file, struct kprof_text *out);
	/* For a file with no `show_text`. KPROF_AGAIN makes the reader sleep and call again. */
	long (*read)(struct kprof_file *file, void *buffer, size_t size, struct kprof_error *error);
	/* Returns KPROF_OK or an error. A read after a write calls `show_text` again. */
	int (*write)(struct kprof_file *file, const char *text, size_t length,
		     struct kprof_error *error);
	/* Replaces `write`, for commands that do not depend on the open file. */
	kprof_command_runner *run_command;
	void (*close)(struct kprof_file *file);
};

extern const struct kprof_file_ops kprof_kpctl_ops, kprof_kpdata_ops, kprof_kppipe_ops,
	kprof_kpstat_ops, kprof_kptrace_ops, kprof_kptrace_ctl_ops, kprof_kprintx_ops,
	kprof_mpstat_ops, kprof_mpstat_raw_ops, kprof_counters_ops, kprof_msr_ops, kprof_events_ops;

#endif
