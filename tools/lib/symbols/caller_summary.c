/*
 * Summarizes the callers that blocked, took a lock or allocated. The innermost frames of such a
 * callchain are always those of the scheduler or the lock. Nothing marks them, so they are matched
 * by name prefix. A mismatch is harmless, since the next callers are listed too.
 */
#include "symbols.h"

#include <strings.h>

constexpr int EXTRA_CALLER_COUNT = 3;
constexpr char OMITTED_FRAMES[] = " < ...";

static bool is_scheduler_or_lock_function(const char *name, const struct k2p_event *event)
{
	/* Each matches a complete name, or a prefix that is followed by '_' or '.'. */
	static const char *const prefixes[] = {
		"acquire",	"acquiresleep", "thread_resched", "thread_preempt",
		"thread_yield", "thread_sleep", "uk_sched",	  "schedcoop",
		"block",	"cond",		"context_switch", "down",
		"finish",	"kprof",	"mutex",	  "park",
		"preempt",	"raw_spin",	"sched",	  "schedule",
		"sem",		"semaphore",	"sleep",	  "spin_lock",
		"spin_wait",	"switch",	"swtch",	  "thread_block",
		"wait",		"yield",
	};
	size_t length = strcspn(event->name, ":");

	/* A port hooks the scheduler's functions with the linker's --wrap. */
	if (!strncmp(name, "__wrap_", strlen("__wrap_")))
		return true;
	name += strspn(name, "_");
	if (!strncmp(name, event->name, length) && !name[length])
		return true;
	for (size_t i = 0; i < K2P_ARRAY_SIZE(prefixes); i++) {
		length = strlen(prefixes[i]);
		if (!strncasecmp(name, prefixes[i], length) && strchr("_.", name[length]))
			return true;
	}
	return false;
}

static const char *symbolize_frame(const struct k2p_dso_table *catalogue,
				   const struct k2p_sample *sample, const struct k2p_frame *frame)
{
	struct k2p_location location = k2p_locate_frame(catalogue, sample, frame);

	k2p_symbolize_location(&location);
	return location.name;
}

void k2p_symbolize_stack(const struct k2p_dso_table *catalogue, const struct k2p_sample *sample,
			 const struct k2p_callchain *chain, struct k2p_symbolized_stack *stack)
{
	size_t first_user_index = SIZE_MAX;

	stack->names.count = 0;
	for (struct k2p_frame frame = {0}; k2p_read_next_frame(chain, &frame);) {
		if (frame.user && frame.marker == K2P_NO_MARKER && first_user_index == SIZE_MAX)
			first_user_index = stack->names.count;
		*K2P_ARRAY_PUSH(catalogue->env, stack->names) =
			symbolize_frame(catalogue, sample, &frame);
	}
	stack->first_user_index = k2p_min(first_user_index, stack->names.count);
}

size_t k2p_find_caller(const struct k2p_symbolized_stack *stack, const struct k2p_event *event)
{
	size_t index = 0;

	while (index < stack->first_user_index &&
	       is_scheduler_or_lock_function(stack->names.items[index], event))
		index++;
	return index < stack->names.count ? index : 0;
}

void k2p_join_names(struct k2p_env *env, const struct k2p_symbolized_stack *stack, size_t first,
		    size_t count, k2p_bytes *text)
{
	for (size_t i = first; i < stack->names.count && i - first < count; i++) {
		if (text->count)
			k2p_append_bytes(env, text, " < ", 3);
		k2p_append_bytes(env, text, stack->names.items[i], strlen(stack->names.items[i]));
	}
}

void k2p_describe_callers(struct k2p_env *env, const struct k2p_symbolized_stack *stack,
			  const struct k2p_event *event, k2p_bytes *text)
{
	size_t caller = k2p_find_caller(stack, event);
	bool user_follows =
		caller < stack->first_user_index && stack->first_user_index < stack->names.count;
	size_t next = user_follows ? stack->first_user_index : caller + 1;

	text->count = 0;
	k2p_join_names(env, stack, caller, 1, text);
	if (next > caller + 1)
		k2p_append_bytes(env, text, OMITTED_FRAMES, strlen(OMITTED_FRAMES));
	k2p_join_names(env, stack, next, EXTRA_CALLER_COUNT, text);
	if (next + EXTRA_CALLER_COUNT < stack->names.count)
		k2p_append_bytes(env, text, OMITTED_FRAMES, strlen(OMITTED_FRAMES));
}

const char *k2p_get_waker_name(struct k2p_profile *profile, const struct k2p_sample *wait)
{
	const struct k2p_offcpu_record *record = &wait->record->offcpu;
	const struct k2p_sample_record waker = {.pid = record->waker_pid, .tid = record->waker_tid};
	struct k2p_task task;

	k2p_find_task(&profile->dso_table, wait->session, &task, &waker,
		      wait->time - k2p_min(record->runnable_ns, wait->time));
	return task.thread;
}
