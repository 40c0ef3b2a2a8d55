/*
 * Negotiates with the server, stops and resumes the target, and restores its state: see target.h.
 */
#include "target.h"

#include <signal.h>
#include <stdlib.h>

constexpr int DEFAULT_PACKET_SIZE = 400; /* GDB's default for a server that reports none */
constexpr int MIN_PACKET_SIZE = 64;
constexpr int THREAD_ID_MAX = 40;
constexpr int STOP_BY_INTERRUPT = 2;
constexpr int QEMU_STOP_BY_SHUTDOWN = 3;

/* Returns the signal number of a stop reply, or -1 for any other packet. */
static int parse_stop_signal(const char *packet)
{
	u8 number;

	return (*packet == 'T' || *packet == 'S') && packet_decode_hex(packet + 1, &number, 1)
		       ? number
		       : -1;
}

static void set_leave_halted(struct gdb_target *target)
{
	target->leave_halted = true;
	watchdog_set_action(&target->watchdog, DETACH_HALT);
}

/* Returns the signal number of `packet`. Fails unless it is a stop reply. */
static int expect_stop(struct gdb_target *target, const char *packet)
{
	struct connection *connection = &target->connection;

	if (*packet == 'F' && strchr(packet, ','))
		k2p_raise_error(connection->env,
				"the target made a semihosting request to the debugger; "
				"run QEMU with -semihosting-config target=native");
	if (parse_stop_signal(packet) < 0)
		connection_reject_packet(connection, "a stop reply");
	target->running = false;
	return parse_stop_signal(packet);
}

[[noreturn]] static void raise_stop_error(struct gdb_target *target, int signal)
{
	set_leave_halted(target);
	if (target->is_qemu && signal == QEMU_STOP_BY_SHUTDOWN)
		k2p_raise_error(target->connection.env,
				"the target has shut down or reset, and is left halted");
	k2p_raise_error(target->connection.env,
			"the target stopped unexpectedly with GDB signal %d, and is left halted",
			signal);
}

static const char *run_monitor_command(struct connection *connection, const char *command)
{
	const char *digits = "";
	k2p_bytes output = {0};

	for (; *command; command++)
		digits = k2p_format_string(connection->env, "%s%02x", digits, *command);
	connection_send_request(connection, "qRcmd,%s", digits);
	connection_receive_output(connection, &output);
	k2p_append_bytes(connection->env, &output, "", 1);
	return (const char *)output.items;
}

/*
 * QEMU stops the target when a debugger connects. Before version 8.1 it sends a stop reply for
 * that, so none means that the target was already halted. Later versions show it only in the
 * monitor's status, as in "paused (prelaunch)".
 */
static void query_qemu_state(struct gdb_target *target, bool has_stop_reply)
{
	const char *status = run_monitor_command(&target->connection, "info status");
	char *version_suffix;
	unsigned long major = strtoul(run_monitor_command(&target->connection, "info version"),
				      &version_suffix, 10);
	bool sends_stop_reply =
		*version_suffix == '.' && (major < 8 || (major == 8 && version_suffix[1] == '0'));

	if (strstr(status, "(shutdown)"))
		target->cannot_run = "it has shut down";
	else if (strstr(status, "(guest-panicked)") || strstr(status, "(internal-error)"))
		target->cannot_run = "it has crashed";
	if (strstr(status, "paused (") || (sends_stop_reply && !has_stop_reply))
		set_leave_halted(target);
}

static void add_cpus(struct gdb_target *target, const char *list)
{
	struct connection *connection = &target->connection;

	for (size_t length;; list += length + 1) {
		length = strspn(list, "0123456789abcdefABCDEFp.");
		if (!length || length > THREAD_ID_MAX || (list[length] && list[length] != ','))
			connection_reject_packet(connection, "a list of thread ids");
		if (target->cpus.count == K2P_MAX_TARGET_CPUS)
			k2p_raise_error(connection->env,
					"the target has more than %d CPUs, the limit",
					K2P_MAX_TARGET_CPUS);
		*K2P_ARRAY_PUSH(connection->env, target->cpus) =
			k2p_format_string(connection->env, "%.*s", (int)length, list);
		if (!list[length])
			return;
	}
}

/* A debug probe lists a microcontroller's tasks as threads, of which only the current one runs. */
static void list_cpus(struct gdb_target *target)
{
	struct connection *connection = &target->connection;

	if (target->is_qemu || !description_has_feature(&target->description, "arm.m-profile")) {
		connection_send_request(connection, "qfThreadInfo");
		for (const char *reply; *(reply = connection_receive_reply(connection)) == 'm';
		     connection_send_request(connection, "qsThreadInfo"))
			add_cpus(target, reply + 1);
	}
	if (!target->cpus.count)
		(void)K2P_ARRAY_PUSH(connection->env, target->cpus);
}

