/* Sends requests and receives their replies: see connection.h. */
#include "connection.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <time.h>

constexpr int REQUEST_MAX = 256;
constexpr int MAX_RETRIES = 3;
constexpr int EXCERPT_SIZE = 32;

u64 get_monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * K2P_NS_PER_SECOND + now.tv_nsec;
}

static u64 get_deadline(void)
{
	return get_monotonic_ns() + TIMEOUT_SECONDS * K2P_NS_PER_SECOND;
}

static const char *format_excerpt(const struct connection *connection, const void *bytes,
				  size_t size)
{
	char *text = k2p_alloc_memory(connection->env, EXCERPT_SIZE + 1);

	for (size_t i = 0; i < k2p_min(size, EXCERPT_SIZE); i++) {
		u8 byte = ((const u8 *)bytes)[i];

		text[i] = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
	}
	return text;
}

void connection_reject_packet(struct connection *connection, const char *expected)
{
	connection->is_desynchronized = true;
	k2p_raise_error(
		connection->env, "malformed reply from GDB server %s: expected %s, received '%s'",
		connection->name, expected,
		format_excerpt(connection, connection->parser.text, connection->parser.length));
}

[[noreturn]] static void reject_stray_bytes(struct connection *connection)
{
	size_t first = connection->next_received - 1;
	const char *stray_bytes = format_excerpt(connection, connection->received + first,
						 connection->received_count - first);

	connection->is_desynchronized = true;
	connection->is_wrong_protocol = !connection->has_valid_packet;
	if (connection->is_wrong_protocol)
		k2p_raise_error(connection->env, "%s is not a GDB server: it sent '%s'",
				connection->name, stray_bytes);
	k2p_raise_error(connection->env,
			"malformed reply from GDB server %s: received '%s' between packets",
			connection->name, stray_bytes);
}

[[noreturn]] static void raise_timeout_error(const struct connection *connection)
{
	if (connection->has_valid_packet)
		k2p_raise_error(connection->env, "GDB server %s timed out: no reply in %d seconds",
				connection->name, TIMEOUT_SECONDS);
	k2p_raise_error(
		connection->env,
		"no reply from %s in %d seconds: it is busy with another debugger, or is not a "
		"GDB server",
		connection->name, TIMEOUT_SECONDS);
}

[[noreturn]] static void raise_closed_error(struct connection *connection)
{
	connection->is_closed = true;
	if (connection->has_valid_packet)
		k2p_raise_error(connection->env,
				"the server at %s closed the connection: the target has exited",
				connection->name);
	k2p_raise_error(
		connection->env,
		"%s closed the connection immediately: it is busy with another debugger, or is "
		"not a GDB server",
		connection->name);
}

/* Returns 1 if the socket is ready, 0 at `deadline`, and -1 after a signal. */
static int wait_for_socket(const struct connection *connection, short events, u64 deadline)
{
	u64 remaining = deadline - k2p_min(deadline, get_monotonic_ns());
	struct timespec timeout = {(time_t)(remaining / K2P_NS_PER_SECOND),
				   (long)(remaining % K2P_NS_PER_SECOND)};

	return ppoll(&(struct pollfd){connection->fd, events, 0}, 1, &timeout, nullptr);
}

static void send_bytes(struct connection *connection, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = send(connection->fd, (const u8 *)bytes + done, size - done,
				    MSG_NOSIGNAL | MSG_DONTWAIT);

		if (sent >= 0)
			done += sent;
		else if (errno != EAGAIN && errno != EINTR)
			return; /* what the server sent before it closed can still be read */
		else if (!wait_for_socket(connection, POLLOUT, get_deadline()))
			raise_timeout_error(connection);
	}
}

/* An acknowledgement is sent with the next request: alone, it would stop a running QEMU. */
static void send_requests(struct connection *connection)
{
	k2p_bytes *out = &connection->last_sent;

	if (connection->next_request == connection->requests.count)
		return;
	out->count = 0;
	k2p_append_bytes(connection->env, out, "+", connection->has_pending_ack);
	connection->has_pending_ack = false;
	do {
		const char *text =
			(const char *)connection->requests.items + connection->next_request;

		if (*text == INTERRUPT_BYTE)
			k2p_append_bytes(connection->env, out, text, 1);
		else
			packet_append_framed(connection->env, out, text);
		connection->next_request += strlen(text) + 1;
	} while (connection->pipelined && connection->next_request < connection->requests.count);
	if (connection->next_request == connection->requests.count)
		connection->next_request = connection->requests.count = 0;
	send_bytes(connection, out->items, out->count);
}

