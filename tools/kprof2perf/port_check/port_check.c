/*
 * Compares the callchains of kprof_check_run() with the expected ones, and finds spurious callers.
 */
#include "port_check.h"

#include "results.h"

constexpr int MAX_PRINTED_FRAMES = 12;

/* The workload's functions, innermost first. A compiler may add a suffix to a name. */
static const char *const workload_names[] = {"kprof_known_leaf", "kprof_known_loop",
					     "kprof_known_rounds", "kprof_known_run"};
static const char workload_root[] = "kprof_check_run";

struct checker {
	struct k2p_sink sink;
	struct k2p_check_results results;
	const struct k2p_elf_unwinder *unwinder;
	FILE *out;
	unsigned *failure_count;
	K2P_ARRAY(const char *) names; /* of the frames of this sample; NULL for a marker */
};

static void resolve_frame(const struct k2p_sample *sample, const struct k2p_frame *frame,
			  struct k2p_resolved_address *resolved)
{
	const struct k2p_unwind_space unwind_space = {
		sample->session, k2p_get_sample_maps(sample, frame->user), frame->user};

	k2p_resolve_address(&unwind_space, frame->address, frame->is_return_address, resolved);
}

static const char *get_function_name(const struct k2p_function *function)
{
	const struct k2p_symbol *symbol =
		function ? k2p_find_symbol(function->code->elf, function->start) : NULL;

	return symbol ? symbol->name : "[unknown]";
}

static bool has_name_prefix(const char *name, const char *prefix)
{
	return name && !strncmp(name, prefix, strlen(prefix));
}

static void record_spurious_caller(struct checker *checker, const struct k2p_function *function,
				   bool user)
{
	if (!function || function->is_trap_code || k2p_is_called(function->code, function->start))
		return;
	const uintptr_t key = (uintptr_t)function;
	struct k2p_spurious_caller *start =
		k2p_table_get(checker->results.profile->env, &checker->results.spurious_callers,
			      &key, sizeof(key), sizeof(*start));

	*start =
		(struct k2p_spurious_caller){get_function_name(function), user, start->samples + 1};
}

/* Returns true if a return address is outside every function, although its file is available. */
static bool is_outside_functions(const struct k2p_resolved_address *resolved,
				 const struct k2p_resolved_address *callee)
{
	return resolved->is_return_address && callee->code && !resolved->info.function &&
	       (!resolved->object || resolved->object == callee->object);
}

/* Symbolizes the frames, and records spurious callers that come from a stale link register. */
static void symbolize_callchain(struct checker *checker, const struct k2p_sample *sample,
				const struct k2p_callchain *chain)
{
	const struct k2p_unwind_failure *failure = &checker->unwinder->last_failure;
	struct k2p_resolved_address callee = {0}, resolved;
	bool has_failed = false, callee_is_user = false;

	checker->names.count = 0;
	for (struct k2p_frame frame = {0}; k2p_read_next_frame(chain, &frame);) {
		const char **name = K2P_ARRAY_PUSH(checker->results.profile->env, checker->names);

		*name = NULL;
		if (frame.marker != K2P_NO_MARKER) {
			if (!has_failed && (failure->cause == K2P_INVALID_CALLER ||
					    failure->cause == K2P_PATCHED_CALL))
				record_spurious_caller(checker, failure->function, callee_is_user);
			has_failed = true;
			continue;
		}
		resolve_frame(sample, &frame, &resolved);
		*name = get_function_name(resolved.info.function);
		if (!has_failed && frame.user == callee_is_user &&
		    is_outside_functions(&resolved, &callee)) {
			record_spurious_caller(checker, callee.info.function, frame.user);
			has_failed = true;
		}
		callee = resolved;
		callee_is_user = frame.user;
	}
}

static const char *format_stack(const struct checker *checker)
{
	struct k2p_env *env = checker->results.profile->env;
	const char *text = "";

	for (size_t i = 0; i < k2p_min(checker->names.count, MAX_PRINTED_FRAMES); i++)
		text = k2p_format_string(env, "%s%s%s", text, i ? " < " : "",
					 checker->names.items[i] ? checker->names.items[i]
								 : K2P_INCOMPLETE_NAME);
	return checker->names.count > MAX_PRINTED_FRAMES ? k2p_format_string(env, "%s < ...", text)
							 : text;
}

/* Returns the index of the innermost workload frame; `*which` is its index in workload_names. */
static size_t find_workload_frame(const struct checker *checker, size_t *which)
{
	size_t index = 0;

	for (; index < checker->names.count; index++)
		for (*which = 0; *which < K2P_ARRAY_SIZE(workload_names); ++*which)
			if (has_name_prefix(checker->names.items[index], workload_names[*which]))
				return index;
	return index;
}

/* Returns the index after the workload's frames and their root, or 0 if any is missing. */
static size_t match_workload_frames(const struct checker *checker, size_t index, size_t which)
{
	const char *const *names = checker->names.items;
	const size_t count = checker->names.count;

	for (; which < K2P_ARRAY_SIZE(workload_names); which++)
		if (index == count || !has_name_prefix(names[index++], workload_names[which]))
			return 0;
	for (; index < count && names[index]; index++)
		if (has_name_prefix(names[index], workload_root))
			return index + 1;
	return 0;
}

