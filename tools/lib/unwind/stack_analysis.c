/*
 * Derives an unwind rule for each instruction of a function by data-flow analysis from its entry.
 * It tracks the stack pointer, the return address and the caller's frame pointer.
 *
 * This covers code without CFI, and code whose CFI is exact only at calls: clang's omits epilogues,
 * and no compiler describes what inline assembly pushes. Each call resets the state from CFI, which
 * limits analysis errors, unless the instructions disprove the row.
 *
 * An unknown instruction voids all results for its function, so that CFI alone applies.
 */
#include "code.h"

#include <limits.h>

constexpr int NO_SLOT = INT_MAX;
constexpr int MAX_OFFSET = 1 << 30;

struct value {
	enum {
		OTHER,
		CONSTANT,
		ON_STACK, /* the CFA plus `number` */
		RETURN_ADDRESS,
		CALLERS_FP,
		ALTERNATE_LINK, /* RISC-V's t0 at the entry */
		OVERWRITTEN, /* in the link register, which had the only copy of the return address
			      */
	} kind;
	int number;
};

struct state {
	struct value registers[K2P_REGISTER_COUNT + 1];
	int return_slot, frame_slot; /* offsets from the CFA */
	bool is_frame_conditional;   /* a conditional Arm instruction may have changed the frame */
};

struct edge {
	size_t index;
	struct state state;
};

struct analysis {
	struct k2p_function *function;
	struct k2p_code *code;
	const struct k2p_machine *machine;
	const struct k2p_instruction *instructions;
	/* One per instruction. Only join points have a state. */
	struct node {
		struct state *state;
		bool is_join_point, reached;
	} *nodes;
	K2P_ARRAY(size_t) worklist;
	/* A call may never return, so its successor is analyzed after all other paths. */
	K2P_ARRAY(struct edge) after_calls;
	size_t after_calls_done;
	/* The states at the indirect jumps with the smallest frame, and with the largest. */
	struct state switches[2];
	bool has_switch;
	/* the paths from the entry are done; the remaining ones start from a guessed state */
	bool guessing;
	bool calls_itself; /* a return may then belong to that inner call */
	/* a path returns with its frame still allocated, so all rules are void */
	bool is_inconsistent;
	bool has_return, has_retpoline;
	/* These are typical of outlined functions, whose CFI describes an ordinary call. */
	bool returns_through_t0, releases_callers_frame;
};

static bool is_same_value(struct value a, struct value b)
{
	return a.kind == b.kind && a.number == b.number;
}

static struct value make_value(int kind, long long number)
{
	return number > -MAX_OFFSET && number < MAX_OFFSET ? (struct value){kind, (int)number}
							   : (struct value){OTHER, 0};
}

static struct value get_entry_sp(const struct k2p_machine *machine)
{
	return make_value(ON_STACK, k2p_has_link_register(machine) ? 0 : -machine->word_size);
}

static struct state make_unknown_state(void)
{
	return (struct state){.registers[K2P_NO_REGISTER] = {CONSTANT, 0},
			      .return_slot = NO_SLOT,
			      .frame_slot = NO_SLOT};
}

static void set_register(struct state *state, unsigned number, struct value value)
{
	if (number != K2P_NO_REGISTER)
		state->registers[number] = value;
}

static struct state make_entry_state(const struct k2p_machine *machine)
{
	struct state state = make_unknown_state();

	set_register(&state, machine->sp, get_entry_sp(machine));
	set_register(&state, machine->fp, make_value(CALLERS_FP, 0));
	set_register(&state, machine->link, make_value(RETURN_ADDRESS, 0));
	if (!k2p_has_link_register(machine))
		state.return_slot = -machine->word_size;
	return state;
}

static int get_cfa_offset(struct k2p_stack_slot slot)
{
	return slot.base == K2P_BASE_CFA ? slot.offset : NO_SLOT;
}

/* In an inline retpoline GCC sets a CFA offset that is wrong for the rest of the function. */
static bool is_row_corrupted(const struct analysis *analysis, u64 address, struct k2p_rule row)
{
	return analysis->has_retpoline && address != analysis->function->start &&
	       row.cfa.base == K2P_BASE_SP;
}

