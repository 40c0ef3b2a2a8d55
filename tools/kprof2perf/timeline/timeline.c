/*
 * The timeline: a track per CPU with the threads that ran, and a track per thread with its stacks
 * and off-CPU intervals. Samples are in time order only within a CPU, but a thread migrates, so
 * updates of the open spans are queued until no earlier sample can follow.
 *
 * An off-CPU record describes the preceding run, so runs are exact in a session that has such
 * records. Otherwise they are estimated from timer samples, and marked as such. A timer sample
 * represents the time since the previous one on its CPU. Its stack starts no earlier than the
 * previous timer sample of its thread.
 */
#include "timeline.h"

#include "../../lib/base/checked.h"
#include "../../lib/dump/unpack.h"
#include "../../lib/model/files.h"
#include "../../lib/symbols/symbols.h"
#include "chrome.h"

#include <stdlib.h>

/*
 * The synthetic process whose threads are the CPUs. Viewers parse a pid as a signed 32-bit value.
 */
#define CPUS_PID 0x7fffffff
#define RUNNABLE_SPAN_NAME "waiting for a core"

/* A thread's state since its latest off-CPU interval. */
struct thread {
	u32 pid, tid, cpu;
	const char *name, *process;
	bool has_waited;
	u64 wakeup_time;	     /* the end of that interval; 0 if it never ended */
	u64 displaced_time;	     /* when another thread next woke on that CPU, or 0 */
	u64 short_wait_time;	     /* of its latest sum of short intervals, or 0 */
	struct k2p_interval sampled; /* the time range of its timer samples */
	u64 stack_end_time;	     /* of its latest stack span, or 0 */
};

struct open_frame {
	const char *name;
	u64 start_time;
};

struct cpu {
	bool named;
	u64 latest;		   /* time of its last timer sample or wakeup */
	struct thread *last_woken; /* the thread that woke last */
	struct thread *thread;	   /* whose stack is open, since `since`; or NULL */
	u64 start_time;
	K2P_ARRAY(struct open_frame) frames; /* outermost first */
};

/* An interned stack. */
struct stack {
	size_t count;
	const char *names[]; /* innermost first */
};

/* A timer sample, or a wakeup if `stack` is NULL. */
struct cpu_update {
	u64 time, sequence_number; /* the sort key */
	u64 end_time, weight;
	struct thread *thread;
	const struct stack *stack;
	u32 cpu_index;
};

struct timeline {
	struct k2p_sink sink;
	struct k2p_profile *profile;
	const struct kprof2perf_options *options;
	struct k2p_chrome *chrome;
	struct k2p_session *session;
	struct cpu *cpus;
	struct k2p_table threads, stacks;
	K2P_ARRAY(struct cpu_update) updates;
	size_t retained_count; /* the updates that the last flush left in the queue */
	u64 next_sequence_number;
	struct k2p_symbolized_stack stack;
	k2p_bytes text;
};

static struct k2p_track get_cpu_track(struct timeline *timeline, u32 cpu)
{
	const struct k2p_track track = {CPUS_PID, cpu};
	char name[sizeof("core 4294967295")];

	if (!timeline->cpus[cpu].named) {
		snprintf(name, sizeof(name), "core %u", cpu);
		k2p_chrome_set_track_name(timeline->chrome, track, "thread", name);
	}
	timeline->cpus[cpu].named = true;
	return track;
}

/* All CPUs' idle tasks, or a kernel without tasks, have pid and tid 0: the CPU is their key. */
static struct k2p_track get_thread_track(const struct thread *thread, u32 cpu)
{
	return (struct k2p_track){thread->pid, thread->pid || thread->tid ? thread->tid : cpu};
}

static struct thread *find_thread(struct timeline *timeline, const struct k2p_sample *sample)
{
	const struct k2p_sample_record *record = sample->record;
	const u32 key[] = {record->pid, record->tid, record->pid || record->tid ? 0 : record->cpu};
	struct thread *thread = k2p_table_get(timeline->profile->env, &timeline->threads, key,
					      sizeof(key), sizeof(*thread));

	thread->pid = record->pid;
	thread->tid = record->tid;
	if (!thread->name)
		thread->cpu = record->cpu;
	/* A thread keeps its most recent name. */
	if (!thread->name || sample->time >= k2p_max(thread->wakeup_time, thread->sampled.end)) {
		thread->name = sample->task->thread;
		thread->process = sample->task->process;
	}
	return thread;
}

