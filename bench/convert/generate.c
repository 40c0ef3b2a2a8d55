/*
 * Writes a dump for the conversion benchmark to standard output.
 * usage: generate kprof|akaros SAMPLES KERNEL_ELF PROGRAM_ELF [scattered]
 *
 * Each sample has 16 frames. Half of the samples are in the kernel; in kprof's format those also
 * have a user segment. A stack shares a random number of outer frames with its CPU's previous one.
 * As in a real program, each function has a few callees, of which one is hot; scattered stacks call
 * any function indirectly, the worst case. The leaf is at any instruction, and has top-of-stack
 * words. Every stack is valid, so none gets a marker.
 *
 * Each function of the ELF files must make three direct calls, and then an indirect one.
 */
#include "unwind/code.h"

#include <stdlib.h>
#include <unistd.h>

constexpr int DEPTH = 16;
constexpr int KERNEL_DEPTH = 6;
constexpr int CPU_COUNT = 4;
constexpr int PROCESS_COUNT = 8;
constexpr int FIRST_PID = 100;
constexpr int SLICE = 10;
constexpr int INDIRECT_CALL = 3;
constexpr int PERIOD = 1000000;
constexpr int MAX_SAMPLE_SIZE = 400;
constexpr int AKAROS_BUFFER = 64 << 10;

struct cpu {
	k2p_bytes block;
	struct frame {
		const struct k2p_function *function;
		u64 return_address; /* the return address in the caller */
	} stacks[2][DEPTH];	    /* kernel and user; outermost first */
	u64 time, base_time, first, count, sequence;
	u64 last_time, pid, literal, pc[2], slots[KPROF_SLOTS];
	u8 codes[2][DEPTH], code_count[2];
};

static struct k2p_env env;
static struct k2p_output output;
static struct k2p_crc crc;
static struct k2p_elf *elf_files[2];
static struct cpu cpus[CPU_COUNT];
static char **arguments;

static u64 get_random_below(u64 limit)
{
	static u64 state = 1;

	state = state * 6364136223846793005 + 1442695040888963407;
	return (state >> 33) % limit;
}

static void put_integer(k2p_bytes *to, u64 value, unsigned size)
{
	for (u8 *out = K2P_ARRAY_EXTEND(&env, *to, size); size--; value >>= 8)
		*out++ = value;
}

static void put_varint(k2p_bytes *to, u64 value)
{
	do
		put_integer(to, (value & 0x7f) | (value > 0x7f) << 7, 1);
	while (value >>= 7);
}

static void put_delta(k2p_bytes *to, u64 *base, u64 value)
{
	put_varint(to, (value - *base) << 1 ^ -((value - *base) >> 63));
	*base = value;
}

static void write_bytes(k2p_bytes *bytes)
{
	k2p_output_write(&output, bytes->items, bytes->count);
	bytes->count = 0;
}

static const struct k2p_function *select_random_function(struct k2p_elf *elf)
{
	return k2p_find_function(elf->code,
				 elf->symbols.items[get_random_below(elf->symbols.count)].start);
}

static struct frame select_callee(struct k2p_elf *elf, const struct k2p_function *caller)
{
	u64 call = arguments[5]		  ? INDIRECT_CALL
		   : get_random_below(16) ? 0
					  : 1 + get_random_below(2);
	const struct k2p_analyzed_instruction *instruction = caller->instructions.items;

	while (instruction->flow != K2P_FLOW_CALL || call--)
		instruction++;
	return (struct frame){instruction->direct
				      ? k2p_find_function(elf->code, instruction->target)
				      : select_random_function(elf),
			      caller->start + instruction->offset + instruction->length};
}

/* Stores `depth` frames, innermost first, and returns the unwind rule of the leaf. */
static const struct k2p_rule *generate_stack(struct cpu *cpu, bool user, unsigned depth,
					     u64 *frames)
{
	struct k2p_elf *elf = elf_files[user];
	struct frame *stack = cpu->stacks[user];
	unsigned kept = stack[0].function ? get_random_below(depth) : 0;

	stack[0].function = k2p_find_function(elf->code, elf->symbols.items[0].start);
	for (unsigned i = k2p_max(kept, 1); i < DEPTH; i++)
		stack[i] = select_callee(elf, stack[i - 1].function);
	const struct k2p_function *leaf = stack[depth - 1].function;
	const struct k2p_analyzed_instruction *instruction =
		&leaf->instructions.items[get_random_below(leaf->instructions.count)];

	frames[0] = leaf->start + instruction->offset;
	for (unsigned i = 1; i < depth; i++)
		frames[i] = stack[depth - i].return_address;
	return instruction->rule;
}