/* Updates `state` from the CFI row at `address`. Returns false if there is no usable row. */
static bool apply_cfi_row(const struct analysis *analysis, u64 address, struct state *state)
{
	const struct k2p_machine *machine = analysis->machine;
	const struct k2p_rule row = k2p_get_cfi_rule(analysis->code, address);
	struct value *fp = &state->registers[machine->fp];
	bool return_slot_differs = state->return_slot != get_cfa_offset(row.return_address);

	if (row.kind == K2P_RULE_UNKNOWN || is_row_corrupted(analysis, address, row))
		return false;
	if (row.kind != K2P_RULE_KNOWN || row.cfa_loaded || row.interrupted ||
	    row.saved_fp.base == K2P_BASE_FP) {
		*state = make_unknown_state();
		return true;
	}
	state->return_slot = get_cfa_offset(row.return_address);
	state->frame_slot = get_cfa_offset(row.saved_fp);
	if (row.caller_in_link && state->registers[machine->link].kind != OVERWRITTEN)
		set_register(state, machine->link, make_value(RETURN_ADDRESS, 0));
	if (row.fp_intact)
		*fp = make_value(CALLERS_FP, 0);
	else if (row.has_frame_record && return_slot_differs)
		*fp = make_value(ON_STACK,
				 (long long)row.saved_fp.offset - machine->saved_fp_offset);
	set_register(state, row.cfa.base == K2P_BASE_SP ? machine->sp : machine->fp,
		     make_value(ON_STACK, -(long long)row.cfa.offset));
	return true;
}

static struct value evaluate_sum(const struct state *state, const struct k2p_sum *sum)
{
	struct value from = state->registers[sum->from], other = state->registers[sum->other];

	if (other.kind != CONSTANT || sum->shift > 30)
		return make_value(OTHER, 0);
	long long term = (long long)other.number * (1 << sum->shift) * (sum->subtracts ? -1 : 1);

	term += sum->constant;
	if (from.kind == CONSTANT || from.kind == ON_STACK)
		return make_value(from.kind, from.number + term);
	return term || from.kind == OVERWRITTEN ? make_value(OTHER, 0) : from;
}

/* A second copy of a saved register keeps `*slot`; any other store to the slot invalidates it. */
static void update_slot_on_store(int *slot, long long offset, bool stores_saved_value)
{
	if (stores_saved_value && *slot == NO_SLOT)
		*slot = (int)offset;
	else if (!stores_saved_value && *slot == offset)
		*slot = NO_SLOT;
}

static void execute_transfer(const struct k2p_machine *machine, const struct k2p_transfer *transfer,
			     struct state *state)
{
	struct value base = state->registers[transfer->base];

	for (unsigned i = 0; i < transfer->count; i++) {
		long long offset =
			(long long)base.number + transfer->offset + i * machine->word_size;
		bool is_stack_slot =
			base.kind == ON_STACK && offset > -MAX_OFFSET && offset < MAX_OFFSET;
		int kind = state->registers[transfer->registers[i]].kind;

		if (transfer->loads) {
			kind = is_stack_slot && offset == state->return_slot  ? RETURN_ADDRESS
			       : is_stack_slot && offset == state->frame_slot ? CALLERS_FP
									      : OTHER;
			set_register(state, transfer->registers[i], make_value(kind, 0));
		} else if (is_stack_slot) {
			update_slot_on_store(&state->return_slot, offset, kind == RETURN_ADDRESS);
			update_slot_on_store(&state->frame_slot, offset, kind == CALLERS_FP);
		}
	}
}

static void execute_instruction(const struct k2p_machine *machine,
				const struct k2p_instruction *instruction, struct state *state)
{
	struct value sum = evaluate_sum(state, &instruction->sum);
	struct value before = state->registers[machine->sp], *sp = &state->registers[machine->sp];

	execute_transfer(machine, &instruction->transfer, state);
	set_register(state, instruction->sum.to, sum);
	for (u32 remaining = instruction->clobbers; remaining; remaining &= remaining - 1)
		set_register(state, __builtin_ctz(remaining), make_value(OTHER, 0));
	if (sp->kind != ON_STACK || is_same_value(*sp, before))
		return;
	/* An interrupt may overwrite whatever has been popped. */
	if (state->return_slot < sp->number)
		state->return_slot = NO_SLOT;
	if (state->frame_slot < sp->number)
		state->frame_slot = NO_SLOT;
}