/* Clips `span` to the filters. Returns false if nothing remains. */
static bool clip_span(const struct timeline *timeline, const struct thread *thread, u32 cpu,
		      struct k2p_interval *span)
{
	*span = k2p_clip_time_range(timeline->options, *span);
	return span->end > span->start && cpu < timeline->profile->cpu_count &&
	       k2p_is_cpu_selected(timeline->options, cpu) &&
	       k2p_is_task_selected(timeline->options, thread->pid, thread->tid);
}

static void write_run(struct timeline *timeline, const struct thread *thread, const char *name,
		      u32 cpu, struct k2p_interval span, bool exact)
{
	if (!clip_span(timeline, thread, cpu, &span))
		return;
	k2p_chrome_add_span(timeline->chrome, get_cpu_track(timeline, cpu), "run", name, span);
	k2p_chrome_add_number(timeline->chrome, "pid", thread->pid);
	k2p_chrome_add_number(timeline->chrome, "tid", thread->tid);
	k2p_chrome_add_text(timeline->chrome, "known from", exact ? "switches" : "samples");
}

/* Ends the CPU's open frames from `depth` on. Of equal spans, viewers nest later ones inside. */
static void close_frames(struct timeline *timeline, u32 cpu_index, size_t depth)
{
	struct cpu *cpu = &timeline->cpus[cpu_index];

	for (size_t i = depth; i < cpu->frames.count; i++) {
		struct k2p_interval span = {cpu->frames.items[i].start_time, cpu->latest};

		if (clip_span(timeline, cpu->thread, cpu_index, &span))
			k2p_chrome_add_span(timeline->chrome,
					    get_thread_track(cpu->thread, cpu_index), "stack",
					    cpu->frames.items[i].name, span);
	}
	cpu->frames.count = depth;
}

static void close_stack(struct timeline *timeline, u32 cpu_index)
{
	struct cpu *cpu = &timeline->cpus[cpu_index];

	close_frames(timeline, cpu_index, 0);
	if (cpu->thread && !timeline->session->has_offcpu_records)
		write_run(timeline, cpu->thread, cpu->thread->name, cpu_index,
			  (struct k2p_interval){cpu->start_time, cpu->latest}, false);
	cpu->thread = NULL;
}

static void apply_timer_sample(struct timeline *timeline, const struct cpu_update *update)
{
	u32 cpu_index = update->cpu_index;
	struct cpu *cpu = &timeline->cpus[cpu_index];
	struct thread *thread = update->thread;
	const struct stack *stack = update->stack;
	u64 time = k2p_max(update->end_time, cpu->latest);
	/* With jitter, an interval is at most one and a half periods. */
	bool is_contiguous = (time - cpu->latest) / 2 <= update->weight;
	u64 start_time = is_contiguous ? cpu->latest : time - update->weight;
	size_t depth = 0, count = stack->count;

	if (!is_contiguous || cpu->thread != thread) {
		close_stack(timeline, cpu_index);
		cpu->start_time = start_time;
	}
	/* No frame continues if another CPU has sampled the thread since `start_time`. */
	while (thread->stack_end_time <= start_time && depth < k2p_min(count, cpu->frames.count) &&
	       cpu->frames.items[depth].name == stack->names[count - 1 - depth])
		depth++;
	close_frames(timeline, cpu_index, depth);
	for (; depth < count; depth++)
		*K2P_ARRAY_PUSH(timeline->profile->env, cpu->frames) =
			(struct open_frame){stack->names[count - 1 - depth],
					    k2p_max(start_time, thread->stack_end_time)};
	cpu->thread = thread;
	cpu->latest = time;
	thread->sampled.start =
		thread->stack_end_time ? k2p_min(thread->sampled.start, start_time) : start_time;
	thread->stack_end_time = k2p_max(thread->stack_end_time, time);
}

static void apply_wakeup(struct timeline *timeline, const struct cpu_update *update)
{
	struct cpu *cpu = &timeline->cpus[update->cpu_index];

	close_stack(timeline, update->cpu_index);
	cpu->latest = k2p_max(cpu->latest, update->time);
}

static int compare_updates(const void *left, const void *right)
{
	const struct cpu_update *a = left, *b = right;

	return a->time != b->time ? k2p_compare_u64(a->time, b->time)
				  : k2p_compare_u64(a->sequence_number, b->sequence_number);
}

