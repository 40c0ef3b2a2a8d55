/* The reference kernel's CPUs, threads, memory and processes. file.h declares the file layer. */
#ifndef OS_H
#define OS_H

#include <kprof/kprof.h>

#include "abi.h"
#include "arch.h"
#include "base.h"

#define NO_DEADLINE UINT64_MAX
#define NS_PER_MS 1000000UL
#define NS_PER_SECOND 1000000000UL
#define MAX_FILES 64
#define INIT_PID 1

/* cpu.c. The slow path of spin_lock(): acquires a contended `lock`. */
void spin_lock_slow(struct spinlock *lock);

static inline unsigned long spin_lock(struct spinlock *lock)
{
	unsigned long irq_state = irq_save();

	if (UNLIKELY(__atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE)))
		spin_lock_slow(lock);
	return irq_state;
}

static inline void spin_unlock(struct spinlock *lock, unsigned long irq_state)
{
	STORE_RELEASE(lock->held, 0);
	irq_restore(irq_state);
}

/* ---- page.c ---- */

extern size_t total_pages, free_pages;
void page_init(void);
void *page_alloc_uninitialized(void);
void *page_alloc(void);
void page_free(void *page);
/* Returns zeroed memory. `size` is at most 2,048 bytes. */
void *kmalloc(size_t size);
void kfree(void *object);

/* ---- pagetable.c ---- */

struct page_table {
	uintptr_t root_physical; /* the value for CR3 or TTBR0_EL1 */
	uint64_t *stack;	 /* leaf table of the top 2 MiB: the main thread's stack */
	uint64_t *top;		 /* the root of three levels, which cover USER_TOP bytes */
};

extern struct page_table no_user_pages;
bool page_table_create(struct page_table *table);
void page_table_destroy(struct page_table *table);
bool page_table_copy(struct page_table *to, const struct page_table *from);
/* Returns the page at `address`, and maps a zeroed one if absent. NULL if out of memory. */
char *page_table_populate(struct page_table *table, uintptr_t address, int protection);
/* Unmapping calls both, and between them waits until no CPU can access the pages. */
void page_table_invalidate_range(struct page_table *table, uintptr_t start, uintptr_t end);
void page_table_free_range(struct page_table *table, uintptr_t start, uintptr_t end);

/* ---- vm.c. process->lock guards the address space. ---- */

struct file;

struct mapping {
	struct mapping *next; /* sorted by address */
	uintptr_t start, end;
	uint64_t offset;
	int protection;
	uint8_t build_id[20], build_id_size;
	char path[PATH_BYTES]; /* empty if anonymous */
};

struct space {
	struct page_table pages;
	struct mapping *mappings;
};

int space_create(struct space *space);
void space_destroy(struct space *space);
int space_copy(struct space *to, const struct space *from);
/* Inserts a copy of `mapping`, which must not overlap an existing one. */
int space_add_mapping(struct space *space, const struct mapping *mapping);
/* Reads up to `size` bytes of `file` into mapped memory, ignoring its protection. */
int space_load_file(struct space *space, uintptr_t address, struct file *file, uint64_t offset,
		    size_t size);
int space_write(struct space *space, uintptr_t address, const void *bytes, size_t size);
int space_read(struct space *space, void *bytes, uintptr_t address, size_t size);

/* These access the current process through its page table, so the kernel never faults. */
int copy_in(void *to, uintptr_t from, size_t size);
int copy_out(uintptr_t to, const void *from, size_t size);
int copy_in_string(char *to, uintptr_t from, size_t size);
int user_populate(uintptr_t address, size_t size, int access);
long user_map(uintptr_t address, size_t size, int protection, int flags, struct file *file,
	      uint64_t offset);
int user_unmap(uintptr_t address, size_t size);

/* ---- thread.c ---- */

enum thread_state {
	THREAD_FREE,
	THREAD_NEW,
	THREAD_READY,
	THREAD_RUNNING,
	THREAD_BLOCKED,
	THREAD_DEAD,
};

struct thread {
	struct switch_frame *saved; /* first, for context_switch() */
	struct page_table pages;
#ifdef CONFIG_KPROF
	struct kprof_task task; /* must follow pages.top, for kprof_port_user_span() */
#endif
	uint32_t pid, tid;
	uintptr_t stack_low, stack_high;
	uintptr_t user_stack_top; /* the initial user stack pointer */
	uint64_t user_entry_time; /* updated only while the user-time event is open */
	struct process *process;  /* NULL in an idle thread */
	void (*start)(void);	  /* optional kernel entry function */