static bool has_return_address_in_register(const struct state *state)
{
	for (unsigned i = 0; i < K2P_REGISTER_COUNT; i++)
		if (state->registers[i].kind == RETURN_ADDRESS)
			return true;
	return false;
}

/* Call after an instruction, with the link register's value from before it. */
static void track_link_overwrite(const struct k2p_machine *machine, struct value before,
				 struct state *state)
{
	if ((before.kind == RETURN_ADDRESS || before.kind == OVERWRITTEN) &&
	    state->registers[machine->link].kind != RETURN_ADDRESS &&
	    state->return_slot == NO_SLOT && !has_return_address_in_register(state))
		set_register(state, machine->link, make_value(OVERWRITTEN, 0));
}

static bool has_frame_record(const struct k2p_machine *machine, const struct state *state)
{
	struct value fp = state->registers[machine->fp];

	if (fp.kind != ON_STACK)
		return false;
	if (machine->short_records && state->return_slot == NO_SLOT)
		return state->frame_slot == fp.number + machine->return_address_offset;
	return state->frame_slot == fp.number + machine->saved_fp_offset &&
	       state->return_slot == fp.number + machine->return_address_offset;
}

static struct k2p_stack_slot make_cfa_slot(int offset)
{
	return offset == NO_SLOT ? (struct k2p_stack_slot){0}
				 : (struct k2p_stack_slot){K2P_BASE_CFA, offset};
}

static const struct k2p_rule *derive_rule(const struct analysis *analysis,
					  const struct state *state)
{
	static const struct k2p_rule register_unavailable = {.kind = K2P_RULE_REGISTER_UNAVAILABLE};
	const struct k2p_machine *machine = analysis->machine;
	struct value sp = state->registers[machine->sp], fp = state->registers[machine->fp];
	struct k2p_rule rule = {
		.kind = K2P_RULE_KNOWN,
		.cfa = sp.kind == ON_STACK ? (struct k2p_stack_slot){K2P_BASE_SP, -sp.number}
					   : (struct k2p_stack_slot){K2P_BASE_FP, -fp.number},
		.return_address = make_cfa_slot(state->return_slot),
		.saved_fp = make_cfa_slot(state->frame_slot),
		.caller_in_link = state->registers[machine->link].kind == RETURN_ADDRESS,
		.fp_intact = fp.kind == CALLERS_FP,
		.fp_scratch = fp.kind != CALLERS_FP && fp.kind != ON_STACK,
		.has_frame_record = has_frame_record(machine, state),
	};

	if (state->is_frame_conditional)
		return &register_unavailable;
	if (sp.kind == ON_STACK ? sp.number > 0 : fp.kind != ON_STACK)
		return NULL;
	/* GCC's Thumb-1 switch helpers advance the link register to the selected case. */
	if (analysis->function->is_switch_helper && !rule.caller_in_link)
		rule.caller_in_link = rule.interrupted = true;
	if (!rule.return_address.base && !rule.caller_in_link)
		return has_return_address_in_register(state) ? &register_unavailable : NULL;
	return k2p_intern_rule(analysis->code, &rule);
}

/* Intersects `kept` with `other` (the data-flow meet). Returns true if `kept` changes. */
static bool merge_states(struct state *kept, const struct state *other)
{
	bool changed = other->is_frame_conditional && !kept->is_frame_conditional;

	kept->is_frame_conditional |= other->is_frame_conditional;
	for (unsigned i = 0; i < K2P_REGISTER_COUNT; i++) {
		/* A link register that one path overwrites is no evidence on any. */
		int kind = other->registers[i].kind == OVERWRITTEN ? OVERWRITTEN : OTHER;

		if ((int)kept->registers[i].kind != kind &&
		    kept->registers[i].kind != OVERWRITTEN &&
		    !is_same_value(kept->registers[i], other->registers[i])) {
			kept->registers[i] = make_value(kind, 0);
			changed = true;
		}
	}
	if (kept->return_slot != other->return_slot && kept->return_slot != NO_SLOT) {
		kept->return_slot = NO_SLOT;
		changed = true;
	}
	if (kept->frame_slot != other->frame_slot && kept->frame_slot != NO_SLOT) {
		kept->frame_slot = NO_SLOT;
		changed = true;
	}
	return changed;
}

