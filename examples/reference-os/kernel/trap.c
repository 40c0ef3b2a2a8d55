/* The default handlers for system calls, interrupts and faults, called by the entry code. */
#include "os.h"

/* An exception table entry: an instruction that may fault, and the address at which to resume. */
struct fixup {
	uintptr_t pc, resume;
};

extern const struct fixup fixups_start[], fixups_end[];

struct trap_handlers trap_handlers = {handle_syscall, handle_interrupt, handle_fault};

void handle_syscall(struct trap_frame *frame)
{
	dispatch_syscall(frame);
}

/* The timer and IPIs share this interrupt, so each handler checks for its own work. */
void dispatch_interrupt(void)
{
	get_this_cpu()->interrupt_count++;
	smp_handle_calls();
	scheduler_handle_interrupt();
}

void finish_interrupt(struct trap_frame *frame)
{
	if (LOAD_ACQUIRE(scheduling) && LOAD_ACQUIRE(get_this_cpu()->should_switch))
		yield_cpu();
	if (frame_is_user(frame))
		exit_if_killed();
}

void handle_interrupt(struct trap_frame *frame)
{
	dispatch_interrupt();
	finish_interrupt(frame);
}

void handle_fault(struct trap_frame *frame, int signal, uintptr_t address, int access)
{
	struct process *process = get_current_thread()->process;
	int error;

	unmask_interrupts();
	error = access ? user_populate(address, 1, access) : -EFAULT;
	if (error) {
		printk("%s (pid %u): %s at pc 0x%lx, address 0x%lx\n", process->name, process->pid,
		       error == -ENOMEM ? "out of memory" : "fault", frame->pc, address);
		process_exit(error == -ENOMEM ? SIGKILL : signal);
	}
	exit_if_killed();
	mask_interrupts();
}

void handle_kernel_fault(struct trap_frame *frame, unsigned long cause, uintptr_t address)
{
	for (const struct fixup *fixup = fixups_start; fixup < fixups_end; fixup++) {
		if (fixup->pc == frame->pc) {
			frame->pc = fixup->resume;
			return;
		}
	}
	panic("kernel fault 0x%lx at pc 0x%lx, address 0x%lx", cause, frame->pc, address);
}
