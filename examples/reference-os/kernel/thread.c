/*
 * Threads, the scheduler and mutexes. scheduler_lock guards them all, and is held across a context
 * switch. Scheduling is round-robin from one run queue. Kernel code is preemptible whenever
 * interrupts are enabled.
 */
#include "os.h"

#define TICK_NS (4 * NS_PER_MS)

enum {
	UNLOCKED,
	LOCKED,
	CONTENDED
};

/* The first MAX_CPUS entries belong to the idle threads, on whose stacks the CPUs boot. */
char thread_stacks[MAX_THREADS][STACK_SIZE] __attribute__((aligned(PAGE_SIZE)));
static struct thread threads[MAX_THREADS];

struct spinlock scheduler_lock;
struct thread *all_threads;
bool scheduling;
static struct thread *run_queue;

static void init_thread(struct thread *thread, enum thread_state state)
{
	memset(thread, 0, offsetof(struct thread, buffer));
	thread->state = state;
	thread->stack_low = (uintptr_t)thread_stacks[thread - threads];
	thread->stack_high = thread->stack_low + STACK_SIZE;
	thread->pages = no_user_pages;
	thread->allowed_cpus = ~0U;
}

static void register_thread(struct thread *thread)
{
	thread->next = all_threads;
	all_threads = thread;
}

/* The boot CPU calls this for every CPU, before anything else. */
struct thread *thread_init_idle(unsigned cpu)
{
	struct thread *thread = &threads[cpu];

	init_thread(thread, THREAD_RUNNING);
	thread->cpu = cpu;
	register_thread(thread);
	cpus[cpu].idle_thread = thread;
	return thread;
}

struct thread *thread_create(struct process *process, uint32_t tid, void (*start)(void))
{
	unsigned long irq_state = spin_lock(&scheduler_lock);
	struct thread *thread = &threads[MAX_CPUS];

	while (thread < threads + MAX_THREADS && thread->state != THREAD_FREE)
		thread++;
	if (thread == threads + MAX_THREADS) {
		spin_unlock(&scheduler_lock, irq_state);
		return NULL;
	}
	init_thread(thread, THREAD_NEW);
	thread->pid = process->pid;
	thread->tid = tid;
	spin_unlock(&scheduler_lock, irq_state);

	thread->process = process;
	thread->start = start;
	thread->allowed_cpus = get_current_thread()->allowed_cpus;
	if (process->space.pages.top)
		thread->pages = process->space.pages;
	memset(get_user_frame(thread), 0, sizeof(struct trap_frame));
	arch_thread_init(thread);
	return thread;
}

static bool is_cpu_allowed(const struct thread *thread, unsigned cpu)
{
	return thread->allowed_cpus >> cpu & 1;
}

/* Appends `thread` to the run queue. Returns false if no idle CPU can run it. */
static bool enqueue_thread(struct thread *thread)
{
	struct thread **link = &run_queue;

	while (*link)
		link = &(*link)->next_ready;
	*link = thread;
	thread->next_ready = NULL;
	thread->state = THREAD_READY;

	for (unsigned i = 0; i < cpu_count; i++) {
		unsigned cpu = (thread->cpu + i) % cpu_count;

		if (cpus[cpu].idle && is_cpu_allowed(thread, cpu)) {
			cpus[cpu].idle = false;
			cpus[cpu].should_switch = true;
			/*
			 * This CPU can be idle only inside an interrupt, which reschedules on exit.
			 */
			if (cpu != machine_get_cpu_id())
				arch_send_ipi(cpu);
			return true;
		}
	}
	return false;
}

/* enqueue_thread() for a thread that was not running. `waker` is NULL for a timeout. */
static bool wake_thread(struct thread *thread, struct thread *waker)
{
	CALL_PROFILER(
		kprof_task_ready(GET_KPROF_TASK(thread), waker ? GET_KPROF_TASK(waker) : NULL));
	return enqueue_thread(thread);
}

static struct thread *dequeue_thread(unsigned cpu)
{
	struct thread **link = &run_queue, *thread;

	while (*link && !is_cpu_allowed(*link, cpu))
		link = &(*link)->next_ready;
	thread = *link;
	if (thread)
		*link = thread->next_ready;
	return thread;
}

void thread_start(struct thread *thread)
{
	unsigned long irq_state = spin_lock(&scheduler_lock);

	thread->killed = LOAD_ACQUIRE(thread->process->exiting) || get_current_thread()->killed;
	register_thread(thread);
	wake_thread(thread, get_current_thread());
	spin_unlock(&scheduler_lock, irq_state);
}

static void free_thread(struct thread *thread)
{
	struct thread **link = &all_threads;

	while (*link != thread)
		link = &(*link)->next;
	*link = thread->next;
	/* From here on, no sample can have its tid. */
	if (thread->tid != thread->pid)
		CALL_PROFILER(kprof_announce_exit(thread->pid, thread->tid));
	thread->state = THREAD_FREE;
}

