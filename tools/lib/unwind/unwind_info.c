/*
 * Combines the CFI row and the result of stack analysis at an address, and decides whether a call
 * can reach a function. A call edge is rejected only if it is provably impossible. Both results are
 * cached, in memory that grows with the sampled code, not with the sample count.
 */
#include "code.h"

constexpr int MAX_TAIL_CALLED =
	64; /* a call that can reach more functions is assumed to reach any */

/*
 * Returns the CFI row at `address`. A row that the instructions disprove loses the locations that
 * lead to a caller, so that both unwind methods add a marker.
 */
static struct k2p_rule get_usable_row(struct k2p_code *code, const struct k2p_function *function,
				      const struct k2p_analyzed_instruction *instruction,
				      u64 address)
{
	struct k2p_rule row = k2p_get_cfi_rule(code, address);

	if (!instruction || !instruction->is_row_disproved || row.kind == K2P_RULE_UNKNOWN ||
	    row.kind == K2P_RULE_OUTERMOST || row.interrupted)
		return row;
	/* A thread's entry function has no caller. Its CFA shows where its stack should end. */
	bool may_be_entry = k2p_depends_on_link(row) && !function->may_return &&
			    !k2p_is_called(code, function->start);

	return (struct k2p_rule){.kind = K2P_RULE_KNOWN,
				 .cfa = may_be_entry ? row.cfa : (struct k2p_stack_slot){0},
				 .fp_intact = row.fp_intact};
}

static struct k2p_rule select_interrupted_rule(struct k2p_rule row, const struct k2p_rule *derived)
{
	if (!derived || row.kind == K2P_RULE_OUTERMOST || row.interrupted || row.cfa_loaded)
		return row;
	/* CFI is authoritative on whether the frame pointer holds a frame address. */
	if (row.cfa.base == K2P_BASE_FP && derived->fp_scratch)
		return row;
	return *derived;
}

/* CFI is exact at a call, but may not show whether the frame pointer is in use. */
static struct k2p_rule select_return_rule(struct k2p_rule row, const struct k2p_rule *derived)
{
	if (!derived || derived->kind != K2P_RULE_KNOWN)
		return row;
	if (row.kind == K2P_RULE_UNKNOWN ||
	    (row.kind == K2P_RULE_KNOWN && !row.return_address.base &&
	     derived->return_address.base))
		return *derived;
	if (row.cfa.base == K2P_BASE_SP)
		row.has_frame_record = derived->has_frame_record;
	return row;
}

static enum k2p_call classify_call(const struct k2p_unwind_info *info,
				   const struct k2p_analyzed_instruction *instruction, u64 address)
{
	if (!instruction || instruction->category == K2P_CLASS_INVALID)
		return info->function && info->function->instructions.count && !instruction
			       ? K2P_NO_CALL
			       : K2P_ANY_CALL;
	bool ends_here =
		info->function->start + instruction->offset + instruction->length == address;

	if (ends_here && instruction->flow == K2P_FLOW_CALL)
		return instruction->direct ? K2P_DIRECT_CALL : K2P_ANY_CALL;
	/* A signal handler, and a thread's first function, return to an address after no call. */
	if (info->rule->interrupted || (ends_here && info->rule->kind == K2P_RULE_OUTERMOST))
		return K2P_ANY_CALL;
	/* After an unknown instruction, the boundaries of the others may be wrong. */
	return info->function->has_unknown_instruction ? K2P_ANY_CALL : K2P_NO_CALL;
}

static struct k2p_unwind_info analyze_return_address(struct k2p_code *code, u64 address)
{
	struct k2p_unwind_info info = {.function = k2p_find_function(code, address - 1)};
	const struct k2p_analyzed_instruction *instruction =
		info.function ? k2p_find_instruction(info.function, address - 1) : NULL;
	const struct k2p_rule rule =
		select_return_rule(get_usable_row(code, info.function, instruction, address - 1),
				   instruction ? instruction->rule : NULL);

	info.rule = k2p_intern_rule(code, &rule);
	info.call = classify_call(&info, instruction, address);
	/* An address that starts a function, after padding, is a function pointer. */
	if (!info.function && k2p_find_function(code, address))
		info.call = K2P_NO_CALL;
	if (instruction && instruction->flow == K2P_FLOW_CALL && info.call != K2P_NO_CALL) {
		info.target = instruction->target;
		info.is_past_end = address == info.function->end;
	}
	if (k2p_is_thread_exit(info.function, address)) {
		info.rule = k2p_intern_rule(code, &(struct k2p_rule){.kind = K2P_RULE_OUTERMOST});
		info.call = K2P_ANY_CALL;
	}
	info.may_reach_any = info.call == K2P_ANY_CALL;
	return info;
}

