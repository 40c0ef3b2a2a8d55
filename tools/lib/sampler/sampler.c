/*
 * Halt-mode sampling: each stop takes one sample of every CPU. Times are nanoseconds from the first
 * stop. The kernel has pid 0, and each identified program gets a pid of its own.
 */
#include "code_match.h"
#include "stack_capture.h"

#include <stdlib.h>

/* The longest that a running target may be in kernel mode without executing the kernel's code. */
constexpr u64 LOCATE_TIMEOUT_NS = 2 * K2P_NS_PER_SECOND;

struct cpu {
	struct k2p_stack_capture capture;
	struct k2p_sample_writer *writer;
	u64 samples;
};

struct k2p_sampler {
	struct k2p_sampler_config config;
	struct k2p_env *env;
	struct k2p_target *target;
	struct k2p_programs programs;
	size_t cpu_count;
	struct cpu *cpus;
	struct k2p_cpu_snapshot *snapshots;
	struct k2p_block_origin origin; /* its word size is 0 until the session begins */
	bool has_emitted_kernel;
	bool has_secure_fp; /* FPCCR.TS has been seen set */
	size_t emitted_alias_count;
	struct k2p_table pids; /* by program and bias */
	u64 last_sideband_id;
	u64 start_time, now, locate_start_time;
	u64 before_kernel, outside_kernel, unknown_program; /* sample counts */
	u64 kernel_mode_bits; /* the `sticky_mode_bits` of CPU 0 when it was last in the kernel */
	struct k2p_block_buffer new_metadata;
	struct k2p_stack_memory words;
};

/* Also adds the record to the model immediately, because the next unwind needs it. */
static void emit_record(struct k2p_sampler *sampler, struct k2p_record_fields fields)
{
	k2p_encode_record(sampler->config.body, &sampler->origin, fields);
	k2p_clear_blocks(&sampler->new_metadata);
	k2p_encode_record(&sampler->new_metadata, &sampler->origin, fields);
	k2p_index_new_blocks(sampler->config.profile, &sampler->new_metadata);
}

static void emit_session_record(struct k2p_sampler *sampler)
{
	const struct k2p_kernel_locator *kernel = sampler->config.kernel;
	const struct k2p_elf *elf = kernel->elf;
	u64 flags = KPROF_SESSION_JITTER | KPROF_SESSION_SPARSE | KPROF_SESSION_OUTSIDE |
		    (sampler->target->is_cortex_m ? KPROF_SESSION_CORTEX_M : 0) |
		    (sampler->has_secure_fp ? KPROF_SESSION_SECURE_FP : 0);

	/* Of the frame layout, sparse stacks need only Arm's frame register. */
	emit_record(sampler,
		    (struct k2p_record_fields){
			    KPROF_RECORD_SESSION,
			    K2P_INIT_NUMBERS(1, sampler->cpu_count, K2P_NS_PER_SECOND, 0, flags,
					     KPROF_MAX_DEPTH, 0, elf->start + kernel->bias,
					     elf->end - elf->start, sampler->target->frame_register,
					     0, 0),
			    {{elf->id.bytes, elf->id.size},
			     k2p_make_string(k2p_get_basename(elf->path))},
		    });
	sampler->has_emitted_kernel = kernel->found;
}

static void begin_session(struct k2p_sampler *sampler, const struct k2p_registers *registers)
{
	struct k2p_target *target = sampler->target;

	k2p_detect_long_mode(target, registers);
	sampler->origin = (struct k2p_block_origin){arc4random(), target->arch, target->word_size};
	emit_session_record(sampler);
	/* Like an NMI, a halt also stops code that has interrupts disabled. */
	emit_record(sampler, (struct k2p_record_fields){
				     KPROF_RECORD_EVENT,
				     K2P_INIT_NUMBERS(KPROF_EVENT_TIMER, KPROF_EVENT_NMI,
						      sampler->config.period, 0, PERF_TYPE_SOFTWARE,
						      PERF_SOFTWARE_CPU_CLOCK, 0),
				     {k2p_make_string("cpu-clock")},
			     });
	for (size_t i = 0; i < sampler->cpu_count; i++)
		sampler->cpus[i].writer =
			k2p_create_sample_writer(sampler->config.body, &sampler->origin, i);
}

static void emit_pending_records(struct k2p_sampler *sampler, const struct k2p_registers *registers)
{
	const struct k2p_kernel_locator *kernel = sampler->config.kernel;

	if (!sampler->origin.word_size)
		begin_session(sampler, registers);
	if (kernel->found && !sampler->has_emitted_kernel)
		emit_session_record(sampler);
	while (sampler->emitted_alias_count < kernel->aliases.count) {
		const struct k2p_code_alias *alias =
			&kernel->aliases.items[sampler->emitted_alias_count++];

		emit_record(sampler, (struct k2p_record_fields){
					     KPROF_RECORD_CODE,
					     K2P_INIT_NUMBERS(alias->start, alias->size,
							      alias->start - alias->bias),
				     });
	}
}

