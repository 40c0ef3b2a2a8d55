/* kpctl's commands, and the text of kpctl and kpstat. They require the lock, but no open file. */
#ifndef KPROF_COMMANDS_H
#define KPROF_COMMANDS_H

#include "../../lib/parse.h"
#include "../../lib/printf.h"
#include "../core/settings.h"

/*
 * Applies `command` to *settings. Returns KPROF_NOT_FOUND, without a message, for other commands.
 */
int kprof_parse_setting(struct kprof_settings *settings, bool running, struct kprof_token command,
			struct kprof_error *error);

void kprof_select_all_timers(struct kprof_settings *settings, bool on);

/* Under the lock. */
void kprof_show_settings(struct kprof_text *out);
void kprof_show_stats(struct kprof_text *out);

/* The state of an open kpctl, initially zeroed. */
struct kprof_controller {
	struct kprof_settings saved_settings; /* the settings before its first write */
	bool has_written;
};

/*
 * Under the lock, which `dump console` releases temporarily. `controller` is NULL without a file.
 */
int kprof_write_kpctl(struct kprof_controller *controller, const char *text, size_t length,
		      struct kprof_error *error);
void kprof_controller_close(struct kprof_controller *controller);

#endif
