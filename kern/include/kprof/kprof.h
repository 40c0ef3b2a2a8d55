/*
 * The functions that a kernel calls. port.h declares those that it provides.
 *
 * Each comment begins with the calling context that the function requires:
 *   process context  a thread or the boot path. The function may take the profiler's lock and
 *                    allocate memory
 *   atomic context   the caller cannot migrate or be preempted: an interrupt, an NMI, or code with
 *                    interrupts disabled. The function takes no lock, allocates nothing and never
 *                    waits
 *   any context      either of those
 *
 * Every pointer is to kernel memory: the caller copies from and to user space. Zero each structure
 * before filling it, so that fields added later have their defaults.
 */
#ifndef KPROF_KPROF_H
#define KPROF_KPROF_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <kprof/config.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KPROF_VERSION "1.0.0"
#define KPROF_PAGE_SIZE 4096

/* Errors are negative. */
enum kprof_status {
	KPROF_OK = 0,
	KPROF_INVALID = -1,
	KPROF_NO_MEMORY = -2,
	KPROF_BUSY = -3,
	KPROF_NOT_FOUND = -4,
	KPROF_DENIED = -5,
	KPROF_UNSUPPORTED = -6,
	KPROF_INTERRUPTED = -7,
	KPROF_AGAIN = -8, /* no data yet, and the port cannot sleep */
};

/* The cause of a failure, as one line with no newline. Every `error` argument may be NULL. */
struct kprof_error {
	char text[256];
};

/* ---- Sessions ---- */

/*
 * Process context. Call it once, before all other functions except those of the trace log. It
 * allocates nothing.
 */
int kprof_init(struct kprof_error *error);

/* Process context. Equivalent to the kpctl commands of the same names. */
int kprof_start(struct kprof_error *error);
void kprof_stop(void);
void kprof_flush(void);
void kprof_clear(void); /* does nothing while an open kpctl file owns the session */

/*
 * Process context. Moves full blocks from the rings to the queue, and refills the free list. It is
 * required only to record more than CONFIG_KPROF_RESERVE_KB with a heap; a call every 50 ms is then
 * enough at 10 kHz. Without CONFIG_KPROF_THREADS it returns if the lock is contended, so a kernel
 * with static memory may call it from its tick.
 */
void kprof_poll(void);

struct kprof_stats {
	uint64_t taken, kept, lost;
	uint64_t memory; /* bytes allocated for samples and sideband records */
	bool running;
};

/* Process context. Gets the totals of kpstat. It polls first, which is slow during a session. */
void kprof_get_stats(struct kprof_stats *stats);
/* Process context, with CONFIG_KPROF_COMMANDS. Returns kprof_stats.running without polling. */
bool kprof_is_running(void);
/* Process context, with CONFIG_KPROF_COMMANDS. Returns the number of sessions started since boot.
 */
uint32_t kprof_get_session_count(void);

/*
 * Process context, with the tick running on every CPU and no session. Validates the port for about
 * 20 ticks, prints a line for each failed check with kprof_port_write(), and returns their count.
 */
int kprof_port_check(void);

/* ---- Samples ---- */

enum kprof_context_flag {
	KPROF_USER = 1,	   /* user mode; the stack's bounds are used only with KPROF_BOUNDED */
	KPROF_AT_CALL = 2, /* pc is a return address, and fp the frame that it returns to */
	KPROF_BOUNDED = 4, /* stack_high is the top of this user stack */
	KPROF_SPARSE = 8,  /* set by kprof, for kprof_port_outer_context() */
};

struct kprof_task;

/* The interrupted code. Only pc is required; each other field improves the callchain. */
struct kprof_context {
	uintptr_t pc, fp;
	uintptr_t sp, lr; /* 0 if unknown; a frameless leaf and a sparse stack need them */
	/* The stack that fp and sp point into, all readable. If both are 0, only pc is recorded. */
	uintptr_t stack_low, stack_high;
	uint32_t pid, tid; /* 0 and 0: idle, or a kernel without tasks */
	uint32_t flags;
	struct kprof_task *task; /* with CONFIG_KPROF_TASKS */
};