/* Emits the task and mapping records of a new pid. `program` is NULL for unknown user code. */
static u32 get_program_pid(struct k2p_sampler *sampler, const struct k2p_program *program, u64 bias)
{
	const u64 key[] = {(uintptr_t)program, bias};
	u32 *pid = k2p_table_get(sampler->env, &sampler->pids, key, sizeof(key), sizeof(*pid));
	const struct k2p_elf *elf = program ? program->elf : nullptr;

	if (*pid)
		return *pid;
	*pid = sampler->pids.entries.count;
	u64 id = ++sampler->last_sideband_id;

	emit_record(sampler, (struct k2p_record_fields){
				     KPROF_RECORD_TASK,
				     K2P_INIT_NUMBERS(id, 0, *pid, *pid, 0),
				     {k2p_make_string(program ? program->name : "user")},
			     });
	for (size_t i = 0; elf && i < elf->segments.count; i++) {
		const struct k2p_segment *code = &elf->segments.items[i];

		id = ++sampler->last_sideband_id;
		emit_record(sampler,
			    (struct k2p_record_fields){
				    KPROF_RECORD_MAPPING,
				    K2P_INIT_NUMBERS(id, 0, *pid, code->address + bias, code->size,
						     code->offset),
				    {{elf->id.bytes, elf->id.size}, k2p_make_string(program->name)},
			    });
	}
	return *pid;
}

static void check_for_reset(struct k2p_sampler *sampler, const struct k2p_registers *registers,
			    bool in_kernel)
{
	if (in_kernel)
		sampler->kernel_mode_bits = registers->sticky_mode_bits;
	else if (sampler->kernel_mode_bits & ~registers->sticky_mode_bits)
		k2p_raise_error(sampler->env, "the target has been reset");
}

/* Returns false if the sample precedes the kernel's start, and is dropped. */
static bool accept_kernel_mode_sample(struct k2p_sampler *sampler, size_t cpu_index)
{
	struct k2p_kernel_locator *kernel = sampler->config.kernel;
	const struct k2p_registers *registers = &sampler->snapshots[cpu_index].registers;
	bool in_kernel = k2p_verify_kernel_pc(kernel, registers->pc);

	if (!cpu_index)
		check_for_reset(sampler, registers, in_kernel);
	/* A target that was halted is booting, and its firmware may run for any time. */
	if (!kernel->found && sampler->target->was_halted &&
	    !kernel->has_other_code_at_link_address)
		sampler->locate_start_time = sampler->now;
	if (!kernel->found && sampler->now - sampler->locate_start_time > LOCATE_TIMEOUT_NS)
		k2p_raise_kernel_not_found(kernel);
	if (!kernel->found || (!in_kernel && !sampler->origin.word_size)) {
		sampler->before_kernel++;
		return false;
	}
	sampler->outside_kernel += !in_kernel;
	return true;
}

static void capture_stack(struct k2p_sampler *sampler, struct cpu *cpu, bool is_user,
			  struct k2p_stack_sample *sample)
{
	const struct k2p_sample *process =
		k2p_resolve_process(sampler->config.profile, sampler->origin.session, sample->pid);
	const struct k2p_unwind_space address_space = {
		process->session, k2p_get_sample_maps(process, is_user), is_user};

	k2p_capture_stack(&cpu->capture, &address_space, &sampler->words, sample);
}

/* Firmware may set FPCCR.TS after the session begins, so it is read when a stack depends on it. */
static bool detect_secure_fp(struct k2p_sampler *sampler)
{
	constexpr u64 FPCCR = 0xe000ef34;
	constexpr u64 FPCCR_TS = 1 << 26;
	u8 bytes[sizeof(u32)];

	if (sampler->has_secure_fp ||
	    k2p_read_target(sampler->target, FPCCR, bytes, sizeof(bytes)) != sizeof(bytes) ||
	    !(k2p_read_le(bytes, sizeof(bytes)) & FPCCR_TS))
		return false;
	sampler->has_secure_fp = true;
	emit_session_record(sampler);
	return true;
}

static void sample_cpu(struct k2p_sampler *sampler, size_t cpu_index)
{
	struct cpu *cpu = &sampler->cpus[cpu_index];
	const struct k2p_registers *registers = &sampler->snapshots[cpu_index].registers;
	const bool is_user = registers->is_user_mode;
	struct k2p_stack_sample sample = {.time = sampler->now, .weight = sampler->config.period};

	sampler->target->selected_cpu = cpu_index;
	if (!is_user && !accept_kernel_mode_sample(sampler, cpu_index))
		return;
	emit_pending_records(sampler, registers);
	if (is_user) {
		u64 bias = 0;
		const struct k2p_program *program =
			k2p_identify_program(&sampler->programs, registers->pc, &bias);

		sample.pid = get_program_pid(sampler, program, program ? bias : 0);
		sampler->unknown_program += !program;
	}
	capture_stack(sampler, cpu, is_user, &sample);
	if (cpu->capture.depends_on_fpccr && detect_secure_fp(sampler))
		capture_stack(sampler, cpu, is_user, &sample);
	k2p_write_sample(cpu->writer, &sample);
	cpu->samples++;
}