static bool has_marker(const struct checker *checker, size_t from, size_t to)
{
	while (from < to && checker->names.items[from])
		from++;
	return from < to;
}

static enum k2p_check_source get_sample_source(const struct k2p_sample *sample)
{
	if (sample->event->is_timer)
		return sample->session->check[KPROF_CHECK_FLAGS] & KPROF_CHECK_BY_NMI
			       ? K2P_BY_NMI
			       : K2P_BY_TIMER;
	if (sample->event->is_offcpu)
		return K2P_BY_WAIT;
	return sample->event->unit ? K2P_BY_EVENT : K2P_BY_COUNTER;
}

/* An x86 thread may be entered by a jump, with no return address on its stack. */
static bool has_exceeded_stack_top(const struct checker *checker)
{
	const struct k2p_function *function = checker->unwinder->last_function_at_top;

	return function && (k2p_has_link_register(&function->code->machine) ||
			    k2p_is_called(function->code, function->start));
}

static void validate_sample(struct checker *checker, const struct k2p_sample *sample)
{
	struct k2p_check_results *results = &checker->results;
	struct k2p_check_counts *counts = &results->source_counts[get_sample_source(sample)];
	size_t which = 0, index = find_workload_frame(checker, &which);

	if (index == checker->names.count)
		return;
	size_t end = match_workload_frames(checker, index, which);
	bool correct = end && !has_marker(checker, 0, index);
	bool complete = correct && !has_marker(checker, end, checker->names.count);

	counts->samples++;
	counts->in_leaf += !which;
	counts->correct += correct;
	counts->complete += complete;
	counts->other_task += sample->record->tid != sample->session->check[KPROF_CHECK_TID];
	if (!correct && !counts->incorrect_stack)
		counts->incorrect_stack = format_stack(checker);
	if (correct && !complete && !counts->incomplete_stack)
		counts->incomplete_stack = format_stack(checker);
	if (has_exceeded_stack_top(checker)) {
		results->above_top_count++;
		results->last_function_at_top =
			get_function_name(checker->unwinder->last_function_at_top);
	}
}

static void add_sample(struct k2p_sink *sink, const struct k2p_sample *sample,
		       const struct k2p_callchain *chain)
{
	struct checker *checker = (struct checker *)sink;

	if (sample->missed_ticks)
		return;
	checker->results.user_ticks +=
		sample->event->is_timer && (sample->record->segments[0].flags & KPROF_PART_USER);
	symbolize_callchain(checker, sample, chain);
	if (sample->session->has_check)
		validate_sample(checker, sample);
}

static void finish_output(struct k2p_sink *sink)
{
	struct checker *checker = (struct checker *)sink;

	*checker->failure_count = k2p_print_check_report(&checker->results, checker->out);
}

static void record_session(struct k2p_check_results *results, struct k2p_session *session)
{
	const u64 flags = session->check[KPROF_CHECK_FLAGS];
	struct k2p_check_counts *source_counts = results->source_counts;

	results->time_decreased |= session->ended && session->end.time < session->info.start_time;
	if (!session->has_check)
		return;
	if (!results->session || !(flags & KPROF_CHECK_BY_NMI))
		results->session = session;
	source_counts[flags & KPROF_CHECK_BY_NMI ? K2P_BY_NMI : K2P_BY_TIMER].expected = true;
	source_counts[K2P_BY_WAIT].expected |= !!(flags & KPROF_CHECK_HAS_WAITS);
	source_counts[K2P_BY_EVENT].expected |= !!(flags & KPROF_CHECK_HAS_EVENT);
	source_counts[K2P_BY_COUNTER].expected |= !!(flags & KPROF_CHECK_HAS_COUNTER);
}

struct k2p_sink *k2p_create_port_check_sink(struct k2p_profile *profile,
					    const struct k2p_elf_unwinder *unwinder, FILE *out,
					    unsigned *failure_count)
{
	struct checker *checker = k2p_alloc_memory(profile->env, sizeof(*checker));

	checker->sink = (struct k2p_sink){
		.process_sample = add_sample, .finish_output = finish_output, .unfiltered = true};
	checker->results.profile = profile;
	checker->unwinder = unwinder;
	checker->out = out;
	checker->failure_count = failure_count;
	for (size_t i = 0; i < profile->sessions.entries.count; i++)
		if (k2p_get_nth_session(profile, i)->is_selected)
			record_session(&checker->results, k2p_get_nth_session(profile, i));
	if (!checker->results.session)
		k2p_raise_error(
			profile->env,
			"'%s' contains no port check: call kprof_check_run() before the dump, in "
			"a kernel built with CONFIG_KPROF_CHECK",

			profile->dump->input.name);
	if (!profile->dso_table.kernel->elf)
		k2p_raise_error(profile->env,
				"--check requires the kernel's ELF file; pass it with -k");
	return &checker->sink;
}