/*
 * Feasible paths join with different stack pointers only in a loop, or with a frame pointer.
 * Otherwise the later path comes from a noreturn call, or from a wrong guess.
 */
static bool is_infeasible_path(const struct analysis *analysis, const struct state *kept,
			       const struct state *other, bool backwards)
{
	struct value sp = kept->registers[analysis->machine->sp],
		     fp = kept->registers[analysis->machine->fp];
	struct value other_sp = other->registers[analysis->machine->sp];

	if (is_same_value(sp, other_sp) && sp.kind == ON_STACK)
		return false;
	if (fp.kind == ON_STACK && is_same_value(fp, other->registers[analysis->machine->fp]))
		return false;
	return analysis->guessing ||
	       (sp.kind == ON_STACK && other_sp.kind == ON_STACK && !backwards);
}

static void propagate_state(struct analysis *analysis, size_t index, const struct state *state,
			    bool backwards)
{
	struct node *node = &analysis->nodes[index];

	node->is_join_point = true;
	if (!node->state) {
		node->state = k2p_alloc_memory(analysis->code->env, sizeof(*state));
		*node->state = *state;
	} else if (is_infeasible_path(analysis, node->state, state, backwards) ||
		   !merge_states(node->state, state)) {
		return;
	}
	*K2P_ARRAY_PUSH(analysis->code->env, analysis->worklist) = index;
}

/* Returns the index of the branch target, or -1 if it is outside the function. */
static ptrdiff_t find_target_index(const struct analysis *analysis,
				   const struct k2p_instruction *instruction)
{
	const struct k2p_function *function = analysis->function;
	const struct k2p_analyzed_instruction *target =
		instruction->direct ? k2p_find_instruction(function, instruction->target) : NULL;

	return target && function->start + target->offset == instruction->target
		       ? target - function->instructions.items
		       : -1;
}

static long long get_frame_size(const struct analysis *analysis, const struct state *state)
{
	struct value sp = state->registers[analysis->machine->sp];

	return sp.kind == ON_STACK ? -sp.number : MAX_OFFSET;
}

/* A case may change registers and loop back to the jump, so only the frame state is kept. */
static void record_switch_state(struct analysis *analysis, const struct state *at_jump)
{
	const struct k2p_machine *machine = analysis->machine;
	struct state kept = make_unknown_state(), *state = &kept;

	kept.return_slot = at_jump->return_slot;
	kept.frame_slot = at_jump->frame_slot;
	set_register(state, machine->sp, at_jump->registers[machine->sp]);
	if (kept.frame_slot == NO_SLOT || at_jump->registers[machine->fp].kind == ON_STACK)
		set_register(state, machine->fp, at_jump->registers[machine->fp]);
	if (kept.return_slot == NO_SLOT)
		set_register(state, machine->link, at_jump->registers[machine->link]);
	if (!analysis->has_switch ||
	    get_frame_size(analysis, state) < get_frame_size(analysis, &analysis->switches[0]))
		analysis->switches[0] = *state;
	if (!analysis->has_switch ||
	    get_frame_size(analysis, state) > get_frame_size(analysis, &analysis->switches[1]))
		analysis->switches[1] = *state;
	analysis->has_switch = true;
}

static bool has_no_frame(const struct analysis *analysis, const struct state *state)
{
	return is_same_value(state->registers[analysis->machine->sp],
			     get_entry_sp(analysis->machine));
}

static bool is_followed_by_code(const struct analysis *analysis, size_t index)
{
	const struct k2p_instruction *instruction = &analysis->instructions[index];

	return index + 1 < analysis->function->instructions.count &&
	       instruction[1].address == instruction->address + instruction->length;
}

