/*
 * The kernel's calls into its kprof port. Wrap each in CALL_PROFILER(), which generates no code
 * without CONFIG_KPROF.
 */
#ifndef PORT_H
#define PORT_H

#define CALL_IF_ENABLED(option, call)                                                              \
	do {                                                                                       \
		if (IS_ENABLED(option))                                                            \
			(call);                                                                    \
	} while (0)
#define CALL_PROFILER(call) CALL_IF_ENABLED(CONFIG_KPROF, call)

#define trace_printk(...)                                                                          \
	CALL_IF_ENABLED(CONFIG_KPROF_TRACE, kprof_trace_printk(false, __VA_ARGS__))
#define trace_printk_backtrace(...)                                                                \
	CALL_IF_ENABLED(CONFIG_KPROF_TRACE, kprof_trace_printk(true, __VA_ARGS__))
#define trace_printx(...)                                                                          \
	CALL_IF_ENABLED(CONFIG_KPROF_TRACE, kprof_trace_printx(false, __VA_ARGS__))
#define trace_printx_backtrace(...)                                                                \
	CALL_IF_ENABLED(CONFIG_KPROF_TRACE, kprof_trace_printx(true, __VA_ARGS__))
#define printx(...) CALL_IF_ENABLED(CONFIG_KPROF_TRACE, kprof_printx(__VA_ARGS__))

#ifdef CONFIG_KPROF
#define GET_KPROF_TASK(thread) (&(thread)->task)
#else
#define GET_KPROF_TASK(thread) ((void)(thread), (struct kprof_task *)NULL)
#endif

/* Runs before the page allocator is ready. `commands` is the boot argument `kprof=`. */
void port_init(const char *commands);
void port_start_poller(void);
void port_init_secondary_cpu(void);
void port_account_user_entry(void);
/* Called with scheduler_lock held, before `thread` resumes on another CPU. */
void port_emit_migration(struct thread *thread);
/* Called with process->lock held. */
void port_emit_process_records(const struct process *process);
void port_emit_mapping_record(const struct process *process, const struct mapping *mapping);
/* Installs the trap handlers that mpstat and the open events need, or else the defaults. */
void port_select_trap_handlers(void);

/* port_events.c. Called with interrupts disabled. */
void port_instrument_syscall(struct trap_frame *frame);
void port_emit_user_time(const struct trap_frame *frame);
void port_start_user_interval(void);

#include "events.h"

/* The PMU port. Called with interrupts disabled, at CPU start-up and on each tick. */
void pmu_port_cpu_init(void);
void pmu_port_handle_tick(void);

#ifdef CONFIG_KPROF

/* In this range, the stack, frame pointer and current thread may be inconsistent. */
extern const char entry_code_start[], entry_code_end[];

ALWAYS_INLINE bool port_is_entry_code(uintptr_t pc)
{
	return pc >= (uintptr_t)entry_code_start && pc < (uintptr_t)entry_code_end;
}

ALWAYS_INLINE void port_set_thread(struct kprof_context *context, struct thread *thread)
{
	context->pid = thread->pid;
	context->tid = thread->tid;
	context->task = &thread->task;
}

/* Fills `context` from the trap `frame` of `thread`. */
ALWAYS_INLINE void port_fill_context(struct kprof_context *context, const struct trap_frame *frame,
				     struct thread *thread, bool user)
{
	/* All loads precede the stores, so that the compiler can pair them. */
	uintptr_t pc = frame->pc, fp = frame->fp, sp = frame->sp, lr = frame_get_lr(frame);

	context->pc = pc;
	context->flags = user ? KPROF_USER | KPROF_BOUNDED : 0;
	context->fp = context->sp = context->lr = context->stack_low = context->stack_high = 0;
	port_set_thread(context, thread);
	if (user) {
		context->stack_high = thread->user_stack_top;
	} else {
		if (UNLIKELY(port_is_entry_code(pc)))
			return;
		context->stack_low = thread->stack_low;
		context->stack_high = thread->stack_high;
	}
	context->fp = fp;
	context->sp = sp;
	context->lr = lr;
}

/* Emits `event`, attributed to the user code that trapped. */
ALWAYS_INLINE void port_emit_trap_event(enum kernel_event event, uint64_t weight, uintptr_t tag,
					const struct trap_frame *frame)
{
	struct kprof_context context;

	if (IS_EVENT_OPEN(event)) {
		port_fill_context(&context, frame, get_current_thread(), true);
		kprof_report_at(&kernel_events[event], weight, tag, &context);
	}
}

/* Sets `context` to entry code at `pc`, whose only frame is `trap`. */
ALWAYS_INLINE void port_set_entry_context(struct kprof_context *context, uintptr_t pc,
					  const struct trap_frame *trap)
{
	context->pc = pc;
	context->flags = context->sp = context->lr = 0;
	context->fp = (uintptr_t)trap + 1;
	context->stack_low = (uintptr_t)trap;
	context->stack_high = (uintptr_t)(trap + 1);
}

/*
 * An interrupt that becomes pending during a system call's return is delivered at the next user
 * instruction. If frame->pc follows a system call, moves `context` to the kernel's last
 * instruction.
 */
void port_attribute_syscall_return(struct kprof_context *context, const struct trap_frame *frame);

#endif
#endif