/* Atomic context. Call it on every tick of every CPU. It samples if that CPU's timer is enabled. */
void kprof_tick(struct kprof_context *context);

/*
 * Atomic context. As kprof_tick(), for a kernel with its own unwinder. `addresses[0]` is the leaf.
 */
void kprof_tick_stack(const struct kprof_context *context, const uintptr_t *addresses,
		      size_t count);

/*
 * Any context. Sets pc and fp to those of the caller of the function whose frame is `frame`, as
 * returned by __builtin_frame_address(0), and sets KPROF_AT_CALL.
 */
void kprof_context_from_frame(struct kprof_context *context, const void *frame);

/*
 * Any context. Returns the frame pointer saved in `frame`. In the first C function of a trap whose
 * entry code preserves that register, it is the interrupted code's frame pointer.
 */
uintptr_t kprof_saved_fp(const void *frame);

/* Reads pc, sp, fp and lr at one instruction, so that the CFI row for pc applies to them. */
#if defined(__x86_64__)
#define KPROF_READ_REGISTERS "lea 0(%%rip), %0\n\tmov %%rsp, %1\n\tmov %%rbp, %2\n\txor %3, %3"
#elif defined(__i386__)
#define KPROF_READ_REGISTERS                                                                       \
	"call 1f\n1:\tpop %0\n\tinc %0\n\tmov %%esp, %1\n\tmov %%ebp, %2\n\txor %3, %3"
#elif defined(__aarch64__)
#define KPROF_READ_REGISTERS "adr %0, .\n\tmov %1, sp\n\tmov %2, x29\n\tmov %3, x30"
#elif defined(__riscv)
#define KPROF_READ_REGISTERS "auipc %0, 0\n\tmv %1, sp\n\tmv %2, s0\n\tmv %3, ra"
#elif defined(__arm__) && defined(__thumb__)
#define KPROF_READ_REGISTERS "mov %2, r7\n\tmov %0, pc\n\tmov %1, sp\n\tmov %3, lr"
#elif defined(__arm__)
#define KPROF_READ_REGISTERS "mov %2, r11\n\tmov %0, pc\n\tmov %1, sp\n\tmov %3, lr"
#endif

/*
 * Any context. Sets pc, sp, fp and lr to their values at the call site. They are valid until the
 * calling function returns or makes a tail call.
 */
static inline __attribute__((always_inline)) void kprof_context_here(struct kprof_context *context)
{
#ifdef KPROF_READ_REGISTERS
	__asm__ __volatile__(KPROF_READ_REGISTERS
			     : "=&r"(context->pc), "=&r"(context->sp), "=&r"(context->fp),
			       "=&r"(context->lr));
#else
	kprof_context_from_frame(context, __builtin_frame_address(0));
#endif
}

/* ---- Console output ---- */

/*
 * Process context. Prints up to `lines` lines of a snapshot with kprof_port_write(). Returns 1
 * while more remain, 0 at the end, or an error. The next call continues, or begins a new snapshot.
 */
int kprof_dump_console(size_t lines, struct kprof_error *error);

/* ---- CONFIG_KPROF_CHECK ---- */

/*
 * Process context, in an ordinary thread, with interrupts enabled and no session. Runs
 * kprof_port_check(), and then profiles a workload with a known callchain with each source that the
 * port has, for about 100 ticks and at most a few seconds more. Pass the dump to `kprof2perf
 * --check`. `yield` lets another thread run, as a short sleep does; it may be NULL. Returns 0, even
 * if checks failed, or an error.
 */
int kprof_check_run(void (*yield)(void), struct kprof_error *error);

/* ---- CONFIG_KPROF_PANIC ---- */

/*
 * Any context, once the other CPUs are halted. Prints the whole dump, including partly filled
 * blocks, without locking or allocating.
 */
void kprof_dump_panic(void);

/* ---- CONFIG_KPROF_STREAM ---- */

/*
 * Process context. Consumes up to `size` bytes of the dump, as kppipe does, without an open file.
 * Returns the byte count, 0 at the end of a stopped session, KPROF_AGAIN if a running session has
 * no data, or an error.
 */
