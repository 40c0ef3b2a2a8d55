/*
 * The --pull source. Each poll finds an address space that maps the profiler's debug descriptor,
 * and a moment at which its lists are consistent. A CPU in user mode may not map kernel memory, so
 * a poll tries other CPUs, then later moments, and finally physical addresses.
 */
#include "../source.h"
#include "pages.h"

constexpr int MAX_LOCK_RETRIES = 20;
constexpr int RETRY_DELAY_NS = 300000;
constexpr int KERNEL_MODE_TIMEOUT_SECONDS = 1;
constexpr int LOCATE_TIMEOUT_SECONDS = 3;

struct pull_source {
	struct source source;
	struct setup *setup;
	u64 descriptor_address; /* at link time */
	struct merger merger;
	struct kernel_memory memory;
	bool was_locked;
	u64 unreadable_since; /* 0 while the descriptor is readable */
};

/* A kernel that runs at two addresses may have its data at either. */
static bool read_descriptor_on_cpu(struct pull_source *pull_source)
{
	const struct k2p_kernel_locator *kernel = &pull_source->setup->kernel;

	if (kernel->found && memory_read_descriptor(&pull_source->memory,
						    pull_source->descriptor_address + kernel->bias))
		return true;
	for (size_t i = 0; i < kernel->aliases.count; i++)
		if (memory_read_descriptor(&pull_source->memory,
					   pull_source->descriptor_address +
						   kernel->aliases.items[i].bias))
			return true;
	return false;
}

static bool find_virtual_descriptor(struct pull_source *pull_source)
{
	struct gdb_target *target = &pull_source->setup->target;
	struct k2p_kernel_locator *kernel = &pull_source->setup->kernel;

	pull_source->memory.physical = false;
	for (size_t cpu = 0; cpu < target->cpus.count; cpu++) {
		struct k2p_registers registers;

		target->base.selected_cpu = cpu;
		if (pull_source->memory.poll_count && read_descriptor_on_cpu(pull_source))
			return true;
		gdb_request_registers(target, cpu);
		gdb_receive_registers(target, &registers);
		k2p_detect_long_mode(&target->base, &registers);
		if (!registers.is_user_mode)
			k2p_verify_kernel_pc(kernel, registers.pc);
		if (read_descriptor_on_cpu(pull_source))
			return true;
	}
	return false;
}

/* Works if all kernel memory has the physical offset that the ELF program headers specify. */
static bool find_physical_descriptor(struct pull_source *pull_source)
{
	struct kernel_memory *memory = &pull_source->memory;
	GElf_Phdr segment;

	memory->physical = true;
	for (int i = 0; gelf_getphdr(pull_source->setup->kernel.elf->elf, i, &segment); i++) {
		memory->physical_shift = segment.p_paddr - segment.p_vaddr;
		if (segment.p_type == PT_LOAD &&
		    pull_source->descriptor_address - segment.p_vaddr < segment.p_filesz &&
		    memory_read_descriptor(memory, pull_source->descriptor_address))
			return true;
	}
	return memory->physical = false;
}

static bool can_resume(const struct setup *setup)
{
	return !setup->target.cannot_run && (setup->is_continuous || !setup->target.leave_halted);
}

static void resume_for_interval(struct gdb_target *target)
{
	gdb_resume_target(target);
	gdb_wait_until(target, get_monotonic_ns() + RETRY_DELAY_NS);
	gdb_request_stop(target);
	gdb_receive_stop(target);
}

static bool find_descriptor(struct pull_source *pull_source)
{
	u64 end = get_monotonic_ns() + KERNEL_MODE_TIMEOUT_SECONDS * K2P_NS_PER_SECOND;

	if (pull_source->memory.physical && !pull_source->memory.bad_pages &&
	    find_physical_descriptor(pull_source))
		return true;
	while (!find_virtual_descriptor(pull_source)) {
		if (!can_resume(pull_source->setup) || get_monotonic_ns() > end)
			return find_physical_descriptor(pull_source);
		resume_for_interval(&pull_source->setup->target);
	}
	return true;
}

