/* Enables newlib's declarations of the functions that ../../lib implements. */
#ifndef OS_SYS_FEATURES_H
#define OS_SYS_FEATURES_H

#include_next <sys/features.h>

#define _POSIX_TIMERS 1
#define _POSIX_MONOTONIC_CLOCK 200112L
#define _POSIX_CLOCK_SELECTION 200112L
#define _POSIX_THREADS 1

#endif
