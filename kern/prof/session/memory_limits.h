/* Divides memory among the samplers, the sideband log and the samples. Under the lock. */
#ifndef KPROF_MEMORY_LIMITS_H
#define KPROF_MEMORY_LIMITS_H

#include "../core/settings.h"

/* For kprof_init(). Fails if the static pool is too small for kprof_host.cpus. */
int kprof_init_memory_limits(struct kprof_error *error);

/* Returns the maximum of `prof_qlimit`. */
uint32_t kprof_get_max_qlimit_kb(void);

/* Returns the pages required to start a session with `settings`. */
size_t kprof_count_start_pages(const struct kprof_settings *settings);
/* Returns the heap pages required for the quotas (`prof_cpubufsz`) of all CPUs. */
size_t kprof_count_quota_pages(const struct kprof_settings *settings);

/* Recomputes the limits after a start, a stop or a change of the settings. */
void kprof_update_memory_limits(void);
/* Returns the maximum number of pages in one CPU's ring. */
uint32_t kprof_get_ring_limit(void);

#endif