static void write_block(struct cpu *cpu, unsigned number)
{
	k2p_bytes block = {0};

	put_integer(&block, KPROF_BLOCK_MAGIC, 8);
	put_integer(&block, KPROF_FORMAT_VERSION | KPROF_BLOCK_SEALED << 8 | number << 16, 8);
	put_integer(&block, cpu->sequence++, 4);
	put_integer(&block, (KPROF_HEADER_SIZE + cpu->block.count) | cpu->count << 16, 4);
	put_integer(&block, cpu->base_time, 8);
	put_integer(&block, cpu->first, 8);
	put_integer(&block, KPROF_ARCH_X86_64 << 16 | 8 << 24, 4);
	k2p_append_bytes(&env, &block, cpu->block.items, cpu->block.count);
	u32 checksum = k2p_compute_crc32c(&env, &crc, block.items + 8, block.count - 8);

	for (unsigned i = 0; i < 4; i++)
		block.items[KPROF_AT_CHECKSUM + i] = checksum >> 8 * i;
	write_bytes(&block);
	k2p_free_memory(block.items);
	cpu->first += cpu->count;
	cpu->count = cpu->block.count = 0;
	memset(&cpu->last_time, 0, sizeof(*cpu) - offsetof(struct cpu, last_time));
}

static void put_segment(struct cpu *cpu, unsigned flags, unsigned depth)
{
	unsigned mode = flags & KPROF_PART_USER, shared = 0;
	u64 frames[DEPTH], values[DEPTH];
	u8 codes[DEPTH];
	const struct k2p_rule *rule = generate_stack(cpu, mode, depth, frames);
	/*
	 * The leaf's caller is the only top-of-stack word; a leaf with a frame record also chains
	 * it.
	 */
	unsigned count = depth - !rule->has_frame_record,
		 word = rule->has_frame_record ? 0 : rule->cfa.offset / 8 - 1;

	for (unsigned i = 0; i < count; i++) {
		values[i] = frames[i && rule->has_frame_record ? i : i + 1];
		u8 slot = values[i] * 0x9e3779b97f4a7c15 >> 57;

		codes[i] = slot | (cpu->slots[slot] != values[i] ? KPROF_CODE_NEW : 0);
		cpu->slots[slot] = values[i];
	}
	while (shared < k2p_min(count, cpu->code_count[mode]) &&
	       codes[count - 1 - shared] == cpu->codes[mode][cpu->code_count[mode] - 1 - shared])
		shared++;
	put_integer(&cpu->block, flags | KPROF_PART_WINDOW | (word ? KPROF_PART_FP_COPY : 0), 1);
	put_integer(&cpu->block, 1 << word | 1 << 8, word ? 2 : 1);
	put_delta(&cpu->block, &cpu->pc[mode], frames[0]);
	put_integer(&cpu->block, (count - shared) | shared << 8, 2);
	k2p_append_bytes(&env, &cpu->block, codes, count - shared);
	for (unsigned i = 0; i < count; i++) {
		if (codes[i] & KPROF_CODE_NEW)
			put_delta(&cpu->block, &cpu->literal, values[i]);
		cpu->codes[mode][i] = codes[i] & ~KPROF_CODE_NEW;
	}
	cpu->code_count[mode] = count;
}

static void add_kprof_sample(struct cpu *cpu, u64 pid, bool user)
{
	if (cpu->block.count > KPROF_BLOCK_MAX - KPROF_HEADER_SIZE - MAX_SAMPLE_SIZE)
		write_block(cpu, cpu - cpus);
	if (!cpu->count)
		cpu->base_time = cpu->last_time = cpu->time;
	put_integer(&cpu->block,
		    (cpu->count ? 0 : KPROF_TAG_PERIOD) | (pid != cpu->pid ? KPROF_TAG_TASK : 0),
		    1);
	put_varint(&cpu->block, cpu->time - cpu->last_time);
	if (!cpu->count)
		put_varint(&cpu->block, PERIOD);
	for (unsigned i = 0; i < 2 && pid != cpu->pid; i++)
		put_varint(&cpu->block, pid);
	if (!user)
		put_segment(cpu, KPROF_PART_MORE, KERNEL_DEPTH);
	put_segment(cpu, KPROF_PART_USER, user ? DEPTH : DEPTH - KERNEL_DEPTH);
	cpu->last_time = cpu->time;
	cpu->pid = pid;
	cpu->count++;
}

