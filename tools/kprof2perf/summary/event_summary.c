/*
 * The summary of off-CPU and software events: the top tags, callers and wakers. The leaf function
 * of such an event is always the same, so it is not listed.
 */
#include "summary.h"

#include <stdlib.h>

constexpr int TOP_ROWS = 10;
constexpr int TOP_CALLERS_PER_TAG = 3;

enum list {
	BY_TAG,
	BY_CALLER,
	BY_WAKER,
	BY_CALLER_OF_TAG,
};

struct row {
	const struct k2p_event *event;
	enum list list;
	const struct k2p_label *label; /* for BY_TAG and BY_CALLER_OF_TAG */
	const char *text;
	u64 samples, weight;
	u64 blocked, ready; /* the parts of `weight`, where known */
};

struct event_summary {
	struct k2p_sink sink;
	struct k2p_profile *profile;
	FILE *out;
	struct k2p_table rows;
	struct k2p_symbolized_stack stack;
	k2p_bytes text, key;
};

static void add_to_row(struct event_summary *summary, const struct k2p_sample *sample,
		       enum list list, const void *text, size_t length)
{
	struct k2p_env *env = summary->profile->env;
	const struct k2p_label *label =
		list == BY_TAG || list == BY_CALLER_OF_TAG ? sample->label : NULL;
	const uintptr_t head[] = {(uintptr_t)sample->event, list, (uintptr_t)label};

	summary->key.count = 0;
	k2p_append_bytes(env, &summary->key, head, sizeof(head));
	k2p_append_bytes(env, &summary->key, text, length);

	struct row *row = k2p_table_get(env, &summary->rows, summary->key.items, summary->key.count,
					sizeof(*row));

	row->event = sample->event;
	row->list = list;
	row->label = label;
	row->text = (const char *)k2p_get_table_entry(row)->key + sizeof(head);
	row->samples++;
	row->weight += sample->weight;
	if (k2p_get_offcpu_flags(sample) & KPROF_WAIT_DIVIDED) {
		row->blocked += sample->weight - sample->runnable_ns;
		row->ready += sample->runnable_ns;
	}
}

static void add_waker(struct event_summary *summary, const struct k2p_sample *sample)
{
	const struct k2p_offcpu_record *wait = &sample->record->offcpu;
	char text[200];

	snprintf(text, sizeof(text), "%.64s (%u) woke %.64s (%u)",
		 k2p_get_waker_name(summary->profile, sample), wait->waker_tid,
		 sample->task->thread, sample->record->tid);
	add_to_row(summary, sample, BY_WAKER, text, strlen(text));
}

static void add_sample(struct k2p_sink *sink, const struct k2p_sample *sample,
		       const struct k2p_callchain *chain)
{
	struct event_summary *summary = (struct event_summary *)sink;
	const struct k2p_label *label = sample->label;
	k2p_bytes *text = &summary->text;

	if (!k2p_is_weighted_event(sample->event))
		return;
	if (k2p_get_offcpu_flags(sample) & KPROF_WAIT_SUM) {
		add_to_row(summary, sample, BY_CALLER, label->name, strlen(label->name));
		return;
	}
	k2p_symbolize_stack(&summary->profile->dso_table, sample, chain, &summary->stack);
	k2p_describe_callers(summary->profile->env, &summary->stack, sample->event, text);
	if (label && !sample->event->is_offcpu) {
		add_to_row(summary, sample, BY_TAG, label->name, strlen(label->name));
		add_to_row(summary, sample, BY_CALLER_OF_TAG, text->items, text->count);
	} else {
		add_to_row(summary, sample, BY_CALLER, text->items, text->count);
	}
	if (k2p_get_offcpu_flags(sample) & KPROF_WAIT_WOKEN)
		add_waker(summary, sample);
}

static const struct row *get_row(const void *entry)
{
	return (const void *)(*(struct k2p_entry *const *)entry)->value;
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = get_row(left), *b = get_row(right);

	return a->weight != b->weight ? k2p_compare_u64(b->weight, a->weight)
				      : strcmp(a->text, b->text);
}

static void print_row(const struct event_summary *summary, const struct row *row)
{
	const struct k2p_event *event = row->event;

	fprintf(summary->out, "%7.2f%% %10llu ", 100.0 * row->weight / k2p_max(event->weight, 1),
		row->samples);
	if (event->is_offcpu || event->unit == KPROF_UNIT_NANOSECONDS)
		fprintf(summary->out, "%12.3f", row->weight / 1e6);
	else
		fprintf(summary->out, "%12llu", row->weight);
	if (event->is_offcpu && (row->blocked || row->ready))
		fprintf(summary->out, " %12.3f %12.3f", row->blocked / 1e6, row->ready / 1e6);
	else if (event->is_offcpu)
		fprintf(summary->out, " %12s %12s", "?", "?");
	fprintf(summary->out, "  %s%s\n", row->list == BY_CALLER_OF_TAG ? "    " : "", row->text);
}

static void print_heading(const struct event_summary *summary, const struct row *first)
{
	static const char *const lists[] = {"tags", "callers", "wakers"};
	static const char *const units[] = {"count", "count", "bytes", "ms"};
	const struct k2p_event *event = first->event;

	fprintf(summary->out, "\ntop %s by %s\n%8s %10s %12s", lists[first->list], event->name,
		"share", "samples", event->is_offcpu ? "ms" : units[event->unit]);
	if (event->is_offcpu)
		fprintf(summary->out, " %12s %12s", "blocked", "runnable");
	fputc('\n', summary->out);
}

static void print_tag_callers(const struct event_summary *summary, const struct row *tag)
{
	for (size_t i = 0, rank = 0; i < summary->rows.entries.count && rank < TOP_CALLERS_PER_TAG;
	     i++) {
		const struct row *row = get_row(&summary->rows.entries.items[i]);

		if (row->list == BY_CALLER_OF_TAG && row->event == tag->event &&
		    row->label == tag->label) {
			print_row(summary, row);
			rank++;
		}
	}
}

static void print_list(const struct event_summary *summary, const struct k2p_event *event,
		       enum list list)
{
	for (size_t i = 0, rank = 0; i < summary->rows.entries.count && rank < TOP_ROWS; i++) {
		const struct row *row = get_row(&summary->rows.entries.items[i]);

		if (row->event != event || row->list != list)
			continue;
		if (!rank++)
			print_heading(summary, row);
		print_row(summary, row);
		if (list == BY_TAG)
			print_tag_callers(summary, row);
	}
}

static void finish_output(struct k2p_sink *sink)
{
	struct event_summary *summary = (struct event_summary *)sink;
	const struct k2p_profile *profile = summary->profile;

	if (summary->rows.entries.count)
		qsort(summary->rows.entries.items, summary->rows.entries.count,
		      sizeof(struct k2p_entry *), compare_rows);
	for (size_t i = 0; i < profile->selected_events.count; i++)
		for (enum list list = BY_TAG; list <= BY_WAKER; list++)
			print_list(summary, profile->selected_events.items[i], list);
}

struct k2p_sink *k2p_create_event_summary_sink(struct k2p_profile *profile, FILE *out)
{
	struct event_summary *summary = k2p_alloc_memory(profile->env, sizeof(*summary));

	summary->sink =
		(struct k2p_sink){.process_sample = add_sample, .finish_output = finish_output};
	summary->profile = profile;
	summary->out = out;
	return &summary->sink;
}
