/* Opens the socket of a GDB server. The address may have GDB's syntax or QEMU's. */
#include "connection.h"

#include "base/posix.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Returns the socket, or -1 with errno set. */
static int connect_socket(const struct sockaddr *address, socklen_t size)
{
	const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
	int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -1;
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	if (!connect(fd, address, size))
		return fd;
	int error = errno;

	close(fd);
	errno = error;
	return -1;
}

[[noreturn]] static void raise_connect_error(const struct connection *connection, int error)
{
	if (error == EAGAIN || error == EINPROGRESS)
		k2p_raise_error(
			connection->env,
			"no reply from %s in %d seconds: it is busy with another debugger, or "
			"cannot be reached",
			connection->name, TIMEOUT_SECONDS);
	k2p_raise_error(connection->env, "no GDB server at %s: %s", connection->name,
			strerror(error));
}

static void connect_to_path(struct connection *connection, const char *path)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	struct stat status;

	if (strlen(path) >= sizeof(address.sun_path))
		k2p_raise_error(connection->env,
				"cannot use %s: a socket path has at most %zu bytes", path,
				sizeof(address.sun_path) - 1);
	if (!stat(path, &status) && !S_ISSOCK(status.st_mode))
		k2p_raise_error(connection->env, "no GDB server at %s: it is not a socket", path);
	memcpy(address.sun_path, path, strlen(path));
	connection->fd = connect_socket((const struct sockaddr *)&address, sizeof(address));
	if (connection->fd < 0)
		raise_connect_error(connection, errno);
}

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, "0123456789")];
}

static void connect_to_port(struct connection *connection, const char *address)
{
	const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
	int length = colon ? (int)(colon - address) : 0, error = 0;
	int bracketed = length > 1 && address[0] == '[' && address[length - 1] == ']';
	const char *host = k2p_format_string(connection->env, "%.*s", length - 2 * bracketed,
					     address + bracketed);
	struct addrinfo *found;

	if (!is_number(port) || strtoul(port, nullptr, 10) - 1 >= UINT16_MAX)
		k2p_raise_error(connection->env,
				"%s is neither a socket nor HOST:PORT with a port from 1 to %d",
				connection->name, UINT16_MAX);
	/* With no host, getaddrinfo() returns the loopback addresses. */
	int status = getaddrinfo(*host ? host : nullptr, port,
				 &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);

	if (status)
		k2p_raise_error(connection->env, "no GDB server at %s: %s", connection->name,
				gai_strerror(status));
	connection->fd = -1;
	for (const struct addrinfo *candidate = found; candidate && connection->fd < 0;
	     candidate = candidate->ai_next) {
		connection->fd = connect_socket(candidate->ai_addr, candidate->ai_addrlen);
		error = errno;
	}
	freeaddrinfo(found);
	if (connection->fd < 0)
		raise_connect_error(connection, error);
	connection->is_tcp = true;
	setsockopt(connection->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static const char *skip_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? nullptr : text + strlen(prefix);
}

/* Removes the options of QEMU's -gdb, and the trailing slash of a URL. */
static const char *strip_address(struct connection *connection, const char *address)
{
	const char *options = strstr(address, ",server");
	size_t length = options ? (size_t)(options - address) : strlen(address);

	return k2p_format_string(connection->env, "%.*s",
				 (int)(length - (length && address[length - 1] == '/')), address);
}

void connection_open(struct connection *connection, const char *address)
{
	bool is_file = !access(address, F_OK);
	const char *stripped = is_file ? address : strip_address(connection, address);
	const char *path = skip_prefix(stripped, "unix:"), *port = skip_prefix(stripped, "tcp://");

	connection->name = address;
	port = port ? port : skip_prefix(stripped, "tcp:");
	if (is_file || path)
		connect_to_path(connection, is_file ? address : path);
	else if (port || (!strchr(stripped, '/') && (strchr(stripped, ':') || is_number(stripped))))
		connect_to_port(connection, port ? port : stripped);
	else
		connect_to_path(connection, stripped);
	k2p_close_on_exit(connection->env, connection->fd);
}