/* Layout C. */
static void add_akaros_sample(struct cpu *cpu, u64 pid, bool user)
{
	u64 frames[DEPTH];

	if (cpu->block.count > AKAROS_BUFFER - MAX_SAMPLE_SIZE)
		write_bytes(&cpu->block);
	generate_stack(cpu, user, DEPTH, frames);
	put_integer(&cpu->block, 1 + user, 1);
	put_varint(&cpu->block, 24 + sizeof(frames));
	put_integer(&cpu->block, PERIOD, 8);
	put_integer(&cpu->block, cpu->time, 8);
	put_integer(&cpu->block, pid | (u64)(cpu - cpus) << 32 | (u64)DEPTH << 48, 8);
	for (unsigned i = 0; i < DEPTH; i++)
		put_integer(&cpu->block, frames[i], 8);
}

/* Writes a block with one record: `count` numbers, then `path`. */
static void write_metadata(u8 type, const u64 *numbers, size_t count, const char *path)
{
	struct cpu metadata = {0};
	k2p_bytes fields = {0};

	for (size_t i = 0; i < count; i++)
		put_varint(&fields, numbers[i]);
	put_varint(&fields, strlen(path));
	k2p_append_bytes(&env, &fields, path, strlen(path));
	put_integer(&metadata.block, type, 1);
	put_varint(&metadata.block, fields.count);
	k2p_append_bytes(&env, &metadata.block, fields.items, fields.count);
	write_block(&metadata, KPROF_METADATA_CORE);
}

static void write_sideband_records(bool akaros, u64 pid)
{
	static const char path[] = "/bin/program";
	const struct k2p_segment *text = elf_files[1]->segments.items;
	k2p_bytes records = {0};

	if (!akaros) {
		write_metadata(KPROF_RECORD_TASK, (u64[]){2 * pid, 1, pid, pid, 0}, 5, path);
		write_metadata(
			KPROF_RECORD_MAPPING,
			(u64[]){2 * pid + 1, 1, pid, text->address, text->size, text->offset, 0}, 7,
			path);
		return;
	}
	put_integer(&records, 3 | (36 + sizeof(path)) << 8, 2 + 8);
	put_integer(&records, text->address, 8);
	put_integer(&records, text->size, 8);
	put_integer(&records, text->offset, 8);
	put_integer(&records, pid, 4);
	k2p_append_bytes(&env, &records, path, sizeof(path));
	put_integer(&records, 4 | (12 + sizeof(path)) << 8, 2 + 8);
	put_integer(&records, pid, 4);
	k2p_append_bytes(&env, &records, path, sizeof(path));
	write_bytes(&records);
}

static void generate_dump(void *argument)
{
	bool akaros = !strcmp(arguments[1], "akaros");
	u64 samples = strtoull(arguments[2], NULL, 10);
	const char *reason;
	struct k2p_files *files = k2p_create_files(&env, argument);

	k2p_output_open(&output, &env, STDOUT_FILENO, "the dump", K2P_BUFFER_SIZE);
	for (unsigned i = 0; i < 2; i++) {
		if (!(elf_files[i] = k2p_elf_open(files, arguments[3 + i], &reason)))
			k2p_raise_error(&env, "%s: %s", arguments[3 + i], reason);
		k2p_elf_prepare(files, elf_files[i]);
		k2p_get_unwind_code(elf_files[i], &(struct k2p_session){0}, true);
	}
	if (!akaros) {
		write_metadata(KPROF_RECORD_SESSION, (u64[]){1, CPU_COUNT, 2400000000}, 3, "");
		write_metadata(KPROF_RECORD_EVENT,
			       (u64[]){KPROF_EVENT_TIMER, 0, PERIOD, 0, 1, 0, 0}, 7, "cpu-clock");
	}
	for (u64 pid = FIRST_PID; pid < FIRST_PID + PROCESS_COUNT; pid++)
		write_sideband_records(akaros, pid);
	for (u64 i = 0; i < samples; i++) {
		struct cpu *cpu = &cpus[i % CPU_COUNT];

		cpu->time += PERIOD / 2 + get_random_below(PERIOD);
		(akaros ? add_akaros_sample : add_kprof_sample)(
			cpu, FIRST_PID + (i / CPU_COUNT / SLICE + i % CPU_COUNT) % PROCESS_COUNT,
			get_random_below(2));
	}
	for (unsigned i = 0; i < CPU_COUNT; i++)
		akaros ? write_bytes(&cpus[i].block) : write_block(&cpus[i], i);
	if (!akaros)
		write_metadata(KPROF_RECORD_END, (u64[]){samples * PERIOD}, 1, "");
	k2p_output_flush(&output);
}

static void print_message(void *context, enum kprof2perf_level level, const char *line)
{
	(void)context, (void)level;
	fprintf(stderr, "generate: %s\n", line);
}

int main(int argc, char **argv)
{
	struct kprof2perf_options options = {0};

	arguments = argv;
	env.log = print_message;
	return argc >= 5 ? (int)k2p_try_job(&env, generate_dump, &options) : 2;
}