/* A call within a function reads the pc, or is a far jump, or is a retpoline. */
static bool analyze_inner_call(struct analysis *analysis, size_t index, const struct state *state)
{
	const struct k2p_instruction *call = &analysis->instructions[index];
	const struct k2p_sum push = {analysis->machine->sp, analysis->machine->sp, K2P_NO_REGISTER,
				     .constant = k2p_has_link_register(analysis->machine)
							 ? 0
							 : -analysis->machine->word_size};
	ptrdiff_t target = find_target_index(analysis, call);
	struct state inner = *state;

	if (target <= 0)
		return false;
	analysis->function->returns_as_jump = analysis->calls_itself = true;
	set_register(&inner, push.to, evaluate_sum(state, &push));
	set_register(&inner, analysis->machine->link, make_value(OTHER, 0));
	propagate_state(analysis, target, &inner, false);
	return (size_t)target == index + 1;
}

static void analyze_call(struct analysis *analysis, size_t index, struct state *state)
{
	const struct k2p_machine *machine = analysis->machine;
	const struct k2p_instruction *call = &analysis->instructions[index];
	struct value link = state->registers[machine->link];

	if (analyze_inner_call(analysis, index, state))
		return;
	/* Any other register that is read after the call must be callee-saved. */
	for (unsigned i = 0; i < K2P_REGISTER_COUNT; i++)
		if (i == machine->link || machine->result_registers >> i & 1)
			set_register(state, i, make_value(OTHER, 0));
	track_link_overwrite(machine, link, state);
	if (!is_followed_by_code(analysis, index)) {
		/* A Thumb-1 switch is a call, with the table of cases as data after it. */
		if (index + 1 < analysis->function->instructions.count)
			record_switch_state(analysis, state);
		return;
	}
	if (call->category == K2P_CLASS_MILLICODE_CALL)
		*state = make_unknown_state();
	/* Such a callee may change the stack pointer; the row after the call has the result. */
	if (call->category == K2P_CLASS_MILLICODE_CALL ||
	    (!k2p_has_link_register(machine) &&
	     !analysis->function->instructions.items[index].is_row_disproved))
		apply_cfi_row(analysis, call[1].address, state);
	*K2P_ARRAY_PUSH(analysis->code->env, analysis->after_calls) =
		(struct edge){index + 1, *state};
}

/* For a return or a direct jump that leaves the function. */
static void check_exit_frame(struct analysis *analysis, const struct state *state)
{
	analysis->releases_callers_frame |=
		!analysis->guessing && !analysis->calls_itself &&
		get_frame_size(analysis, state) < -get_entry_sp(analysis->machine).number;
}

static void analyze_jump(struct analysis *analysis, size_t index, const struct state *state)
{
	const struct k2p_instruction *jump = &analysis->instructions[index];
	ptrdiff_t target = find_target_index(analysis, jump);

	if (target >= 0) {
		propagate_state(analysis, target, state, (size_t)target <= index);
		return;
	}
	analysis->function->may_return |= has_no_frame(analysis, state);
	if (jump->direct) {
		check_exit_frame(analysis, state);
		return;
	}
	struct value destination = evaluate_sum(state, &jump->sum);

	analysis->returns_through_t0 |= destination.kind == ALTERNATE_LINK;
	/* Thumb-1 returns by `bx` through any register, which is no switch. */
	if (destination.kind == RETURN_ADDRESS)
		return;
	analysis->function->instructions.items[index].is_switch = state->return_slot != NO_SLOT &&
								  !has_no_frame(analysis, state) &&
								  !analysis->calls_itself;
	record_switch_state(analysis, state);
}

