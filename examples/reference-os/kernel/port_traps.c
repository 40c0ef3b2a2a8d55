/*
 * The instrumented trap handlers, which replace the defaults while mpstat is enabled or a trap
 * event is open. They run with interrupts disabled, so their cost delays a pending tick.
 */
#include <kprof/port.h>

#include "os.h"

static bool mpstat_enabled;
static struct kprof_user_time *user_times[MAX_CPUS];

/* A context switch needs no hook: a thread resumes in the kernel, or returns from an interrupt. */
static void set_cpu_state(enum kprof_cpu_state state)
{
	if (LOAD_ACQUIRE(mpstat_enabled))
		CALL_IF_ENABLED(CONFIG_KPROF_MPSTAT, kprof_cpu_enter(state));
}

ALWAYS_INLINE void stop_user_time(void)
{
	kprof_user_ends(user_times[machine_get_cpu_id()], machine_read_clock());
}

ALWAYS_INLINE void start_user_time(void)
{
	kprof_user_begins(user_times[machine_get_cpu_id()], machine_read_clock());
}

ALWAYS_INLINE void account_user_exit(const struct trap_frame *frame)
{
	if (LOAD_ACQUIRE(mpstat_enabled))
		stop_user_time();
	if (IS_EVENT_OPEN(EVENT_USER_TIME))
		port_emit_user_time(frame);
}

void port_account_user_entry(void)
{
	if (IS_EVENT_OPEN(EVENT_USER_TIME))
		port_start_user_interval();
	if (LOAD_ACQUIRE(mpstat_enabled))
		start_user_time();
}

/* The handler in the default configuration, so it does minimal work. */
static void account_syscall(struct trap_frame *frame)
{
	stop_user_time();
	dispatch_syscall(frame);
	start_user_time();
}

static void instrument_syscall(struct trap_frame *frame)
{
	account_user_exit(frame);
	CALL_IF_ENABLED(CONFIG_KPROF_EVENTS, port_instrument_syscall(frame));
	port_account_user_entry();
}

static void account_fault(struct trap_frame *frame, int signal, uintptr_t address, int access)
{
	account_user_exit(frame);
	if (access)
		port_emit_trap_event(EVENT_FAULTS, 1, 0, frame);
	handle_fault(frame, signal, address, access);
	port_account_user_entry();
}

static void account_interrupt(struct trap_frame *frame)
{
	bool measures_user_time = IS_EVENT_OPEN(EVENT_USER_TIME) && frame_is_user(frame);

	if (measures_user_time)
		port_emit_user_time(frame);
	set_cpu_state(KPROF_CPU_IRQ);
	dispatch_interrupt();
	set_cpu_state(KPROF_CPU_KERNEL);
	finish_interrupt(frame);
	if (measures_user_time)
		port_start_user_interval();
	if (frame_is_user(frame))
		set_cpu_state(KPROF_CPU_USER);
	else if (!get_current_thread()->process &&
		 (LOAD_ACQUIRE(scheduling) || machine_get_cpu_id() != 0))
		set_cpu_state(KPROF_CPU_IDLE);
}

void port_select_trap_handlers(void)
{
	bool measures_user_time = IS_EVENT_OPEN(EVENT_USER_TIME),
	     needs_accounting = mpstat_enabled || measures_user_time;
	bool emits_syscall_events = measures_user_time || IS_EVENT_OPEN(EVENT_SYSCALLS) ||
				    IS_EVENT_OPEN(EVENT_SYSCALL_TIME);

	STORE_RELEASE(trap_handlers.handle_syscall, emits_syscall_events ? instrument_syscall
						    : mpstat_enabled	 ? account_syscall
									 : handle_syscall);
	STORE_RELEASE(trap_handlers.handle_fault, needs_accounting || IS_EVENT_OPEN(EVENT_FAULTS)
							  ? account_fault
							  : handle_fault);
	STORE_RELEASE(trap_handlers.handle_interrupt,
		      needs_accounting ? account_interrupt : handle_interrupt);
}

void kprof_port_mpstat(bool enabled)
{
	unsigned long irq_state = irq_save();

	for (unsigned cpu = 0; cpu < cpu_count; cpu++)
		CALL_IF_ENABLED(CONFIG_KPROF_MPSTAT, user_times[cpu] = kprof_user_time_of(cpu));
	STORE_RELEASE(mpstat_enabled, enabled);
	port_select_trap_handlers();
	/* Each CPU records its state at the end of this interrupt. A hung CPU blocks no other. */
	for (unsigned cpu = 0; enabled && cpu < cpu_count; cpu++)
		if (LOAD_ACQUIRE(cpus[cpu].online))
			arch_send_ipi(cpu);
	irq_restore(irq_state);
}
