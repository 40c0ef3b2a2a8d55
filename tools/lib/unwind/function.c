/*
 * Finds the function at an address, decodes all of it, and records where control can leave it. A
 * function that cannot be decoded has no instructions, and has `has_unresolved_jumps` set.
 */
#include "code.h"

constexpr int MAX_FUNCTION_SIZE = 1 << 20;
constexpr int MAX_PADDING = 64;
constexpr int MAX_LABELS = 256;

typedef K2P_ARRAY(struct k2p_instruction) instruction_list;

/* Assembly has local labels that look like functions without a size. */
static bool is_label(const struct k2p_symbol *symbol)
{
	return !symbol->function && !symbol->sized && symbol->binding == STB_LOCAL;
}

/* Returns the bounds of the symbol at `address`, extended over its local labels. */
static struct k2p_interval get_symbol_bounds(const struct k2p_elf *elf, u64 address)
{
	const struct k2p_symbol *first = k2p_find_symbol(elf, address), *last = first, *next;

	if (!first)
		return (struct k2p_interval){0};
	for (unsigned i = 0; i < MAX_LABELS && is_label(first) &&
			     (next = k2p_find_symbol(elf, first->start - 1)) && !next->sized;
	     i++)
		first = next;
	for (unsigned i = 0; i < MAX_LABELS && !last->sized &&
			     (next = k2p_find_symbol(elf, last->end)) && is_label(next);
	     i++)
		last = next;
	return (struct k2p_interval){first->start, last->end};
}

static struct k2p_interval find_bounds(struct k2p_code *code, const struct k2p_region *region,
				       u64 address)
{
	const struct k2p_fde *fde = k2p_find_fde(code, address);
	struct k2p_interval bounds = get_symbol_bounds(code->elf, address);

	/*
	 * -fpatchable-function-entry puts nops between a function's symbol and the start of its
	 * FDE.
	 */
	if (fde && !(bounds.end == fde->end && fde->start - bounds.start <= MAX_PADDING &&
		     !k2p_find_fde(code, fde->start - 1)))
		bounds = (struct k2p_interval){fde->start, fde->end};
	if (region->is_plt && !fde)
		bounds = (struct k2p_interval){0, K2P_U64_MAX};
	bounds.start = k2p_max(bounds.start, region->start);
	bounds.end = k2p_min(bounds.end, region->start + region->size);
	return bounds;
}

/* Decodes everything except data. Returns false if the instruction set is unknown. */
static bool decode_function(const struct k2p_function *function, const struct k2p_region *region,
			    instruction_list *list)
{
	const struct k2p_code *code = function->code;
	const struct k2p_symbol *symbol = k2p_find_symbol(code->elf, function->start);
	struct k2p_stream stream = k2p_make_stream(code, region);

	if (stream.arch == KPROF_ARCH_ARM && !code->modes.count && !(symbol && symbol->function))
		return false;
	for (u64 address = function->start, mode_end; address < function->end;) {
		char mode = k2p_get_arm_mode(code, address, &mode_end);

		stream.thumb = mode ? mode == 't' : symbol && symbol->thumb;
		mode_end = k2p_min(mode_end, function->end);
		while (mode != 'd' && address < mode_end) {
			*K2P_ARRAY_PUSH(code->env, *list) =
				k2p_decode_instruction(&stream, address);
			address += list->items[list->count - 1].length;
		}
		address = mode_end;
	}
	return true;
}

/* In an object file, a branch to another section has no target until it is relocated. */
static void clear_unrelocated_target(const struct k2p_function *function,
				     struct k2p_instruction *instruction)
{
	u64 distance = instruction->target - instruction->address;
	bool is_external = instruction->target - function->start >= function->end - function->start;

	if (instruction->flow == K2P_FLOW_CALL || is_external || !distance ||
	    (distance == instruction->length && instruction->length > 2) || distance == -4ULL)
		instruction->direct = false;
}

static void add_exit(struct k2p_function *function, u64 target)
{
	*K2P_ARRAY_PUSH(function->code->env, function->exits) = target;
}

