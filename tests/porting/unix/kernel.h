/* As much of a kernel like xv6 as the listings of docs/porting.md name. */
#ifndef KERNEL_H
#define KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kprof.h"

#define NPROC 3
#define PGSIZE 4096
#define UNUSED 0

struct trapframe {
	uintptr_t epc, s0, sp, ra;
};

extern struct proc {
	int lock, state;
	uint32_t pid;
	const char *name;
	uintptr_t kstack, *pagetable;
	struct trapframe *trapframe;
	struct kprof_task task;
} proc[NPROC];

struct file {
	bool readable, writable;
	struct kprof_file *prof;
};

uintptr_t walkaddr(uintptr_t *pagetable, uintptr_t address);
void acquire(int *lock);
void release(int *lock);
bool is_root(void);
int copy_in(void *to, uintptr_t from, size_t size);
int copy_out(uintptr_t to, const void *from, size_t size);
void report_to_user(const char *text);

void profile_process_tick(struct proc *p, const struct trapframe *frame);
int prof_open(struct file *file, const char *name);
long prof_read(struct file *file, uintptr_t user_buffer, size_t size);
long prof_write(struct file *file, uintptr_t user_buffer, size_t size);
void prof_close(struct file *file);

#endif