static void analyze_return(struct analysis *analysis, const struct state *state)
{
	const struct k2p_machine *machine = analysis->machine;

	analysis->function->may_return = true;
	/* A thunk for Armv6-M stores its target on the stack, and pops it into pc. */
	analysis->function->returns_as_jump |= machine->arch == KPROF_ARCH_ARM &&
					       !analysis->function->is_switch_helper &&
					       state->registers[K2P_ARM_PC].kind != RETURN_ADDRESS;
	if (has_no_frame(analysis, state))
		return;
	/* The return may act as a jump, or resume another thread. */
	analysis->function->returns_as_jump = true;
	analysis->is_inconsistent |= !analysis->guessing && !analysis->calls_itself &&
				     state->registers[machine->sp].kind == ON_STACK;
	check_exit_frame(analysis, state);
}

/* The instructions of a conditional Arm epilogue either all execute, or none does. */
static void skip_conditional_epilogue(const struct analysis *analysis,
				      const struct k2p_instruction *instruction,
				      struct state *state, const struct state *taken)
{
	unsigned sp = analysis->machine->sp;

	if (instruction->flow != K2P_FLOW_FALLTHROUGH)
		state->is_frame_conditional = false;
	else if (!is_same_value(state->registers[sp], taken->registers[sp]))
		state->is_frame_conditional = true;
	else
		merge_states(state, taken);
}

static bool has_same_cfa(struct k2p_rule a, struct k2p_rule b)
{
	return a.cfa.base == b.cfa.base && a.cfa.offset == b.cfa.offset;
}

/*
 * Inline assembly and the machine outliner push around a call with no CFI. Returns true if the
 * instructions after call `index` pop the difference between `state` and `row`, in the same row.
 */
static bool has_undescribed_push(const struct analysis *analysis, size_t index,
				 const struct state *state, struct k2p_rule row)
{
	const struct k2p_instruction *next = &analysis->instructions[index + 1];
	unsigned sp = analysis->machine->sp;
	long long excess = get_frame_size(analysis, state) - row.cfa.offset;

	if (row.cfa.base != K2P_BASE_SP || state->registers[sp].kind != ON_STACK || excess <= 0)
		return false;
	for (; excess > 0 && is_followed_by_code(analysis, index++) &&
	       next->flow == K2P_FLOW_FALLTHROUGH;
	     next++)
		if (next->sum.to == sp && next->sum.from == sp)
			excess -= next->sum.constant;
	return !excess && has_same_cfa(row, k2p_get_cfi_rule(analysis->code,
							     next[-1].address + next[-1].length));
}

/* Resets `state` from the row at call `index`. Returns false if the instructions disprove it. */
static bool reconcile_call(const struct analysis *analysis, size_t index, struct state *state)
{
	u64 address = analysis->instructions[index].address;
	const struct k2p_rule row = k2p_get_cfi_rule(analysis->code, address);

	/* With the return address in another register, such a row hides that there is no record. */
	if (row.kind == K2P_RULE_REGISTER_UNAVAILABLE &&
	    state->registers[analysis->machine->fp].kind == CALLERS_FP)
		return false;
	/* The call overwrites the link register. CFI omits a save in a naked function's assembly.
	 */
	if (k2p_depends_on_link(row) ? state->return_slot == NO_SLOT
				     : !has_undescribed_push(analysis, index, state, row))
		return apply_cfi_row(analysis, address, state) && !k2p_depends_on_link(row);
	return false;
}

static void execute_and_check_instruction(struct analysis *analysis,
					  const struct k2p_instruction *instruction,
					  struct state *state)
{
	const struct k2p_machine *machine = analysis->machine;
	struct value link = state->registers[machine->link];

	analysis->releases_callers_frame |=
		instruction->sum.to == machine->sp &&
		state->registers[instruction->sum.from].kind == CALLERS_FP;
	execute_instruction(machine, instruction, state);
	/* A load may restore the return address from memory that the analysis does not track. */
	if (!(instruction->transfer.loads && analysis->has_return))
		track_link_overwrite(machine, link, state);
}

