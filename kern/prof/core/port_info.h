/* The port's description of the kernel, and its clock. Any context, after kprof_init(). */
#ifndef KPROF_PORT_INFO_H
#define KPROF_PORT_INFO_H

#include "../../lib/atomic.h"
#include "../../lib/compiler.h"
#include "../../lib/features.h"

/* Filled once, by kprof_init(). */
extern struct kprof_host kprof_host;
/* Only CONFIG_KPROF_HOTPLUG sets these, under the lock. */
struct kprof_hotplug {
	unsigned
		never_online_count; /* number of highest-indexed CPUs that have never been online */
	bool offline[KPROF_IS_ENABLED(HOTPLUG) ? CONFIG_KPROF_MAX_CPUS : 1];
};
extern struct kprof_hotplug kprof_hotplug;

/* Returns the number of CPUs that appear in output. */
static inline unsigned kprof_count_seen_cpus(void)
{
	return kprof_host.cpus - (KPROF_IS_ENABLED(HOTPLUG) ? kprof_hotplug.never_online_count : 0);
}

static inline bool kprof_is_cpu_online(unsigned cpu)
{
	return !KPROF_IS_ENABLED(HOTPLUG) || !kprof_hotplug.offline[cpu];
}

/* The run-time address of KPROF_ANCHOR_SYMBOL. */
extern uintptr_t kprof_relocation_address;

/* The size of the text, from kernel_start, that may be checksummed: see text_checksum.h. */
extern uintptr_t kprof_checksummed_size;

/* Nonzero once kprof_init() has succeeded. A caller that may race with it uses an acquire load. */
extern uint32_t kprof_initialised;

/* Returns an error unless kprof_init() has succeeded. */
int kprof_require_initialization(struct kprof_error *error);

uint64_t kprof_read_extended_clock(void);

/* The time in ticks. Unlike kprof_port_clock(), it does not wrap. */
KPROF_HOT uint64_t kprof_read_clock(void)
{
	return KPROF_UNLIKELY(kprof_host.clock_bits) ? kprof_read_extended_clock()
						     : kprof_port_clock();
}

#endif
