/* The summary of a kernel that crashed or hung: the last sampled stack of each CPU. */
#include "summary.h"

#include "../../lib/base/checked.h"

struct last_stack {
	u64 time;
	u32 tid;
	const char *thread, *event; /* NULL until the CPU has a sample */
	K2P_ARRAY(struct k2p_location) frames;
};

struct last_stacks {
	struct k2p_sink sink;
	const struct k2p_profile *profile;
	FILE *out;
	struct last_stack *cpus;
};

/* A panic dump and a memory image have a session that never stopped, as has any other snapshot. */
static bool is_session_unfinished(const struct k2p_profile *profile,
				  const struct k2p_session *session)
{
	return profile->dump->kind == K2P_IMAGE ||
	       (profile->dump->from_console && !session->stopped);
}

static void add_sample(struct k2p_sink *sink, const struct k2p_sample *sample,
		       const struct k2p_callchain *chain)
{
	struct last_stacks *stacks = (struct last_stacks *)sink;
	const struct k2p_profile *profile = stacks->profile;
	struct last_stack *last = &stacks->cpus[sample->record->cpu];

	/* An off-CPU sample's stack is older than its timestamp. */
	if (!is_session_unfinished(profile, sample->session) || sample->event->is_offcpu ||
	    sample->time < last->time)
		return;
	last->time = sample->time;
	last->tid = sample->record->tid;
	last->thread = sample->task->thread;
	last->event = sample->event->name;
	last->frames.count = 0;
	for (struct k2p_frame frame = {0}; k2p_read_next_frame(chain, &frame);)
		*K2P_ARRAY_PUSH(profile->env, last->frames) =
			k2p_locate_frame(&profile->dso_table, sample, &frame);
}

static void finish_output(struct k2p_sink *sink)
{
	struct last_stacks *stacks = (struct last_stacks *)sink;

	for (u64 cpu = 0; cpu < stacks->profile->cpu_count; cpu++) {
		struct last_stack *last = &stacks->cpus[cpu];

		if (!last->thread)
			continue;
		fprintf(stacks->out, "\nlast stack of CPU %llu: %s (%u), by %s at %.6f s\n", cpu,
			last->thread, last->tid, last->event, last->time / 1e9);
		for (size_t i = 0; i < last->frames.count; i++) {
			struct k2p_location *frame = &last->frames.items[i];

			k2p_symbolize_location(frame);
			fprintf(stacks->out, "  #%-3zu %16llx  %s\n", i, frame->address,
				frame->name);
		}
	}
}

struct k2p_sink *k2p_create_last_stacks_sink(const struct k2p_profile *profile, FILE *out)
{
	struct last_stacks *stacks = k2p_alloc_memory(profile->env, sizeof(*stacks));

	stacks->sink =
		(struct k2p_sink){.process_sample = add_sample, .finish_output = finish_output};
	stacks->profile = profile;
	stacks->out = out;
	stacks->cpus = k2p_alloc_memory(
		profile->env, k2p_multiply_saturating(profile->cpu_count, sizeof(*stacks->cpus)));
	return &stacks->sink;
}