long kprof_read(void *buffer, size_t size, struct kprof_error *error);

/*
 * ---- CONFIG_KPROF_NAMES ----
 * These emit sideband records, in any context. They never wait, and do nothing between sessions. A
 * name is truncated to its last KPROF_NAME_MAX bytes.
 */

#define KPROF_NAME_MAX 160
#define KPROF_BUILD_ID_MAX 20
#define KPROF_MODULE 0xffffffffu /* the pid of a kernel module's mapping */

struct kprof_mapping {
	uint32_t pid;
	uintptr_t start, size;
	uint64_t offset;  /* of `start` in the file */
	const char *path; /* NULL: unmapped, or anonymous */
	const uint8_t *build_id;
	size_t build_id_size;
};

/* A process was created or called exec. It has no mappings until kprof_announce_mapping(). */
void kprof_announce_process(uint32_t pid, const char *name);
/* As kprof_announce_process(), for a kernel that knows `parent_pid`. */
void kprof_announce_child(uint32_t pid, uint32_t parent_pid, const char *name);
void kprof_announce_kernel_thread(uint32_t pid, const char *name);
/* Optional: a thread has its process's name by default. Call it again to rename the thread. */
void kprof_announce_thread(uint32_t pid, uint32_t tid, const char *name);
/* Only executable mappings matter. */
void kprof_announce_mapping(const struct kprof_mapping *mapping);
/* If `tid` equals `pid`, the whole process has exited. */
void kprof_announce_exit(uint32_t pid, uint32_t tid);

/* Returns true if the sideband log grows faster than polls drain it. Poll early if possible. */
bool kprof_wants_poll(void);

/* ---- CONFIG_KPROF_COMMANDS ---- */

#define KPROF_WRITE_MAX 4096 /* bytes in one write */
#define KPROF_LINE_MAX 256   /* bytes in one command */

/*
 * Process context. Runs kpctl commands separated by newlines or `;`. If one is invalid, none runs.
 */
int kprof_command(const char *text, size_t length, struct kprof_error *error);

/*
 * Process context. These copy the text of kpctl or kpstat from `offset`, and return the byte count.
 */
size_t kprof_read_settings(char *buffer, size_t size, size_t offset);
size_t kprof_read_stats(char *buffer, size_t size, size_t offset);

/* ---- CONFIG_KPROF_BOOT ---- */

/* Process context. Switches from static memory to kprof_port_page_alloc(), which must now work. */
void kprof_heap_ready(void);

/* ---- CONFIG_KPROF_HOTPLUG ---- */

/*
 * Process context, on any CPU, after kprof_init(). `cpu` has started, or is about to stop. In both
 * cases it must still handle the port's calls. An offline CPU has no timer and no counters, and the
 * port check expects no ticks from it. See also `cpus_come_late` in port.h.
 */
int kprof_cpu_set_online(unsigned cpu, bool online, struct kprof_error *error);

/* ---- CONFIG_KPROF_TIMER ---- */

/*
 * Atomic context. Call it instead of kprof_tick() when this CPU's sampling timer fires. Returns the
 * next deadline as a kprof_port_clock() time, or 0 for none. Before the deadline it takes no sample
 * and returns the same deadline. The first call after kprof_port_timer() only sets the deadline. If
 * all CPUs share one timer, one CPU calls this and the others call kprof_tick().
 */
uint64_t kprof_timer_interrupt(struct kprof_context *context);

/* ---- CONFIG_KPROF_NMI ---- */

/* Atomic context. Handles all of the profiler's NMI sources. Returns false for any other NMI. */
bool kprof_nmi(struct kprof_context *context);

/* ---- CONFIG_KPROF_TASKS ---- */

/* Private: a thread's current off-CPU interval, and the on-CPU interval before it. */
struct kprof_waits {
	uint32_t session, last_cpu;
	uint32_t waker_pid, waker_tid;
	bool is_ready, has_waker;
	uint64_t on_since, ready_since, ran_ns;
	uint64_t short_since, short_ns, short_ready_ns;
	struct kprof_context context;
};