/* Applies the queued updates up to `max_time`, in time order. */
static void flush_updates(struct timeline *timeline, u64 max_time)
{
	struct cpu_update *updates = timeline->updates.items;
	size_t index = 0, count = timeline->updates.count;

	if (!count)
		return;
	qsort(updates, count, sizeof(*updates), compare_updates);
	for (; index < count && updates[index].time <= max_time; index++)
		(updates[index].stack ? apply_timer_sample : apply_wakeup)(timeline,
									   &updates[index]);
	timeline->retained_count = timeline->updates.count = count - index;
	memmove(updates, updates + index, (count - index) * sizeof(*updates));
}

static void advance_time(struct k2p_sink *sink, u64 min_time)
{
	struct timeline *timeline = (struct timeline *)sink;

	/* One CPU's late block can retain the whole queue, so it is sorted only after it doubles.
	 */
	if (timeline->updates.count / 2 >= timeline->retained_count)
		flush_updates(timeline, min_time);
}

static struct cpu_update *queue_update(struct timeline *timeline, const struct k2p_sample *sample)
{
	struct cpu_update *update = K2P_ARRAY_PUSH(timeline->profile->env, timeline->updates);

	*update = (struct cpu_update){.time = sample->time,
				      .sequence_number = timeline->next_sequence_number++,
				      .cpu_index = sample->record->cpu};
	return update;
}

static const struct stack *intern_stack(struct timeline *timeline)
{
	const char **names = timeline->stack.names.items;
	size_t size = timeline->stack.names.count * sizeof(*names);
	struct stack *stack = k2p_table_get(timeline->profile->env, &timeline->stacks, names, size,
					    sizeof(*stack) + size);

	stack->count = timeline->stack.names.count;
	memcpy(stack->names, names, size);
	return stack;
}

static void add_timer_sample(struct timeline *timeline, const struct k2p_sample *sample,
			     struct thread *thread)
{
	struct cpu_update *update = queue_update(timeline, sample);
	/* Missed ticks precede the period of their late tick, which has the same timestamp. */
	u64 end_offset = sample->missed_ticks ? k2p_min(sample->record->period, sample->time) : 0;

	update->end_time = sample->time - end_offset;
	update->weight = sample->weight;
	update->thread = thread;
	update->stack = intern_stack(timeline);
	thread->sampled.end = k2p_max(thread->sampled.end, update->end_time);
}

static const char *format_stack(struct timeline *timeline)
{
	timeline->text.count = 0;
	k2p_join_names(timeline->profile->env, &timeline->stack, 0, SIZE_MAX, &timeline->text);
	k2p_append_bytes(timeline->profile->env, &timeline->text, "", 1);
	return (const char *)timeline->text.items;
}

static void write_offcpu_span(struct timeline *timeline, const struct k2p_sample *sample,
			      const struct thread *thread, struct k2p_interval span)
{
	const struct k2p_sample_record *record = sample->record;
	const struct k2p_track track = get_thread_track(thread, record->cpu);
	unsigned flags = k2p_get_offcpu_flags(sample);
	u64 ready_ns = flags & KPROF_WAIT_DIVIDED
			       ? k2p_min(record->offcpu.runnable_ns, span.end - span.start)
			       : 0;
	struct k2p_interval ready = {span.end - ready_ns, span.end};
	const char *caller =
		timeline->stack.names.items[k2p_find_caller(&timeline->stack, sample->event)];
	char name[256];

	bool never_blocked = ready.start == span.start;

	snprintf(name, sizeof(name), "wait in %.200s", caller);
	if (!clip_span(timeline, thread, k2p_get_sample_cpu(sample), &span))
		return;
	k2p_chrome_add_span(timeline->chrome, track, "wait",
			    never_blocked ? RUNNABLE_SPAN_NAME : name, span);
	k2p_chrome_add_text(timeline->chrome, "stack", format_stack(timeline));
	if (flags & KPROF_WAIT_WOKEN) {
		k2p_chrome_add_text(timeline->chrome, "waker",
				    k2p_get_waker_name(timeline->profile, sample));
		k2p_chrome_add_number(timeline->chrome, "waker tid", record->offcpu.waker_tid);
	}
	if (!never_blocked && clip_span(timeline, thread, k2p_get_sample_cpu(sample), &ready))
		k2p_chrome_add_span(timeline->chrome, track, "ready", RUNNABLE_SPAN_NAME, ready);
}

/*
 * Returns the run before the off-CPU interval that begins at `start`. Unless a tick is a whole
 * number of nanoseconds, the profiler rounds durations down, by up to 1 ns plus 2^-32 ns per tick,
 * so `start` is late. The run ends earlier by that bound, or it could overlap the next run on its
 * CPU.
 */
