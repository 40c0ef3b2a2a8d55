/*
 * Converts a CFI row from libdw to a struct k2p_rule. DWARF expressions are evaluated once,
 * symbolically, to a register plus an offset.
 */
#include "code.h"

#include <dwarf.h>
#include <stdlib.h>

constexpr int MAX_TERMS = 16;
constexpr int X86_64_PC = 16;
constexpr int I386_PC = 8;
constexpr int MAX_OFFSET = 1 << 30;

/* A constant if `base` is none. If `loaded`, the word at base + offset, plus `addend`. */
struct term {
	int base;
	u64 offset, addend;
	bool loaded;
};

struct evaluation {
	const struct k2p_machine *machine;
	u64 address;
	struct term terms[MAX_TERMS];
	unsigned depth;
};

static bool push_term(struct evaluation *state, int base, u64 offset)
{
	if (state->depth == MAX_TERMS)
		return false;
	state->terms[state->depth++] = (struct term){.base = base, .offset = offset};
	return true;
}

static bool push_register(struct evaluation *state, u64 number, u64 offset)
{
	const struct k2p_machine *machine = state->machine;

	if (number == machine->dwarf_sp || number == machine->dwarf_fp)
		return push_term(state, number == machine->dwarf_sp ? K2P_BASE_SP : K2P_BASE_FP,
				 offset);
	/* The CFA expression of x86's PLT tests the low bits of pc, which relocation preserves. */
	return !k2p_has_link_register(machine) &&
	       number == (machine->word_size == 8 ? X86_64_PC : I386_PC) &&
	       push_term(state, K2P_BASE_NONE, state->address + offset);
}

static bool is_constant(const struct term *term)
{
	return term->base == K2P_BASE_NONE;
}

static bool apply_binary_operator(struct evaluation *state, unsigned atom)
{
	if (state->depth < 2)
		return false;
	struct term right = state->terms[--state->depth], *left = &state->terms[state->depth - 1];
	u64 *value = left->loaded ? &left->addend : &left->offset;

	if (!is_constant(&right))
		return false;
	if (atom == DW_OP_plus || atom == DW_OP_minus)
		*value += atom == DW_OP_plus ? right.offset : -right.offset;
	else if (atom == DW_OP_and)
		*value &= right.offset;
	else if (atom == DW_OP_ge)
		*value = (long long)*value >= (long long)right.offset;
	else if (atom == DW_OP_shl)
		*value <<= right.offset % 64;
	else
		return false;
	return atom == DW_OP_plus || atom == DW_OP_minus || is_constant(left);
}

static bool apply_operation(struct evaluation *state, const Dwarf_Op *op)
{
	struct term *top = state->depth ? &state->terms[state->depth - 1] : NULL;

	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
		return push_term(state, K2P_BASE_NONE, op->atom - DW_OP_lit0);
	if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
		return push_term(state, K2P_BASE_NONE, op->number);
	if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		return push_register(state, op->atom - DW_OP_breg0, op->number);
	if (op->atom == DW_OP_bregx)
		return push_register(state, op->number, op->number2);
	if (op->atom == DW_OP_call_frame_cfa)
		return push_term(state, K2P_BASE_CFA, 0);
	if (op->atom == DW_OP_plus_uconst)
		return push_term(state, K2P_BASE_NONE, op->number) &&
		       apply_binary_operator(state, DW_OP_plus);
	if (op->atom != DW_OP_deref)
		return apply_binary_operator(state, op->atom);
	if (!top || top->loaded || is_constant(top))
		return false;
	top->loaded = true;
	return true;
}

static bool is_offset_in_range(u64 offset)
{
	return offset + MAX_OFFSET < 2ULL * MAX_OFFSET;
}

/* Returns a term with no base unless the expression yields a stack address. */
static struct term evaluate_expression(const struct k2p_code *code, u64 address,
				       const Dwarf_Op *ops, size_t count)
{
	struct evaluation state = {.machine = &code->machine, .address = address};

	for (size_t i = 0; i < count; i++)
		if (!apply_operation(&state, &ops[i]))
			return (struct term){0};
	if (!state.depth)
		return (struct term){0};
	struct term result = state.terms[state.depth - 1];

	if (code->machine.word_size == 4)
		result.offset = k2p_sign_extend((u32)result.offset, 32);
	return is_offset_in_range(result.offset) && is_offset_in_range(result.addend)
		       ? result
		       : (struct term){0};
}

enum register_location {
	SAME_VALUE,
	UNDEFINED,
	ON_STACK,
	UNSUPPORTED_LOCATION,
};

/* Finds the location of the caller's value of register `number`. */
static enum register_location find_register_location(const struct k2p_code *code, u64 address,
						     Dwarf_Frame *frame, int number,
						     struct k2p_stack_slot *slot)
{
	Dwarf_Op op_buffer[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, op_buffer, &ops, &count))
		return UNSUPPORTED_LOCATION;
	if (!count)
		return ops ? UNDEFINED : SAME_VALUE;
	struct term term = evaluate_expression(code, address, ops, count);

	if (is_constant(&term) || term.loaded)
		return UNSUPPORTED_LOCATION;
	*slot = (struct k2p_stack_slot){term.base, (int)term.offset};
	return ON_STACK;
}

