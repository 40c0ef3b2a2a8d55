/*
 * Off-CPU intervals as a sample source: each is recorded when it ends, with its duration as the
 * weight. A KPROF_RECORD_WAIT precedes it, with its run queue time, its waker and the preceding
 * run.
 *
 * The kernel's scheduler serializes all accesses to one task's fields, so they need no atomics.
 */
#include "../../event/attributes.h"
#include "../../lib/bytes.h"
#include "../../pmu/hooks.h"
#include "../core/events.h"
#include "../core/settings.h"
#include "../core/state.h"
#include "../sample/context.h"
#include "tasks.h"
#include "timer.h"

/* A task's short intervals are recorded when their sum reaches min_ns << SHORT_INTERVALS_SHIFT. */
#define SHORT_INTERVALS_SHIFT 6

/* Constant while the context switch hook is enabled. */
static struct {
	uint64_t start;
	uint64_t ns_per_tick; /* with 32 bits of fraction */
	uint64_t min_ns;
	bool uses_sparse_stacks;
	bool excludes_cpus;
	struct kprof_cpuset cpus; /* the intervals that end on these are recorded */
} offcpu;

KPROF_DEFINE_OVERHEAD_FRAME(switched_hook_frame, kprof_task_switched_slow);
KPROF_DEFINE_OVERHEAD_FRAME(switching_hook_frame, kprof_task_switching_slow);

/* Nonzero if the kernel has ever called kprof_task_ready(). */
static uint32_t kernel_reports_wakeups;

/* Acquire: pairs with kprof_set_switch_hook(), which follows the initialization of `offcpu`. */
KPROF_HOT bool is_offcpu_enabled(void)
{
	return kprof_load_acquire(&kprof_switch_watchers) & KPROF_HOOK_OFFCPU;
}

KPROF_HOT uint64_t get_elapsed_ns(uint64_t from, uint64_t to)
{
	return to > from ? kprof_multiply_fixed(to - from, offcpu.ns_per_tick) : 0;
}

static uint64_t clamp_to_session_start(uint64_t time)
{
	return time > offcpu.start ? time : offcpu.start;
}

/* An idle thread's off-CPU time is only the on-CPU time of other threads. */
KPROF_HOT bool should_sample_offcpu(const struct kprof_task *task)
{
	return task->pid && kprof_is_task_selected(task);
}

/* Returns the task's off-CPU state, after resetting it if it is from an earlier session. */
KPROF_HOT struct kprof_waits *get_offcpu_state(struct kprof_task *task)
{
	if (KPROF_UNLIKELY(task->waits.session != kprof_session.number)) {
		kprof_memset(&task->waits, 0, sizeof task->waits);
		task->waits.session = kprof_session.number;
	}
	return &task->waits;
}

/* For a sample with an unknown callchain: its pc is 0. */
static void init_stackless_context(struct kprof_task *task, struct kprof_context *context)
{
	kprof_memset(context, 0, sizeof *context);
	context->pid = task->pid;
	context->tid = task->tid;
	context->task = task;
}

KPROF_HOT void write_offcpu_sample(const struct kprof_context *context, uint64_t ns, uint64_t now,
				   const uint64_t *fields, size_t count)
{
	struct kprof_sample_attributes attributes = {
		{NULL, 0}, fields, (uint8_t)count, KPROF_RECORD_WAIT};
	struct kprof_sample_request request = {context, ns, now, KPROF_EVENT_OFFCPU, &attributes};

	kprof_record_sample(kprof_get_this_cpu(), request);
}

/* All intervals of a sum ended on `last_cpu`. In place of a run, its record has the time covered.
 */
static void flush_short_intervals(struct kprof_task *task, uint64_t now)
{
	struct kprof_waits *state = get_offcpu_state(task);
	uint64_t fields[] = {KPROF_WAIT_SUM | KPROF_WAIT_LAST_CPU, state->short_ready_ns,
			     get_elapsed_ns(state->short_since, now), state->last_cpu};
	struct kprof_context context;

	if (!state->short_ns)
		return;
	if (kprof_load_relaxed(&kernel_reports_wakeups))
		fields[0] |= KPROF_WAIT_DIVIDED;
	init_stackless_context(task, &context);
	write_offcpu_sample(&context, state->short_ns, now, fields, KPROF_ARRAY_SIZE(fields));
	state->short_ns = state->short_ready_ns = 0;
}

