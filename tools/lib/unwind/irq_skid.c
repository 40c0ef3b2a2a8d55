/*
 * Recognizes the instructions at which interrupts have just been unmasked. A pending timer
 * interrupt is delivered there, so samples accumulate in code that did not consume the time.
 */
#include "irq_skid.h"

#include <string.h>

/* In instructions. Samples shortly after an idle loop's wait for an interrupt are correct. */
constexpr int MAX_UNMASK_DISTANCE = 2;
constexpr int MAX_IDLE_DISTANCE = 6;

/* The maximum number of tail calls followed from a call to its return. */
constexpr int MAX_TAIL_CALLS = 3;

static enum k2p_skid_cause get_unmask_cause(const struct k2p_analyzed_instruction *instruction)
{
	return instruction->category == K2P_CLASS_UNMASK       ? K2P_SKID_IRQS_MASKED
	       : instruction->category == K2P_CLASS_UNMASK_ALL ? K2P_SKID_NMIS_MASKED
							       : K2P_SKID_NONE;
}

/* x86's sti takes effect one instruction late, and that one may be a call, a jump or a return. */
static enum k2p_skid_cause
check_previous_instruction(const struct k2p_function *function,
			   const struct k2p_analyzed_instruction *instruction)
{
	return instruction && instruction > function->instructions.items
		       ? get_unmask_cause(instruction - 1)
		       : K2P_SKID_NONE;
}

/* Checks the jumps to `target` in `function` and its tail callees; if it is 0, the returns. */
static enum k2p_skid_cause check_exits(const struct k2p_function *function, u64 target,
				       int tail_calls)
{
	enum k2p_skid_cause cause = K2P_SKID_NONE;

	for (size_t i = 0; function && !cause && i < function->instructions.count; i++) {
		const struct k2p_analyzed_instruction *instruction =
			&function->instructions.items[i];

		if (target ? instruction->flow == K2P_FLOW_JUMP && instruction->direct &&
				     instruction->target == target
			   : instruction->flow == K2P_FLOW_RETURN)
			cause = check_previous_instruction(function, instruction);
	}
	for (size_t i = 0; function && tail_calls && !cause && i < function->exits.count; i++)
		cause = check_exits(k2p_find_function(function->code, function->exits.items[i]),
				    target, tail_calls - 1);
	return cause;
}

/* Returns true if any function has sti just before a return: an indirect call may reach it. */
static bool has_unmasking_return(struct k2p_code *code)
{
	for (size_t i = 0; !k2p_has_link_register(&code->machine) && i < code->regions.count; i++) {
		const struct k2p_region *region = &code->regions.items[i];
		const u8 *match = region->bytes, *end = match + region->size;

		for (; (match = memmem(match, end - match, "\xfb\xc3", 2)); match++)
			if (check_exits(k2p_find_function(code,
							  region->start + (match - region->bytes)),
					0, 0))
				return true;
	}
	return false;
}

static enum k2p_skid_cause check_callee(struct k2p_code *code,
					const struct k2p_analyzed_instruction *call)
{
	if (call->direct)
		return check_exits(k2p_find_function(code, call->target), 0, MAX_TAIL_CALLS);
	return has_unmasking_return(code) ? K2P_SKID_IRQS_MASKED : K2P_SKID_NONE;
}

/* For the address to which instruction `last` falls through. */
static enum k2p_skid_cause check_fallthrough(const struct k2p_function *function,
					     const struct k2p_analyzed_instruction *last)
{
	enum k2p_skid_cause cause = K2P_SKID_NONE;

	if (last->category == K2P_CLASS_SYSCALL)
		return K2P_SKID_SYSCALL;
	for (ptrdiff_t distance = 0;
	     distance < MAX_IDLE_DISTANCE && distance <= last - function->instructions.items;
	     distance++) {
		if (last[-distance].category == K2P_CLASS_IDLE)
			return K2P_SKID_NONE;
		if (!cause && distance < MAX_UNMASK_DISTANCE)
			cause = get_unmask_cause(last - distance);
	}
	return !cause && last->flow == K2P_FLOW_CALL ? check_callee(function->code, last) : cause;
}

/* For a function's first instruction, which `caller` reached by a call or a tail call. */
static enum k2p_skid_cause check_function_entry(const struct k2p_resolved_address *resolved,
						const struct k2p_resolved_address *caller)
{
	const struct k2p_function *function = caller->info.function;

	if (!function)
		return K2P_SKID_NONE;
	enum k2p_skid_cause cause = check_previous_instruction(
		function, k2p_find_instruction(function, caller->address - caller->bias - 1));

	if (cause || caller->code != resolved->code || caller->info.call != K2P_DIRECT_CALL)
		return cause;
	return check_exits(k2p_find_function(resolved->code, caller->info.target),
			   resolved->address - resolved->bias, MAX_TAIL_CALLS);
}

enum k2p_skid_cause k2p_find_skid_cause(const struct k2p_resolved_address *resolved,
					const struct k2p_resolved_address *caller)
{
	u64 address = resolved->address - resolved->bias;
	const struct k2p_function *function = resolved->info.function;
	const struct k2p_function *previous = k2p_find_function(resolved->code, address - 1);
	const struct k2p_analyzed_instruction *instruction =
		function ? k2p_find_instruction(function, address) : NULL;
	const struct k2p_analyzed_instruction *last =
		previous ? k2p_find_instruction(previous, address - 1) : NULL;
	bool falls_through =
		last && (last->flow == K2P_FLOW_FALLTHROUGH || last->flow == K2P_FLOW_CALL ||
			 (last->flow == K2P_FLOW_JUMP && previous == function));
	enum k2p_skid_cause cause =
		falls_through ? check_fallthrough(previous, last) : K2P_SKID_NONE;

	/* A port attributes a tick that was pending during a trap to its exception return. */
	if (instruction && instruction->flow == K2P_FLOW_EXCEPTION_RETURN)
		return resolved->code->machine.arch == KPROF_ARCH_AARCH64 ? K2P_SKID_NMIS_MASKED
									  : K2P_SKID_IRQS_MASKED;
	if (!cause)
		cause = check_exits(function, address, 0);
	return !cause && k2p_is_function_entry(resolved) ? check_function_entry(resolved, caller)
							 : cause;
}