static struct k2p_interval get_previous_run(const struct k2p_sample *sample, u64 start)
{
	const struct k2p_session *session = sample->session;
	u64 max_error = session->clock.fraction_ns
				? 2 + (u64)(sample->weight / 1e9 * (session->info.rate / 0x1p32))
				: 0;

	return (struct k2p_interval){start - k2p_min(sample->record->offcpu.run_ns, start),
				     start - k2p_min(max_error, start)};
}

static void add_offcpu_sample(struct timeline *timeline, const struct k2p_sample *sample,
			      struct thread *thread)
{
	const struct k2p_sample_record *record = sample->record;
	struct cpu *cpu = &timeline->cpus[record->cpu];
	u64 start = sample->time - k2p_min(sample->weight, sample->time);
	bool ended = !(k2p_get_offcpu_flags(sample) & KPROF_WAIT_UNFINISHED);

	write_offcpu_span(timeline, sample, thread, (struct k2p_interval){start, sample->time});
	if (record->aux_type == KPROF_RECORD_WAIT)
		write_run(timeline, thread, sample->task->thread, record->offcpu.last_cpu,
			  get_previous_run(sample, start), true);
	if (ended) {
		queue_update(timeline, sample);
		if (cpu->last_woken && cpu->last_woken->cpu == record->cpu &&
		    !cpu->last_woken->displaced_time)
			cpu->last_woken->displaced_time = sample->time;
	}
	if (!thread->has_waited || (thread->wakeup_time && sample->time >= thread->wakeup_time)) {
		thread->has_waited = true;
		thread->wakeup_time = ended ? sample->time : 0;
		thread->displaced_time = 0;
		thread->cpu = record->cpu;
	}
	if (ended)
		cpu->last_woken = thread;
}

static void write_instant_event(struct timeline *timeline, const struct k2p_sample *sample,
				const struct thread *thread)
{
	struct k2p_interval instant = {sample->time, sample->time + 1};
	const struct k2p_label *label = k2p_find_sample_label(timeline->profile, sample);

	if (!clip_span(timeline, thread, k2p_get_sample_cpu(sample), &instant))
		return;
	k2p_chrome_add_instant(timeline->chrome, get_thread_track(thread, sample->record->cpu),
			       "event", sample->event->name, sample->time);
	k2p_chrome_add_number(timeline->chrome, "weight", sample->weight);
	if (label)
		k2p_chrome_add_text(timeline->chrome, "tag", label->name);
	k2p_chrome_add_text(timeline->chrome, "stack", format_stack(timeline));
}

static void add_sample(struct k2p_sink *sink, const struct k2p_sample *sample,
		       const struct k2p_callchain *chain)
{
	struct timeline *timeline = (struct timeline *)sink;
	struct thread *thread = find_thread(timeline, sample);

	k2p_symbolize_stack(&timeline->profile->dso_table, sample, chain, &timeline->stack);
	if (k2p_get_offcpu_flags(sample) & KPROF_WAIT_SUM)
		thread->short_wait_time = k2p_max(thread->short_wait_time, sample->time);
	if (sample->event->is_timer)
		add_timer_sample(timeline, sample, thread);
	else if (sample->event->is_offcpu && !(k2p_get_offcpu_flags(sample) & KPROF_WAIT_SUM))
		add_offcpu_sample(timeline, sample, thread);
	else
		write_instant_event(timeline, sample, thread);
}

/* No off-CPU record follows a thread's last run, which ends with the thread or the session. */
static void write_last_run(struct timeline *timeline, const struct thread *thread)
{
	struct k2p_session *session = timeline->session;
	u64 end = k2p_convert_ticks(session, k2p_max(session->end.time, session->stats.latest));
	const struct k2p_sample_record record = {.pid = thread->pid, .tid = thread->tid};
	struct k2p_task task;

	/* Other threads ran during its short intervals, at unknown times. */
	if (thread->short_wait_time > thread->wakeup_time)
		return;
	if (!thread->has_waited && thread->pid)
		write_run(timeline, thread, thread->name, thread->cpu, thread->sampled, false);
	if (!thread->wakeup_time)
		return;
	k2p_find_task(&timeline->profile->dso_table, session, &task, &record, end);
	end = k2p_min(k2p_min(end, task.exit_time),
		      thread->displaced_time ? thread->displaced_time : end);
	/* Unfinished off-CPU intervals are recorded only when the session stops. */
	if (!session->stopped)
		end = k2p_min(end, thread->sampled.end);
	write_run(timeline, thread, thread->name, thread->cpu,
		  (struct k2p_interval){thread->wakeup_time, end}, session->stopped);
}