/* Embed one in each thread. Its fields are private to the profiler. */
struct kprof_task {
	uint32_t pid, tid;
	uint32_t selection;
	uint64_t off_since;
	uint32_t counters, counters_stamp;
	uint32_t watches, watches_stamp;
	bool exiting;
	struct kprof_waits waits;
};

/* Any context, before the thread first runs. `parent` is the thread that created it, or NULL. */
void kprof_task_init(struct kprof_task *task, const struct kprof_task *parent, uint32_t pid,
		     uint32_t tid);
/*
 * Atomic context, after kprof_task_init(). Optional, for a kernel that calls
 * kprof_task_switching(). `context` is the new thread's entry point and stack bounds. Without it,
 * the thread's first off-CPU interval has no callchain.
 */
void kprof_task_starts_at(struct kprof_task *task, const struct kprof_context *context);
/*
 * Any context, before a thread's last switch. Optional: that switch then records the sum of the
 * thread's off-CPU intervals shorter than `minwait`, which is otherwise lost.
 */
void kprof_task_exit(struct kprof_task *task);

extern uint32_t kprof_switch_watchers;
void kprof_task_switched_slow(struct kprof_task *previous, struct kprof_task *next);
void kprof_task_switching_slow(struct kprof_task *previous, const struct kprof_context *context,
			       struct kprof_task *next);
void kprof_task_ready_slow(struct kprof_task *task, const struct kprof_task *waker);

/* Any context. While it returns false the three hooks below do nothing, and can be skipped. */
static inline __attribute__((always_inline)) bool kprof_watches_switches(void)
{
	return __builtin_expect(__atomic_load_n(&kprof_switch_watchers, __ATOMIC_RELAXED) != 0, 0);
}

/*
 * Atomic context. Call it after each context switch, on the new thread's stack, before `previous`
 * can run again or be freed. Include idle threads, with pid 0.
 */
static inline __attribute__((always_inline)) void kprof_task_switched(struct kprof_task *previous,
								      struct kprof_task *next)
{
	if (kprof_watches_switches())
		kprof_task_switched_slow(previous, next);
}

/*
 * Atomic context. Replaces kprof_task_switched() in a kernel that switches on another stack, or
 * starts a thread without returning through the switch. Call it on any stack before `next` runs.
 * `context` is where `previous` will resume, with its stack bounds; it is copied, and may be NULL.
 */
static inline __attribute__((always_inline)) void
kprof_task_switching(struct kprof_task *previous, const struct kprof_context *context,
		     struct kprof_task *next)
{
	if (kprof_watches_switches())
		kprof_task_switching_slow(previous, context, next);
}

/*
 * Atomic context, while `task` cannot be switched to. Optional: it splits an off-CPU interval into
 * blocked time and run queue time. Call it when a task is woken, preempted or first made runnable.
 * `waker` is the task that woke it, or NULL.
 */
static inline __attribute__((always_inline)) void kprof_task_ready(struct kprof_task *task,
								   const struct kprof_task *waker)
{
	if (kprof_watches_switches())
		kprof_task_ready_slow(task, waker);
}

/* ---- CONFIG_KPROF_EVENTS ---- */

#define KPROF_SOFTWARE_EVENTS_MAX 256
#define KPROF_SOFTWARE_NAME_MAX 48 /* bytes in an event name; longer tag names are truncated */
#define KPROF_TAG_NAMES_MAX 1024
#define KPROF_WATCH_FREQUENCY_MAX 100000

enum kprof_unit {
	KPROF_TIMES = 1,
	KPROF_BYTES,
	KPROF_NANOSECONDS,
};

/* The type of an event's tag, which identifies the lock, cache or call of an occurrence. */
enum kprof_tagging {
	KPROF_UNTAGGED,
	KPROF_BY_ADDRESS, /* the converter resolves it to a kernel data symbol */
	KPROF_BY_NUMBER,
};

