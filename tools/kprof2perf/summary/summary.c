/* The summary: sessions, events, per-CPU sample and loss counts, and the top functions. */
#include "summary.h"

#include "../../lib/model/files.h"

#include <stdlib.h>

constexpr int TOP_FUNCTIONS = 10;
constexpr int MAX_LISTED_SESSIONS = 20;

struct function {
	const struct k2p_event *event;
	const char *name, *file;
	u64 samples, weight;
};

struct summary {
	struct k2p_sink sink;
	const struct k2p_profile *profile;
	const struct k2p_elf_unwinder *unwinder;
	const struct kprof2perf_options *options;
	FILE *out;
	struct k2p_table functions;
	struct k2p_cpu *cpus;		  /* the totals of the selection, by CPU number */
	struct k2p_table session_samples; /* the count of selected samples, by session */
	u64 *current_session_samples;
};

static u64 *get_session_samples(struct summary *summary, const struct k2p_session *session)
{
	const void *key = session;

	return k2p_table_get(summary->profile->env, &summary->session_samples, &key, sizeof(key),
			     sizeof(u64));
}

static void begin_session(struct k2p_sink *sink, struct k2p_session *session)
{
	struct summary *summary = (struct summary *)sink;

	summary->current_session_samples = get_session_samples(summary, session);
}

static void add_sample(struct k2p_sink *sink, const struct k2p_sample *sample,
		       const struct k2p_callchain *chain)
{
	struct summary *summary = (struct summary *)sink;
	struct k2p_frame frame = {0};

	sample->event->weight += sample->weight;
	summary->cpus[k2p_get_sample_cpu(sample)].samples += !sample->missed_ticks;
	++*summary->current_session_samples;
	if (k2p_is_weighted_event(sample->event))
		return;
	k2p_read_next_frame(chain, &frame);
	struct k2p_location leaf = k2p_locate_frame(&summary->profile->dso_table, sample, &frame);

	k2p_symbolize_location(&leaf);
	const void *key[] = {sample->event, leaf.name, leaf.object};
	struct function *function = k2p_table_get(summary->profile->env, &summary->functions, key,
						  sizeof(key), sizeof(*function));

	function->event = sample->event;
	function->name = leaf.name;
	function->file = leaf.object ? k2p_get_basename(leaf.object->path) : "[unknown]";
	function->samples++;
	function->weight += sample->weight;
}

static void print_stack_totals(const struct k2p_elf_unwinder *unwinder, FILE *out)
{
	if (!unwinder->samples)
		return;
	fprintf(out, "stacks    %.1f%% complete",
		k2p_compute_percent(unwinder->samples - unwinder->incomplete_samples,
				    unwinder->samples));
	if (unwinder->unvalidated)
		fprintf(out, " (%.1f%% as recorded, not validated)",
			k2p_compute_percent(unwinder->unvalidated, unwinder->samples));
	fputc('\n', out);
}

static double get_seconds(struct k2p_interval span)
{
	return (span.end - span.start) / 1e9;
}

static void print_duration(const struct k2p_profile *profile, FILE *out)
{
	u64 recorded = 0;

	for (size_t i = 0; i < profile->sessions.entries.count; i++) {
		const struct k2p_session *session = k2p_get_nth_session(profile, i);

		recorded += session->recorded.end - session->recorded.start;
	}
	fprintf(out, "duration  %.6f s\n", profile->duration / 1e9);
	if (recorded > profile->duration)
		fprintf(out, "unsampled %.6f s more, whose samples were lost or already read\n",
			(recorded - profile->duration) / 1e9);
}

static void print_lost_count(const struct k2p_profile *profile, FILE *out)
{
	const char *suffix = profile->is_lost_lower_bound ? " or more" : "";

	if (profile->is_lost_lower_bound && !profile->lost)
		fputs("lost      unknown\n", out);
	else if (profile->has_unselected_losses && profile->lost)
		fprintf(out, "lost      unknown in the selection; %llu%s in all\n", profile->lost,
			suffix);
	else
		fprintf(out, "lost      %llu%s\n", profile->lost, suffix);
}

static void print_events(const struct summary *summary, const struct k2p_profile *profile)
{
	fprintf(summary->out, "\n%-24s %10s %14s %18s %10s\n", "event", "samples", "mean period",
		"total", "throttled");
	for (size_t i = 0; i < profile->selected_events.count; i++) {
		const struct k2p_event *event = profile->selected_events.items[i];

		fprintf(summary->out, "%-24s %10llu %14llu %18llu ", event->name, event->samples,
			event->weight / k2p_max(event->samples, 1), event->weight);
		/* The profiler counts throttling only by event. */
		if (event->throttled && k2p_has_sample_filters(summary->options))
			fprintf(summary->out, "%10s\n", "?");
		else
			fprintf(summary->out, "%10llu\n", event->throttled);
	}
}