static void add_instruction(struct k2p_function *function,
			    const struct k2p_instruction *instruction)
{
	bool inside = instruction->target - function->start < function->end - function->start;

	*K2P_ARRAY_PUSH(function->code->env, function->instructions) =
		(struct k2p_analyzed_instruction){
			.offset = instruction->address - function->start,
			.length = instruction->length,
			.flow = instruction->flow,
			.category = instruction->category,
			.direct = instruction->direct,
			.target = instruction->target,
		};
	if (instruction->flow == K2P_FLOW_JUMP && instruction->direct && !inside)
		add_exit(function, instruction->target);
	function->saves_pc |= instruction->category == K2P_CLASS_SAVE_PC;
	function->has_unresolved_jumps |=
		(instruction->flow == K2P_FLOW_JUMP && !instruction->direct) ||
		instruction->category == K2P_CLASS_INVALID ||
		instruction->flow == K2P_FLOW_EXCEPTION_RETURN;
}

/* Assembly may fall through to the next function. Compiled code that ends with a call does not. */
static void add_fallthrough_exit(struct k2p_function *function, const instruction_list *list)
{
	size_t count = list->count;

	while (count > 1 && list->items[count - 1].category == K2P_CLASS_NOP)
		count--;
	const struct k2p_instruction *last = &list->items[count - 1];

	if (last->flow != K2P_FLOW_FALLTHROUGH && !last->conditional &&
	    (last->flow != K2P_FLOW_CALL || function->has_fde))
		return;
	u64 next = function->end;

	while (next - function->end < MAX_PADDING && !k2p_find_fde(function->code, next) &&
	       !k2p_find_symbol(function->code->elf, next))
		next++;
	add_exit(function, next);
}

static void classify_function(struct k2p_function *function, const struct k2p_region *region)
{
	static const char switch_helper[] = "__gnu_thumb1_case_";
	const struct k2p_symbol *symbol = k2p_find_symbol(function->code->elf, function->start);

	function->has_fde = k2p_find_fde(function->code, function->end - 1) ||
			    k2p_find_fde(function->code, function->start);
	function->is_plt = region->is_plt;
	function->is_cold_part =
		symbol && (strstr(symbol->name, ".cold") || k2p_is_erratum_patch(symbol->name));
	function->is_switch_helper =
		symbol && !strncmp(symbol->name, switch_helper, sizeof(switch_helper) - 1);
}

/* An ordinary function may also contain an iret, to enter user mode or to serialize the CPU. */
static bool is_trap_code(const struct k2p_function *function)
{
	bool has_exception_return = false;

	for (size_t i = 0; i < function->instructions.count; i++) {
		if (function->instructions.items[i].flow == K2P_FLOW_RETURN)
			return false;
		has_exception_return |=
			function->instructions.items[i].flow == K2P_FLOW_EXCEPTION_RETURN;
	}
	return has_exception_return && !k2p_is_called(function->code, function->start);
}

static void analyze_function(struct k2p_function *function, const struct k2p_region *region)
{
	instruction_list list = {0};

	classify_function(function, region);
	if (function->end - function->start > MAX_FUNCTION_SIZE ||
	    !decode_function(function, region, &list) || !list.count) {
		function->has_unresolved_jumps = function->may_return = true;
		return;
	}
	for (size_t i = 0; i < list.count; i++) {
		if (function->code->elf->header.e_type == ET_REL)
			clear_unrelocated_target(function, &list.items[i]);
		add_instruction(function, &list.items[i]);
	}
	add_fallthrough_exit(function, &list);
	function->is_trap_code = is_trap_code(function);
	k2p_analyze_stack(function, list.items);
	function->has_unresolved_jumps |= function->returns_as_jump;
	k2p_free_memory(list.items);
}

struct k2p_function *k2p_find_function(struct k2p_code *code, u64 address)
{
	const struct k2p_region *region = k2p_lookup_region(code, address);
	struct k2p_interval bounds =
		region ? find_bounds(code, region, address) : (struct k2p_interval){0};

	if (address < bounds.start || address >= bounds.end)
		return NULL;
	struct k2p_function *function = k2p_table_get(code->env, &code->functions, &bounds,
						      sizeof(bounds), sizeof(*function));

	if (!function->code) {
		*function = (struct k2p_function){
			.code = code, .start = bounds.start, .end = bounds.end};
		analyze_function(function, region);
	}
	return function;
}

const struct k2p_analyzed_instruction *k2p_find_instruction(const struct k2p_function *function,
							    u64 address)
{
	u64 offset = address - function->start;
	size_t count = K2P_FIND_UPPER_BOUND(function->instructions, offset);
	const struct k2p_analyzed_instruction *instruction =
		count ? &function->instructions.items[count - 1] : NULL;

	return instruction && offset - instruction->offset < instruction->length ? instruction
										 : NULL;
}
