/*
 * The thread table: see kprof_threads.h. Only kprof_thread_describe() reads it without the lock, so
 * the members that it reads are stored atomically.
 */
#include "kprof_threads.h"

#define UNLISTED_ID 1
#define MAX_ID 0x7fffffff /* perf prints larger ones as negative */
#define BUCKETS (KPROF_THREADS_MAX > 64 ? 64 : KPROF_THREADS_MAX > 16 ? 16 : 2)

#define LOAD_ACQUIRE(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE_RELEASE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)

struct thread_record {
	const void *handle; /* NULL once the thread is removed */
	const char *name;
	struct thread_record *next;	 /* in its hash bucket, or in the free list */
	uintptr_t stack_low, stack_high; /* stack_high is 0 while the record is free */
	uint32_t id;
	bool running;
#ifdef CONFIG_KPROF_TASKS
	uint8_t flags;
	uintptr_t pc, fp, sp, lr; /* the saved registers while off CPU; all 0 if unknown */
	struct kprof_task task;
#endif
};

static struct {
	struct thread_record records[KPROF_THREADS_MAX];
	size_t used; /* records at or above this index were never used */
	struct thread_record *buckets[BUCKETS], *free;
	uint32_t last_id;
	struct thread_record *running_record[CONFIG_KPROF_MAX_CPUS];
	/* Each CPU's shared record for threads that have none. Its task records no off-CPU time. */
	struct thread_record unlisted[CONFIG_KPROF_MAX_CPUS];
} threads;

/* ---- The table ---- */

/* Returns the link to the record of `handle`, or the NULL link at the end of its bucket. */
static struct thread_record **find_record_link(const void *handle)
{
	uint32_t hash = (uint32_t)(uintptr_t)handle * 0x9e3779b1u >> 26;
	struct thread_record **link = &threads.buckets[hash & (BUCKETS - 1)];

	while (*link && (*link)->handle != handle)
		link = &(*link)->next;
	return link;
}

static struct thread_record *allocate_record(void)
{
	struct thread_record *record = threads.free;

	if (record) {
		threads.free = record->next;
	} else if (threads.used < KPROF_THREADS_MAX) {
		record = &threads.records[threads.used];
		STORE_RELEASE(threads.used, threads.used + 1);
	}
	return record;
}

static void free_record(struct thread_record *record)
{
	STORE_RELEASE(record->stack_high, 0);
#ifdef CONFIG_KPROF_NAMES
	if (record->id)
		kprof_announce_exit(record->id, record->id);
#endif
	record->next = threads.free;
	threads.free = record;
}

/* An out-of-range CPU number maps to 0, so that it cannot index outside the arrays. */
static unsigned get_cpu_index(void)
{
	unsigned cpu = CONFIG_KPROF_MAX_CPUS > 1 ? kprof_port_cpu() : 0;

	return cpu < CONFIG_KPROF_MAX_CPUS ? cpu : 0;
}

static struct thread_record *get_running_record(unsigned cpu)
{
	struct thread_record *record = LOAD_ACQUIRE(threads.running_record[cpu]);

	return record ? record : &threads.unlisted[cpu];
}

static bool is_thread_listed(const struct thread_record *record)
{
	return (uintptr_t)record - (uintptr_t)threads.records < sizeof threads.records;
}

/* Makes `record`, which may be NULL, the current thread of `cpu`. */
static void set_running_record(unsigned cpu, struct thread_record *record)
{
	struct thread_record *previous = threads.running_record[cpu];

	STORE_RELEASE(threads.running_record[cpu], record);
	if (previous) {
		previous->running = false;
		if (!previous->handle)
			free_record(previous);
	}
	if (record)
		record->running = true;
}

static void emit_name_record(const struct thread_record *record)
{
#ifdef CONFIG_KPROF_NAMES
	if (record->id)
		kprof_announce_kernel_thread(record->id, record->name ? record->name : "thread");
#endif
	(void)record;
}

/* ---- Thread creation and removal ---- */

void kprof_thread_add(const void *handle, const char *name, uintptr_t stack_low,
		      uintptr_t stack_high, unsigned flags)
{
	kprof_thread_remove(handle);

	struct thread_record *record = allocate_record();

	if (record) {
		uint32_t id = 0;

		if (!(flags & KPROF_THREAD_IDLE)) {
			bool wraps = !threads.last_id || threads.last_id == MAX_ID;

			id = threads.last_id = (wraps ? UNLISTED_ID : threads.last_id) + 1;
		}
		record->handle = handle;
		record->name = name;
		record->next = NULL;
		*find_record_link(handle) = record;
#ifdef CONFIG_KPROF_TASKS
		record->pc = record->fp = record->sp = record->lr = record->flags = 0;
		kprof_task_init(&record->task, &get_running_record(get_cpu_index())->task, id, id);
#endif
		STORE_RELEASE(record->id, id);
		STORE_RELEASE(record->stack_low, stack_low);
		STORE_RELEASE(record->stack_high, stack_high);
		emit_name_record(record);
	}
	if (flags & KPROF_THREAD_RUNNING)
		set_running_record(get_cpu_index(), record);
}

void kprof_thread_rename(const void *handle, const char *name)
{
	struct thread_record *record = *find_record_link(handle);

	if (!record)
		return;
	record->name = name;
#ifdef CONFIG_KPROF_NAMES
	if (record->id && name)
		kprof_announce_thread(record->id, record->id, name);
#endif
}

