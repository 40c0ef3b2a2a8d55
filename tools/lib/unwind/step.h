/*
 * Unwinds one frame at a time with the rules of code.h, from any source of stack memory. Each
 * caller is validated against the code, and is not returned if that fails and its own caller does
 * not confirm it. Addresses are run-time addresses.
 */
#ifndef K2P_STEP_H
#define K2P_STEP_H

#include "code.h"

/* Why callers are missing from a callchain. */
enum k2p_failure_cause {
	K2P_NO_FAILURE,
	K2P_NO_FRAME_RECORD, /* frame-pointer unwinding skips a function without a frame record */
	K2P_NO_RULE,	     /* neither CFI nor stack analysis locates the return address */
	K2P_REGISTER_UNAVAILABLE, /* it is in an unrecorded register, or on another stack */
	K2P_INVALID_CALLER,	  /* the value found is not a return address for this function */
	K2P_PATCHED_CALL,	  /* the caller is confirmed, but in the file it calls other code */
	K2P_TRAP_IN_CHAIN, /* a frame-pointer chain omits the function that a trap interrupted */
	K2P_OTHER_SECURITY_STATE,
	K2P_OVERLAY,	   /* the file has several versions of the code at this address */
	K2P_UNMAPPED_CODE, /* generated code, or a module without a mapping record */
	K2P_MISSING_ELF_FILE,
	K2P_WORD_SIZE_MISMATCH,
	K2P_APCS_FRAME,
	K2P_UNREADABLE_STACK,
	K2P_LIMIT_REACHED,
	K2P_FAILURE_CAUSE_COUNT,
};

/* The address space in which a stack is unwound: a process's mappings, or the kernel's. */
struct k2p_unwind_space {
	const struct k2p_session *session;
	struct k2p_maps *space;
	bool user;
};

/* A run-time address with its DSO, load bias and unwind information. */
struct k2p_resolved_address {
	u64 address;
	bool is_return_address;
	/* Why `code` is NULL, or K2P_NO_FAILURE. */
	enum k2p_failure_cause unavailable_cause;
	const struct k2p_dso *object; /* NULL if no file is mapped */
	u64 bias;
	struct k2p_code *code;	     /* NULL if the code is unavailable */
	struct k2p_unwind_info info; /* its rule is never NULL */
	size_t info_index;
};

/* code_address.c */

void k2p_resolve_address(const struct k2p_unwind_space *unwind_space, u64 address, bool returns,
			 struct k2p_resolved_address *resolved);
/* Returns false only if `caller` is provably not a return address for `callee`. */
[[nodiscard]] bool k2p_is_possible_caller(const struct k2p_resolved_address *caller,
					  const struct k2p_resolved_address *callee);
/* Returns true if `caller` is the function address that a new thread's first return popped. */
[[nodiscard]] bool k2p_is_fake_return_address(const struct k2p_unwind_space *unwind_space,
					      const struct k2p_resolved_address *caller,
					      const struct k2p_resolved_address *callee);
/* Returns true if a call, or a nop that may be patched to one, precedes the return address. */
bool k2p_follows_call_site(const struct k2p_resolved_address *caller);
/* Returns true if the function never returns, and no direct call targets it. */
bool k2p_is_uncalled_noreturn(const struct k2p_resolved_address *resolved);
/* Returns true if the function is an entry point, at which a complete stack may end. */
bool k2p_can_be_outermost(const struct k2p_resolved_address *resolved);

/* Returns true if a trap enters the function, and its CFI neither crosses it nor ends the stack. */
static inline bool k2p_is_trap_entry(const struct k2p_resolved_address *resolved)
{
	struct k2p_function *function = resolved->info.function;

	if (function && !function->is_entry_classified)
		k2p_classify_entry(function);
	return function && function->is_trap_entry && !resolved->info.rule->interrupted &&
	       resolved->info.rule->kind != K2P_RULE_OUTERMOST;
}

/* A return address just past its function's end is decremented, to resolve to that function. */
static inline u64 k2p_get_display_address(const struct k2p_resolved_address *resolved)
{
	return resolved->address - resolved->info.is_past_end;
}

/* step.c */

enum k2p_read_status {
	K2P_WORD_READ,
	/* not recorded: it is neither a code address nor a pointer up the stack */
	K2P_WORD_IS_DATA,
	K2P_WORD_ABOVE_TOP, /* above the readable part of the stack */
};

struct k2p_stack_source {
	enum k2p_read_status (*read_word)(struct k2p_stack_source *source, u64 address, u64 *word);
};

/* Initialize the address space, `source` and the registers, then resolve the first pc. */
struct k2p_unwind_cursor {
	struct k2p_unwind_space unwind_space;
	struct k2p_stack_source *source;
	struct k2p_resolved_address frame;
	u64 sp, fp, link;
	bool has_fp, has_link;
	enum k2p_failure_cause cause; /* valid after any of the last three results below */
	u64 return_address;	      /* the last one found, even if it failed validation */
	bool is_edge_unproven; /* after K2P_STEPPED: a marker belongs between the two frames */
	bool depends_on_fpccr; /* a step has used KPROF_SESSION_SECURE_FP */
};

enum k2p_step_result {
	K2P_STEPPED,
	K2P_OUTERMOST,
	K2P_ABOVE_STACK_TOP, /* the caller's frame is above the readable part of the stack */
	K2P_OTHER_STACK,     /* a trap entry; the interrupted context is unreachable */
	/* The return address slot has no caller. The stack is complete if none is above `sp`. */
	K2P_NO_CALLER,
	K2P_UNWIND_FAILED,
};

/* Moves `cursor` to the caller's frame. With any other result, its frame is unchanged. */
[[nodiscard]] enum k2p_step_result k2p_unwind_step(struct k2p_unwind_cursor *cursor);

/* Internal: for the files that implement a step. */

struct k2p_caller_registers {
	u64 pc, sp, fp, link;
	bool has_fp, has_link, interrupted;
};

static inline enum k2p_step_result k2p_stop_unwinding(struct k2p_unwind_cursor *cursor,
						      enum k2p_step_result result,
						      enum k2p_failure_cause cause)
{
	cursor->cause = cause;
	return result;
}

#endif
