/* Unwinds one frame. See step.h. */
#include "step.h"

#include "cortex_m.h"
#include "unwind.h"

/* The most adjacent call edges that may fail validation. */
constexpr int MAX_UNPROVEN_EDGES = 3;

static enum k2p_step_result stop_without_caller(struct k2p_unwind_cursor *cursor, u64 sp,
						enum k2p_failure_cause cause)
{
	cursor->sp = k2p_max(cursor->sp, sp);
	return k2p_stop_unwinding(cursor, K2P_NO_CALLER, cause);
}

K2P_INLINE bool find_slot(const struct k2p_unwind_cursor *cursor, struct k2p_stack_slot slot,
			  u64 cfa, u64 *address)
{
	if (!slot.base)
		return false;
	*address = slot.offset + (slot.base == K2P_BASE_CFA  ? cfa
				  : slot.base == K2P_BASE_SP ? cursor->sp
							     : cursor->fp);
	/* A sparse stack's sp is rounded down to a word, and a rule's slots are always aligned. */
	if (slot.base == K2P_BASE_SP)
		*address += -*address & (cursor->unwind_space.session->word_size - 1);
	return slot.base != K2P_BASE_FP || cursor->has_fp;
}

K2P_INLINE enum k2p_read_status read_slot(const struct k2p_unwind_cursor *cursor,
					  struct k2p_stack_slot slot, u64 cfa, u64 *word)
{
	u64 address;

	if (!find_slot(cursor, slot, cfa, &address) || address < cursor->sp)
		return K2P_WORD_IS_DATA;
	return cursor->source->read_word(cursor->source, address, word);
}

static enum k2p_step_result find_cfa(struct k2p_unwind_cursor *cursor, const struct k2p_rule *rule,
				     u64 *cfa)
{
	enum k2p_read_status status = K2P_WORD_READ;

	if (rule->cfa_loaded) {
		status = read_slot(cursor, rule->cfa, 0, cfa);
		*cfa += rule->cfa_addend;
	} else if (!find_slot(cursor, rule->cfa, 0, cfa)) {
		status = K2P_WORD_IS_DATA;
	}
	if (status == K2P_WORD_ABOVE_TOP)
		return K2P_ABOVE_STACK_TOP;
	/* Only a frame that has made no call can be empty. */
	if (status == K2P_WORD_IS_DATA || *cfa < cursor->sp + cursor->frame.is_return_address)
		return k2p_stop_unwinding(cursor, K2P_UNWIND_FAILED, K2P_REGISTER_UNAVAILABLE);
	return K2P_STEPPED;
}

static enum k2p_step_result apply_rule(struct k2p_unwind_cursor *cursor,
				       const struct k2p_rule *rule,
				       struct k2p_caller_registers *registers)
{
	enum k2p_step_result result = find_cfa(cursor, rule, &registers->sp);

	if (result != K2P_STEPPED)
		return result;
	if (rule->caller_in_link && cursor->has_link) {
		registers->pc = cursor->link;
	} else if (!rule->return_address.base) {
		return stop_without_caller(cursor, registers->sp, K2P_REGISTER_UNAVAILABLE);
	} else {
		enum k2p_read_status status =
			read_slot(cursor, rule->return_address, registers->sp, &registers->pc);

		if (status == K2P_WORD_ABOVE_TOP)
			return K2P_ABOVE_STACK_TOP;
		/*
		 * The rule may be wrong, with the return address elsewhere in the frame. But code
		 * addresses in an entry point's frame are only its initial register values.
		 */
		if (status == K2P_WORD_IS_DATA)
			return stop_without_caller(cursor,
						   k2p_is_uncalled_noreturn(&cursor->frame)
							   ? registers->sp
							   : cursor->sp,
						   K2P_INVALID_CALLER);
	}
	registers->interrupted = rule->interrupted;
	registers->fp = cursor->fp;
	registers->has_fp = rule->saved_fp.base ? read_slot(cursor, rule->saved_fp, registers->sp,
							    &registers->fp) == K2P_WORD_READ
						: rule->fp_intact && cursor->has_fp;
	registers->has_link =
		read_slot(cursor, rule->link, registers->sp, &registers->link) == K2P_WORD_READ;
	return K2P_STEPPED;
}

static enum k2p_step_result try_step(struct k2p_unwind_cursor *cursor, int max_unproven_edges);

