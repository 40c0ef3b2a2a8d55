/* The initialization of CONFIG_KPROF_HOTPLUG. kprof.h declares the rest. */
#ifndef KPROF_HOTPLUG_H
#define KPROF_HOTPLUG_H

/* For kprof_init(). Marks every CPU except the caller's as offline. */
void kprof_mark_other_cpus_offline(void);

#endif
