/*
 * Unwind information from an ELF file's CFI and instructions: the bounds of each function, and for
 * each address a rule that finds the caller. Addresses are ELF virtual addresses. Results are
 * computed on first use, and cached for the lifetime of the k2p_env.
 */
#ifndef K2P_CODE_H
#define K2P_CODE_H

#include "../model/files.h"
#include "instruction.h"

/* An architecture's register usage and frame layout. */
struct k2p_machine {
	enum kprof_arch arch;
	int word_size;
	u8 sp, fp, link; /* encoding numbers; x86's link is K2P_NO_REGISTER */
	u8 dwarf_sp, dwarf_fp;
	u32 result_registers; /* bit mask of the registers that may hold a return value */
	/* Offsets from the frame pointer to the two words of a frame record. */
	int saved_fp_offset, return_address_offset;
	/*
	 * A leaf's record may contain only the saved frame pointer, in the return address's slot.
	 */
	bool short_records;
};

static inline bool k2p_has_link_register(const struct k2p_machine *machine)
{
	return machine->link != K2P_NO_REGISTER;
}

/* A stack address. The CFA is the caller's stack pointer before the call. */
struct k2p_stack_slot {
	enum {
		K2P_BASE_NONE,
		K2P_BASE_SP,
		K2P_BASE_FP,
		K2P_BASE_CFA,
	} base;
	int offset;
};

/* How to unwind one frame at one instruction. Rules are compared with memcmp(). */
struct k2p_rule {
	enum {
		K2P_RULE_UNKNOWN,
		K2P_RULE_KNOWN,
		K2P_RULE_REGISTER_UNAVAILABLE, /* it needs a register that samples do not record */
		K2P_RULE_OUTERMOST,	       /* there is no caller */
	} kind;
	struct k2p_stack_slot cfa;
	int cfa_addend; /* added to the loaded word, if `cfa_loaded` */
	struct k2p_stack_slot return_address, saved_fp;
	struct k2p_stack_slot link; /* the interrupted code's link register, in a signal frame */
	bool cfa_loaded;	    /* the CFA is the word in slot `cfa`, not that slot's address */
	bool caller_in_link;
	bool fp_intact;	       /* the frame pointer has the caller's value */
	bool fp_scratch;       /* it holds neither the caller's value nor a stack address */
	bool has_frame_record; /* it points to this function's frame record */
	bool interrupted;      /* a signal frame: the caller's pc is not a return address */
	bool padding[2];
};

/* Returns true if the link register is the only location of the return address in `rule`. */
static inline bool k2p_depends_on_link(struct k2p_rule rule)
{
	return rule.kind == K2P_RULE_KNOWN && rule.caller_in_link && !rule.return_address.base;
}

/* One instruction of a function. */
struct k2p_analyzed_instruction {
	u64 offset; /* from the function's start */
	u64 target;
	const struct k2p_rule *rule; /* derived by stack analysis, or NULL */
	u8 length;
	enum k2p_flow flow;
	enum k2p_instruction_class category;
	bool direct;
	bool is_switch;	       /* an indirect jump with the frame allocated, so no tail call */
	bool is_row_disproved; /* the instructions contradict the CFI row here */
};

/* A function, a cold part of one, or an entire PLT section. */
struct k2p_function {
	struct k2p_code *code;
	u64 start, end;
	bool has_fde;
	bool is_plt, is_cold_part, is_switch_helper;
	bool has_unknown_instruction;		 /* on some path, so no rule is derived */
	bool returns_as_jump;			 /* a return may go elsewhere than to the caller */
	bool has_unresolved_jumps;		 /* control may continue at an unknown address */
	bool may_return;			 /* directly, or through a tail call */
	bool is_trap_code;			 /* entered by an exception, never by a call */
	bool is_entry_classified, is_trap_entry; /* see k2p_is_trap_entry() */
	bool saves_pc;
	K2P_ARRAY(u64) exits; /* targets of jumps or fallthrough to other code */
	K2P_ARRAY(struct k2p_analyzed_instruction) instructions;
};

