/*
 * Runs a program in Unicorn, and maintains a shadow stack from the calls and returns that it
 * executes, independently of CFI and frame pointers. The program is built for the reference OS, or
 * for a Cortex-M with on_cortex_m.c.
 *
 * At random instructions it writes the shadow stack to REFERENCE, as a line of addresses, and has
 * the profiler sample the program. Each return address is followed, after commas, by the jumps
 * between functions that its call has executed. PROFILER is emulated_port.c with kprof, which runs
 * in a second emulator on the same memory and prints the dump at the end.
 *
 * usage: emulator PROFILER PROGRAM ROUNDS MEAN_GAP REFERENCE > CONSOLE_LOG
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unicorn/unicorn.h>

#include "abi.h"
#include "emulated.h"

#define MAX_CALLS 1024
#define MAX_JUMPS 32
#define ARGUMENTS 4
#define THUMB_BIT 1

/* Unicorn's names for a machine and its registers. With no lr, a call pushes a word. */
static const struct machine {
	int elf_machine, arch, mode;
	int pc, fp, sp, lr, arguments[ARGUMENTS], call_number, call_result;
} machines[] =
	{
		/* clang-format off */
	{EM_X86_64, UC_ARCH_X86, UC_MODE_64,
	 UC_X86_REG_RIP, UC_X86_REG_RBP, UC_X86_REG_RSP, 0,
	 {UC_X86_REG_RDI, UC_X86_REG_RSI, UC_X86_REG_RDX, UC_X86_REG_RCX},
	 UC_X86_REG_RAX, UC_X86_REG_RAX},
	{EM_AARCH64, UC_ARCH_ARM64, UC_MODE_ARM,
	 UC_ARM64_REG_PC, UC_ARM64_REG_X29, UC_ARM64_REG_SP, UC_ARM64_REG_X30,
	 {UC_ARM64_REG_X0, UC_ARM64_REG_X1, UC_ARM64_REG_X2, UC_ARM64_REG_X3},
	 UC_ARM64_REG_X8, UC_ARM64_REG_X0},
	{EM_ARM, UC_ARCH_ARM, UC_MODE_THUMB | UC_MODE_MCLASS,
	 UC_ARM_REG_PC, UC_ARM_REG_R7, UC_ARM_REG_SP, UC_ARM_REG_LR,
	 {UC_ARM_REG_R0, UC_ARM_REG_R1, UC_ARM_REG_R2, UC_ARM_REG_R3},
	 UC_ARM_REG_R3, UC_ARM_REG_R0},
		/* clang-format on */
},
  *machine;

static _Alignas(4096) uint8_t memory[MEMORY_END];
/* For each byte of code, the address of the function that holds it. */
static uint32_t function_at[CODE_END];
static uc_engine *program, *profiler;
static uint64_t enter_profiler, mean_gap;
static FILE *reference_file;

/* The calls that have not returned, outermost first, each with the caller's stack pointer. */
static struct call {
	uint64_t return_address, sp;
	size_t jump_count;
	uint32_t jumps[MAX_JUMPS]; /* the first ones */
} calls[MAX_CALLS];
static size_t depth;

static void check_unicorn_status(uc_err error)
{
	if (error)
		errx(1, "%s", uc_strerror(error));
}

static uint64_t read_register(uc_engine *engine, int name)
{
	uint64_t value = 0;

	if (name)
		check_unicorn_status(uc_reg_read(engine, name, &value));
	return value;
}

static void write_register(uc_engine *engine, int name, uint64_t value)
{
	check_unicorn_status(uc_reg_write(engine, name, &value));
}

static uint64_t clear_thumb_bit(uint64_t address)
{
	return machine->arch == UC_ARCH_ARM ? address & ~THUMB_BIT : address;
}

static void index_functions(Elf_Data *symbols)
{
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
		uint64_t run_engine = clear_thumb_bit(symbol.st_value);

		if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
			for (uint64_t address = run_engine; address < run_engine + symbol.st_size;
			     address++)
				function_at[address] = run_engine;
	}
}