K2P_INLINE void move_cursor(struct k2p_unwind_cursor *cursor,
			    const struct k2p_resolved_address *caller,
			    const struct k2p_caller_registers *registers)
{
	cursor->frame = *caller;
	cursor->sp = registers->sp;
	cursor->fp = registers->fp;
	cursor->link = registers->link;
	cursor->has_fp = registers->has_fp;
	cursor->has_link = registers->has_link;
}

/*
 * A return address that fails validation is either stale, or follows a call that was patched at run
 * time. Only in the latter case is there a valid frame above it. A function that has no caller and
 * never returns is a thread's entry, whose return address is always stale.
 */
static bool is_confirmed_by_next_step(const struct k2p_unwind_cursor *cursor,
				      const struct k2p_resolved_address *caller,
				      const struct k2p_caller_registers *registers,
				      int max_unproven_edges)
{
	struct k2p_unwind_cursor next = *cursor;

	if (!max_unproven_edges || !k2p_follows_call_site(caller) ||
	    k2p_can_be_outermost(&cursor->frame) || k2p_is_uncalled_noreturn(&cursor->frame))
		return false;
	move_cursor(&next, caller, registers);
	enum k2p_step_result result = try_step(&next, max_unproven_edges - 1);

	return result == K2P_STEPPED || result == K2P_OUTERMOST || result == K2P_OTHER_STACK;
}

static enum k2p_step_result enter_caller(struct k2p_unwind_cursor *cursor,
					 const struct k2p_caller_registers *registers,
					 int max_unproven_edges)
{
	const struct k2p_unwind_space *unwind_space = &cursor->unwind_space;
	struct k2p_resolved_address caller;

	cursor->return_address =
		k2p_get_code_address(unwind_space->session, unwind_space->space, registers->pc);
	k2p_resolve_address(unwind_space, cursor->return_address, !registers->interrupted, &caller);
	if (!registers->pc ||
	    (caller.unavailable_cause == K2P_UNMAPPED_CODE && caller.is_return_address))
		return stop_without_caller(cursor, registers->sp, K2P_INVALID_CALLER);
	if (caller.is_return_address &&
	    k2p_is_fake_return_address(unwind_space, &caller, &cursor->frame))
		return stop_without_caller(cursor, registers->sp, K2P_INVALID_CALLER);
	cursor->is_edge_unproven =
		caller.is_return_address && !k2p_is_possible_caller(&caller, &cursor->frame);
	if (cursor->is_edge_unproven &&
	    !is_confirmed_by_next_step(cursor, &caller, registers, max_unproven_edges))
		return k2p_stop_unwinding(cursor, K2P_UNWIND_FAILED, K2P_INVALID_CALLER);
	move_cursor(cursor, &caller, registers);
	return K2P_STEPPED;
}

static enum k2p_step_result try_step(struct k2p_unwind_cursor *cursor, int max_unproven_edges)
{
	const struct k2p_unwind_info *info = &cursor->frame.info;
	struct k2p_caller_registers registers = {0};

	if (cursor->frame.unavailable_cause)
		return k2p_stop_unwinding(cursor, K2P_UNWIND_FAILED,
					  cursor->frame.unavailable_cause);
	/* The link register that trap code saves belongs to the interrupted code. */
	if (k2p_is_trap_entry(&cursor->frame))
		return k2p_stop_unwinding(cursor, K2P_OTHER_STACK, K2P_NO_RULE);
	if (info->rule->kind != K2P_RULE_KNOWN)
		return k2p_stop_unwinding(cursor, K2P_UNWIND_FAILED,
					  info->rule->kind == K2P_RULE_UNKNOWN
						  ? K2P_NO_RULE
						  : K2P_REGISTER_UNAVAILABLE);
	enum k2p_step_result result = apply_rule(cursor, info->rule, &registers);

	if (cursor->unwind_space.session->info.flags & KPROF_SESSION_CORTEX_M)
		result = k2p_adjust_cortex_m_step(cursor, result, &registers);
	return result == K2P_STEPPED ? enter_caller(cursor, &registers, max_unproven_edges)
				     : result;
}

enum k2p_step_result k2p_unwind_step(struct k2p_unwind_cursor *cursor)
{
	enum k2p_step_result result = try_step(cursor, MAX_UNPROVEN_EDGES);

	if (result == K2P_STEPPED || result == K2P_OTHER_STACK)
		return result;
	/* An exception handler that never returns resembles a thread's entry. */
	if (result == K2P_UNWIND_FAILED && cursor->cause == K2P_OTHER_SECURITY_STATE)
		return result;
	return k2p_can_be_outermost(&cursor->frame) ? K2P_OUTERMOST : result;
}
