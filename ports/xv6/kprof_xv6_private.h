/* Declarations shared by the files of the xv6 port. */
#ifndef KPROF_XV6_PRIVATE_H
#define KPROF_XV6_PRIVATE_H

/* xv6's headers do not include one another, so their order matters. */
/* clang-format off */
#include "kernel/types.h"
#include "kernel/param.h"
#include "kernel/memlayout.h"
#include "kernel/riscv.h"
#include "kernel/spinlock.h"
#include "kernel/sleeplock.h"
#include "kernel/fs.h"
#include "kernel/file.h"
#include "kernel/proc.h"
#include "kernel/defs.h"
/* clang-format on */

extern struct proc proc[NPROC];
extern char trampoline[];

/* One for each process slot, followed by one for each CPU's scheduler. */
extern struct kprof_task kprof_xv6_tasks[NPROC + NCPU];

/* Sets the pid, tid, task and stack bounds of `context` to those of `p`. */
void kprof_xv6_set_process(struct kprof_context *context, const struct proc *p);

#endif
