/*
 * The filter between the sample iterator and the outputs. It drops the samples that the options do
 * not select, clips an off-CPU interval to the selected time, splits it on request, and labels each
 * sample.
 */
#include "files.h"

struct selection {
	struct k2p_sample_filter filter;
	struct k2p_profile *profile;
	const struct kprof2perf_options *options;
	u64 dropped;
	struct k2p_interval input_range; /* of the samples before the selection */
};

static bool is_thread_listed(const struct kprof2perf_ranges *list, u32 number)
{
	for (size_t i = 0; i < list->count; i++)
		if (number >= list->at[i].first && number <= list->at[i].last)
			return true;
	return !list->count;
}

static bool has_time_or_task_filter(const struct kprof2perf_options *options)
{
	return options->from_ns || options->to_ns || options->pids.count || options->tids.count ||
	       options->no_idle;
}

bool k2p_has_sample_filters(const struct kprof2perf_options *options)
{
	return has_time_or_task_filter(options) || options->cpus.count;
}

bool k2p_is_task_selected(const struct kprof2perf_options *options, u32 pid, u32 tid)
{
	return is_thread_listed(&options->pids, pid) && is_thread_listed(&options->tids, tid) &&
	       !(options->no_idle && !pid && !tid);
}

bool k2p_is_cpu_selected(const struct kprof2perf_options *options, u32 cpu)
{
	return is_thread_listed(&options->cpus, cpu);
}

struct k2p_interval k2p_clip_time_range(const struct kprof2perf_options *options,
					struct k2p_interval span)
{
	span.start = k2p_max(span.start, options->from_ns);
	span.end = k2p_max(span.start,
			   k2p_min(span.end, options->to_ns ? options->to_ns : K2P_U64_MAX));
	return span;
}

static bool is_in_time_range(const struct kprof2perf_options *options, u64 time)
{
	return time >= options->from_ns && (!options->to_ns || time <= options->to_ns);
}

/* The runnable time is at the end of the interval. Returns false if the result is empty. */
static bool clip_offcpu_sample(const struct kprof2perf_options *options, struct k2p_sample *sample)
{
	u64 end = sample->time;
	struct k2p_interval clipped = k2p_clip_time_range(
		options, (struct k2p_interval){end - k2p_min(sample->weight, end), end});
	struct k2p_interval ready = k2p_clip_time_range(
		options, (struct k2p_interval){end - k2p_min(sample->runnable_ns, end), end});

	/* `time` is unchanged, because it selected the task's name and mappings. */
	sample->weight = clipped.end - clipped.start;
	sample->runnable_ns = ready.end - ready.start;
	return sample->weight != 0;
}

static u64 scale_value(u64 value, u64 numerator, u64 denominator)
{
	return (u64)((unsigned _BitInt(128))value * numerator / denominator);
}

/*
 * A sum of short intervals covers the `run_ns` before its time, and is prorated. An older dump has
 * no such range, so its sum is an instant. Returns false if the result is empty.
 */
static bool clip_offcpu_sum(const struct kprof2perf_options *options, struct k2p_sample *sample)
{
	u64 length = k2p_min(sample->record->offcpu.run_ns, sample->time);
	struct k2p_interval clipped = k2p_clip_time_range(
		options, (struct k2p_interval){sample->time - length, sample->time});

	if (!length)
		return is_in_time_range(options, sample->time);
	sample->weight = scale_value(sample->weight, clipped.end - clipped.start, length);
	sample->runnable_ns = scale_value(sample->runnable_ns, clipped.end - clipped.start, length);
	return sample->weight != 0;
}

static unsigned split_offcpu_sample(const struct k2p_profile *profile, struct k2p_sample results[2])
{
	u64 ready = results[0].runnable_ns, blocked = results[0].weight - ready;
	struct k2p_sample *last = &results[ready && blocked];

	results[1] = results[0];
	results[0].label = k2p_get_label(profile, K2P_BLOCKED);
	results[0].weight = blocked;
	results[0].runnable_ns = 0;
	if (ready) {
		last->label = k2p_get_label(profile, K2P_RUNNABLE);
		last->weight = last->runnable_ns = ready;
	}
	return last - results + 1;
}