/* A software event, such as {.name = "kmalloc", .unit = KPROF_BYTES}. It must never be freed. */
struct kprof_software_event {
	const char *name; /* letters, digits and -_. */
	enum kprof_unit unit;

	/* The rest is optional. */
	enum kprof_tagging tag;
	const char *about; /* one line, for `prof list` */
	/* Called in process context, under the lock, when kprof_is_watched() changes. */
	void (*changed)(void);
	const char *const *tag_names; /* by number; any may be NULL */
	uint32_t tag_name_count;

	/* Private to the profiler; initialize them to 0. */
	uint32_t watches;
	struct kprof_software_event *next;
};

/* Process context. Declares all `count` events, or none on an error. It may be called again. */
int kprof_declare_events(struct kprof_software_event *events, size_t count,
			 struct kprof_error *error);

void kprof_report_slow(struct kprof_software_event *event, uint64_t weight, uintptr_t tag,
		       const struct kprof_context *context);

/* Any context. Returns true if `event` has an open counter. Test it before computing a weight. */
static inline __attribute__((always_inline)) bool
kprof_is_watched(const struct kprof_software_event *event)
{
	return __builtin_expect(__atomic_load_n(&event->watches, __ATOMIC_RELAXED) != 0, 0);
}

/*
 * Any context, including the kernel's locks and allocator. Emits one occurrence of `event`, with
 * `weight` in the event's unit, in the code that `context` describes, such as a trap frame.
 */
static inline __attribute__((always_inline)) void
kprof_report_at(struct kprof_software_event *event, uint64_t weight, uintptr_t tag,
		const struct kprof_context *context)
{
	if (kprof_is_watched(event)) {
		kprof_report_slow(event, weight, tag, context);
		__asm__ __volatile__(""); /* a tail call would remove the caller's frame */
	}
}

/* As kprof_report_at(), with the caller's context. */
static inline __attribute__((always_inline)) void kprof_report(struct kprof_software_event *event,
							       uint64_t weight, uintptr_t tag)
{
#if defined(__cplusplus) && __cplusplus >= 201103L
	kprof_report_at(event, weight, tag, nullptr);
#else
	kprof_report_at(event, weight, tag, NULL);
#endif
}

/* If `period` and `frequency` are both 0, the counter does not sample. */
struct kprof_watch_options {
	uint32_t period;    /* units per sample */
	uint32_t frequency; /* samples per second on each CPU */
	uint32_t pid; /* 0: all. With CONFIG_KPROF_TASKS, the process's later children count too */
	bool no_kernel, no_user;
};

/*
 * Process context. Starts counting the event `name`, and samples it whenever a session runs.
 * `options` may be NULL. Returns a handle for the other two functions, or an error.
 */
int kprof_watch_open(const char *name, const struct kprof_watch_options *options,
		     struct kprof_error *error);
uint64_t kprof_watch_read(int watch);
void kprof_watch_close(int watch);

/* ---- CONFIG_KPROF_FILES ---- */

enum kprof_access {
	KPROF_READ = 1,
	KPROF_WRITE = 2,
	KPROF_PRIVILEGED = 4, /* the owner's permission bits in `mode` apply to the caller */
};

struct kprof_file_info {
	const char *name;
	unsigned mode; /* Unix permission bits */
};

struct kprof_file;

/* In C++ this function hides the structure's constructor, which is harmless. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
/* Any context. Returns entry `index` of /prof, from 0, or NULL after the last. */
const struct kprof_file_info *kprof_file_info(unsigned index);
#pragma GCC diagnostic pop

/*
 * Process context. Each open file has its own position, and allows one call at a time. A write
 * contains complete commands, and is applied entirely or not at all; a `size` above KPROF_WRITE_MAX
 * is rejected before `buffer` is read. Only a read of kppipe blocks.
 */
int kprof_file_open(struct kprof_file **file, const char *name, unsigned access,
		    struct kprof_error *error);
long kprof_file_read(struct kprof_file *file, void *buffer, size_t size, struct kprof_error *error);
long kprof_file_write(struct kprof_file *file, const void *buffer, size_t size,
		      struct kprof_error *error);
