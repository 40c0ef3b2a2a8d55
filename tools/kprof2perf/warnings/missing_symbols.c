/* Warns about sampled code that has no symbols. */
#include "warnings.h"

constexpr int MAX_LISTED_PROCESSES = 10;

struct missing_symbols {
	struct k2p_sink sink;
	const struct k2p_profile *profile;
	bool has_kernel_samples;
	struct k2p_table unmapped; /* by process name, a bool: it is position-independent */
	const char *last_unmapped;
};

static void record_unmapped_process(struct missing_symbols *missing, const struct k2p_task *task)
{
	const char *name = task->named ? task->process : "[unknown]";

	if (name == missing->last_unmapped)
		return;
	bool *is_position_independent = k2p_table_get(missing->profile->env, &missing->unmapped,
						      name, strlen(name), sizeof(bool));

	*is_position_independent |=
		task->maps.count && task->maps.image->records->lacks_load_address;
	missing->last_unmapped = name;
}

static void add_sample(struct k2p_sink *sink, const struct k2p_sample *sample,
		       const struct k2p_callchain *chain)
{
	struct missing_symbols *missing = (struct missing_symbols *)sink;
	const struct k2p_task *task = sample->task;

	(void)chain;
	missing->has_kernel_samples |= ~sample->record->segments[0].flags & KPROF_PART_USER;
	if (!(task->maps.count && task->maps.image->mapped) &&
	    (sample->record->segments[sample->record->segment_count - 1].flags & KPROF_PART_USER))
		record_unmapped_process(missing, task);
}

static void finish_output(struct k2p_sink *sink)
{
	const struct missing_symbols *missing = (struct missing_symbols *)sink;
	const struct k2p_profile *profile = missing->profile;

	if (missing->has_kernel_samples && !profile->dso_table.kernel->elf)
		k2p_log_message(profile->env, KPROF2PERF_WARNING,
				"no symbols for the kernel: pass its ELF file with -k");
	for (size_t i = 0; i < k2p_min(missing->unmapped.entries.count, MAX_LISTED_PROCESSES);
	     i++) {
		const char *name = missing->unmapped.entries.items[i]->key;
		const bool *is_position_independent =
			(void *)missing->unmapped.entries.items[i]->value;

		if (!strcmp(name, "[unknown]"))
			k2p_log_message(
				profile->env, KPROF2PERF_WARNING,
				"some samples belong to processes that have no task record in the "
				"dump");
		else if (*is_position_independent)
			k2p_log_message(
				profile->env, KPROF2PERF_WARNING,
				"no symbols for %s: it is position-independent, and the dump lacks "
				"its load address; call kprof_announce_mapping() in the kernel, or "
				"link it with -no-pie",
				name);
		else
			k2p_log_message(
				profile->env, KPROF2PERF_WARNING,
				"no symbols for %s: the dump has no mapping record for it; pass "
				"--map %s=ELF",
				name, k2p_quote_shell_word(profile->env, name));
	}
}

struct k2p_sink *k2p_create_missing_symbols_sink(const struct k2p_profile *profile)
{
	struct missing_symbols *missing = k2p_alloc_memory(profile->env, sizeof(*missing));

	missing->sink =
		(struct k2p_sink){.process_sample = add_sample, .finish_output = finish_output};
	missing->profile = profile;
	return &missing->sink;
}
