/* Defaults and dependencies of the CONFIG_KPROF_* macros. Kconfig describes each of them. */
#ifndef KPROF_CONFIG_H
#define KPROF_CONFIG_H

#if (defined(CONFIG_KPROF_PMU) || defined(CONFIG_KPROF_MPSTAT)) && !defined(CONFIG_KPROF_FILES)
#define CONFIG_KPROF_FILES 1
#endif
#if defined(CONFIG_KPROF_PMU) && !defined(CONFIG_KPROF_TASKS)
#define CONFIG_KPROF_TASKS 1
#endif
#if (defined(CONFIG_KPROF_FILES) || defined(CONFIG_KPROF_TASKS)) && !defined(CONFIG_KPROF_COMMANDS)
#define CONFIG_KPROF_COMMANDS 1
#endif
#if defined(CONFIG_KPROF_BOOT) && !defined(CONFIG_KPROF_HEAP)
#define CONFIG_KPROF_HEAP 1
#endif
#if defined(CONFIG_KPROF_NMI) && !defined(CONFIG_KPROF_TIMER)
#define CONFIG_KPROF_TIMER 1
#endif
#if defined(CONFIG_KPROF_USER) && !defined(CONFIG_KPROF_TRAPS)
#define CONFIG_KPROF_TRAPS 1
#endif
#if defined(CONFIG_KPROF_FILES) && !defined(CONFIG_KPROF_STREAM)
#define CONFIG_KPROF_STREAM 1
#endif
#if (defined(CONFIG_KPROF_PROCESSES) || defined(CONFIG_KPROF_USER) ||                              \
     defined(CONFIG_KPROF_TASKS)) &&                                                               \
	!defined(CONFIG_KPROF_NAMES)
#define CONFIG_KPROF_NAMES 1
#endif

#ifndef CONFIG_KPROF_STATIC_KB
#define CONFIG_KPROF_STATIC_KB 512
#endif
/* Each possible CPU has static state, so a small pool defaults to one CPU. */
#ifndef CONFIG_KPROF_MAX_CPUS
#if !defined(CONFIG_KPROF_HEAP) && CONFIG_KPROF_STATIC_KB < 16
#define CONFIG_KPROF_MAX_CPUS 1
#else
#define CONFIG_KPROF_MAX_CPUS 8
#endif
#endif
#ifndef CONFIG_KPROF_RESERVE_KB
#define CONFIG_KPROF_RESERVE_KB 512
#endif
#ifndef CONFIG_KPROF_TRACE_KB
#define CONFIG_KPROF_TRACE_KB 128
#endif
#ifndef CONFIG_KPROF_WATCHES
#ifdef CONFIG_KPROF_FILES
#define CONFIG_KPROF_WATCHES 24
#else
#define CONFIG_KPROF_WATCHES 4
#endif
#endif
#ifndef CONFIG_KPROF_NAME_SLOTS
#define CONFIG_KPROF_NAME_SLOTS 1024
#endif

#endif
