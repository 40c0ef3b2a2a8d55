/*
 * The `prof` command, for a kernel's own shell or boot line. docs/parts.md describes it.
 *
 * It needs CONFIG_KPROF_COMMANDS, and kprof_port_sleep() even without CONFIG_KPROF_THREADS. All
 * output, including errors, goes through kprof_port_write(). Process context, one caller at a time.
 */
#ifndef KPROF_SHELL_H
#define KPROF_SHELL_H

#include "kprof_parts.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Runs the arguments of "prof", such as "record -F 500 2". Returns 0 or a kprof_status. */
int kprof_shell_line(const char *line);

/* The same, with the arguments already split. words[0] is the command's name. */
int kprof_shell(int count, const char *const *words);

#ifdef __cplusplus
}
#endif

#endif