/*
 * An interval belongs to the CPU on which it ends. An unfinished one belongs to the CPU on which it
 * began, which is unknown if the task has not run in this session.
 */
static KPROF_NOINLINE bool is_interval_selected(const struct kprof_waits *state, bool is_unfinished)
{
	unsigned cpu = is_unfinished ? state->last_cpu : kprof_port_cpu();

	return (!is_unfinished || state->ran_ns) && cpu < kprof_host.cpus &&
	       kprof_cpuset_has_cpu(&offcpu.cpus, cpu);
}

/* `flags` is KPROF_WAIT_UNFINISHED or 0. */
KPROF_HOT void finish_offcpu_interval(struct kprof_task *task, const struct kprof_context *context,
				      uint64_t now, unsigned flags)
{
	struct kprof_waits *state = get_offcpu_state(task);
	uint64_t since = clamp_to_session_start(task->off_since), ns = get_elapsed_ns(since, now);
	uint64_t ready_ns =
		state->is_ready
			? get_elapsed_ns(state->ready_since > since ? state->ready_since : since,
					 now)
			: 0;

	if (flags && state->ran_ns)
		flags |= KPROF_WAIT_LAST_CPU;
	if (KPROF_UNLIKELY(offcpu.excludes_cpus) && !is_interval_selected(state, flags))
		ns = 0;
	/* A sum has one CPU, so a migration ends it. */
	if (KPROF_UNLIKELY(offcpu.min_ns) && !flags && state->last_cpu != kprof_port_cpu())
		flush_short_intervals(task, now);
	/* Without a kprof_task_ready() call, the task may have been runnable before the session. */
	if (state->is_ready || (flags && kprof_load_relaxed(&kernel_reports_wakeups)))
		flags |= KPROF_WAIT_DIVIDED;
	if (state->has_waker)
		flags |= KPROF_WAIT_WOKEN;
	if (ns && ns < offcpu.min_ns) {
		if (!state->short_ns)
			state->short_since = since;
		if (!(flags & KPROF_WAIT_UNFINISHED))
			state->last_cpu = kprof_port_cpu();
		state->short_ns += ns;
		state->short_ready_ns += ready_ns;
		if (state->short_ns >= offcpu.min_ns << SHORT_INTERVALS_SHIFT)
			flush_short_intervals(task, now);
	} else if (ns) {
		uint64_t fields[] = {
			flags,		 ready_ns,	   state->ran_ns,
			state->last_cpu, state->waker_pid, state->waker_tid,
		};

		write_offcpu_sample(context, ns, now, fields,
				    KPROF_ARRAY_SIZE(fields) - (state->has_waker ? 0 : 2));
	}
	task->off_since = state->on_since = now;
	state->ran_ns = 0;
	state->is_ready = state->has_waker = false;
}

/* The common part of both switch hooks. Returns true if `next` has an interval to record. */
KPROF_HOT bool account_context_switch(struct kprof_task *previous, struct kprof_task *next,
				      uint64_t *now)
{
	/* Acquire: pairs with kprof_set_switch_hook(). */
	uint32_t hooks = kprof_load_acquire(&kprof_switch_watchers);

	if (KPROF_IS_ENABLED(PMU) && (hooks & KPROF_HOOK_COUNTERS))
		kprof_pmu_switch_task(previous, next);
	if (!(hooks & KPROF_HOOK_OFFCPU))
		return false;

	struct kprof_waits *state = get_offcpu_state(previous);

	previous->off_since = *now = kprof_read_clock();
	state->ran_ns = get_elapsed_ns(clamp_to_session_start(state->on_since), *now);
	state->last_cpu = kprof_port_cpu();
	if (previous->exiting)
		flush_short_intervals(previous, *now);
	return should_sample_offcpu(next);
}

