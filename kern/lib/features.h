/* Each CONFIG_KPROF_* feature as 0 or 1, so that code tests it with `if` and is always compiled. */
#ifndef KPROF_FEATURES_H
#define KPROF_FEATURES_H

#include <kprof/config.h>

/* An option's macro is defined as 1, defined as empty, or undefined. */
#define KPROF_SET_1 ~, 1
#define KPROF_SET_ ~, 1
#define KPROF_GET_SECOND_ARGUMENT(first, second, ...) second
#define KPROF_EXPAND_ARGUMENTS(...) KPROF_GET_SECOND_ARGUMENT(__VA_ARGS__)
#define KPROF_PASTE_SET(value) KPROF_EXPAND_ARGUMENTS(KPROF_SET_##value, 0, ~)
#define KPROF_IS_SET(macro) KPROF_PASTE_SET(macro)
#define KPROF_IS_ENABLED(feature) KPROF_IS_SET(CONFIG_KPROF_##feature)

#endif
