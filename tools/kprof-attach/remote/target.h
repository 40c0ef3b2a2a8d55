/*
 * The machine behind a GDB server. It is stopped, read and resumed, and never written to.
 *
 * A round trip halts the target for longer than the work itself, so requests are pipelined: any
 * number of gdb_request_*() calls must be followed by their gdb_receive_*() calls, in the same
 * order, before any other use of the target.
 */
#ifndef ATTACH_TARGET_H
#define ATTACH_TARGET_H

#include "description.h"
#include "sampler/sampler.h"

enum register_role {
	ROLE_PC,
	ROLE_SP,
	ROLE_FP,
	ROLE_LINK,
	ROLE_PRIVILEGE,
	ROLE_CR0,
	ROLE_EFER,
	ROLE_COUNT,
};

struct gdb_target {
	struct k2p_target base;
	struct connection connection;
	struct watchdog watchdog;
	struct description description;
	size_t max_read_size; /* the bytes of memory in one reply */
	bool is_qemu;
	K2P_ARRAY(const char *) cpus; /* the server's thread ids; one NULL if it has none */
	size_t current_cpu;	      /* selected in the server; SIZE_MAX if unknown */

	const struct described_register *roles[ROLE_COUNT];
	size_t general_size; /* the bytes of registers in the reply to `g` */

	bool running, leave_halted;
	const char *cannot_run; /* the reason, or NULL */
	u64 stopped_at, resumed_at, halted_ns;
};

/* operations.c. Initializes a zeroed `target`. Its `base` is usable after gdb_select_registers().
 */
void gdb_init_target(struct gdb_target *target, struct k2p_env *env);

/* target.c */

/* Fails if the server is unusable. Afterwards the target is halted. */
void gdb_connect(struct gdb_target *target, const char *address);
/* The part of gdb_connect() that follows the opening of the socket. */
void gdb_negotiate_features(struct gdb_target *target);
/* Restore the target's initial state. Call both at the end, after any error, even in the first. */
void gdb_restore_target(struct gdb_target *target);
void gdb_release_target(struct gdb_target *target);

void gdb_resume_target(struct gdb_target *target);
/* Waits until `deadline` or a signal. Fails if the running target stops or exits. */
void gdb_wait_until(struct gdb_target *target, u64 deadline);
/* These do nothing if the target is halted. */
void gdb_request_stop(struct gdb_target *target);
void gdb_receive_stop(struct gdb_target *target);

/* Selects `cpu` in the server, for the requests that follow. */
void gdb_request_cpu(struct gdb_target *target, size_t cpu);
void gdb_receive_cpu(struct gdb_target *target);

/* memory.c. These return the size of the readable prefix. */

/* `size` is at most `max_read_size`. */
void gdb_request_memory(struct gdb_target *target, u64 address, size_t size);
[[nodiscard]] size_t gdb_receive_memory(struct gdb_target *target, u8 *bytes, size_t size);
[[nodiscard]] size_t gdb_read_memory(struct k2p_target *base, size_t cpu, u64 address, void *bytes,
				     size_t size);
/* Only QEMU supports this. */
[[nodiscard]] size_t gdb_read_physical_memory(struct k2p_target *base, u64 address, void *bytes,
					      size_t size);

/* registers.c */

/* Finds the registers of a kernel for `arch`. Returns false if the target has another. */
[[nodiscard]] bool gdb_select_registers(struct gdb_target *target, enum kprof_arch arch,
					bool thumb);
void gdb_request_registers(struct gdb_target *target, size_t cpu);
void gdb_receive_registers(struct gdb_target *target, struct k2p_registers *registers);

#endif