ALWAYS_INLINE void finish_switch(struct thread *previous, struct thread *self)
{
	if (IS_ENABLED(CONFIG_KPROF) && kprof_watches_switches()) {
		if (previous->state == THREAD_READY)
			kprof_task_ready(GET_KPROF_TASK(previous), NULL);
		kprof_task_switched(GET_KPROF_TASK(previous), GET_KPROF_TASK(self));
	}
	if (previous->state == THREAD_DEAD)
		free_thread(previous);
}

/* Switches to the next thread. The current one is requeued if it is still THREAD_RUNNING. */
static void schedule(void)
{
	unsigned id = machine_get_cpu_id();
	struct thread *self = get_current_thread(), *next = dequeue_thread(id);
	struct cpu *cpu = &cpus[id];
	bool is_runnable = self->state == THREAD_RUNNING;

	if (!next)
		next = is_runnable && is_cpu_allowed(self, id) ? self : cpu->idle_thread;
	cpu->should_switch = false;
	cpu->idle = next == cpu->idle_thread;
	if (next == self)
		return;
	if (self == cpu->idle_thread)
		self->state = THREAD_READY;
	else if (is_runnable)
		enqueue_thread(self);
	if (IS_ENABLED(CONFIG_KPROF_EVENTS) && UNLIKELY(switch_events_open)) {
		EMIT_EVENT(EVENT_SWITCHES, 1, 0);
		if (next->cpu != id)
			port_emit_migration(next);
	}
	next->state = THREAD_RUNNING;
	next->cpu = id;
	if (next->pages.root_physical != self->pages.root_physical)
		page_table_activate(next->pages.root_physical);
	arch_switch_state(self, next);
	finish_switch(context_switch(self, next), self);
}

/* A new thread's first C code. It returns to the entry code, which enters user mode. */
void thread_begin(struct thread *previous)
{
	struct thread *self = get_current_thread();

	finish_switch(previous, self);
	spin_unlock(&scheduler_lock, IRQ_ON);
	if (self->start)
		self->start();
	exit_if_killed();
	mask_interrupts();
	CALL_PROFILER(port_account_user_entry());
}

void yield_cpu(void)
{
	unsigned long irq_state = spin_lock(&scheduler_lock);

	schedule();
	spin_unlock(&scheduler_lock, irq_state);
}

void thread_set_affinity(unsigned allowed_cpus)
{
	STORE_RELEASE(get_current_thread()->allowed_cpus, allowed_cpus);
	yield_cpu();
}

/* Waits for any context switch or thread list traversal in progress. */
void scheduler_synchronize(void)
{
	spin_unlock(&scheduler_lock, spin_lock(&scheduler_lock));
}

void thread_set_page_table(struct page_table pages)
{
	unsigned long irq_state = spin_lock(&scheduler_lock);

	get_current_thread()->pages = pages;
	page_table_activate(pages.root_physical);
	spin_unlock(&scheduler_lock, irq_state);
}

bool is_tid_in_use(uint32_t id)
{
	unsigned long irq_state = spin_lock(&scheduler_lock);
	bool found = false;

	for (unsigned i = MAX_CPUS; i < MAX_THREADS; i++)
		found |= threads[i].state != THREAD_FREE && threads[i].tid == id;
	spin_unlock(&scheduler_lock, irq_state);
	return found;
}

/* A kill also ends the wait, so callers recheck their condition. */
static void block_thread(const void *channel, uint64_t wake_time)
{
	struct thread *self = get_current_thread();
	struct cpu *cpu = get_this_cpu();

	self->channel = channel;
	self->wake_time = wake_time;
	self->state = THREAD_BLOCKED;
	if (wake_time < cpu->next_wake) {
		cpu->next_wake = wake_time;
		arch_timer_update();
	}
	schedule();
}

static void wake_channel_locked(const void *channel)
{
	for (struct thread *thread = all_threads; thread; thread = thread->next)
		if (thread->state == THREAD_BLOCKED && thread->channel == channel)
			wake_thread(thread, get_current_thread());
}

void wake_up(const void *channel)
{
	unsigned long irq_state = spin_lock(&scheduler_lock);

	wake_channel_locked(channel);
	spin_unlock(&scheduler_lock, irq_state);
}

static void kill_thread(struct thread *thread)
{
	STORE_RELEASE(thread->killed, true);
	if (thread->state == THREAD_BLOCKED)
		wake_thread(thread, get_current_thread());
}

/* The init shell is exempt, and continues with its next command. */
static void deliver_ctrl_c(void)
{
	for (struct thread *thread = all_threads; thread; thread = thread->next) {
		struct process *process = thread->process;

		if (!process || process->is_kernel || process->pid == INIT_PID ||
		    LOAD_ACQUIRE(process->in_background))
			continue;
		if (LOAD_ACQUIRE(process->catches_ctrl_c))
			STORE_RELEASE(process->caught_ctrl_c, true);
		else
			kill_thread(thread);
	}
}