static void print_totals(struct summary *summary, const struct k2p_profile *profile)
{
	static const char *const kinds[] = {"kprof dump", "memory image", "Akaros dump"};
	size_t count = 0;

	for (size_t i = 0; i < profile->sessions.entries.count; i++)
		count += k2p_get_nth_session(profile, i)->is_selected;
	fprintf(summary->out, "input     %s, %s\n", kinds[profile->dump->kind], profile->machine);
	print_duration(profile, summary->out);
	fprintf(summary->out, "samples   %llu\n", profile->samples);
	print_lost_count(profile, summary->out);
	print_stack_totals(summary->unwinder, summary->out);
	if (profile->first->command.count)
		fprintf(summary->out, "command   %s\n", k2p_format_command_line(profile));
	for (size_t i = 0; count > 1 && i < k2p_min(count, MAX_LISTED_SESSIONS); i++)
		fprintf(summary->out, "session %zu: %llu samples in %.6f s\n", i + 1,
			*get_session_samples(summary, k2p_get_nth_session(profile, i)),
			get_seconds(k2p_get_nth_session(profile, i)->sampled));
	if (count > MAX_LISTED_SESSIONS)
		fprintf(summary->out, "and %zu more sessions\n", count - MAX_LISTED_SESSIONS);
}

static void print_cpu_counts(const struct summary *summary, const struct k2p_profile *profile)
{
	struct k2p_cpu *cpus = summary->cpus;

	for (size_t i = 0; i < profile->sessions.entries.count; i++) {
		const struct k2p_session *session = k2p_get_nth_session(profile, i);

		for (size_t index = 0; session->is_selected && index < session->cpus.entries.count;
		     index++) {
			const struct k2p_cpu *cpu = k2p_get_nth_cpu(session, index);
			struct k2p_cpu *sum = &cpus[cpu->number];

			/* stays 0 for a CPU that is in no session, or is not selected */
			if (k2p_is_cpu_selected(summary->options, cpu->number))
				sum->number = 1 + cpu->number;
			sum->counts.missed += cpu->counts.missed;
			for (unsigned reason = 0; reason < KPROF_LOSS_REASONS; reason++)
				sum->counts.lost[reason] += cpu->counts.lost[reason];
		}
	}
	/* A memory image has no loss counts by CPU, and no dump has them by time, task or event. */
	if (profile->has_unselected_losses ||
	    (profile->is_lost_lower_bound && profile->dump->kind == K2P_IMAGE)) {
		fprintf(summary->out, "\n%-5s %10s\n", "CPU", "samples");
		for (u64 i = 0; i < profile->cpu_count; i++)
			if (cpus[i].number)
				fprintf(summary->out, "%-5llu %10llu\n", i, cpus[i].samples);
		return;
	}
	fprintf(summary->out, "\n%-5s %10s %10s %10s %10s %10s %12s %13s\n", "CPU", "samples",
		"lost", "ring full", "queue full", "nested", "overwritten", "missed ticks");
	for (u64 i = 0; i < profile->cpu_count; i++)
		if (cpus[i].number)
			fprintf(summary->out,
				"%-5llu %10llu %10llu %10llu %10llu %10llu %12llu %13llu\n", i,
				cpus[i].samples, k2p_sum_lost_samples(&cpus[i].counts),
				cpus[i].counts.lost[KPROF_LOST_RING_FULL],
				cpus[i].counts.lost[KPROF_LOST_QUEUE_FULL],
				cpus[i].counts.lost[KPROF_LOST_NESTED],
				cpus[i].counts.lost[KPROF_LOST_OVERWRITTEN], cpus[i].counts.missed);
}

static const struct function *get_function(const void *entry)
{
	return (const void *)(*(struct k2p_entry *const *)entry)->value;
}

static int compare_functions(const void *left, const void *right)
{
	const struct function *a = get_function(left), *b = get_function(right);

	if (a->event != b->event)
		return k2p_compare_u64(a->event->index, b->event->index);
	return a->weight != b->weight ? k2p_compare_u64(b->weight, a->weight)
				      : strcmp(a->name, b->name);
}

static void print_functions(struct summary *summary)
{
	struct k2p_entry **entries = summary->functions.entries.items;
	size_t count = summary->functions.entries.count, rank = 0;

	if (count)
		qsort(entries, count, sizeof(struct k2p_entry *), compare_functions);
	for (size_t i = 0; i < count; i++) {
		const struct function *function = get_function(&entries[i]);

		if (!i || function->event != get_function(&entries[i - 1])->event) {
			fprintf(summary->out, "\ntop functions by %s\n", function->event->name);
			rank = 0;
		}
		if (rank++ < TOP_FUNCTIONS)
			fprintf(summary->out, "%7.2f%% %10llu  %-20s %s\n",
				100.0 * function->weight / k2p_max(function->event->weight, 1),
				function->samples, function->file, function->name);
	}
}

static void finish_output(struct k2p_sink *sink)
{
	struct summary *summary = (struct summary *)sink;

	print_totals(summary, summary->profile);
	print_events(summary, summary->profile);
	print_cpu_counts(summary, summary->profile);
	print_functions(summary);
}

struct k2p_sink *k2p_create_summary_sink(const struct k2p_profile *profile,
					 const struct k2p_elf_unwinder *unwinder,
					 const struct kprof2perf_options *options)
{
	struct summary *summary = k2p_alloc_memory(profile->env, sizeof(*summary));

	summary->sink = (struct k2p_sink){.begin_session = begin_session,
					  .process_sample = add_sample,
					  .finish_output = finish_output};
	summary->profile = profile;
	summary->unwinder = unwinder;
	summary->options = options;
	summary->out = options->summary;
	summary->cpus = k2p_alloc_array(profile->env, profile->cpu_count, sizeof(*summary->cpus));
	return &summary->sink;
}