/* Sets the rule of instruction `index`, and advances `state`. Returns false at a path's end. */
static bool analyze_instruction(struct analysis *analysis, size_t index, struct state *state)
{
	const struct k2p_instruction *instruction = &analysis->instructions[index];
	struct k2p_analyzed_instruction *result = &analysis->function->instructions.items[index];
	bool was_frame_conditional = state->is_frame_conditional;

	if (instruction->flow == K2P_FLOW_CALL && instruction->category != K2P_CLASS_MILLICODE_CALL)
		result->is_row_disproved = !reconcile_call(analysis, index, state);
	else
		result->is_row_disproved =
			state->registers[analysis->machine->link].kind == OVERWRITTEN &&
			k2p_depends_on_link(k2p_get_cfi_rule(analysis->code, instruction->address));
	if (was_frame_conditional && !instruction->conditional)
		*state = make_unknown_state();
	analysis->nodes[index].reached = true;
	analysis->function->has_unknown_instruction |= instruction->category == K2P_CLASS_INVALID;
	result->rule = derive_rule(analysis, state);
	if (!instruction->conditional && instruction->flow == K2P_FLOW_FALLTHROUGH) {
		execute_and_check_instruction(analysis, instruction, state);
		return true;
	}
	struct state taken = *state;

	execute_and_check_instruction(analysis, instruction, &taken);
	if (was_frame_conditional && instruction->flow != K2P_FLOW_FALLTHROUGH)
		analysis->function->may_return = true;
	else if (instruction->flow == K2P_FLOW_CALL)
		analyze_call(analysis, index, &taken);
	else if (instruction->flow == K2P_FLOW_JUMP)
		analyze_jump(analysis, index, &taken);
	else if (instruction->flow == K2P_FLOW_RETURN)
		analyze_return(analysis, &taken);
	if (instruction->conditional)
		skip_conditional_epilogue(analysis, instruction, state, &taken);
	return instruction->conditional;
}

static void analyze_block(struct analysis *analysis, size_t index)
{
	struct state state = *analysis->nodes[index].state;

	while (analyze_instruction(analysis, index, &state)) {
		if (!is_followed_by_code(analysis, index)) {
			analysis->function->may_return |= has_no_frame(analysis, &state);
			return;
		}
		if (analysis->nodes[++index].is_join_point) {
			propagate_state(analysis, index, &state, false);
			return;
		}
	}
}

static void analyze_paths(struct analysis *analysis, size_t index, const struct state *state)
{
	propagate_state(analysis, index, state, false);
	while (analysis->worklist.count ||
	       analysis->after_calls_done < analysis->after_calls.count) {
		if (analysis->worklist.count) {
			analyze_block(analysis,
				      analysis->worklist.items[--analysis->worklist.count]);
		} else {
			const struct edge *edge =
				&analysis->after_calls.items[analysis->after_calls_done++];

			propagate_state(analysis, edge->index, &edge->state, false);
		}
	}
	analysis->after_calls.count = analysis->after_calls_done = 0;
}

/* Code that no direct branch reaches is a switch case, a landing pad or the next PLT stub. */
static bool infer_frame_state(const struct analysis *analysis, u64 address, struct state *state)
{
	*state = make_unknown_state();
	bool has_row = apply_cfi_row(analysis, address, state);

	if (has_row && (!k2p_has_link_register(analysis->machine) || !analysis->has_switch))
		return true;
	if (analysis->function->is_plt)
		*state = make_entry_state(analysis->machine);
	else if (analysis->has_switch)
		*state = analysis->switches[!has_row || state->return_slot !=
								analysis->switches[0].return_slot];
	return analysis->function->is_plt || analysis->has_switch;
}

static void analyze_unreached_code(struct analysis *analysis)
{
	struct state state;

	/* Without mapping symbols, Arm code cannot be distinguished from literal pools. */
	if (analysis->machine->arch == KPROF_ARCH_ARM && !analysis->code->modes.count)
		return;
	analysis->guessing = true;
	for (size_t index = 0; index < analysis->function->instructions.count; index++) {
		const struct k2p_instruction *instruction = &analysis->instructions[index];

		if (!analysis->nodes[index].reached && instruction->category != K2P_CLASS_NOP &&
		    (instruction->flow != K2P_FLOW_STOP ||
		     instruction->category == K2P_CLASS_INVALID) &&
		    infer_frame_state(analysis, instruction->address, &state))
			analyze_paths(analysis, index, &state);
	}
}