void kprof_file_close(struct kprof_file *file);

/*
 * ---- CONFIG_KPROF_TRACE ----
 * Any context, also before kprof_init(), when lines have time 0, CPU 0 and no backtrace. Formats
 * are printf's, without floating point. A line is truncated to KPROF_TRACE_LINE_MAX bytes.
 */

#define KPROF_TRACE_LINE_MAX 200
#define KPROF_PRINTF(format_index, first_argument)                                                 \
	__attribute__((__format__(__printf__, format_index, first_argument)))

/* Appends `text` unformatted. The kernel's printk calls it with each message. */
void kprof_trace_text(const char *text, size_t length);
/*
 * As kprof_trace_text(), for a printf that writes a line in fragments. They are buffered in *pieces
 * until a newline. *pieces is initially zeroed, and allows one caller at a time.
 */
struct kprof_trace_pieces {
	uint16_t length;
	char text[KPROF_TRACE_LINE_MAX + 8];
};
void kprof_trace_piece(struct kprof_trace_pieces *pieces, const char *text, size_t length);

void kprof_trace_vprintk(bool backtrace, const char *format, va_list arguments) KPROF_PRINTF(2, 0);
void kprof_trace_printk(bool backtrace, const char *format, ...) KPROF_PRINTF(2, 3);

/* These print only while kprintx is on: the first to the log, the second also to the console. */
void kprof_trace_printx(bool backtrace, const char *format, ...) KPROF_PRINTF(2, 3);
void kprof_printx(const char *format, ...) KPROF_PRINTF(1, 2);
void kprof_set_printx(bool on);
bool kprof_printx_is_on(void);

void kprof_trace_clear(void);

/* Copies complete or partial lines, oldest first. Zero *cursor to begin. Returns 0 at the end. */
struct kprof_trace_cursor {
	uint32_t state[4];
	uint16_t length, taken;
	char line[KPROF_TRACE_LINE_MAX + 160];
};
size_t kprof_trace_read(struct kprof_trace_cursor *cursor, char *buffer, size_t size);

/* ---- CONFIG_KPROF_MPSTAT ---- */

enum kprof_cpu_state {
	KPROF_CPU_IRQ,
	KPROF_CPU_KERNEL,
	KPROF_CPU_USER,
	KPROF_CPU_IDLE,
	KPROF_CPU_STATES,
};

/*
 * With interrupts disabled, and not from an NMI. Sets this CPU's state to `state`. Returns the
 * previous state, to restore at the end of an interrupt. See kprof_port_mpstat().
 */
enum kprof_cpu_state kprof_cpu_enter(enum kprof_cpu_state state);

#if __SIZEOF_POINTER__ == 8
/*
 * A fast path for system calls: one addition at entry and at exit replaces two calls of
 * kprof_cpu_enter(). `sum` is twice the ticks of user mode, and is odd while the CPU is in user
 * mode.
 */
struct kprof_user_time {
	uint64_t sum;
};

/* After kprof_init(); cache the result per CPU. NULL if `cpu` is invalid or the clock wraps. */
struct kprof_user_time *kprof_user_time_of(unsigned cpu);

/* As kprof_cpu_enter(KPROF_CPU_USER), from the kernel state. `now` is kprof_port_clock(). */
static inline __attribute__((always_inline)) void kprof_user_begins(struct kprof_user_time *time,
								    uint64_t now)
{
	uint64_t sum = time->sum;

	if (__builtin_expect(!(sum & 1), 1))
		__atomic_store_n(&time->sum, sum - 2 * now + 1, __ATOMIC_RELAXED);
}

/* As kprof_cpu_enter(KPROF_CPU_KERNEL), from user mode. */
static inline __attribute__((always_inline)) void kprof_user_ends(struct kprof_user_time *time,
								  uint64_t now)
{
	uint64_t sum = time->sum;

	if (__builtin_expect((sum & 1) != 0, 1))
		__atomic_store_n(&time->sum, sum + 2 * now - 1, __ATOMIC_RELAXED);
}
#endif

#ifdef __cplusplus
}
#endif

#endif