static void end_session(struct timeline *timeline)
{
	if (!timeline->session)
		return;
	flush_updates(timeline, K2P_U64_MAX);
	for (u32 cpu = 0; cpu < timeline->profile->cpu_count; cpu++) {
		close_stack(timeline, cpu);
		timeline->cpus[cpu].last_woken = NULL;
	}
	for (size_t i = 0; i < timeline->threads.entries.count; i++) {
		const struct thread *thread = (void *)timeline->threads.entries.items[i]->value;
		const struct k2p_track track = get_thread_track(thread, thread->cpu);

		if (!k2p_is_task_selected(timeline->options, thread->pid, thread->tid))
			continue;
		if (timeline->session->has_offcpu_records)
			write_last_run(timeline, thread);
		k2p_chrome_set_track_name(timeline->chrome, track, "process", thread->process);
		k2p_chrome_set_track_name(timeline->chrome, track, "thread", thread->name);
	}
	k2p_table_clear(&timeline->threads);
}

static void begin_session(struct k2p_sink *sink, struct k2p_session *session)
{
	struct timeline *timeline = (struct timeline *)sink;

	end_session(timeline);
	timeline->session = session;
}

/* A line is "[SEC.NSEC]:cpuN: TEXT". Its clock is that of the last session's boot. */
static void write_log(struct timeline *timeline, struct k2p_input *log)
{
	struct k2p_line_reader *lines = k2p_open_line_reader(log, true);
	u64 shift = timeline->session ? timeline->session->clock.shift : 0;

	while (k2p_read_line(lines)) {
		u64 seconds, nanoseconds;
		unsigned cpu;
		int used = 0;

		lines->text[lines->length] = 0;
		/* The field widths keep the numbers in range. */
		sscanf(lines->text, "[%10llu.%9llu]:cpu%5u: %n", &seconds, &nanoseconds, &cpu,
		       &used);
		if (!used || cpu >= timeline->profile->cpu_count ||
		    !k2p_is_cpu_selected(timeline->options, cpu))
			continue;
		u64 time = seconds * K2P_NS_PER_SECOND + nanoseconds + shift;
		struct k2p_interval instant = k2p_clip_time_range(
			timeline->options, (struct k2p_interval){time, time + 1});

		lines->text[strcspn(lines->text, "\r\n")] = 0;
		if (instant.end > instant.start)
			k2p_chrome_add_instant(
				timeline->chrome, get_cpu_track(timeline, cpu), "log",
				lines->text + k2p_min(used, strlen(lines->text)), time);
	}
}

static void finish_output(struct k2p_sink *sink)
{
	struct timeline *timeline = (struct timeline *)sink;
	struct k2p_profile *profile = timeline->profile;
	struct kprof2perf_options log = {.input = timeline->options->trace_log};

	end_session(timeline);
	if (log.input)
		write_log(timeline, &k2p_open_input(profile->env, &log)->dump.input);
	else if (profile->has_trace_log) {
		/*
		 * The sample pass is finished, so the log can be read through a copy of the input.
		 */
		struct k2p_dump dump = *profile->dump;

		if (k2p_extract_trace_log(&dump) == K2P_LOG_EXTRACTED)
			write_log(timeline, &dump.input);
	}
	k2p_close_chrome(timeline->chrome);
}

struct k2p_sink *k2p_create_timeline_sink(struct k2p_files *files,
					  struct k2p_output_file *output_file)
{
	struct k2p_profile *profile = files->profile;
	struct timeline *timeline = k2p_alloc_memory(profile->env, sizeof(*timeline));

	timeline->sink = (struct k2p_sink){.begin_session = begin_session,
					   .advance_time = advance_time,
					   .process_sample = add_sample,
					   .finish_output = finish_output,
					   .unfiltered = true};
	timeline->profile = profile;
	timeline->options = files->options;
	timeline->cpus = k2p_alloc_memory(
		profile->env, k2p_multiply_saturating(profile->cpu_count, sizeof(struct cpu)));
	timeline->chrome = k2p_open_chrome(&output_file->output);
	k2p_chrome_set_track_name(timeline->chrome, (struct k2p_track){CPUS_PID, 0}, "process",
				  "cores");
	return &timeline->sink;
}
