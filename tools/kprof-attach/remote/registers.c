/* Selects and reads the registers that unwinding needs on each architecture: see target.h. */
#include "target.h"

constexpr int X86_PROTECTED = 1 << 0;
constexpr int X86_LONG_MODE_ACTIVE = 1 << 10;
constexpr int X86_USER_RING = 3;
constexpr int ARM_MODE_MASK = 0x1f;
constexpr int ARM_USER_MODE = 0x10;
constexpr int RISCV_PRIVILEGE_MASK = 3;
constexpr int THUMB_FRAME_REGISTER = 7;
constexpr u64 X86_PAGING = 1ULL << 31;

static const struct machine {
	enum kprof_arch arch;
	unsigned word_size;
	const char *feature;
	const char *names[ROLE_COUNT];
} machines[] = {
	{KPROF_ARCH_X86_64, 8, "i386.core", {"rip", "rsp", "rbp", nullptr, "cs", "cr0"}},
	{KPROF_ARCH_I386,
	 4,
	 "i386.core",
	 {"eip rip", "esp rsp", "ebp rbp", nullptr, "cs", "cr0", "efer"}},
	{KPROF_ARCH_AARCH64, 8, "aarch64.core", {"pc", "sp", "x29", "x30", "cpsr"}},
	{KPROF_ARCH_ARM, 4, "arm.core", {"pc", "sp", "r11", "lr", "cpsr"}},
	/* Unprivileged tasks are linked into the kernel, so all code counts as kernel mode. */
	{KPROF_ARCH_ARM, 4, "arm.m-profile", {"pc", "sp", "r7", "lr"}},
	{KPROF_ARCH_RISCV32, 4, "riscv.cpu", {"pc", "sp x2", "fp s0 x8", "ra x1", "priv"}},
	{KPROF_ARCH_RISCV64, 8, "riscv.cpu", {"pc", "sp x2", "fp s0 x8", "ra x1", "priv"}},
};

static bool select_machine(struct gdb_target *target, const struct machine *machine, bool thumb)
{
	const struct described_register **roles = target->roles;

	for (unsigned role = 0; role < ROLE_COUNT; role++) {
		const char *names = role == ROLE_FP && thumb ? "r7" : machine->names[role];

		roles[role] =
			names ? description_find_register(&target->description, names) : nullptr;
		if (roles[role] && (!roles[role]->size || roles[role]->size > sizeof(u64)))
			roles[role] = nullptr;
		if (names && !roles[role] && role <= ROLE_LINK)
			return false;
	}
	target->base.arch = machine->arch;
	target->base.word_size = machine->word_size;
	target->base.is_cortex_m = !strcmp(machine->feature, "arm.m-profile");
	target->base.frame_register = strcmp(roles[ROLE_FP]->name, "r7") ? 0 : THUMB_FRAME_REGISTER;
	return roles[ROLE_PC]->size == machine->word_size || machine->arch == KPROF_ARCH_I386;
}

bool gdb_select_registers(struct gdb_target *target, enum kprof_arch arch, bool thumb)
{
	for (const struct machine *machine = machines;
	     machine < machines + K2P_ARRAY_SIZE(machines); machine++) {
		if (machine->arch != arch ||
		    !description_has_feature(&target->description, machine->feature) ||
		    !select_machine(target, machine, thumb))
			continue;
		connection_send_request(&target->connection, "g");
		connection_receive_reply(&target->connection);
		target->general_size = target->connection.parser.length / 2;
		return true;
	}
	return false;
}

static bool needs_separate_request(const struct gdb_target *target,
				   const struct described_register *found)
{
	return found && !k2p_is_in_bounds(found->offset, found->size, target->general_size);
}

void gdb_request_registers(struct gdb_target *target, size_t cpu)
{
	gdb_request_cpu(target, cpu);
	connection_send_request(&target->connection, "g");
	for (unsigned role = 0; role < ROLE_COUNT; role++)
		if (needs_separate_request(target, target->roles[role]))
			connection_send_request(&target->connection, "p%x",
						target->roles[role]->number);
}

/* Decodes from the last reply. Returns false if it lacks the register, or marks it unavailable. */
static bool decode_register(const struct connection *connection, u64 offset, size_t size,
			    u64 *values)
{
	u8 bytes[sizeof(*values)];

	if (!k2p_is_in_bounds(offset, size, connection->parser.length / 2) ||
	    !packet_decode_hex(connection->parser.text + 2 * offset, bytes, size))
		return false;
	*values = k2p_read_le(bytes, size);
	return true;
}

static bool is_user_mode(const struct gdb_target *target, const u64 *values)
{
	u64 privilege = values[ROLE_PRIVILEGE];

	switch (target->base.arch) {
	case KPROF_ARCH_X86_64:
	case KPROF_ARCH_I386:
		return (privilege & X86_USER_RING) == X86_USER_RING &&
		       (!target->roles[ROLE_CR0] || (values[ROLE_CR0] & X86_PROTECTED));
	case KPROF_ARCH_AARCH64:
		return !(privilege & ARM_MODE_MASK & ~ARM_USER_MODE);
	case KPROF_ARCH_ARM:
		return (privilege & ARM_MODE_MASK) == ARM_USER_MODE;
	default:
		return !(privilege & RISCV_PRIVILEGE_MASK);
	}
}

void gdb_receive_registers(struct gdb_target *target, struct k2p_registers *registers)
{
	struct connection *connection = &target->connection;
	bool is_valid[ROLE_COUNT] = {};
	u64 values[ROLE_COUNT] = {};

	gdb_receive_cpu(target);
	connection_receive_reply(connection);
	for (unsigned role = 0; role < ROLE_COUNT; role++) {
		const struct described_register *found = target->roles[role];

		is_valid[role] =
			found && !needs_separate_request(target, found) &&
			decode_register(connection, found->offset, found->size, &values[role]);
	}
	for (unsigned role = 0; role < ROLE_COUNT; role++) {
		if (!needs_separate_request(target, target->roles[role]))
			continue;
		connection_receive_reply(connection);
		is_valid[role] =
			decode_register(connection, 0, target->roles[role]->size, &values[role]);
	}
	if (!is_valid[ROLE_PC] || !is_valid[ROLE_SP])
		connection_reject_packet(connection, "a CPU's registers");
	*registers = (struct k2p_registers){
		.pc = values[ROLE_PC],
		.sp = values[ROLE_SP],
		.fp = values[ROLE_FP],
		.link = values[ROLE_LINK],
		.sticky_mode_bits = values[ROLE_CR0] & (X86_PROTECTED | X86_PAGING),
		.is_user_mode = is_valid[ROLE_PRIVILEGE] && is_user_mode(target, values),
		.is_long_mode = values[ROLE_EFER] & X86_LONG_MODE_ACTIVE,
	};
}