/* Unwind information for one address, as either an interrupted pc or a return address. */
struct k2p_unwind_info {
	struct k2p_function *function; /* NULL if unknown */
	const struct k2p_rule *rule;   /* never NULL */
	u64 target;		       /* of a direct call */
	enum k2p_call {
		K2P_NO_CALL, /* no call instruction ends at this address */
		K2P_DIRECT_CALL,
		K2P_ANY_CALL,
	} call;
	bool is_past_end;   /* the call is its function's last instruction */
	bool may_reach_any; /* the call is indirect, or its target has unresolved jumps */
};

constexpr int K2P_MAX_REGION_SIZE = 1 << 27;

/* An executable section, with the cached unwind information of its addresses. */
struct k2p_region {
	u64 start, size;
	const u8 *bytes;
	bool is_plt;
	/*
	 * Indices into k2p_code's `infos`: [0] by the offset of an interrupted pc, and [1] by the
	 * offset of a return address minus 1. Most are 0, in pages that are never touched.
	 */
	u32 *info_indices[2];
	/* For edge_cache.h. Each is allocated on first use. */
	u64 *framed_leaves, *last_bytes; /* a bit for each byte */
	struct k2p_frameless_leaf *frameless_leaves;
	struct k2p_cached_edge *edges;
	/* For tail_calls.c, by the offset of a return address minus 1. */
	u64 *plain_calls; /* a bit for each byte */
	u32 *tail_call_indices;
};

/* An Arm mapping symbol: the instruction set, or data, from `start` on. */
struct k2p_arm_mode {
	u64 start;
	char letter; /* as in the symbols $a, $t and $d */
};

enum k2p_cfi_status {
	K2P_CFI_PRESENT,
	K2P_CFI_NOT_GENERATED,
	K2P_CFI_DISCARDED, /* the file has debug information, so CFI was generated */
	K2P_CFI_NOT_RELOCATED,
	K2P_CFI_ZSTD_COMPRESSED,
	K2P_CFI_UNREADABLE,
};

struct k2p_fde {
	u64 start, end;
	Dwarf_CFI *table;
	Dwarf_Addr bias;
};

struct k2p_code {
	struct k2p_env *env;
	struct k2p_elf *elf;
	struct k2p_machine machine; /* `arch` is KPROF_ARCH_OTHER until k2p_get_unwind_code() */
	u8 riscv_extensions;	    /* as in struct k2p_stream */
	K2P_ARRAY(struct k2p_region) regions; /* sorted by address, as are the next two */
	K2P_ARRAY(struct k2p_arm_mode) modes;
	K2P_ARRAY(struct k2p_fde) fdes;
	K2P_ARRAY(u64) called; /* targets of all direct calls, if `calls_listed` */
	bool calls_listed;
	bool are_symbols_trimmed;
	struct k2p_region *recent_region;
	/* The last CFI row that was read, and the address range that it covers. */
	struct k2p_rule recent_row;
	struct k2p_interval recent_row_range;
	const struct k2p_rule *recent_rule;
	enum k2p_cfi_status cfi_status;
	struct k2p_table functions, rules, interned_infos, reachability;
	K2P_ARRAY(struct k2p_unwind_info) infos;
	struct k2p_tail_call_cache *tail_calls;
};

/* code.c */

/* Returns the file's regions and FDEs, which do not depend on the architecture. */
struct k2p_code *k2p_get_code(struct k2p_elf *elf);
/* The same, with `machine` set. Returns NULL if the architecture is unsupported. */
struct k2p_code *k2p_get_unwind_code(struct k2p_elf *elf, const struct k2p_session *session,
				     bool user);
struct k2p_region *k2p_search_regions(struct k2p_code *code, u64 address);

static inline struct k2p_region *k2p_lookup_region(struct k2p_code *code, u64 address)
{
	struct k2p_region *region = code->recent_region;

	return region && address - region->start < region->size ? region
								: k2p_search_regions(code, address);
}