void kprof_thread_remove(const void *handle)
{
	struct thread_record **link = find_record_link(handle), *record = *link;

	if (!record)
		return;
	*link = record->next;
	record->handle = NULL;
#ifdef CONFIG_KPROF_TASKS
	kprof_task_exit(&record->task);
#endif
	if (!record->running)
		free_record(record);
}

/* ---- Contexts ---- */

static void set_context_thread(struct kprof_context *context, struct thread_record *record)
{
	context->pid = context->tid =
		is_thread_listed(record) ? LOAD_ACQUIRE(record->id) : UNLISTED_ID;
#ifdef CONFIG_KPROF_TASKS
	context->task = &record->task;
#endif
}

/* Another CPU may be reusing the record, so stack_high is read before and after stack_low. */
static bool match_thread_stack(struct kprof_context *context, struct thread_record *record)
{
	uintptr_t high = LOAD_ACQUIRE(record->stack_high), low = LOAD_ACQUIRE(record->stack_low);

	if (context->sp < low || context->sp > high || !high ||
	    high != LOAD_ACQUIRE(record->stack_high))
		return false;
	context->stack_low = low;
	context->stack_high = high;
	set_context_thread(context, record);
	return true;
}

void kprof_thread_describe(struct kprof_context *context)
{
	struct thread_record *running_record = get_running_record(get_cpu_index());

	if (match_thread_stack(context, running_record))
		return;
	for (size_t i = LOAD_ACQUIRE(threads.used); i--;)
		if (match_thread_stack(context, &threads.records[i]))
			return;
	context->stack_low = context->stack_high = 0;
	set_context_thread(context, running_record);
}

#if defined(CONFIG_KPROF_TASKS) || defined(CONFIG_KPROF_TRACE) || defined(CONFIG_KPROF_EVENTS)
void kprof_port_this_context(struct kprof_context *context)
{
	char on_this_stack;

	context->sp = (uintptr_t)&on_this_stack;
	kprof_thread_describe(context);
	context->sp = 0;
}
#endif

#ifdef CONFIG_KPROF_PROCESSES
void kprof_port_announce_all(void)
{
	kprof_announce_kernel_thread(0, "idle");
	kprof_announce_kernel_thread(UNLISTED_ID, "unlisted");
	for (size_t i = 0; i < LOAD_ACQUIRE(threads.used); i++) {
		uintptr_t state = kprof_threads_lock();

		if (threads.records[i].handle)
			emit_name_record(&threads.records[i]);
		kprof_threads_unlock(state);
	}
}
#endif

/* ---- Context switches and off-CPU intervals ---- */

#ifdef CONFIG_KPROF_TASKS

static void fill_offcpu_context(struct kprof_context *context, struct thread_record *record)
{
	context->pc = record->pc;
	context->fp = record->fp;
	context->sp = record->sp;
	context->lr = record->lr;
	context->flags = record->flags;
	context->stack_low = record->stack_low;
	context->stack_high = record->stack_high;
	set_context_thread(context, record);
}

static void save_registers(struct thread_record *record, const struct kprof_context *registers)
{
	record->pc = registers->pc;
	record->fp = registers->fp;
	record->sp = registers->sp;
	record->lr = registers->lr;
	record->flags = (uint8_t)registers->flags;
}

void kprof_thread_starts_at(const void *handle, const struct kprof_context *start)
{
	struct thread_record *record = *find_record_link(handle);
	struct kprof_context offcpu_context;

	if (!record)
		return;
	save_registers(record, start);
	fill_offcpu_context(&offcpu_context, record);
	kprof_task_starts_at(&record->task, &offcpu_context);
}

static void notify_switch(struct thread_record *previous, const struct kprof_context *leaving,
			  struct thread_record *next)
{
	static const struct kprof_context empty_context;
	struct kprof_context offcpu_context;

	save_registers(previous, leaving ? leaving : &empty_context);
	if (kprof_watches_switches()) {
		fill_offcpu_context(&offcpu_context, previous);
		kprof_task_switching(&previous->task, &offcpu_context, &next->task);
	}
}

void kprof_thread_ready(const void *handle, const void *waker)
{
	if (!kprof_watches_switches())
		return;

	struct thread_record *record = *find_record_link(handle),
			     *waker_record = *find_record_link(waker);

	if (record)
		kprof_task_ready(&record->task, waker_record ? &waker_record->task : NULL);
}

void kprof_port_each_task(kprof_task_visitor *visit, void *argument)
{
	for (size_t i = 0; i < LOAD_ACQUIRE(threads.used); i++) {
		struct thread_record *record = &threads.records[i];
		uintptr_t state = kprof_threads_lock();
		struct kprof_context offcpu_context;

		fill_offcpu_context(&offcpu_context, record);
		if (record->handle)
			visit(&record->task, 0, record->running ? NULL : &offcpu_context, argument);
		kprof_threads_unlock(state);
	}
}

#else

#define notify_switch(previous, leaving, next) ((void)(leaving))

void kprof_thread_ready(const void *handle, const void *waker)
{
	(void)handle;
	(void)waker;
}

#endif

void kprof_thread_switch(const struct kprof_context *leaving, const void *next)
{
	unsigned cpu = get_cpu_index();
	struct thread_record *record = *find_record_link(next);

	if (record == threads.running_record[cpu])
		return;
	notify_switch(get_running_record(cpu), leaving, record ? record : &threads.unlisted[cpu]);
	set_running_record(cpu, record);
}
