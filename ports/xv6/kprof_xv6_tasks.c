/* Notifies kprof of xv6's process names, context switches and wake-ups. */
#include "kprof_xv6_private.h"

struct kprof_task kprof_xv6_tasks[NPROC + NCPU];

static struct kprof_task *get_task(const struct proc *p)
{
	return p ? &kprof_xv6_tasks[p - proc] : &kprof_xv6_tasks[NPROC + cpuid()];
}

static void emit_process_record(const struct proc *p, const struct proc *parent)
{
	kprof_announce_child(p->pid, parent ? parent->pid : 0, p->name);
}

/* Returns the context in which the off-CPU process `p` will resume. */
static struct kprof_context get_offcpu_context(const struct proc *p)
{
	struct kprof_context context = {.pc = p->context.ra,
					.fp = p->context.s0,
					.sp = p->context.sp,
					.flags = KPROF_AT_CALL};

	/* A new process has made no call: it resumes at the first instruction of forkret(). */
	if (!context.fp)
		context.flags = 0;
	kprof_xv6_set_process(&context, p);
	return context;
}

void kprof_xv6_fork(struct proc *child)
{
	struct kprof_context start = get_offcpu_context(child);

	kprof_task_init(get_task(child), get_task(myproc()), child->pid, child->pid);
	kprof_task_starts_at(get_task(child), &start);
	emit_process_record(child, myproc());
	kprof_xv6_wake(child);
}

void kprof_xv6_exec(struct proc *p)
{
	/* The old program's frame pointer and return address are no callers of the new one. */
	p->trapframe->s0 = p->trapframe->ra = 0;
	emit_process_record(p, p->parent);
}

void kprof_xv6_exit(void)
{
	kprof_task_exit(get_task(myproc()));
	kprof_poll(); /* evicts old sideband records */
}

/*
 * The process that a handler interrupted is not the waker. Only a handler has interrupts disabled
 * before it acquires its first lock.
 */
void kprof_xv6_wake(struct proc *p)
{
	kprof_task_ready(get_task(p), mycpu()->proc && mycpu()->intena ? get_task(myproc()) : NULL);
}

void kprof_xv6_run(struct proc *p)
{
	kprof_task_switching(get_task(NULL), NULL, get_task(p));
}

void kprof_xv6_ran(struct proc *p)
{
	if (kprof_watches_switches()) {
		struct kprof_context context = get_offcpu_context(p);

		/* First, so that none of a preempted process's off-CPU time counts as blocked. */
		if (p->state == RUNNABLE)
			kprof_task_ready(get_task(p), NULL);
		kprof_task_switching(get_task(p), &context, get_task(NULL));
	}
	/* Deferred to here, since the last samples of exit() still need the process name. */
	if (p->state == ZOMBIE)
		kprof_announce_exit(p->pid, p->pid);
}

void kprof_port_announce_all(void)
{
	for (struct proc *p = proc; p < proc + NPROC; p++) {
		acquire(&p->lock);
		if (p->state != UNUSED && p->state != ZOMBIE)
			emit_process_record(p, p->parent);
		release(&p->lock);
	}
}

void kprof_port_each_task(kprof_task_visitor *visit, void *argument)
{
	for (struct proc *p = proc; p < proc + NPROC; p++) {
		acquire(&p->lock);

		struct kprof_context context = get_offcpu_context(p);
		const struct proc *parent = p->parent;

		if (p->state == RUNNING || p->state == RUNNABLE || p->state == SLEEPING)
			visit(get_task(p), parent ? parent->pid : 0,
			      p->state == RUNNING ? NULL : &context, argument);
		release(&p->lock);
	}
}
