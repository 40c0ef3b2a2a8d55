/*
 * The interface between the sampler and the machine that it samples. A tool embeds k2p_target in
 * its own state, and implements the operations. An operation reports an error with
 * k2p_raise_error().
 */
#ifndef K2P_TARGET_H
#define K2P_TARGET_H

#include "../base/base.h"

#include <kprof/format.h>

constexpr int K2P_MAX_TARGET_CPUS = 1024;
/* With paging, readability changes only at multiples of this. */
constexpr u64 K2P_TARGET_PAGE_SIZE = 4096;
constexpr size_t K2P_STACK_BUFFER_SIZE = 1024;

/* A register that the architecture lacks is 0. */
struct k2p_registers {
	u64 pc, sp, fp, link;
	u64 sticky_mode_bits; /* a kernel sets them, and only a reset clears them */
	bool is_user_mode;
	bool is_long_mode; /* x86: EFER.LMA */
};

/* A copy of `size` bytes of target memory at `start`. */
struct k2p_stack_buffer {
	u64 start;
	size_t size;
	u8 bytes[K2P_STACK_BUFFER_SIZE];
};

/* The state of one CPU during one stop. */
struct k2p_cpu_snapshot {
	struct k2p_registers registers;
	/* The sampler's prediction of the stack's addresses. Empty, or at most `max_prefetch_size`.
	 */
	struct k2p_interval prefetch;
	struct k2p_stack_buffer stack;
};

struct k2p_target;

struct k2p_target_operations {
	/* CPUs are numbered from 0. Their count is constant. */
	size_t (*count_cpus)(struct k2p_target *target);
	/* Stops all CPUs. It may be asynchronous: read_registers() is always the next operation. */
	void (*stop_cpus)(struct k2p_target *target);
	void (*resume_cpus)(struct k2p_target *target);
	/*
	 * Sets the `registers` of every CPU. To save round trips, it also reads as much of each
	 * `prefetch` range into `stack` as it can, and sets `stack.start` and `stack.size`.
	 */
	void (*read_registers)(struct k2p_target *target, struct k2p_cpu_snapshot *cpus);
	/* Reads virtual memory as `cpu` maps it. Returns the size of the readable prefix. */
	size_t (*read_memory)(struct k2p_target *target, size_t cpu, u64 address, void *bytes,
			      size_t size);
	/* The same for physical memory. The sampler does not call it. */
	size_t (*read_physical_memory)(struct k2p_target *target, u64 address, void *bytes,
				       size_t size);
};

struct k2p_target {
	const struct k2p_target_operations *operations;
	struct k2p_env *env;
	enum kprof_arch arch;
	unsigned word_size;
	bool is_cortex_m;
	unsigned frame_register;  /* 7 if Arm code uses r7; otherwise 0 */
	size_t max_prefetch_size; /* 0 disables prefetching */
	bool was_halted;	  /* when the tool attached, so it may be about to boot */
	size_t selected_cpu;	  /* for k2p_read_target(); set by its callers */
};

[[nodiscard]] static inline size_t k2p_read_target(struct k2p_target *target, u64 address,
						   void *bytes, size_t size)
{
	return target->operations->read_memory(target, target->selected_cpu, address, bytes, size);
}

static inline u64 k2p_wrap_address(const struct k2p_target *target, u64 address)
{
	return target->word_size == 4 ? (u32)address : address;
}

/* Switches `target` to x86-64 if a kernel in a 32-bit x86 ELF file is running in long mode. */
static inline void k2p_detect_long_mode(struct k2p_target *target,
					const struct k2p_registers *registers)
{
	if (target->arch == KPROF_ARCH_I386 && registers->is_long_mode) {
		target->arch = KPROF_ARCH_X86_64;
		target->word_size = 8;
	}
}

#endif
