/*
 * A connection to a GDB server. Requests are queued, and their replies are received in the same
 * order. Every wait has a timeout, and every error fails the call.
 */
#ifndef ATTACH_CONNECTION_H
#define ATTACH_CONNECTION_H

#include "packet.h"

#include <sys/types.h>

constexpr u64 NS_PER_MS = 1000000;
constexpr int TIMEOUT_SECONDS = 3;

struct connection {
	struct k2p_env *env;
	const char *name;
	int fd;
	bool is_tcp;
	bool pipelined; /* the server accepts a request before it has replied to the last */
	bool has_valid_packet;
	bool is_wrong_protocol; /* its first bytes were not GDB's protocol */
	bool is_desynchronized; /* after a malformed packet, replies may not match requests */
	bool is_closed;		/* or the target has exited */
	size_t pending_count;
	k2p_bytes requests; /* not yet sent; each is NUL-terminated */
	size_t next_request;
	k2p_bytes last_sent;
	bool has_pending_ack;
	u8 received[1 << 14];
	size_t received_count, next_received;
	struct packet_parser parser;
};

/* Returns CLOCK_MONOTONIC, in nanoseconds. */
u64 get_monotonic_ns(void);

/* connect.c. `address` is a socket path, or HOST:PORT. Sets `connection->fd`. */
void connection_open(struct connection *connection, const char *address);

void connection_send_request(struct connection *connection, const char *format, ...) K2P_PRINTF(2);
/* Queues the request that stops a running target. */
void connection_send_interrupt(struct connection *connection);
/* Returns the reply to the oldest request, valid until the next. Console output is discarded. */
const char *connection_receive_reply(struct connection *connection);
/* The same, but console output is appended to `output`. */
const char *connection_receive_output(struct connection *connection, k2p_bytes *output);
/* Receives the real reply, after an unsolicited packet was returned as the reply. */
const char *connection_receive_extra_reply(struct connection *connection);
/* Sends a request that has no reply, and waits for its acknowledgement. */
void connection_send_command(struct connection *connection, const char *text);
/* Returns an unsolicited packet, or NULL at `deadline` or after a signal. */
const char *connection_poll_packet(struct connection *connection, u64 deadline);
/* Fails, and reports that the last packet is not what was `expected`. */
[[noreturn]] void connection_reject_packet(struct connection *connection, const char *expected);

/* watchdog.c: a process that restores the target if this one cannot, even after SIGKILL. */

enum detach_action : u8 {
	DETACH_NOTHING,
	DETACH_RESUME,
	DETACH_HALT,
};

struct watchdog {
	int pipe;
	pid_t pid; /* 0 if there is none */
};

/* The initial action is DETACH_RESUME. */
void watchdog_start(struct watchdog *watchdog, struct connection *connection);
void watchdog_set_action(const struct watchdog *watchdog, enum detach_action action);
/* Makes the watchdog perform its detach action, and waits for it with a timeout. */
void watchdog_release(struct watchdog *watchdog);

#endif
