/* Build it with _GNU_SOURCE, CONFIG_KPROF_HEAP, CONFIG_KPROF_THREADS and CONFIG_KPROF_TIMER. */

#include "posix_port.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000
#define POLL_MS 50

static struct cpu_state {
	pthread_t thread;
	timer_t timer;
	uintptr_t stack_low, stack_high;
	bool joined, timer_requested;
} cpu_states[CONFIG_KPROF_MAX_CPUS];

static unsigned cpu_count;
static _Thread_local unsigned current_cpu;
static pthread_mutex_t profiler_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t session_started = PTHREAD_COND_INITIALIZER;
static bool session_running;

/* pc, fp, sp and lr. */
#if defined(__x86_64__)
#define GET_REGISTERS(m) (m)->gregs[REG_RIP], (m)->gregs[REG_RBP], (m)->gregs[REG_RSP], 0
#elif defined(__i386__)
#define GET_REGISTERS(m) (m)->gregs[REG_EIP], (m)->gregs[REG_EBP], (m)->gregs[REG_ESP], 0
#elif defined(__aarch64__)
#define GET_REGISTERS(m) (m)->pc, (m)->regs[29], (m)->sp, (m)->regs[30]
#elif defined(__arm__) && defined(__thumb__)
#define GET_REGISTERS(m) (m)->arm_pc, (m)->arm_r7, (m)->arm_sp, (m)->arm_lr
#elif defined(__arm__)
#define GET_REGISTERS(m) (m)->arm_pc, (m)->arm_fp, (m)->arm_sp, (m)->arm_lr
#elif defined(__riscv)
#define GET_REGISTERS(m) (m)->__gregs[0], (m)->__gregs[8], (m)->__gregs[2], (m)->__gregs[1]
#elif defined(__powerpc__)
#define GET_REGISTERS(m) (m)->regs->nip, 0, (m)->regs->gpr[1], (m)->regs->link
#endif

/* A stack bound this far below a frame pointer excludes its frame record, but no inner one. */
#ifdef __riscv
#define FRAME_RECORD_OFFSET sizeof(uintptr_t)
#else
#define FRAME_RECORD_OFFSET 0
#endif

#ifdef CONFIG_KPROF_DWARF
#define USES_FRAME_POINTERS false
#else
#define USES_FRAME_POINTERS true
#endif

static void set_timer(const struct cpu_state *state, uint64_t deadline)
{
	struct itimerspec expiry = {
		.it_value = {(time_t)(deadline / NS_PER_SECOND), (long)(deadline % NS_PER_SECOND)}};

	timer_settime(state->timer, TIMER_ABSTIME, &expiry, NULL);
}

static void handle_timer_signal(int signal_number, siginfo_t *info, void *interrupted)
{
	const uintptr_t registers[] = {GET_REGISTERS(&((ucontext_t *)interrupted)->uc_mcontext)};
	const struct cpu_state *state = &cpu_states[current_cpu];
	struct kprof_context context = {
		.pc = registers[0],
		.fp = registers[1],
		.sp = registers[2],
		.lr = registers[3],
	};
	int saved_errno = errno;

	(void)signal_number;
	(void)info;
	if (context.sp > state->stack_low && context.sp < state->stack_high) {
		/* Lower addresses may be unmapped, but a leaf's frame record can start below sp. */
		context.stack_low = context.sp - sizeof(uintptr_t);
		context.stack_high = state->stack_high;
	}

	uint64_t deadline = kprof_timer_interrupt(&context);

	if (deadline)
		set_timer(state, deadline);
	errno = saved_errno;
}

void kprof_port_describe(struct kprof_host *host)
{
	host->cpus = cpu_count;
	host->clock_hz = NS_PER_SECOND;
	host->tick_us = 50;
	host->name = program_invocation_short_name;
}

unsigned kprof_port_cpu(void)
{
	return current_cpu;
}

uint64_t kprof_port_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

void kprof_port_write(const char *bytes, size_t length)
{
	fwrite(bytes, 1, length, stdout);
}

