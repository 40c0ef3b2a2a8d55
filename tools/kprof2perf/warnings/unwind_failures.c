/*
 * Warns where unwinding fails, with a fix for each cause.
 */
#include "warnings.h"

#include <stdlib.h>

/* A few stacks are always incomplete, for example in trap code, and have no fix. */
constexpr int MIN_PERCENT = 1;
constexpr int MAX_LISTED_GROUPS = 3;
constexpr int MAX_LISTED_FUNCTIONS = 3;

/* The unwind failures in one file that have the same fix. */
struct failure_group {
	const struct k2p_dso *object;
	const char *fix;
	u64 samples;
	const struct k2p_unwind_failure *top_failures[MAX_LISTED_FUNCTIONS];
	unsigned function_count;
};

static const char *suggest_cfi_fix(enum k2p_cfi_status status)
{
	switch (status) {
	case K2P_CFI_NOT_GENERATED:
		return "it has no unwind tables; build it with -g, or with "
		       "-fasynchronous-unwind-tables";
	case K2P_CFI_DISCARDED:
		return "it has no unwind tables, though it has debug information; if its linker "
		       "script discards .eh_frame, keep that section, or add "
		       "-fno-asynchronous-unwind-tables -fno-unwind-tables to get .debug_frame";
	case K2P_CFI_NOT_RELOCATED:
		return "it is an object file, whose .eh_frame cannot be used; build it with -g "
		       "-fno-asynchronous-unwind-tables -fno-unwind-tables to get .debug_frame";
	case K2P_CFI_ZSTD_COMPRESSED:
		return "its unwind tables are compressed with zstd, which this libdw cannot read; "
		       "use objcopy --decompress-debug-sections, or link with zlib";
	case K2P_CFI_UNREADABLE:
		return "its .debug_frame is corrupt";
	default:
		return "this code has no unwind table; add .cfi directives to assembly, and build "
		       "C with -g";
	}
}

static const char *suggest_fix(const struct k2p_unwind_failure *failure)
{
	static const char *const fix[K2P_FAILURE_CAUSE_COUNT] = {
		[K2P_NO_FRAME_RECORD] =
			"this code has no frame pointers; record with --call-graph dwarf (`unwind "
			"dwarf` in kpctl), or build it with -fno-omit-frame-pointer",
		[K2P_NO_RULE] = "its CFI has no rule for the return address; trap code needs "
				".cfi_signal_frame, or a port with TRAPS",
		[K2P_REGISTER_UNAVAILABLE] = "the return address depends on a register that "
					     "samples do not record, or is on another stack",
		[K2P_INVALID_CALLER] = "the return address does not follow a call to this code; "
				       "emit a mapping record for all executed code, and check "
				       "that the ELF file matches the profiled one",
		[K2P_PATCHED_CALL] =
			"the call to this code is not in the ELF file, so it was probably "
			"patched in at run time; the callers are kept, after a marker",
		[K2P_TRAP_IN_CHAIN] =
			"frame pointers omit the code that a trap or a signal interrupted; "
			"that needs a port with TRAPS, or --call-graph dwarf and .cfi_signal_frame",
		[K2P_OTHER_SECURITY_STATE] =
			"the callers are on a stack of the other Armv8-M security state",
		[K2P_OVERLAY] = "several overlays have this address, and the dump does not record "
				"which one was loaded",
		[K2P_UNMAPPED_CODE] =
			"it is generated code, or a module or library without a mapping record",
		[K2P_MISSING_ELF_FILE] =
			"its unwind tables are needed; pass the ELF file with -k, --root or --map",
		[K2P_WORD_SIZE_MISMATCH] =
			"the stacks of a 32-bit program cannot be read under a 64-bit kernel",
		[K2P_APCS_FRAME] = "frames from -mapcs-frame are unsupported; drop that flag, or "
				   "record with --call-graph dwarf",
		[K2P_UNREADABLE_STACK] = "the profiler could not read more of the stack; check the "
					 "stack bounds that the port supplies",
		[K2P_LIMIT_REACHED] =
			"they were truncated; raise `depth`, and for --call-graph dwarf `stack`",
	};
	const struct k2p_code *code =
		failure->object && failure->object->elf ? failure->object->elf->code : NULL;
	bool needs_cfi = failure->cause == K2P_NO_RULE || failure->cause == K2P_INVALID_CALLER ||
			 failure->cause == K2P_REGISTER_UNAVAILABLE;

	if (code && needs_cfi && !(failure->function && failure->function->has_fde))
		return suggest_cfi_fix(code->cfi_status);
	return fix[failure->cause];
}