void thread_kill_all(const struct process *process)
{
	unsigned long irq_state = spin_lock(&scheduler_lock);

	for (struct thread *thread = all_threads; thread; thread = thread->next)
		if (thread->process == process)
			kill_thread(thread);
	spin_unlock(&scheduler_lock, irq_state);
}

bool sleep_until(uint64_t ticks)
{
	struct thread *self = get_current_thread();
	unsigned long irq_state;

	/* The boot path runs in an idle thread, which cannot block. */
	while (!self->process && machine_read_clock() < ticks)
		cpu_relax();
	irq_state = spin_lock(&scheduler_lock);
	while (!self->killed && machine_read_clock() < ticks)
		block_thread(NULL, ticks);
	spin_unlock(&scheduler_lock, irq_state);
	return !LOAD_ACQUIRE(self->killed);
}

void wait_on_channel_until(const void *channel, uint64_t ticks)
{
	unsigned long irq_state = spin_lock(&scheduler_lock);

	block_thread(channel, ticks);
	spin_unlock(&scheduler_lock, irq_state);
}

/* Wakes expired sleepers, programs this CPU's timer, and decides whether to preempt. */
void scheduler_handle_interrupt(void)
{
	unsigned long irq_state = spin_lock(&scheduler_lock);
	uint64_t now = machine_read_clock();
	struct cpu *cpu = get_this_cpu();

	if (now >= cpu->next_tick) {
		cpu->next_tick = now + ns_to_ticks(TICK_NS);
		cpu->should_switch = true;
		CALL_IF_ENABLED(CONFIG_KPROF_PMU, pmu_port_handle_tick());
		if (console_poll())
			deliver_ctrl_c();
	}
	cpu->next_wake = cpu->next_tick;
	for (struct thread *thread = all_threads; thread; thread = thread->next) {
		if (thread->state != THREAD_BLOCKED)
			continue;
		if (thread->wake_time <= now) {
			if (!wake_thread(thread, NULL))
				cpu->should_switch = true;
		} else if (thread->cpu == machine_get_cpu_id()) {
			cpu->next_wake = MIN(cpu->next_wake, thread->wake_time);
		}
	}
	arch_timer_update();
	if (get_current_thread() == cpu->idle_thread && (run_queue || !cpu->idle))
		cpu->should_switch = true;
	spin_unlock(&scheduler_lock, irq_state);
}

static bool acquire_mutex(struct mutex *mutex, bool killable)
{
	unsigned long irq_state;
	bool acquired;

	if (COMPARE_AND_SWAP(mutex->state, UNLOCKED, LOCKED))
		return true;
	irq_state = spin_lock(&scheduler_lock);

	/* Starts here, since a wait for scheduler_lock is emitted as its own event. */
	uint64_t start_ticks = IS_EVENT_OPEN(EVENT_LOCK_WAIT) ? machine_read_clock() : 0;

	while (!(acquired = ATOMIC_EXCHANGE(mutex->state, CONTENDED) == UNLOCKED) &&
	       !(killable && get_current_thread()->killed))
		block_thread(mutex, NO_DEADLINE);
	spin_unlock(&scheduler_lock, irq_state);
	if (start_ticks)
		EMIT_EVENT(EVENT_LOCK_WAIT, ticks_to_ns(machine_read_clock() - start_ticks), mutex);
	return acquired;
}

void mutex_lock(struct mutex *mutex)
{
	acquire_mutex(mutex, false);
}

bool mutex_lock_killable(struct mutex *mutex)
{
	return acquire_mutex(mutex, true);
}

void mutex_unlock(struct mutex *mutex)
{
	if (ATOMIC_EXCHANGE(mutex->state, UNLOCKED) == CONTENDED)
		wake_up(mutex);
}

/* Acquires scheduler_lock before it unlocks `held`, so that no wake-up is lost. */
static unsigned long lock_scheduler_and_unlock(struct mutex *held)
{
	unsigned long irq_state = spin_lock(&scheduler_lock);

	if (ATOMIC_EXCHANGE(held->state, UNLOCKED) == CONTENDED)
		wake_channel_locked(held);
	return irq_state;
}

bool wait_on_channel(const void *channel, struct mutex *held)
{
	unsigned long irq_state = lock_scheduler_and_unlock(held);

	if (!get_current_thread()->killed)
		block_thread(channel, NO_DEADLINE);
	spin_unlock(&scheduler_lock, irq_state);
	mutex_lock(held);
	return !LOAD_ACQUIRE(get_current_thread()->killed);
}

void thread_exit(struct mutex *held)
{
	lock_scheduler_and_unlock(held);
	get_current_thread()->state = THREAD_DEAD;
	schedule();
	panic("a thread in state THREAD_DEAD was scheduled");
}