/* Returns false at `deadline`, or after a signal if `interruptible` is set. */
static bool receive_bytes(struct connection *connection, u64 deadline, bool interruptible)
{
	for (;;) {
		int ready = wait_for_socket(connection, POLLIN, deadline);

		if (!ready || (ready < 0 && interruptible))
			return false;
		ssize_t received_size = recv(connection->fd, connection->received,
					     sizeof(connection->received), MSG_DONTWAIT);

		if (received_size > 0) {
			connection->received_count = received_size;
			connection->next_received = 0;
			break;
		}
		if (!received_size || (errno != EAGAIN && errno != EINTR))
			raise_closed_error(connection);
	}
	/* A server without TCP_NODELAY delays its reply until TCP acknowledges its '+'. */
	if (connection->is_tcp)
		setsockopt(connection->fd, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
	return true;
}

static void retry_packet(struct connection *connection, enum packet_event event, unsigned *retries)
{
	const k2p_bytes *last = &connection->last_sent;
	size_t ack = last->count && last->items[0] == '+';

	connection->is_desynchronized = connection->pipelined || ++*retries > MAX_RETRIES;
	if (connection->is_desynchronized)
		k2p_raise_error(connection->env, "malformed reply from GDB server %s: %s",
				connection->name,
				event == PACKET_NAK ? "it rejects a valid packet"
						    : "a packet has the wrong checksum");
	if (event == PACKET_NAK)
		send_bytes(connection, last->items + ack, last->count - ack);
	else
		send_bytes(connection, "-", 1);
}

/* Returns PACKET_ACK or PACKET_COMPLETE, or PACKET_PENDING if the wait ends first. */
static enum packet_event receive_event(struct connection *connection, u64 deadline,
				       bool interruptible)
{
	for (unsigned retries = 0;;) {
		if (connection->next_received == connection->received_count &&
		    !receive_bytes(connection, deadline, interruptible))
			return PACKET_PENDING;
		enum packet_event event = packet_parse_byte(
			&connection->parser, connection->received[connection->next_received++]);

		if (event == PACKET_COMPLETE)
			connection->has_valid_packet = connection->has_pending_ack = true;
		if (event == PACKET_COMPLETE || event == PACKET_ACK)
			return event;
		if (event == PACKET_STRAY_BYTE)
			reject_stray_bytes(connection);
		if (event == PACKET_MALFORMED)
			connection_reject_packet(connection, "a valid run-length encoding");
		if (event != PACKET_PENDING)
			retry_packet(connection, event, &retries);
	}
}

/* The server may wait for this before it sends its next packet. */
static void send_acknowledgement(struct connection *connection)
{
	if (connection->pipelined)
		return;
	send_bytes(connection, "+", 1);
	connection->has_pending_ack = false;
}

/* If the packet is console output, appends that to `output`, which may be NULL. */
static bool consume_console_output(struct connection *connection, k2p_bytes *output)
{
	const struct packet_parser *parser = &connection->parser;
	size_t size = parser->length / 2;

	if (parser->text[0] != 'O' || parser->length % 2 == 0)
		return false;
	if (output && size &&
	    !packet_decode_hex(parser->text + 1, K2P_ARRAY_EXTEND(connection->env, *output, size),
			       size))
		connection_reject_packet(connection, "console output");
	send_acknowledgement(connection);
	return true;
}

/* An exit packet may arrive at any time, even instead of a reply. */
static void check_for_exit(struct connection *connection)
{
	const char *packet = connection->parser.text;
	u8 status;

	if ((*packet != 'W' && *packet != 'X') || !packet_decode_hex(packet + 1, &status, 1))
		return;
	connection->is_closed = true;
	k2p_raise_error(connection->env, "the target has exited, %s %u",
			*packet == 'W' ? "with status" : "killed by signal", status);
}

static const char *receive_packet(struct connection *connection, u64 deadline, bool interruptible,
				  k2p_bytes *output)
{
	enum packet_event event;

	/* The deadline check bounds the wait for a server that sends continuously. */
	while ((event = receive_event(connection, deadline, interruptible)) != PACKET_PENDING) {
		if (event == PACKET_COMPLETE && !consume_console_output(connection, output)) {
			check_for_exit(connection);
			return connection->parser.text;
		}
		if (connection->next_received == connection->received_count &&
		    get_monotonic_ns() > deadline)
			break;
	}
	return nullptr;
}

static void queue_request(struct connection *connection, const char *text)
{
	k2p_append_bytes(connection->env, &connection->requests, text, strlen(text) + 1);
	connection->pending_count++;
}

void connection_send_request(struct connection *connection, const char *format, ...)
{
	char text[REQUEST_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	queue_request(connection, text);
}

void connection_send_interrupt(struct connection *connection)
{
	queue_request(connection, (const char[]){INTERRUPT_BYTE, 0});
}

static const char *wait_for_reply(struct connection *connection, k2p_bytes *output)
{
	const char *reply = receive_packet(connection, get_deadline(), false, output);

	if (!reply)
		raise_timeout_error(connection);
	connection->pending_count--;
	return reply;
}

const char *connection_receive_output(struct connection *connection, k2p_bytes *output)
{
	send_requests(connection);
	return wait_for_reply(connection, output);
}

const char *connection_receive_reply(struct connection *connection)
{
	return connection_receive_output(connection, nullptr);
}

const char *connection_receive_extra_reply(struct connection *connection)
{
	connection->pending_count++;
	send_acknowledgement(connection);
	return wait_for_reply(connection, nullptr);
}

void connection_send_command(struct connection *connection, const char *text)
{
	queue_request(connection, text);
	send_requests(connection);
	enum packet_event event = receive_event(connection, get_deadline(), false);

	if (event == PACKET_PENDING)
		raise_timeout_error(connection);
	if (event != PACKET_ACK) {
		check_for_exit(connection);
		connection_reject_packet(connection, "an acknowledgement");
	}
	connection->pending_count--;
}

const char *connection_poll_packet(struct connection *connection, u64 deadline)
{
	return receive_packet(connection, deadline, true, nullptr);
}