[[noreturn]] static void raise_descriptor_error(const struct pull_source *pull_source)
{
	const struct k2p_kernel_locator *kernel = &pull_source->setup->kernel;

	if (!kernel->found && kernel->unmatched_count)
		k2p_raise_kernel_not_found(kernel);
	k2p_raise_error(
		pull_source->setup->env,
		"cannot read the profiler's debug descriptor at 0x%llx: no CPU has the kernel's "
		"memory mapped, or %s is not the kernel that runs",
		pull_source->descriptor_address + kernel->bias, kernel->elf->path);
}

static void poll_target(struct source *source)
{
	struct pull_source *pull_source = (struct pull_source *)source;
	struct setup *setup = pull_source->setup;
	const u64 start_time = get_monotonic_ns();
	bool is_found;

	gdb_request_stop(&setup->target);
	gdb_receive_stop(&setup->target);
	/* A kernel that never releases the lock has hung, and is read as it is. */
	for (unsigned attempt = 1; (is_found = find_descriptor(pull_source)); attempt++) {
		pull_source->was_locked = memory_is_locked(&pull_source->memory);
		if (!pull_source->was_locked || attempt == MAX_LOCK_RETRIES || !can_resume(setup))
			break;
		resume_for_interval(&setup->target);
	}
	if (is_found) {
		pull_source->unreadable_since = 0;
		memory_merge_new_blocks(&pull_source->memory);
		return;
	}
	/* A target that was halted is booting, and its firmware may run for any time. */
	if (!pull_source->unreadable_since ||
	    (setup->target.leave_halted && !pull_source->memory.poll_count))
		pull_source->unreadable_since = start_time;
	if (!setup->is_continuous || get_monotonic_ns() - pull_source->unreadable_since >
					     LOCATE_TIMEOUT_SECONDS * K2P_NS_PER_SECOND)
		raise_descriptor_error(pull_source);
}

static bool flush_blocks(struct source *source, struct k2p_block_buffer *trailer)
{
	struct pull_source *pull_source = (struct pull_source *)source;

	source->missed_count = write_merged_trailer(&pull_source->merger, trailer);
	return pull_source->merger.sessions.entries.count;
}

static void report_results(struct source *source)
{
	const struct pull_source *pull_source = (struct pull_source *)source;
	const struct kernel_memory *memory = &pull_source->memory;
	struct k2p_env *env = pull_source->setup->env;

	if (!memory->poll_count)
		raise_descriptor_error(pull_source);
	if (!pull_source->merger.sessions.entries.count && memory->bad_pages)
		k2p_raise_error(
			env, "the profiler's pages cannot be read, or are corrupt, from 0x%llx on",
			memory->bad_address);
	if (!pull_source->merger.sessions.entries.count)
		k2p_raise_error(
			env,
			"the kernel has no profile: start its profiler, or sample without --pull");
	if (memory->bad_pages)
		k2p_log_message(
			env, KPROF2PERF_DAMAGE,
			"%llu of the profiler's pages cannot be read or are corrupt, first at "
			"0x%llx; those that follow such a page may be missing too",
			memory->bad_pages, memory->bad_address);
	if (pull_source->was_locked)
		k2p_log_message(
			env, KPROF2PERF_NOTE,
			"the kernel holds the profiler's lock, so a page that it is moving may be "
			"missing");
}

struct source *create_pull_source(struct setup *setup)
{
	struct pull_source *pull_source = k2p_alloc_memory(setup->env, sizeof(*pull_source));
	const struct k2p_elf *elf = setup->kernel.elf;

	if (!k2p_get_symbol_value(elf, KPROF_ROOT_SYMBOL, &pull_source->descriptor_address) &&
	    !k2p_get_symbol_value(elf, KPROF_ROOT_SYMBOL KPROF_RENAMED_SUFFIX,
				  &pull_source->descriptor_address))
		k2p_raise_error(
			setup->env, "%s has no symbol " KPROF_ROOT_SYMBOL ": %s", elf->path,
			elf->stripped ? "it is stripped"
			: elf->relocation_symbols.count
				? "its kprof version predates --pull; rebuild it with this version"
				: "it has no kprof; sample it without --pull");
	pull_source->source = (struct source){poll_target, flush_blocks, report_results, 0, 0};
	pull_source->setup = setup;
	pull_source->merger.body = &setup->body;
	pull_source->memory.target = &setup->target.base;
	pull_source->memory.merger = &pull_source->merger;
	return &pull_source->source;
}