static struct k2p_unwind_info analyze_interrupted_pc(struct k2p_code *code, u64 address)
{
	struct k2p_unwind_info info = {.function = k2p_find_function(code, address)};
	const struct k2p_analyzed_instruction *instruction =
		info.function ? k2p_find_instruction(info.function, address) : NULL;
	const struct k2p_rule rule =
		select_interrupted_rule(get_usable_row(code, info.function, instruction, address),
					instruction ? instruction->rule : NULL);

	info.rule = k2p_intern_rule(code, &rule);
	return info;
}

static u32 add_info(struct k2p_code *code, struct k2p_unwind_info info)
{
	*K2P_ARRAY_PUSH(code->env, code->infos) = info;
	return code->infos.count - 1;
}

/* Most instructions of a function have the same rule, so they share one entry. */
static u32 intern_info(struct k2p_code *code, struct k2p_unwind_info info)
{
	const void *key[] = {info.function, info.rule};
	u32 *index =
		k2p_table_get(code->env, &code->interned_infos, key, sizeof(key), sizeof(*index));

	if (!*index)
		*index = add_info(code, info);
	return *index;
}

struct k2p_unwind_info *k2p_get_unwind_info(struct k2p_code *code, struct k2p_region *region,
					    u64 address, bool is_return_address)
{
	if (!region->info_indices[is_return_address])
		region->info_indices[is_return_address] =
			k2p_alloc_memory(code->env, region->size * sizeof(u32));
	u32 *index = &region->info_indices[is_return_address]
					  [address - is_return_address - region->start];

	if (!*index && is_return_address)
		*index = add_info(code, analyze_return_address(code, address));
	else if (!*index)
		*index = intern_info(code, analyze_interrupted_pc(code, address));
	return &code->infos.items[*index];
}

static bool is_overlapping(const struct k2p_function *a, const struct k2p_function *b)
{
	return b && a->code == b->code && a->start < b->end && b->start < a->end;
}

enum reachability : u8 {
	NOT_COMPUTED,
	UNREACHABLE,
	REACHABLE,
	REACHES_ANYTHING,
};

/* Follows tail calls, and fallthrough to the next function. */
static enum reachability compute_reachability(struct k2p_code *code, u64 target,
					      const struct k2p_function *callee)
{
	const struct k2p_function *visited[MAX_TAIL_CALLED] = {k2p_find_function(code, target)};
	size_t count = 1;

	for (size_t done = 0; done < count; done++) {
		const struct k2p_function *function = visited[done];

		if (function && is_overlapping(function, callee))
			return REACHABLE;
		if (!function || function->has_unresolved_jumps)
			return REACHES_ANYTHING;
		for (size_t i = 0; i < function->exits.count; i++) {
			const struct k2p_function *next =
				k2p_find_function(code, function->exits.items[i]);
			size_t index = 0;

			while (index < count && visited[index] != next)
				index++;
			if (index == MAX_TAIL_CALLED)
				return REACHES_ANYTHING;
			visited[index] = next;
			count += index == count;
		}
	}
	return UNREACHABLE;
}

static enum reachability get_reachability(struct k2p_code *code, u64 target,
					  const struct k2p_function *callee)
{
	u64 key[] = {target, (uintptr_t)callee};
	enum reachability *result =
		k2p_table_get(code->env, &code->reachability, key, sizeof(key), sizeof(*result));

	if (*result == NOT_COMPUTED)
		*result = compute_reachability(code, target, callee);
	return *result;
}

bool k2p_may_reach_callee(struct k2p_code *code, struct k2p_unwind_info *info,
			  const struct k2p_function *callee)
{
	if (info->may_reach_any || info->call == K2P_NO_CALL)
		return info->may_reach_any;
	/* An exception can enter a cold part without a jump to it. */
	if (callee &&
	    (callee->is_cold_part || (callee->code == code && callee->start == info->target)))
		return true;
	enum reachability result = get_reachability(code, info->target, callee);

	info->may_reach_any = result == REACHES_ANYTHING;
	return result != UNREACHABLE;
}

bool k2p_has_direct_path(const struct k2p_unwind_info *info, const struct k2p_function *callee)
{
	return info->call == K2P_DIRECT_CALL && callee && callee->code == info->function->code &&
	       (callee->start == info->target ||
		get_reachability(callee->code, info->target, callee) == REACHABLE);
}
