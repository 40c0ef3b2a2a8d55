/*
 * The session lifecycle: start, configure, stop and clear. Under the lock. Each operation that can
 * fail has a check function, so that a write of several commands is rejected before any has run.
 */
#ifndef KPROF_SESSION_H
#define KPROF_SESSION_H

#include "../core/settings.h"

/* The open file that owns the latest session, running or not; or NULL. */
extern const void *kprof_session_owner;

/*
 * Checks that a session with `settings` can start, after the current one stops and, with
 * `after_clear`, its data is cleared. On success its memory is reserved until the lock is released.
 */
int kprof_session_check_start(const struct kprof_settings *settings, const void *owner,
			      bool after_clear, struct kprof_error *error);
/* With `imply_timers`, enables every CPU's timer if no timer or sampling counter is enabled. */
int kprof_session_start(bool imply_timers, const void *owner, struct kprof_error *error);
void kprof_session_stop(void);
/* Call it after a CPU comes online or goes offline. */
void kprof_session_update_cpus(void);
void kprof_session_clear(void);
/* Fails if a file other than `controller`, which may be NULL, owns the latest session. */
int kprof_session_check_owner(const void *controller, struct kprof_error *error);
/*
 * Call it when the owner's file closes. If the owner was streaming, unread data is discarded once
 * kppipe is closed too.
 */
void kprof_session_release_owner(void);
void kprof_session_release_reader(void);

/* Checks that the running session has enough memory for `settings`. */
int kprof_session_check_settings(const struct kprof_settings *settings, struct kprof_error *error);
void kprof_session_configure(const struct kprof_settings *settings);

/* Copies the settings that atomic context reads. */
void kprof_publish_settings(void);

#endif