/* Returns the entry point. */
static uint64_t load_elf(const char *path)
{
	Elf *file = elf_begin(open(path, O_RDONLY), ELF_C_READ_MMAP, NULL);
	GElf_Ehdr header;
	GElf_Phdr segment;
	GElf_Shdr section_header;

	if (!gelf_getehdr(file, &header))
		errx(1, "%s is not an ELF file", path);
	for (machine = machines; machine->elf_machine != header.e_machine;)
		if (++machine == machines + sizeof(machines) / sizeof(*machines))
			errx(1, "%s is for an unknown machine", path);
	for (int i = 0; gelf_getphdr(file, i, &segment); i++)
		if (segment.p_type == PT_LOAD)
			memcpy(&memory[segment.p_vaddr], elf_rawfile(file, NULL) + segment.p_offset,
			       segment.p_filesz);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file, section));)
		if (gelf_getshdr(section, &section_header)->sh_type == SHT_SYMTAB)
			index_functions(elf_getdata(section, NULL));
	return header.e_entry;
}

static void run_engine(uc_engine *engine, uint64_t entry, uint64_t sp, const uint64_t *arguments)
{
	write_register(engine, machine->sp, sp);
	for (int i = 0; i < ARGUMENTS; i++)
		write_register(engine, machine->arguments[i], arguments[i]);
	check_unicorn_status(uc_emu_start(engine, entry, 0, 0, 0));
}

static uint64_t get_call_push_size(void)
{
	return machine->lr ? 0 : sizeof(uint64_t);
}

static void call_profiler(uint64_t pc, uint64_t fp, uint64_t sp, uint64_t lr)
{
	run_engine(profiler, enter_profiler, PROFILER_STACK - get_call_push_size(),
		   (uint64_t[]){pc, fp, sp, lr});
}

static void record_sample(uint64_t pc)
{
	fprintf(reference_file, "%lx", pc);
	for (size_t i = depth; i--;) {
		fprintf(reference_file, " %lx", calls[i].return_address);
		for (size_t jump = 0; jump < calls[i].jump_count; jump++)
			fprintf(reference_file, ",%x", calls[i].jumps[jump]);
	}
	fputc('\n', reference_file);
	call_profiler(pc, read_register(program, machine->fp), read_register(program, machine->sp),
		      read_register(program, machine->lr));
}

/* Returns true if the instruction at `code` saves a return address. */
static bool is_call_instruction(const uint8_t *code)
{
	uint32_t word;

	memcpy(&word, code, sizeof(word));
	if (machine->arch == UC_ARCH_ARM) /* bl, blx */
		return (word & 0xd000f800) == 0xd000f000 || (word & 0xff87) == 0x4780;
	if (machine->arch == UC_ARCH_ARM64) /* bl, blr */
		return (word & 0xfc000000) == 0x94000000 || (word & 0xfffffc1f) == 0xd63f0000;
	while ((*code & 0xf0) == 0x40 || *code == 0x67 || *code == 0x3e)
		code++; /* prefixes */
	return code[0] == 0xe8 || (code[0] == 0xff && (code[1] >> 3 & 7) == 2);
}

/* Updates the shadow stack after the instruction in [`from`, `end`) has branched to `pc`. */
static void track_branch(uint64_t from, uint64_t end, uint64_t pc)
{
	bool enters = function_at[pc] == pc,
	     stays = function_at[pc] == function_at[from] && !enters;
	uint64_t sp = read_register(program, machine->sp);

	/* Thumb-1 code also links where it jumps far within a function. */
	if (is_call_instruction(&memory[from]) && !stays) {
		if (depth == MAX_CALLS)
			errx(1, "more than %d nested calls", MAX_CALLS);
		calls[depth++] =
			(struct call){.return_address = end, .sp = sp + get_call_push_size()};
		return;
	}
	while (depth && calls[depth - 1].sp < sp)
		depth--; /* longjmp has left these */
	if (!depth)
		return;

	/* longjmp and Thumb-1's switch helpers return to another address in the caller. */
	struct call *call = &calls[depth - 1];
	uint64_t expected = call->return_address;

	if (call->sp == sp &&
	    (pc == expected || (!enters && !stays && function_at[pc] == function_at[expected - 1])))
		depth--;
	else if (function_at[pc] != function_at[from] && call->jump_count < MAX_JUMPS)
		call->jumps[call->jump_count++] = from;
}