/* Returns 'a', 't' or 'd' for Arm code, or 0 if there is no mapping symbol. */
char k2p_get_arm_mode(const struct k2p_code *code, u64 address, u64 *mode_end);
/* Returns the canonical copy of `rule`. */
const struct k2p_rule *k2p_intern_rule(struct k2p_code *code, const struct k2p_rule *rule);

static inline struct k2p_stream k2p_make_stream(const struct k2p_code *code,
						const struct k2p_region *region)
{
	return (struct k2p_stream){.arch = code->machine.arch ? code->machine.arch
							      : k2p_elf_get_arch(code->elf),
				   .bytes = region->bytes,
				   .start = region->start,
				   .size = region->size,
				   .riscv_extensions = code->riscv_extensions};
}

/* symbol_extents.c */

/* In a stripped file, ends each symbol that has no size with its own code. It is idempotent. */
void k2p_trim_unsized_symbols(struct k2p_code *code);
/* Returns true if `symbol` is aligned like a table of exception vectors that consist of code. */
bool k2p_is_vector_table(const struct k2p_elf *elf, const struct k2p_symbol *symbol);

/* entry_points.c */

bool k2p_is_program_entry(const struct k2p_function *function);
void k2p_classify_entry(struct k2p_function *function);
/*
 * Returns true if `address` is where a thread's first function returns to: a call that ends the
 * thread, after a nop that stands for a call. Go's runtime.goexit has this form.
 */
bool k2p_is_thread_exit(const struct k2p_function *function, u64 address);

/* fde_index.c */

void k2p_index_fdes(struct k2p_code *code);
const struct k2p_fde *k2p_find_fde(const struct k2p_code *code, u64 address);

/* cfi_rules.c: returns the CFI rule at `address`, or K2P_RULE_UNKNOWN if no FDE covers it. */
struct k2p_rule k2p_get_cfi_rule(struct k2p_code *code, u64 address);

/* function.c */

/* Returns NULL if neither an FDE nor a symbol covers `address`. */
struct k2p_function *k2p_find_function(struct k2p_code *code, u64 address);
/* Returns the instruction that contains `address`, or NULL. */
const struct k2p_analyzed_instruction *k2p_find_instruction(const struct k2p_function *function,
							    u64 address);

/* thunks.c: linkers' thunks and veneers, and C++ adjustor thunks. */

[[nodiscard]] bool k2p_is_thunk(const struct k2p_function *function);
/* Returns the target's name within a linker's thunk's `name`, and sets `length`; or NULL. */
const char *k2p_find_thunk_target_name(const char *name, size_t *length);
/* Returns the function that a linker's thunk is named after, or NULL unless there is exactly one.
 */
struct k2p_function *k2p_find_thunk_target(const struct k2p_function *thunk);
/* Returns true for a linker's erratum patch, which runs in the frame of the patched function. */
[[nodiscard]] bool k2p_is_erratum_patch(const char *name);

/* calls.c: returns true if any direct call in the file targets `address`, or a thunk to it. */
[[nodiscard]] bool k2p_is_called(struct k2p_code *code, u64 address);

/* stack_analysis.c: sets the rule of each instruction. `instructions` has their decoded forms. */
void k2p_analyze_stack(struct k2p_function *function, const struct k2p_instruction *instructions);

/* unwind_info.c */

/* The result is valid until the next lookup in `code`. */
struct k2p_unwind_info *k2p_get_unwind_info(struct k2p_code *code, struct k2p_region *region,
					    u64 address, bool is_return_address);
/* Returns true if the call described by `info` can reach `callee`, which may be NULL. */
[[nodiscard]] bool k2p_may_reach_callee(struct k2p_code *code, struct k2p_unwind_info *info,
					const struct k2p_function *callee);
/* Returns true if that call is direct, and it or direct jumps after it lead to `callee`. */
[[nodiscard]] bool k2p_has_direct_path(const struct k2p_unwind_info *info,
				       const struct k2p_function *callee);

#endif