/* Returns true if `rule` shows that `slot` is at the frame pointer plus `distance`. */
static bool is_at_fp_offset(const struct k2p_rule *rule, struct k2p_stack_slot slot, int distance)
{
	if (slot.base == K2P_BASE_CFA && rule->cfa.base == K2P_BASE_FP && !rule->cfa_loaded)
		return (long long)rule->cfa.offset + slot.offset == distance;
	return slot.base == K2P_BASE_FP && slot.offset == distance;
}

static bool has_frame_record(const struct k2p_machine *machine, const struct k2p_rule *rule)
{
	/* GCC realigns a frame by copying the return address to a record below the padding. */
	if (rule->cfa_loaded)
		return rule->saved_fp.base == K2P_BASE_FP &&
		       is_at_fp_offset(rule, rule->saved_fp, machine->saved_fp_offset);
	if (machine->short_records && rule->caller_in_link)
		return is_at_fp_offset(rule, rule->saved_fp, machine->return_address_offset);
	if (is_at_fp_offset(rule, rule->saved_fp, machine->saved_fp_offset))
		return is_at_fp_offset(rule, rule->return_address, machine->return_address_offset);
	/*
	 * GCC's AArch64 CFI never shows that x29 is set, so a saved pair counts as a frame record.
	 */
	return machine->arch == KPROF_ARCH_AARCH64 && rule->cfa.base == K2P_BASE_SP &&
	       rule->saved_fp.base == K2P_BASE_CFA && rule->return_address.base == K2P_BASE_CFA &&
	       rule->return_address.offset - (long long)rule->saved_fp.offset == machine->word_size;
}

static struct k2p_rule read_row(const struct k2p_code *code, u64 address, Dwarf_Frame *frame)
{
	const struct k2p_machine *machine = &code->machine;
	struct k2p_rule rule = {.kind = K2P_RULE_KNOWN};
	int column = dwarf_frame_info(frame, NULL, NULL, &rule.interrupted);
	enum register_location caller =
		find_register_location(code, address, frame, column, &rule.return_address);
	Dwarf_Op *ops = NULL;
	size_t count = 0;

	if (caller == UNDEFINED && (column == machine->link || !k2p_has_link_register(machine)))
		return (struct k2p_rule){.kind = K2P_RULE_OUTERMOST};
	if (dwarf_frame_cfa(frame, &ops, &count))
		count = 0;
	struct term cfa = evaluate_expression(code, address, ops, count);

	rule.caller_in_link = caller == SAME_VALUE && column == machine->link;
	if (is_constant(&cfa) || cfa.base == K2P_BASE_CFA ||
	    (caller != ON_STACK && !rule.caller_in_link))
		return (struct k2p_rule){.kind = K2P_RULE_REGISTER_UNAVAILABLE};
	rule.cfa = (struct k2p_stack_slot){cfa.base, (int)cfa.offset};
	rule.cfa_loaded = cfa.loaded;
	rule.cfa_addend = (int)cfa.addend;
	/* libdw reports a register as undefined unless its ABI table lists it as callee-saved. */
	rule.fp_intact = find_register_location(code, address, frame, machine->dwarf_fp,
						&rule.saved_fp) <= UNDEFINED;
	if (rule.interrupted && k2p_has_link_register(machine) && column != machine->link)
		find_register_location(code, address, frame, machine->link, &rule.link);
	/* x86 compilers emit no CFI for a popped register, but its slot is then below sp. */
	if (cfa.base == K2P_BASE_SP && !cfa.loaded && rule.saved_fp.base == K2P_BASE_CFA &&
	    (long long)rule.cfa.offset + rule.saved_fp.offset < 0) {
		rule.saved_fp = (struct k2p_stack_slot){0};
		rule.fp_intact = true;
	}
	rule.has_frame_record = has_frame_record(machine, &rule);
	return rule;
}

struct k2p_rule k2p_get_cfi_rule(struct k2p_code *code, u64 address)
{
	if (address >= code->recent_row_range.start && address < code->recent_row_range.end)
		return code->recent_row;
	const struct k2p_fde *fde = k2p_find_fde(code, address);
	Dwarf_Frame *frame;
	Dwarf_Addr end;
	Dwarf_Op *ops;
	size_t count;

	if (!fde || dwarf_cfi_addrframe(fde->table, address - fde->bias, &frame))
		return (struct k2p_rule){.kind = K2P_RULE_UNKNOWN};
	code->recent_row = read_row(code, address, frame);
	/* libdw's start address of a row is wrong after DW_CFA_restore_state: use only the end. */
	dwarf_frame_info(frame, NULL, &end, NULL);
	/* An expression for the CFA may depend on pc, as in a PLT. */
	bool is_fixed = !dwarf_frame_cfa(frame, &ops, &count) && count == 1;

	code->recent_row_range = (struct k2p_interval){
		address, is_fixed ? k2p_min(end + fde->bias, fde->end) : address};
	free(frame);
	return code->recent_row;
}
