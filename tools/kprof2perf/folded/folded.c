/* Folded stacks, for flame graphs: "thread;outermost;...;innermost NUMBER". */
#include "folded.h"

#include "../write/aggregate.h"

struct folded {
	struct k2p_aggregator aggregator;
	const struct kprof2perf_options *options;
	struct k2p_table frames; /* maps a frame's text to its id, from 1 */
	k2p_bytes text;		 /* the text being built */
};

/* flamegraph.pl would parse a trailing number as a count. Returns the space before it, or NULL. */
static const char *find_trailing_number(const char *name)
{
	const char *space = strrchr(name, ' ');

	return space && space[1] && !space[1 + strspn(space + 1, "0123456789.")] ? space : NULL;
}

/* Replaces the characters that would end the frame, or be parsed as the count separator. */
static void add_name(struct folded *folded, const char *name)
{
	const char *space = find_trailing_number(name);
	u8 *to = K2P_ARRAY_EXTEND(folded->aggregator.profile->env, folded->text, strlen(name));

	for (; *name; name++)
		*to++ = name == space ? '_' : *name == ';' ? ':' : *name;
}

static u32 get_frame_id(struct k2p_aggregator *aggregator, struct k2p_location *location)
{
	struct folded *folded = (struct folded *)aggregator;
	struct k2p_env *env = aggregator->profile->env;
	struct k2p_source_frame source_frames[K2P_MAX_INLINED];

	k2p_symbolize_location(location);
	source_frames[0].function = location->name;
	folded->text.count = 0;
	for (unsigned i = folded->options->inlined
				  ? k2p_get_location_frames(location, source_frames)
				  : 1;
	     i--;) {
		k2p_append_bytes(env, &folded->text, ";", 1);
		add_name(folded, source_frames[i].function);
	}
	u32 *id = k2p_table_get(env, &folded->frames, folded->text.items, folded->text.count,
				sizeof(u32));

	if (!*id)
		*id = folded->frames.entries.count;
	return *id;
}

static bool is_weighted_by_period(const struct folded *folded, const struct k2p_event *event)
{
	if (folded->options->weight != KPROF2PERF_WEIGHT_AUTO)
		return folded->options->weight == KPROF2PERF_WEIGHT_PERIOD;
	return k2p_is_weighted_event(event) || event->has_mixed_periods ||
	       (event->frequency && !event->is_timer);
}

static void write_stack(struct k2p_aggregator *aggregator, const struct k2p_stack *stack)
{
	struct folded *folded = (struct folded *)aggregator;
	bool by_period = is_weighted_by_period(folded, stack->event);

	folded->text.count = 0;
	add_name(folded, stack->thread);
	k2p_output_write(aggregator->output, folded->text.items, folded->text.count);
	for (u32 i = stack->depth; i--;) {
		const struct k2p_entry *frame = folded->frames.entries.items[stack->frames[i] - 1];

		k2p_output_write(aggregator->output, frame->key, frame->key_size);
	}
	if (stack->label) {
		folded->text.count = 0;
		k2p_append_bytes(aggregator->profile->env, &folded->text, ";", 1);
		add_name(folded, k2p_get_label(aggregator->profile, stack->label - 1)->name);
		k2p_output_write(aggregator->output, folded->text.items, folded->text.count);
	}
	k2p_output_printf(aggregator->output, " %llu\n",
			  by_period ? stack->weight : stack->samples);
}

static void add_sample(struct k2p_sink *sink, const struct k2p_sample *sample,
		       const struct k2p_callchain *chain)
{
	if (!sample->event->index)
		k2p_aggregate_sample(sink, sample, chain);
}

static void finish_output(struct k2p_sink *sink)
{
	const struct folded *folded = (struct folded *)sink;
	const struct k2p_profile *profile = folded->aggregator.profile;
	const struct k2p_event *event = profile->selected_events.items[0];

	k2p_flush_aggregator(sink);
	if (event->has_mixed_periods && !k2p_is_weighted_event(event) &&
	    is_weighted_by_period(folded, event))
		k2p_log_message(profile->env, KPROF2PERF_NOTE,
				"%s has several periods, so the counts are %s, not samples",
				event->name, event->is_timer ? "nanoseconds" : "events");
	for (size_t i = 1; i < profile->selected_events.count; i++)
		k2p_log_message(
			profile->env, KPROF2PERF_NOTE,
			"folded output has only the event %s; to convert the other one, use -e %s",
			event->name,
			k2p_quote_shell_word(profile->env,
					     profile->selected_events.items[i]->name));
}

struct k2p_sink *k2p_create_folded_sink(struct k2p_files *files,
					struct k2p_output_file *output_file)
{
	struct folded *folded = k2p_alloc_memory(files->env, sizeof(*folded));
	struct k2p_aggregator *aggregator = &folded->aggregator;

	folded->options = files->options;
	aggregator->sink =
		(struct k2p_sink){.process_sample = add_sample, .finish_output = finish_output};
	aggregator->profile = files->profile;
	aggregator->output = &output_file->output;
	aggregator->by_name = true;
	aggregator->get_frame_id = get_frame_id;
	aggregator->write_stack = write_stack;
	return &aggregator->sink;
}
