/*
 * Classifies the code at which a stack ends. A thread's entry completes a stack. A trap entry does
 * not, because the code that it interrupted is missing. Neither is the target of a call.
 */
#include "code.h"

constexpr int MAX_RETURN_PATH_FUNCTIONS = 16;

/* Caller-saved registers that pass no argument. i386 has none, and Arm has only one. */
static u32 get_temporary_registers(enum kprof_arch arch)
{
	switch (arch) {
	case KPROF_ARCH_X86_64:
		return 0x00000c00; /* r10 and r11 */
	case KPROF_ARCH_AARCH64:
		return 0x0000fe00; /* x9 to x15 */
	case KPROF_ARCH_RISCV32:
	case KPROF_ARCH_RISCV64:
		return 0xf00000c0; /* t1 to t6 */
	default:
		return 0;
	}
}

static bool has_flow(const struct k2p_function *function, enum k2p_flow flow)
{
	for (size_t i = 0; i < function->instructions.count; i++)
		if (function->instructions.items[i].flow == flow)
			return true;
	return false;
}

/* What a function does before its first call. */
struct prologue {
	u32 saved_registers; /* those that it stores before it writes them */
	bool grows_stack;
};

static struct prologue analyze_prologue(const struct k2p_function *function)
{
	struct k2p_code *code = function->code;
	struct k2p_stream stream = k2p_make_stream(code, k2p_lookup_region(code, function->start));
	struct prologue prologue = {0};
	u64 written = 0, mode_end;

	stream.thumb = k2p_get_arm_mode(code, function->start, &mode_end) == 't';
	for (size_t i = 0; i < function->instructions.count &&
			   function->instructions.items[i].flow != K2P_FLOW_CALL;
	     i++) {
		const struct k2p_instruction instruction = k2p_decode_instruction(
			&stream, function->start + function->instructions.items[i].offset);
		const struct k2p_sum *sum = &instruction.sum;
		u64 transferred = 0;

		for (unsigned index = 0; index < instruction.transfer.count; index++)
			transferred |= 1ULL << instruction.transfer.registers[index];
		if (instruction.transfer.loads)
			written |= transferred;
		else
			prologue.saved_registers |= transferred & ~written;
		written |= instruction.clobbers | 1ULL << sum->to;
		prologue.grows_stack |=
			sum->to == code->machine.sp && sum->from == sum->to && sum->constant < 0;
	}
	return prologue;
}

/* Follows jumps and fallthrough, but not past a function that has an ordinary return. */
static bool reaches_exception_return(const struct k2p_function *function, unsigned *budget)
{
	if (!function || !*budget || has_flow(function, K2P_FLOW_RETURN))
		return false;
	--*budget;
	if (has_flow(function, K2P_FLOW_EXCEPTION_RETURN))
		return true;
	for (size_t i = 0; i < function->exits.count; i++)
		if (reaches_exception_return(
			    k2p_find_function(function->code, function->exits.items[i]), budget))
			return true;
	return false;
}

/* Returns true if a nearby function continues at `function`, as a vector does at shared code. */
static bool is_continuation(const struct k2p_function *function)
{
	constexpr int RADIUS = 64; /* in symbols */
	const k2p_symbols *symbols = &function->code->elf->symbols;
	size_t center = K2P_FIND_UPPER_BOUND(*symbols, function->start);

	for (size_t i = center - k2p_min(center, RADIUS);
	     i < k2p_min(center + RADIUS, symbols->count); i++) {
		const struct k2p_function *other =
			k2p_find_function(function->code, symbols->items[i].start);

		for (size_t exit = 0; other && exit < other->exits.count; exit++)
			if (other->exits.items[exit] == function->start)
				return true;
	}
	return false;
}

/*
 * A new thread may also leave through the trap return path. But it has no registers to save, and
 * only a context switch enters it.
 */
static bool has_trap_entry_code(const struct k2p_function *function)
{
	unsigned budget = MAX_RETURN_PATH_FUNCTIONS;

	if (has_flow(function, K2P_FLOW_RETURN))
		return false;
	const struct prologue prologue = analyze_prologue(function);
	u32 temporaries = get_temporary_registers(function->code->machine.arch);

	if (__builtin_popcount(prologue.saved_registers & temporaries) >= 2)
		return true;
	return !function->has_fde && reaches_exception_return(function, &budget) &&
	       (prologue.grows_stack || is_continuation(function));
}

bool k2p_is_program_entry(const struct k2p_function *function)
{
	const GElf_Ehdr *header = &function->code->elf->header;
	u64 entry = header->e_entry & (header->e_machine == EM_ARM ? ~1ULL : ~0ULL);

	/* A shared library without an entry point may have its first function in e_entry. */
	return function->start == entry && header->e_type != ET_REL &&
	       (header->e_type == ET_EXEC || !function->may_return);
}

void k2p_classify_entry(struct k2p_function *function)
{
	function->is_entry_classified = true;
	function->is_trap_entry =
		!k2p_is_program_entry(function) &&
		(function->is_trap_code || (has_trap_entry_code(function) &&
					    !k2p_is_called(function->code, function->start)));
}

bool k2p_is_thread_exit(const struct k2p_function *function, u64 address)
{
	if (!function || function->instructions.count < 2)
		return false;
	const struct k2p_analyzed_instruction *first = function->instructions.items;

	return address == function->start + first->length && first->category == K2P_CLASS_NOP &&
	       first[1].flow == K2P_FLOW_CALL && !has_flow(function, K2P_FLOW_RETURN) &&
	       !k2p_is_called(function->code, function->start);
}
