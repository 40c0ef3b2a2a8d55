/*
 * Included first by every port helper: kprof's public interface, from a checkout's headers if they
 * are on the include path, and otherwise from the amalgamation. Helpers use nothing else of kprof.
 */
#ifndef KPROF_PARTS_H
#define KPROF_PARTS_H

#if __has_include(<kprof/pmu.h>)
#include <kprof/pmu.h>
#else
#include "kprof.h"
#endif

#endif