static void handle_instruction(uc_engine *engine, uint64_t pc, uint32_t size, void *unused)
{
	static uint64_t last, last_end, until_sample = 1;

	(void)engine;
	(void)unused;
	if (last && (pc != last_end || function_at[pc] == pc))
		track_branch(last, last_end, pc);
	last = pc;
	last_end = pc + size;
	if (!--until_sample) {
		record_sample(pc);
		until_sample = 1 + random() % (2 * mean_gap);
	}
}

/* Emulates the system calls that a program needs to allocate, print and exit. */
static void handle_system_call(uc_engine *engine)
{
	uint64_t second = read_register(engine, machine->arguments[1]), result = -ENOSYS;

	switch (read_register(engine, machine->call_number)) {
	case SYS_EXIT:
		if (read_register(engine, machine->arguments[0]))
			errx(1, "the %s failed", engine == program ? "program" : "profiler");
		check_unicorn_status(uc_emu_stop(engine));
		return;
	case SYS_INFO:
		result = (PROGRAM_STACK_LOW - HEAP) / 4096;
		break;
	case SYS_MMAP:
		result = HEAP;
		break;
	case SYS_WRITE:
		result = fwrite(&memory[second], 1, read_register(engine, machine->arguments[2]),
				stdout);
		break;
	}
	write_register(engine, machine->call_result, result);
}

static uc_engine *open_engine(void)
{
	uc_engine *engine;
	uc_hook hook;

	check_unicorn_status(uc_open(machine->arch, machine->mode, &engine));
	/* Unicorn's stores are far slower where there could be code. */
	check_unicorn_status(uc_mem_map_ptr(engine, 0, CODE_END, UC_PROT_ALL, memory));
	check_unicorn_status(uc_mem_map_ptr(engine, CODE_END, MEMORY_END - CODE_END,
					    UC_PROT_READ | UC_PROT_WRITE, &memory[CODE_END]));
	check_unicorn_status(uc_hook_add(engine, &hook,
					 machine->arch == UC_ARCH_X86 ? UC_HOOK_INSN : UC_HOOK_INTR,
					 handle_system_call, NULL, 1, 0, UC_X86_INS_SYSCALL));
	return engine;
}

int main(int argc, char **argv)
{
	uc_hook hook;

	if (argc != 6)
		errx(2, "usage: emulator PROFILER PROGRAM ROUNDS MEAN_GAP REFERENCE > CONSOLE_LOG");
	if (!(reference_file = fopen(argv[5], "w")))
		err(1, "%s", argv[5]);
	mean_gap = strtoull(argv[4], NULL, 10);
	elf_version(EV_CURRENT);
	enter_profiler = load_elf(argv[1]);

	uint64_t entry = load_elf(argv[2]);
	/* The program's arguments, as the reference kernel packs them. */
	int size = sprintf((char *)&memory[PROGRAM_STACK_HIGH], "program%c%d", 0, atoi(argv[3]));

	program = open_engine();
	profiler = open_engine();
	check_unicorn_status(
		uc_hook_add(program, &hook, UC_HOOK_CODE, handle_instruction, NULL, 1, 0));
	call_profiler(BEGIN_SESSION, 0, 0, 0);
	run_engine(program, entry, PROGRAM_STACK_HIGH,
		   (uint64_t[]){PROGRAM_STACK_HIGH, size + 1, 2, 0});
	call_profiler(END_SESSION, 0, 0, 0);
	return fclose(reference_file) != 0;
}