void *kprof_port_page_alloc(void)
{
	return aligned_alloc(KPROF_PAGE_SIZE, KPROF_PAGE_SIZE);
}

void kprof_port_page_free(void *page)
{
	free(page);
}

void kprof_port_lock(void)
{
	pthread_mutex_lock(&profiler_lock);
}

void kprof_port_unlock(void)
{
	pthread_mutex_unlock(&profiler_lock);
}

bool kprof_port_sleep(unsigned milliseconds)
{
	usleep(milliseconds * 1000);
	return true;
}

void kprof_port_session(bool running)
{
	pthread_mutex_lock(&state_lock);
	session_running = running;
	pthread_cond_signal(&session_started);
	pthread_mutex_unlock(&state_lock);
}

/* A disabled timer fires once more, and is then not rearmed. */
void kprof_port_timer(unsigned cpu, enum kprof_timer_source source)
{
	pthread_mutex_lock(&state_lock);
	cpu_states[cpu].timer_requested = source != KPROF_TIMER_OFF;
	if (cpu_states[cpu].timer_requested && cpu_states[cpu].joined)
		pthread_kill(cpu_states[cpu].thread, SIGPROF);
	pthread_mutex_unlock(&state_lock);
}

static void *poll_during_sessions(void *unused)
{
	for (;;) {
		pthread_mutex_lock(&state_lock);
		while (!session_running)
			pthread_cond_wait(&session_started, &state_lock);
		pthread_mutex_unlock(&state_lock);
		kprof_port_sleep(POLL_MS);
		kprof_poll();
	}
	return unused;
}

int posix_port_init(unsigned cpus, struct kprof_error *error)
{
	struct sigaction action = {.sa_sigaction = handle_timer_signal,
				   .sa_flags = SA_SIGINFO | SA_RESTART};
	pthread_t poller;

	cpu_count = cpus;
	if (sigaction(SIGPROF, &action, NULL) ||
	    pthread_create(&poller, NULL, poll_during_sessions, NULL)) {
		snprintf(error->text, sizeof error->text, "cannot start the polling thread");
		return KPROF_NO_MEMORY;
	}
	pthread_detach(poller);
	return kprof_init(error);
}

static void set_timer_signal_mask(int how)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGPROF);
	pthread_sigmask(how, &signals, NULL);
}

int posix_port_register_thread(unsigned cpu)
{
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
	pthread_attr_t attributes;
	void *stack;
	size_t stack_size;
	int error_number =
		cpu < cpu_count ? pthread_getattr_np(pthread_self(), &attributes) : EINVAL;

	if (error_number)
		return error_number;
	pthread_attr_getstack(&attributes, &stack, &stack_size);
	pthread_attr_destroy(&attributes);

	struct cpu_state *state = &cpu_states[current_cpu = cpu];

	state->stack_low = (uintptr_t)stack;
	state->stack_high = state->stack_low + stack_size;
	if (USES_FRAME_POINTERS) {
		/*
		 * Callchains end at the caller, since libc's outer frames have no frame pointers.
		 */
		uintptr_t caller = kprof_saved_fp(__builtin_frame_address(0)) - FRAME_RECORD_OFFSET;

		if (caller - state->stack_low < stack_size)
			state->stack_high = caller;
	}
	event._sigev_un._tid = gettid();
	if (timer_create(CLOCK_MONOTONIC, &event, &state->timer))
		return errno;
	set_timer_signal_mask(SIG_UNBLOCK);
	pthread_mutex_lock(&state_lock);
	state->thread = pthread_self();
	state->joined = true;
	if (state->timer_requested)
		pthread_kill(state->thread, SIGPROF);
	pthread_mutex_unlock(&state_lock);
	return 0;
}

void posix_port_unregister_thread(void)
{
	set_timer_signal_mask(SIG_BLOCK);
	pthread_mutex_lock(&state_lock);
	cpu_states[current_cpu].joined = false;
	timer_delete(cpu_states[current_cpu].timer);
	pthread_mutex_unlock(&state_lock);
}