static int compare_failures(const void *left, const void *right)
{
	const struct k2p_unwind_failure *a =
		(const void *)(*(struct k2p_entry *const *)left)->value;
	const struct k2p_unwind_failure *b =
		(const void *)(*(struct k2p_entry *const *)right)->value;

	if (a->samples != b->samples)
		return k2p_compare_u64(b->samples, a->samples);
	return k2p_compare_u64(a->function ? a->function->start : 0,
			       b->function ? b->function->start : 0);
}

static int compare_groups(const void *left, const void *right)
{
	const struct failure_group *a = (const void *)(*(struct k2p_entry *const *)left)->value;
	const struct failure_group *b = (const void *)(*(struct k2p_entry *const *)right)->value;

	return a->samples != b->samples ? k2p_compare_u64(b->samples, a->samples)
					: strcmp(a->fix, b->fix);
}

/* Returns the groups, largest first. There must be at least one failure. */
static struct k2p_table group_failures(const struct k2p_elf_unwinder *unwinder)
{
	struct k2p_entry **failures = unwinder->failures.entries.items;
	struct k2p_table groups = {0};

	qsort(failures, unwinder->failures.entries.count, sizeof(struct k2p_entry *),
	      compare_failures);
	for (size_t i = 0; i < unwinder->failures.entries.count; i++) {
		const struct k2p_unwind_failure *failure = (const void *)failures[i]->value;
		const void *key[] = {failure->object, suggest_fix(failure)};
		struct failure_group *group =
			k2p_table_get(unwinder->env, &groups, key, sizeof(key), sizeof(*group));

		group->object = key[0];
		group->fix = key[1];
		group->samples += failure->samples;
		if (failure->function && group->function_count < MAX_LISTED_FUNCTIONS)
			group->top_failures[group->function_count++] = failure;
	}
	if (groups.entries.count)
		qsort(groups.entries.items, groups.entries.count, sizeof(struct k2p_entry *),
		      compare_groups);
	return groups;
}

static const char *get_function_name(struct k2p_env *env, const struct k2p_function *function)
{
	struct k2p_elf *elf = function->code->elf;
	/* The FDE of a signal trampoline starts one byte before its symbol. */
	struct k2p_symbol *symbol =
		k2p_find_function_symbol(elf, k2p_min(function->start + 1, function->end - 1));

	return symbol ? k2p_get_demangled_name(elf, symbol)
		      : k2p_format_string(env, "0x%llx", function->start);
}

static void warn_failure_group(const struct k2p_elf_unwinder *unwinder,
			       const struct failure_group *group)
{
	struct k2p_env *env = unwinder->env;
	const struct k2p_dso *object = group->object;
	const char *functions = "";

	for (unsigned i = 0; i < group->function_count; i++)
		functions =
			k2p_format_string(env, "%s%s%.200s", functions, i ? ", " : ", most at ",
					  get_function_name(env, group->top_failures[i]->function));
	k2p_log_message(env, KPROF2PERF_WARNING, "%.1f%% of the stacks are incomplete in %s%s: %s",
			k2p_compute_percent(group->samples, unwinder->samples),
			!object	      ? "code without a mapped file"
			: object->elf ? object->elf->path
				      : object->path,
			functions, group->fix);
}

void k2p_warn_unwind_failures(const struct k2p_elf_unwinder *unwinder)
{
	if (!unwinder->incomplete_samples ||
	    unwinder->incomplete_samples * 100 < unwinder->samples * MIN_PERCENT)
		return;
	struct k2p_table groups = group_failures(unwinder);

	for (size_t i = 0; i < k2p_min(groups.entries.count, MAX_LISTED_GROUPS); i++) {
		const struct failure_group *group = (const void *)groups.entries.items[i]->value;

		/* After the largest, a group is reported if it has a tenth of the failures. */
		if (!i || group->samples * 10 >= unwinder->incomplete_samples)
			warn_failure_group(unwinder, group);
	}
}