void gdb_negotiate_features(struct gdb_target *target)
{
	struct connection *connection = &target->connection;

	connection->has_pending_ack = true;
	connection_send_request(connection, "qSupported:xmlRegisters=i386");
	const char *reply = connection_receive_reply(connection);
	bool has_stop_reply = parse_stop_signal(reply) >= 0;

	if (has_stop_reply)
		reply = connection_receive_extra_reply(connection);
	const char *size = strstr(reply, "PacketSize=");
	u64 packet_size = size ? strtoull(strchr(size, '=') + 1, nullptr, 16) : DEFAULT_PACKET_SIZE;
	bool has_description = strstr(reply, "qXfer:features:read+");

	target->max_read_size = k2p_min(k2p_max(packet_size, MIN_PACKET_SIZE), PACKET_MAX) / 2;
	connection_send_request(connection, "qqemu.Supported");
	connection->pipelined = target->is_qemu =
		strstr(connection_receive_reply(connection), "sstep");
	if (target->is_qemu)
		query_qemu_state(target, has_stop_reply);
	connection_send_request(connection, "?");
	expect_stop(target, connection_receive_reply(connection));
	if (!has_description)
		k2p_raise_error(connection->env,
				"the server at %s does not describe the target's registers",
				connection->name);
	description_read(&target->description, connection, target->max_read_size - 1);
	list_cpus(target);
	target->current_cpu = SIZE_MAX;
	target->base.max_prefetch_size = target->max_read_size;
	target->base.was_halted = target->leave_halted;
}

/* SIGTSTP is blocked while the target is halted. */
static void mask_sigtstp(int how)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTSTP);
	sigprocmask(how, &signals, nullptr);
}

void gdb_connect(struct gdb_target *target, const char *address)
{
	mask_sigtstp(SIG_BLOCK);
	connection_open(&target->connection, address);
	target->stopped_at = get_monotonic_ns();
	watchdog_start(&target->watchdog, &target->connection);
	gdb_negotiate_features(target);
}

void gdb_resume_target(struct gdb_target *target)
{
	if (target->running)
		return;
	if (target->cannot_run)
		k2p_raise_error(target->connection.env,
				"the target cannot run, since %s; only --pull can read it",
				target->cannot_run);
	target->halted_ns += get_monotonic_ns() - target->stopped_at;
	connection_send_command(&target->connection, "c");
	target->running = true;
	target->resumed_at = get_monotonic_ns();
	mask_sigtstp(SIG_UNBLOCK);
}

void gdb_wait_until(struct gdb_target *target, u64 deadline)
{
	const char *packet = connection_poll_packet(&target->connection, deadline);

	if (packet)
		raise_stop_error(target, expect_stop(target, packet));
}

void gdb_request_stop(struct gdb_target *target)
{
	if (!target->running)
		return;
	mask_sigtstp(SIG_BLOCK);
	connection_send_interrupt(&target->connection);
	target->stopped_at = get_monotonic_ns();
	target->current_cpu = SIZE_MAX;
}

void gdb_receive_stop(struct gdb_target *target)
{
	if (!target->running)
		return;
	int signal = expect_stop(target, connection_receive_reply(&target->connection));

	/* Other servers report any signal for a requested stop. */
	if (target->is_qemu && signal != STOP_BY_INTERRUPT)
		raise_stop_error(target, signal);
}

void gdb_request_cpu(struct gdb_target *target, size_t cpu)
{
	if (target->cpus.count > 1)
		connection_send_request(&target->connection, "Hg%s", target->cpus.items[cpu]);
	target->current_cpu = cpu;
}

void gdb_receive_cpu(struct gdb_target *target)
{
	if (target->cpus.count > 1 &&
	    strcmp(connection_receive_reply(&target->connection), "OK") != 0)
		connection_reject_packet(&target->connection, "OK for a listed thread id");
}

void gdb_restore_target(struct gdb_target *target)
{
	const struct connection *connection = &target->connection;
	bool is_unreachable = connection->is_closed || connection->is_wrong_protocol;

	/*
	 * With a reply outstanding, the connection's state is unknown, so the watchdog restores the
	 * target.
	 */
	if (!target->watchdog.pid ||
	    (!is_unreachable && (connection->pending_count || connection->is_desynchronized)))
		return;
	if (!is_unreachable && target->leave_halted) {
		gdb_request_stop(target);
		gdb_receive_stop(target);
	} else if (!is_unreachable) {
		gdb_resume_target(target);
	}
	watchdog_set_action(&target->watchdog, DETACH_NOTHING);
}

void gdb_release_target(struct gdb_target *target)
{
	watchdog_release(&target->watchdog);
	mask_sigtstp(SIG_UNBLOCK);
}
