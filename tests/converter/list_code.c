/*
 * Lists the unwinder's analysis of each instruction of each function, for test_code.py.
 * usage: list_code ELF
 *
 * A line is: address, flow, target or "-", the CFI rule, the derived rule. A rule is "-", or the
 * CFA, the return address's slot and the frame pointer's slot, separated by commas.
 * The flow of an unknown instruction is "?", and that of a nop "n".
 */
#include "unwind/code.h"

static void print_rule(const struct k2p_rule *rule)
{
	if (!rule || rule->kind != K2P_RULE_KNOWN || rule->cfa_loaded || rule->interrupted) {
		printf(" -");
		return;
	}
	printf(" %s%+d", rule->cfa.base == K2P_BASE_SP ? "sp" : "fp", rule->cfa.offset);
	printf(rule->return_address.base ? ",%d" : ",link", rule->return_address.offset);
	printf(rule->saved_fp.base ? ",%d" : ",same", rule->saved_fp.offset);
}

static void list_function(const struct k2p_function *function)
{
	for (size_t i = 0; i < function->instructions.count; i++) {
		const struct k2p_analyzed_instruction *instruction =
			&function->instructions.items[i];
		const struct k2p_rule row =
			k2p_get_cfi_rule(function->code, function->start + instruction->offset);

		printf("%llx %c ", function->start + instruction->offset,
		       instruction->category == K2P_CLASS_NOP	    ? 'n'
		       : instruction->category == K2P_CLASS_INVALID ? '?'
								    : ".cjrts"[instruction->flow]);
		printf(instruction->direct ? "%llx" : "-", instruction->target);
		print_rule(&row);
		print_rule(instruction->rule);
		printf("\n");
	}
}

static struct k2p_env env;

static void list_file(void *path)
{
	static const struct kprof2perf_options options = {.format = KPROF2PERF_NO_OUTPUT};
	static const struct k2p_session thumb = {.info.frame_register = 7};
	struct k2p_files *files = k2p_create_files(&env, &options);
	const char *reason;
	struct k2p_elf *elf = k2p_elf_open(files, path, &reason);

	if (!elf)
		k2p_raise_error(&env, "%s", reason);
	k2p_elf_prepare(files, elf);
	struct k2p_code *code = k2p_get_unwind_code(elf, &thumb, true);

	for (size_t i = 0; code && i < elf->symbols.count; i++) {
		const struct k2p_function *function =
			k2p_find_function(code, elf->symbols.items[i].start);

		if (function)
			list_function(function);
	}
}

int main(int argc, char **argv)
{
	int status = argc == 2 ? (int)k2p_try_job(&env, list_file, argv[1]) : 2;

	k2p_free_all(&env);
	return status;
}