static unsigned apply_filter(struct k2p_sample_filter *filter, const struct k2p_sample *sample,
			     struct k2p_sample results[2])
{
	struct selection *selection = (struct selection *)filter;
	const struct kprof2perf_options *options = selection->options;
	const struct k2p_sample_record *record = sample->record;
	unsigned flags = k2p_get_offcpu_flags(sample);
	bool is_interval = sample->event->is_offcpu && !(flags & KPROF_WAIT_SUM);
	unsigned count = k2p_is_task_selected(options, record->pid, record->tid) &&
			 k2p_is_cpu_selected(options, k2p_get_sample_cpu(sample));

	results[0] = *sample;
	results[0].label = k2p_find_sample_label(selection->profile, sample);
	if (flags & KPROF_WAIT_DIVIDED)
		results[0].runnable_ns = k2p_min(record->offcpu.runnable_ns, sample->weight);
	if (options->from_ns || options->to_ns)
		count &= is_interval		  ? clip_offcpu_sample(options, results)
			 : flags & KPROF_WAIT_SUM ? clip_offcpu_sum(options, results)
						  : is_in_time_range(options, sample->time);
	if (count && options->split_waits && is_interval && (flags & KPROF_WAIT_DIVIDED))
		count = split_offcpu_sample(selection->profile, results);
	selection->dropped += !count;
	sample->event->unselected_samples += !count;
	sample->event->samples += (u64)count - 1;
	selection->profile->samples += (u64)count - 1;
	return count;
}

/* Restricts the time ranges and the loss counts of `session` to the selected time and CPUs. */
static void restrict_session(struct k2p_profile *profile, struct k2p_session *session,
			     const struct kprof2perf_options *options)
{
	session->recorded = k2p_clip_time_range(options, session->recorded);
	session->sampled = k2p_clip_time_range(options, session->sampled);
	profile->duration += session->sampled.end - session->sampled.start;
	profile->has_unselected_losses |=
		options->cpus.count && k2p_sum_lost_samples(&session->losses);
	for (size_t i = 0; i < session->cpus.entries.count; i++) {
		struct k2p_cpu *cpu = k2p_get_nth_cpu(session, i);

		if (k2p_is_cpu_selected(options, cpu->number))
			continue;
		profile->lost -= k2p_sum_lost_samples(&cpu->counts);
		/* `kept` remains, since the corruption report covers the whole input. */
		cpu->counts = (struct k2p_counts_record){.kept = cpu->counts.kept};
	}
}

static bool has_unselected_event(const struct k2p_profile *profile)
{
	for (size_t i = 0; i < profile->events.entries.count; i++)
		if (k2p_get_nth_event(profile, i)->samples &&
		    !k2p_get_nth_event(profile, i)->is_selected)
			return true;
	return false;
}

struct k2p_sample_filter *k2p_create_sample_filter(struct k2p_profile *profile,
						   const struct kprof2perf_options *options)
{
	struct selection *selection = k2p_alloc_memory(profile->env, sizeof(*selection));

	*selection = (struct selection){
		.filter = {apply_filter, k2p_has_sample_filters(options)},
		.profile = profile,
		.options = options,
		.input_range = {profile->earliest, profile->latest},
	};
	struct k2p_interval range = k2p_clip_time_range(options, selection->input_range);

	profile->earliest = range.start;
	profile->latest = range.end;
	/* The profiler counts losses only by CPU. */
	profile->has_unselected_losses =
		has_time_or_task_filter(options) || has_unselected_event(profile);
	profile->duration = 0;
	for (size_t i = 0; i < profile->sessions.entries.count; i++)
		if (k2p_get_nth_session(profile, i)->is_selected)
			restrict_session(profile, k2p_get_nth_session(profile, i), options);
	return &selection->filter;
}

void k2p_report_selection(const struct k2p_sample_filter *filter)
{
	const struct selection *selection = (const struct selection *)filter;
	const struct k2p_profile *profile = selection->profile;

	if (selection->dropped && !profile->samples)
		k2p_log_message(
			profile->env, KPROF2PERF_WARNING,
			"none of the %llu samples is selected; they are from %llu CPU%s, and from "
			"%.6f to %.6f s",
			selection->dropped, profile->cpu_count,
			k2p_get_plural_suffix(profile->cpu_count),
			selection->input_range.start / 1e9, selection->input_range.end / 1e9);
}