static struct state get_initial_state(const struct analysis *analysis)
{
	struct k2p_function *function = analysis->function;
	struct state state = make_unknown_state();

	if (apply_cfi_row(analysis, function->start, &state))
		function->is_cold_part |=
			!has_no_frame(analysis, &state) && state.return_slot != NO_SLOT;
	else if (!function->is_cold_part)
		state = make_entry_state(analysis->machine);
	if (analysis->machine->arch == KPROF_ARCH_RISCV32 ||
	    analysis->machine->arch == KPROF_ARCH_RISCV64)
		set_register(&state, K2P_RISCV_T0, make_value(ALTERNATE_LINK, 0));
	return state;
}

/* An x86 retpoline calls a return within its function, after one instruction that redirects it. */
static bool is_retpoline(const struct analysis *analysis, size_t index, ptrdiff_t target)
{
	return !k2p_has_link_register(analysis->machine) &&
	       analysis->instructions[index].flow == K2P_FLOW_CALL &&
	       target > (ptrdiff_t)index + 1 && is_followed_by_code(analysis, target) &&
	       analysis->instructions[target + 1].flow == K2P_FLOW_RETURN;
}

/* Returns true if no row, if there are any, describes a frame. */
static bool has_only_empty_rows(const struct analysis *analysis)
{
	const struct k2p_rule empty = {
		.cfa = {K2P_BASE_SP, -get_entry_sp(analysis->machine).number}};

	for (size_t i = 0; i < analysis->function->instructions.count; i++) {
		const struct k2p_rule row =
			k2p_get_cfi_rule(analysis->code, analysis->instructions[i].address);

		if (row.kind != K2P_RULE_UNKNOWN && !has_same_cfa(row, empty))
			return false;
	}
	return true;
}

/* Applies the findings that concern the whole function to each of its instructions. */
static void finish_rules(const struct analysis *analysis)
{
	struct k2p_function *function = analysis->function;
	bool is_void = function->has_unknown_instruction || analysis->is_inconsistent;
	/* No ordinary call enters the function, so the entry state is wrong. */
	bool has_other_entry =
		analysis->returns_through_t0 ||
		(analysis->releases_callers_frame && !function->has_unknown_instruction &&
		 has_only_empty_rows(analysis));

	function->may_return |= function->has_unknown_instruction;
	for (size_t i = 0; i < function->instructions.count; i++) {
		struct k2p_analyzed_instruction *result = &function->instructions.items[i];
		u64 address = analysis->instructions[i].address;

		if (is_void || has_other_entry) {
			result->rule = NULL;
			result->is_row_disproved = has_other_entry;
			result->is_switch = false;
		}
		result->is_row_disproved |=
			analysis->has_retpoline &&
			is_row_corrupted(analysis, address,
					 k2p_get_cfi_rule(analysis->code, address));
	}
}

void k2p_analyze_stack(struct k2p_function *function, const struct k2p_instruction *instructions)
{
	size_t count = function->instructions.count;
	struct analysis analysis = {
		.function = function,
		.code = function->code,
		.machine = &function->code->machine,
		.instructions = instructions,
		.nodes = k2p_alloc_memory(function->code->env, count * sizeof(*analysis.nodes)),
	};
	const struct state first = get_initial_state(&analysis);

	for (size_t index = 0; index < count; index++) {
		ptrdiff_t target = find_target_index(&analysis, &instructions[index]);

		if (target >= 0)
			analysis.nodes[target].is_join_point = true;
		if (index && instructions[index - 1].flow == K2P_FLOW_CALL)
			analysis.nodes[index].is_join_point = true;
		analysis.has_return |= instructions[index].flow == K2P_FLOW_RETURN;
		analysis.has_retpoline |= is_retpoline(&analysis, index, target);
	}
	analyze_paths(&analysis, 0, &first);
	analyze_unreached_code(&analysis);
	finish_rules(&analysis);
	for (size_t index = 0; index < count; index++)
		k2p_free_memory(analysis.nodes[index].state);
	k2p_free_memory(analysis.nodes);
	k2p_free_memory(analysis.worklist.items);
	k2p_free_memory(analysis.after_calls.items);
}