	/* Guarded by scheduler_lock. */
	enum thread_state state;
	struct thread *next, *next_ready;
	const void *channel;
	uint64_t wake_time;
	unsigned cpu, allowed_cpus;
	bool killed;

	bool error_is_new;
	int error_number;
	char error[ERROR_BYTES];
	struct fpu_state fpu;
	char buffer[PAGE_SIZE]; /* bounce buffer, so that I/O allocates no memory */
};

extern struct spinlock scheduler_lock;
extern struct thread *all_threads;
extern bool scheduling;

/* Returns the saved user-mode registers of `thread`. */
static inline struct trap_frame *get_user_frame(const struct thread *thread)
{
	return (struct trap_frame *)thread->stack_high - 1;
}

struct thread *thread_init_idle(unsigned cpu);
/* The new thread runs `start`, if not NULL, and then enters user mode with get_user_frame(). */
struct thread *thread_create(struct process *process, uint32_t tid, void (*start)(void));
void thread_start(struct thread *thread);
void thread_begin(struct thread *previous);
/* Unlocks `held` under scheduler_lock, so the thread is freed once scheduler_synchronize() returns.
 */
NORETURN void thread_exit(struct mutex *held);
void thread_set_page_table(struct page_table pages);
void thread_kill_all(const struct process *process);
bool is_tid_in_use(uint32_t id);
void thread_set_affinity(unsigned allowed_cpus);
void yield_cpu(void);
void scheduler_synchronize(void);
void scheduler_handle_interrupt(void);

/* Those that return bool return false if the calling thread has been killed. */
bool sleep_until(uint64_t ticks);
/* Sleeps until `ticks` or a wake_up(channel). An earlier wake_up() is not remembered. */
void wait_on_channel_until(const void *channel, uint64_t ticks);
bool wait_on_channel(const void *channel, struct mutex *held);
void wake_up(const void *channel);
void mutex_lock(struct mutex *mutex);
bool mutex_lock_killable(struct mutex *mutex);
void mutex_unlock(struct mutex *mutex);

/* ---- cpu.c ---- */

struct cross_call;

struct cpu {
	struct arch_cpu arch; /* first, for the entry code */
	bool online;
	bool idle, should_switch;
	struct thread *idle_thread;
	uint64_t next_tick, next_wake;
	struct cross_call *call;
	void (*posted)(void);
	void (*nmi_function)(void);
	unsigned long interrupt_count, unclaimed_nmis;
} __attribute__((aligned(64)));

extern struct cpu cpus[MAX_CPUS];
extern unsigned cpu_count;
extern bool emulated; /* true under QEMU's TCG, false under KVM */
extern uint64_t clock_hz;

/* The result is stable only while interrupts are disabled. */
ALWAYS_INLINE struct cpu *get_this_cpu(void)
{
	return &cpus[machine_get_cpu_id()];
}

void clock_init(uint64_t hz);
uint64_t ticks_to_ns(uint64_t ticks);
uint64_t ns_to_ticks(uint64_t ns);

static inline uint64_t get_deadline(uint64_t ns)
{
	return machine_read_clock() + ns_to_ticks(ns);
}

/*
 * Runs `function` on `cpu` with interrupts disabled, and waits for it. The caller must have
 * interrupts enabled. An offline CPU is skipped.
 */
void smp_call(unsigned cpu, void (*function)(void *), void *argument);
void smp_call_all(void (*function)(void *), void *argument);
/* Asynchronous calls; a new request replaces a pending one. The second runs in an NMI. */
void smp_post_call(unsigned cpu, void (*function)(void));
void smp_post_nmi(unsigned cpu, void (*function)(void));
void smp_handle_calls(void);
bool smp_handle_nmi_call(void);

/* ---- trap.c ---- */

/*
 * The entry code calls these with all interrupts masked. They are pointers so that time accounting
 * can wrap them, at no cost while it is disabled.
 */
struct trap_handlers {
	void (*handle_syscall)(struct trap_frame *frame); /* first, for the entry code */
	void (*handle_interrupt)(struct trap_frame *frame);
	/* `access` is 0 unless mapping a page could resolve the fault. */
	void (*handle_fault)(struct trap_frame *frame, int signal, uintptr_t address, int access);
};

extern struct trap_handlers trap_handlers;
void handle_syscall(struct trap_frame *frame);
void handle_interrupt(struct trap_frame *frame);
void handle_fault(struct trap_frame *frame, int signal, uintptr_t address, int access);
void handle_kernel_fault(struct trap_frame *frame, unsigned long cause, uintptr_t address);
/* The two halves of handle_interrupt(). The second may switch threads. */
void dispatch_interrupt(void);
void finish_interrupt(struct trap_frame *frame);