static void init_cpus(struct k2p_sampler *sampler)
{
	size_t count = sampler->target->operations->count_cpus(sampler->target);

	sampler->snapshots = k2p_alloc_array(sampler->env, count, sizeof(*sampler->snapshots));
	sampler->cpus = k2p_alloc_array(sampler->env, count, sizeof(*sampler->cpus));
	sampler->cpu_count = count;
	for (size_t i = 0; i < count; i++) {
		sampler->cpus[i].capture.target = sampler->target;
		sampler->cpus[i].capture.snapshot = &sampler->snapshots[i];
	}
}

void k2p_sample_cpus(struct k2p_sampler *sampler, u64 time_ns)
{
	struct k2p_target *target = sampler->target;

	if (!sampler->cpus) {
		init_cpus(sampler);
		sampler->start_time = time_ns;
	}
	sampler->now = time_ns - sampler->start_time;
	target->operations->stop_cpus(target);
	target->operations->read_registers(target, sampler->snapshots);
	for (size_t i = 0; i < sampler->cpu_count; i++)
		sample_cpu(sampler, i);
	target->operations->resume_cpus(target);
}

bool k2p_flush_sampler(struct k2p_sampler *sampler, struct k2p_block_buffer *trailer)
{
	if (!sampler->origin.word_size)
		return false;
	for (size_t i = 0; i < sampler->cpu_count; i++) {
		struct cpu *cpu = &sampler->cpus[i];

		k2p_flush_sample_writer(cpu->writer);
		k2p_encode_record(
			trailer, &sampler->origin,
			(struct k2p_record_fields){
				KPROF_RECORD_COUNTS,
				K2P_INIT_NUMBERS(i, sampler->now, 0, cpu->samples, cpu->samples),
			});
	}
	k2p_encode_record(
		trailer, &sampler->origin,
		(struct k2p_record_fields){KPROF_RECORD_END, K2P_INIT_NUMBERS(sampler->now)});
	return true;
}

static void report_unreadable_stacks(const struct k2p_sampler *sampler)
{
	u64 count = 0, address = 0;

	for (size_t i = 0; i < sampler->cpu_count; i++) {
		const struct k2p_stack_capture *capture = &sampler->cpus[i].capture;

		count += capture->unreadable_count;
		address = capture->unreadable_count ? capture->last_unreadable : address;
	}
	if (count)
		k2p_log_message(
			sampler->env, KPROF2PERF_WARNING,
			"cannot read the stack in %llu sample%s, for example at 0x%llx, so callers "
			"are missing",
			count, k2p_get_plural_suffix(count), address);
}

void k2p_report_sampler(const struct k2p_sampler *sampler)
{
	const struct k2p_kernel_locator *kernel = sampler->config.kernel;
	struct k2p_env *env = sampler->env;

	if (!sampler->origin.word_size && !kernel->found && kernel->unmatched_count)
		k2p_raise_kernel_not_found(kernel);
	if (!sampler->origin.word_size)
		k2p_raise_error(
			env,
			"no sample was taken: the kernel did not run during sampling; the last pc "
			"was 0x%llx",
			kernel->last_unmatched_pc);
	report_unreadable_stacks(sampler);
	if (kernel->bias)
		k2p_log_message(env, KPROF2PERF_NOTE,
				"the kernel runs at 0x%llx, and was linked for 0x%llx",
				kernel->elf->start + kernel->bias, kernel->elf->start);
	if (kernel->patched)
		k2p_log_message(
			env, KPROF2PERF_WARNING,
			"the target's code partly differs from %s: it was relocated or patched, or "
			"the file has been rebuilt",
			kernel->elf->path);
	if (sampler->before_kernel)
		k2p_log_message(
			env, KPROF2PERF_NOTE, "%llu sample%s from before the kernel ran %s omitted",
			sampler->before_kernel, k2p_get_plural_suffix(sampler->before_kernel),
			sampler->before_kernel == 1 ? "is" : "are");
	if (sampler->outside_kernel)
		k2p_log_message(
			env, KPROF2PERF_NOTE,
			"kernel mode was outside %s in %llu sample%s, last at 0x%llx: firmware, a "
			"module, or a CPU that has not started",
			kernel->elf->path, sampler->outside_kernel,
			k2p_get_plural_suffix(sampler->outside_kernel), kernel->last_unmatched_pc);
	if (sampler->unknown_program)
		k2p_log_message(
			env, KPROF2PERF_NOTE,
			"user mode was in an unknown program in %llu sample%s; for its functions "
			"and stacks, pass it with --program or --root",
			sampler->unknown_program, k2p_get_plural_suffix(sampler->unknown_program));
}

struct k2p_sampler *k2p_create_sampler(const struct k2p_sampler_config *config)
{
	struct k2p_sampler *sampler = k2p_alloc_memory(config->files->env, sizeof(*sampler));

	sampler->config = *config;
	sampler->env = sampler->new_metadata.env = config->files->env;
	sampler->target = sampler->programs.target = config->kernel->target;
	k2p_open_programs(&sampler->programs, config->files, k2p_elf_get_arch(config->kernel->elf));
	return sampler;
}
