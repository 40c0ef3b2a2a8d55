/* Resolves run-time addresses to their code, and validates caller-callee pairs. */
#include "step.h"

static enum k2p_failure_cause get_missing_file_cause(const struct k2p_unwind_space *unwind_space,
						     const struct k2p_range *range)
{
	const struct k2p_maps *space = unwind_space->space;

	/* If the kernel emits no mapping records, any user address may be in a file. */
	if (range->mapping || (unwind_space->user && !(space->count && space->image->mapped)))
		return K2P_MISSING_ELF_FILE;
	return unwind_space->user || unwind_space->session->kernel.dso->elf ? K2P_UNMAPPED_CODE
									    : K2P_MISSING_ELF_FILE;
}

void k2p_resolve_address(const struct k2p_unwind_space *unwind_space, u64 address,
			 bool is_return_address, struct k2p_resolved_address *resolved)
{
	static const struct k2p_rule no_rule = {.kind = K2P_RULE_UNKNOWN};
	const struct k2p_range *range =
		k2p_lookup_range(unwind_space->space, address - is_return_address);
	struct k2p_code *code = range->elf ? k2p_get_unwind_code(range->elf, unwind_space->session,
								 unwind_space->user)
					   : NULL;
	struct k2p_region *region =
		code ? k2p_lookup_region(code, address - is_return_address - range->bias) : NULL;

	resolved->address = address;
	resolved->is_return_address = is_return_address;
	resolved->object = range->mapping ? range->mapping->dso : NULL;
	resolved->bias = range->bias;
	if (region) {
		const struct k2p_unwind_info *info =
			k2p_get_unwind_info(code, region, address - range->bias, is_return_address);

		resolved->unavailable_cause = K2P_NO_FAILURE;
		resolved->code = code;
		resolved->info = *info;
		resolved->info_index = info - code->infos.items;
		return;
	}
	resolved->unavailable_cause =
		!code ? get_missing_file_cause(unwind_space, range)
		: k2p_is_in_overlay(code->elf, address - is_return_address - range->bias)
			? K2P_OVERLAY
			: K2P_UNMAPPED_CODE;
	resolved->code = NULL;
	resolved->info = (struct k2p_unwind_info){.rule = &no_rule, .call = K2P_ANY_CALL};
}

bool k2p_is_possible_caller(const struct k2p_resolved_address *caller,
			    const struct k2p_resolved_address *callee)
{
	return !caller->code ||
	       k2p_may_reach_callee(caller->code, &caller->code->infos.items[caller->info_index],
				    callee->info.function);
}

bool k2p_is_fake_return_address(const struct k2p_unwind_space *unwind_space,
				const struct k2p_resolved_address *caller,
				const struct k2p_resolved_address *callee)
{
	const struct k2p_function *previous = caller->info.function;
	struct k2p_resolved_address as_pc;

	if (previous && previous->end != caller->address - caller->bias)
		return false;
	k2p_resolve_address(unwind_space, caller->address, false, &as_pc);
	if (!as_pc.info.function || as_pc.info.function->start != as_pc.address - as_pc.bias ||
	    as_pc.info.rule->interrupted)
		return false;
	/* The address starts a function. It may also follow a call that ends the previous one. */
	if (caller->info.call == K2P_ANY_CALL && as_pc.info.function == callee->info.function)
		return true;
	return !previous || !k2p_is_possible_caller(caller, callee);
}

bool k2p_follows_call_site(const struct k2p_resolved_address *caller)
{
	const struct k2p_function *function = caller->info.function;
	u64 address = caller->address - caller->bias;
	const struct k2p_analyzed_instruction *previous =
		function ? k2p_find_instruction(function, address - 1) : NULL;

	return previous && function->start + previous->offset + previous->length == address &&
	       (previous->flow == K2P_FLOW_CALL || previous->category == K2P_CLASS_NOP);
}

bool k2p_is_uncalled_noreturn(const struct k2p_resolved_address *resolved)
{
	const struct k2p_function *function = resolved->info.function;

	return function && !function->may_return && !k2p_is_called(resolved->code, function->start);
}

bool k2p_can_be_outermost(const struct k2p_resolved_address *resolved)
{
	const struct k2p_function *function = resolved->info.function;

	if (resolved->info.rule->kind == K2P_RULE_OUTERMOST)
		return true;
	if (!function)
		return false;
	/* Threads and traps start in assembly, which may have no FDE. */
	return k2p_is_program_entry(function) ||
	       (!function->has_fde && !resolved->info.rule->has_frame_record &&
		k2p_is_uncalled_noreturn(resolved) && !k2p_is_trap_entry(resolved));
}