void kprof_task_switched_slow(struct kprof_task *previous, struct kprof_task *next)
{
	uint64_t now;

	if (account_context_switch(previous, next, &now)) {
		struct kprof_context context;

		/* A thread resumes with the same callchain that it blocked with. */
		kprof_capture_thread_context(&context);
		kprof_capture_caller_context(&context, offcpu.uses_sparse_stacks);
		finish_offcpu_interval(next, &context, now, 0);
		kprof_attribute_pending_tick(kprof_get_this_cpu(), now, &switched_hook_frame);
	}
}

static void save_task_context(struct kprof_task *task, const struct kprof_context *context)
{
	struct kprof_context *saved = &get_offcpu_state(task)->context;

	kprof_memcpy(saved, context, sizeof *saved);
	saved->pid = task->pid;
	saved->tid = task->tid;
	saved->task = task;
}

void kprof_task_switching_slow(struct kprof_task *previous, const struct kprof_context *context,
			       struct kprof_task *next)
{
	uint64_t now;

	if (account_context_switch(previous, next, &now)) {
		/* `next` has not run since its context was saved, so its stack is unchanged. */
		struct kprof_context *saved = &get_offcpu_state(next)->context;

		if (!saved->pc)
			init_stackless_context(next, saved);
		finish_offcpu_interval(next, saved, now, 0);
		saved->pc = 0;
		kprof_attribute_pending_tick(kprof_get_this_cpu(), now, &switching_hook_frame);
	}
	if (context && is_offcpu_enabled())
		save_task_context(previous, context);
}

void kprof_task_starts_at(struct kprof_task *task, const struct kprof_context *context)
{
	if (is_offcpu_enabled())
		save_task_context(task, context);
}

void kprof_task_ready_slow(struct kprof_task *task, const struct kprof_task *waker)
{
	if (!is_offcpu_enabled())
		return;

	struct kprof_waits *state = get_offcpu_state(task);

	if (!kprof_load_relaxed(&kernel_reports_wakeups))
		kprof_store_relaxed(&kernel_reports_wakeups, 1);
	state->is_ready = true;
	state->ready_since = kprof_read_clock();
	state->has_waker = waker != NULL;
	if (waker) {
		state->waker_pid = waker->pid;
		state->waker_tid = waker->tid;
	}
}

static void save_context_if_off_cpu(struct kprof_task *task, uint32_t parent_pid,
				    struct kprof_context *waiting, void *argument)
{
	(void)parent_pid;
	(void)argument;
	if (waiting && !get_offcpu_state(task)->context.pc)
		save_task_context(task, waiting);
}

void kprof_start_offcpu_sampling(void)
{
	offcpu.start = kprof_read_clock();
	offcpu.ns_per_tick =
		kprof_divide_u64((uint64_t)1000000000 << 32, kprof_host.clock_hz, NULL);
	offcpu.min_ns = kprof_multiply_u64(kprof_get_setting(KPROF_MIN_WAIT_US), 1000);
	offcpu.uses_sparse_stacks = kprof_uses_sparse_stacks();
	offcpu.excludes_cpus = false;
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		bool is_excluded = kprof_is_offcpu_excluded(&kprof_settings, cpu);

		offcpu.excludes_cpus |= is_excluded;
		kprof_cpuset_assign_cpu(&offcpu.cpus, cpu, !is_excluded);
	}
	kprof_add_builtin_event(KPROF_EVENT_OFFCPU);
	kprof_set_switch_hook(KPROF_HOOK_OFFCPU, true);
	kprof_port_each_task(save_context_if_off_cpu, NULL);
}

static void sample_task_if_off_cpu(struct kprof_task *task, uint32_t parent_pid,
				   struct kprof_context *waiting, void *argument)
{
	uint64_t now = kprof_read_clock();

	(void)parent_pid;
	(void)argument;
	if (waiting && should_sample_offcpu(task))
		finish_offcpu_interval(task, waiting, now, KPROF_WAIT_UNFINISHED);
	flush_short_intervals(task, now);
}

void kprof_stop_offcpu_sampling(void)
{
	/* In this order, or a thread that woke in between would lose its whole interval. */
	kprof_port_each_task(sample_task_if_off_cpu, NULL);
	kprof_set_switch_hook(KPROF_HOOK_OFFCPU, false);
}
