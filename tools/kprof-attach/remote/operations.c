/* Implements the sampler's target interface with the GDB remote protocol. */
#include "target.h"

static size_t count_cpus(struct k2p_target *base)
{
	return ((struct gdb_target *)base)->cpus.count;
}

static void stop_cpus(struct k2p_target *base)
{
	gdb_request_stop((struct gdb_target *)base);
}

static void resume_cpus(struct k2p_target *base)
{
	gdb_resume_target((struct gdb_target *)base);
}

/* The stop, the registers and the stacks of all CPUs take one round trip. */
static void read_registers(struct k2p_target *base, struct k2p_cpu_snapshot *cpus)
{
	struct gdb_target *target = (struct gdb_target *)base;

	for (size_t i = 0; i < target->cpus.count; i++) {
		const struct k2p_interval range = cpus[i].prefetch;

		gdb_request_registers(target, i);
		if (range.end)
			gdb_request_memory(target, range.start, range.end - range.start);
	}
	gdb_receive_stop(target);
	for (size_t i = 0; i < target->cpus.count; i++) {
		const struct k2p_interval range = cpus[i].prefetch;
		struct k2p_stack_buffer *stack = &cpus[i].stack;

		gdb_receive_registers(target, &cpus[i].registers);
		stack->start = range.start;
		stack->size = range.end ? gdb_receive_memory(target, stack->bytes,
							     range.end - range.start)
					: 0;
	}
}

void gdb_init_target(struct gdb_target *target, struct k2p_env *env)
{
	static const struct k2p_target_operations operations = {
		.count_cpus = count_cpus,
		.stop_cpus = stop_cpus,
		.resume_cpus = resume_cpus,
		.read_registers = read_registers,
		.read_memory = gdb_read_memory,
		.read_physical_memory = gdb_read_physical_memory,
	};

	target->base.operations = &operations;
	target->base.env = target->connection.env = env;
}
