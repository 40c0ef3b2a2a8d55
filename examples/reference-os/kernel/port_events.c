/*
 * The kernel's software events. Trap events are emitted by instrumented handlers that replace the
 * defaults only while such an event is open, so that they cost nothing otherwise.
 */
#include <kprof/port.h>

#include "abi.h"
#include "os.h"

static const char *const syscall_names[SYSCALLS] = {
	[SYS_EXIT] = "exit",
	[SYS_FORK] = "fork",
	[SYS_EXEC] = "exec",
	[SYS_WAIT] = "wait",
	[SYS_KILL] = "kill",
	[SYS_GETPID] = "getpid",
	[SYS_GETPPID] = "getppid",
	[SYS_GETTID] = "gettid",
	[SYS_THREAD_CREATE] = "thread_create",
	[SYS_THREAD_EXIT] = "thread_exit",
	[SYS_WORD_WAIT] = "word_wait",
	[SYS_WORD_WAKE] = "word_wake",
	[SYS_YIELD] = "yield",
	[SYS_PIN] = "pin",
	[SYS_CLOCK] = "clock",
	[SYS_SLEEP_UNTIL] = "sleep_until",
	[SYS_INFO] = "info",
	[SYS_ERRSTR] = "errstr",
	[SYS_MMAP] = "mmap",
	[SYS_MUNMAP] = "munmap",
	[SYS_OPEN] = "open",
	[SYS_CLOSE] = "close",
	[SYS_READ] = "read",
	[SYS_WRITE] = "write",
	[SYS_SEEK] = "seek",
	[SYS_STAT] = "stat",
	[SYS_READDIR] = "readdir",
	[SYS_DUP] = "dup",
	[SYS_CLOEXEC] = "cloexec",
	[SYS_PIPE] = "pipe",
	[SYS_MKDIR] = "mkdir",
	[SYS_REMOVE] = "remove",
	[SYS_RENAME] = "rename",
	[SYS_CHDIR] = "chdir",
	[SYS_GETCWD] = "getcwd",
	[SYS_KWORK] = "kwork",
};

bool switch_events_open;
static uint64_t user_time_start;

static void update_switch_events(void)
{
	unsigned long irq_state = spin_lock(&scheduler_lock);

	switch_events_open = IS_EVENT_OPEN(EVENT_SWITCHES) || IS_EVENT_OPEN(EVENT_MIGRATIONS);
	spin_unlock(&scheduler_lock, irq_state);
}

static void restart_user_time(void)
{
	STORE_RELEASE(user_time_start, machine_read_clock());
	port_select_trap_handlers();
}

#define TAGGED_BY_SYSCALL                                                                          \
	.tag = KPROF_BY_NUMBER, .tag_names = syscall_names, .tag_name_count = SYSCALLS
#define USES_TRAP_HANDLERS .changed = port_select_trap_handlers

struct kprof_software_event kernel_events[KERNEL_EVENTS] = {
	[EVENT_FAULTS] = {"page-faults", KPROF_TIMES, .about = "Page faults of user code",
			  USES_TRAP_HANDLERS},
	[EVENT_SWITCHES] = {"context-switches", KPROF_TIMES, .about = "Context switches",
			    .changed = update_switch_events},
	[EVENT_MIGRATIONS] = {"cpu-migrations", KPROF_TIMES,
			      .about = "Migrations of a thread to another CPU",
			      .changed = update_switch_events},
	[EVENT_SYSCALLS] = {"syscalls", KPROF_TIMES, .about = "System calls, by call",
			    TAGGED_BY_SYSCALL, USES_TRAP_HANDLERS},
	[EVENT_SYSCALL_TIME] = {"syscall-time", KPROF_NANOSECONDS,
				.about = "Time in system calls, blocked or not, by call",
				TAGGED_BY_SYSCALL, USES_TRAP_HANDLERS},
	[EVENT_USER_TIME] = {"user-time", KPROF_NANOSECONDS, .about = "Time in user mode",
			     .changed = restart_user_time},
	[EVENT_LOCK_WAIT] = {"lock-wait", KPROF_NANOSECONDS, KPROF_BY_ADDRESS,
			     .about = "Time spent waiting for spin locks and mutexes, by lock"},
	[EVENT_KMALLOC] = {"kmalloc", KPROF_BYTES, .about = "Bytes requested from kmalloc()"},
};

uintptr_t kprof_port_pin(void)
{
	return irq_save();
}

void kprof_port_unpin(uintptr_t state)
{
	irq_restore(state);
}

void port_start_user_interval(void)
{
	get_current_thread()->user_entry_time = machine_read_clock();
}

void port_emit_user_time(const struct trap_frame *frame)
{
	uint64_t entry_time = get_current_thread()->user_entry_time;

	get_current_thread()->user_entry_time = 0;
	if (entry_time > LOAD_ACQUIRE(user_time_start))
		port_emit_trap_event(EVENT_USER_TIME,
				     ticks_to_ns(machine_read_clock() - entry_time), 0, frame);
}

void port_instrument_syscall(struct trap_frame *frame)
{
	unsigned long number = frame_get_syscall_number(frame);

	port_emit_trap_event(EVENT_SYSCALLS, 1, number, frame);

	uint64_t start_ticks = machine_read_clock();

	handle_syscall(frame);
	port_emit_trap_event(EVENT_SYSCALL_TIME, ticks_to_ns(machine_read_clock() - start_ticks),
			     number, frame);
}