/* ---- syscall.c ---- */

long run_syscall(const struct trap_frame *frame);
/* Sets the error message of the current system call, and returns -number. */
int set_error(int number, const char *format, ...) CHECK_PRINTF_FORMAT(2);

/* ---- process.c ---- */

struct process {
	uint32_t pid;
	bool is_kernel;

	/* Guarded by process_list_lock. */
	struct process *next;
	uint32_t parent_pid; /* 0: orphaned */
	unsigned threads;    /* 0: the process has exited */
	unsigned users;	     /* threads that still use its memory and files */
	bool exiting;
	int status;

	/* Ctrl-C disposition. These need no lock. */
	bool in_background;  /* ignores Ctrl-C; children inherit this */
	bool catches_ctrl_c; /* Ctrl-C and kill(SIGINT) only set caught_ctrl_c */
	bool caught_ctrl_c;

	struct mutex lock; /* nests inside process_list_lock; guards the members below */
	struct space space;
	char name[PATH_BYTES], directory[PATH_BYTES];
	struct file *files[MAX_FILES];
	uint64_t close_on_exec;
	struct file *exec_barrier; /* see wait_on_exec_barrier(); not inherited */
};

extern struct mutex process_list_lock;
extern struct process *all_processes;
extern uint32_t pid_limit;

void process_spawn(const char *name, void (*start)(void), bool is_kernel);
long process_fork(void);
long process_add_thread(uintptr_t pc, uintptr_t sp, uintptr_t argument);
long process_wait(int pid, int *status, bool block);
int process_kill(uint32_t pid, int signal);
/* `status` is encoded as for waitpid(). */
NORETURN void process_exit(int status);
/* Exits the calling thread. Unless `futex_address` is 0, zeroes it and wakes its waiters. */
NORETURN void process_exit_thread(uintptr_t futex_address);

/* ---- exec.c ---- */

/* `strings` is a user address, or a kernel address if `from_kernel` is set. */
int exec_program(const char *path, uintptr_t strings, size_t size, size_t argc, bool from_kernel);
/* Sets the path and build id of `mapping` from `file`. */
void mapping_set_file(struct mapping *mapping, struct file *file);

/* ---- fw_cfg.c ---- */

unsigned fw_cfg_get_cpu_count(void);
/* Selects the fw_cfg file `name` that scripts/run passed to QEMU, and returns its size. */
size_t fw_cfg_open(const char *name);
void fw_cfg_read(void *buffer, size_t size);

/* ---- main.c, kwork.c ---- */

NORETURN void kernel_main(void);
NORETURN void secondary_main(unsigned cpu);
int run_kwork(const char *name, unsigned long amount);

/* ---- Architecture-specific functions, besides those of arch.h ---- */

void arch_cpu_init(unsigned cpu, struct thread *idle);
void arch_init(void);
void arch_start_cpu(unsigned cpu);
void arch_send_ipi(unsigned cpu);
void arch_send_nmi(unsigned cpu);
/* Programs this CPU's timer for its `next_wake`. */
void arch_timer_update(void);
size_t arch_format_cpuinfo(char *buffer, size_t size);
bool arch_page_table_init(struct page_table *table);
void arch_page_table_free(struct page_table *table);
void arch_thread_init(struct thread *thread);
void arch_switch_state(struct thread *previous, struct thread *next);
/* Switches to `next`. On resumption, returns the thread that ran just before. */
struct thread *context_switch(struct thread *previous, struct thread *next);
void uart_write_byte(char byte);
/* Returns -1 if no byte is available. */
int uart_read_byte(void);
void fw_cfg_start_dma(uintptr_t request);

/* ---- Shared by the default and the instrumented trap handlers ---- */

ALWAYS_INLINE void exit_if_killed(void)
{
	if (UNLIKELY(LOAD_ACQUIRE(get_current_thread()->killed))) {
		irq_restore(IRQ_ON);
		/*
		 * A process that is already exiting keeps its status. Otherwise Ctrl-C killed it.
		 */
		process_exit(SIGINT);
	}
}

ALWAYS_INLINE void dispatch_syscall(struct trap_frame *frame)
{
	unmask_interrupts();
	frame_set_result(frame, run_syscall(frame));
	exit_if_killed();
	mask_interrupts();
}

#include "port.h"

#endif
