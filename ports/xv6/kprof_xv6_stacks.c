/*
 * Locates xv6's stacks for a sample: the kernel's, across its traps, and the user's. All of it runs
 * in the NMI, so it takes no lock, and never calls myproc().
 *
 * A kernel frame chain ends in 0 at a trap from user mode, and in an odd value at a kernel trap.
 */
#include "kprof_xv6_private.h"

extern char stack0[], userret[], kernelvec[], timervec[];

/* The word offsets of kernelvec's frame. KPROF_XV6_KERNEL_TRAP adds the pc. */
enum {
	SAVED_RA = 0,
	SAVED_S0 = 7,
	SAVED_PC = 31,
	SAVED_WORDS = 32,
};

/* For a sample in trap entry or exit code: the context that the trap interrupted. */
static struct kprof_context trapped_contexts[NCPU];

static const struct proc *get_context_proc(const struct kprof_context *context)
{
	size_t slot = context->task - kprof_xv6_tasks;

	return context->task && slot < NPROC ? &proc[slot] : NULL;
}

void kprof_xv6_set_process(struct kprof_context *context, const struct proc *p)
{
	context->pid = context->tid = p->pid;
	context->task = &kprof_xv6_tasks[p - proc];
	context->stack_low = p->kstack;
	context->stack_high = p->kstack + PGSIZE;
}

/* The scheduler sets mycpu()->proc before it leaves its own stack, so `sp` selects the stack. */
static void set_stack_bounds(struct kprof_context *context, uintptr_t sp)
{
	uintptr_t low = (uintptr_t)stack0 + cpuid() * PGSIZE;

	if (mycpu()->proc && sp - low > PGSIZE) {
		kprof_xv6_set_process(context, mycpu()->proc);
		return;
	}
	context->task = &kprof_xv6_tasks[NPROC + cpuid()];
	context->stack_low = low;
	context->stack_high = low + PGSIZE;
}

void kprof_port_this_context(struct kprof_context *context)
{
	push_off();
	set_stack_bounds(context, r_sp());
	pop_off();
}

static void load_user_registers(struct kprof_context *context, const struct trapframe *saved)
{
	context->pc = saved->epc;
	context->fp = saved->s0;
	context->sp = saved->sp;
	context->lr = saved->ra;
	context->flags = KPROF_USER;
}

void kprof_riscv_host_describe(struct kprof_context *context)
{
	bool user = context->flags & KPROF_USER, in_trampoline = !user && context->pc >= TRAMPOLINE;
	bool in_kernelvec = !user && context->pc - (uintptr_t)kernelvec < timervec - kernelvec;
	struct kprof_context *outer = &trapped_contexts[cpuid()];

	set_stack_bounds(context, user || in_trampoline ? 0 : context->sp);
	if (!in_trampoline && !(in_kernelvec && !(context->fp & 1)))
		return;
	*outer = *context;
	if (in_trampoline) {
		outer->flags = KPROF_USER;
		/* On entry, the registers hold user values until sp points to the kernel stack. */
		if (context->sp == context->stack_high ||
		    context->pc - TRAMPOLINE >= userret - trampoline)
			load_user_registers(outer, mycpu()->proc->trapframe);
	}
	outer->pc = r_sepc();
	context->fp = (uintptr_t)outer + 1;
	context->lr = 0;
}

bool kprof_port_outer_context(struct kprof_context *context)
{
	const uintptr_t *saved = (const uintptr_t *)(context->fp - 1);

	if ((const void *)saved == &trapped_contexts[cpuid()]) {
		*context = trapped_contexts[cpuid()];
	} else if (context->fp % 16 == 1 && context->fp > context->stack_low &&
		   context->fp <= context->stack_high - SAVED_WORDS * sizeof *saved + 1) {
		context->pc = saved[SAVED_PC];
		context->fp = saved[SAVED_S0];
		context->sp = (uintptr_t)(saved + SAVED_WORDS);
		context->lr = saved[SAVED_RA];
		context->flags = 0;
	} else if (!context->fp && get_context_proc(context)) {
		load_user_registers(context, get_context_proc(context)->trapframe);
	} else {
		return false;
	}
	return true;
}

/* The page table is walked in software, so no address can cause a fault. */
struct kprof_span kprof_port_user_span(const struct kprof_context *context, uintptr_t address)
{
	uintptr_t page = walkaddr(get_context_proc(context)->pagetable, address),
		  offset = address % PGSIZE;

	return (struct kprof_span){(const void *)(page + offset), page ? PGSIZE - offset : 0};
}
