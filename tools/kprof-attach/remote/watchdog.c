/*
 * The watchdog: a child process that shares the socket, and waits until its parent releases it or
 * dies. It then resumes or halts the target. It does not know the state of the connection, so it
 * sends only requests that have the same effect in every state.
 *
 * A busy or frozen server stops the target when it accepts this connection, however late. The
 * watchdog therefore stays until the server replies or disconnects.
 */
#include "connection.h"

#include "base/posix.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr int SERVER_FD = 0;
constexpr int ACTION_FD = 1;
constexpr int IDLE_MS = 100;
constexpr int MAX_DRAIN_MS = 400; /* the longest time for which continuous output is drained */
constexpr int RELEASE_MS = 1200;
constexpr int NO_TIMEOUT = -1;

static void send_text(const char *text)
{
	send(SERVER_FD, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT);
}

/*
 * Waits for data from the server, and discards it until the server is idle. Returns false if none
 * came.
 */
static bool drain_socket(int timeout_ms)
{
	struct pollfd server = {SERVER_FD, POLLIN, 0};
	char discarded[4096];

	if (poll(&server, 1, timeout_ms) <= 0)
		return false;
	u64 end = get_monotonic_ns() + MAX_DRAIN_MS * NS_PER_MS;

	do {
		if (recv(SERVER_FD, discarded, sizeof(discarded), MSG_DONTWAIT) <= 0)
			_exit(0);
	} while (get_monotonic_ns() < end && poll(&server, 1, IDLE_MS) > 0);
	return true;
}

[[noreturn]] static void run_watchdog(void)
{
	u8 action = DETACH_RESUME;

	while (read(ACTION_FD, &action, 1) > 0)
		continue;
	if (action == DETACH_NOTHING)
		_exit(0);
	/* A running target does not accept `c`, so it is stopped first. */
	send_text("+\x03");
	drain_socket(IDLE_MS);
	send_text(action == DETACH_RESUME ? "+$c#63" : "+$?#3f");
	drain_socket(NO_TIMEOUT);
	_exit(0);
}

void watchdog_start(struct watchdog *watchdog, struct connection *connection)
{
	int ends[2];
	pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();

	if (pid < 0) {
		int error = errno;

		send(connection->fd, "+$c#63", strlen("+$c#63"), MSG_NOSIGNAL);
		k2p_raise_error(connection->env, "cannot start the watchdog process: %s",
				strerror(error));
	}
	if (!pid) {
		/* A new session does not receive the signals for the tool's process group. */
		setsid();
		int action_fd = fcntl(ends[0], F_DUPFD, ACTION_FD + 1);

		dup2(connection->fd, SERVER_FD);
		dup2(action_fd, ACTION_FD);
		closefrom(ACTION_FD + 1);
		run_watchdog();
	}
	close(ends[0]);
	*watchdog = (struct watchdog){k2p_close_on_exit(connection->env, ends[1]), pid};
}

void watchdog_set_action(const struct watchdog *watchdog, enum detach_action action)
{
	if (watchdog->pid)
		send(watchdog->pipe, &(u8){action}, 1, MSG_NOSIGNAL);
}

void watchdog_release(struct watchdog *watchdog)
{
	if (!watchdog->pid)
		return;
	shutdown(watchdog->pipe, SHUT_WR);
	if (poll(&(struct pollfd){watchdog->pipe, POLLIN, 0}, 1, RELEASE_MS) > 0)
		waitpid(watchdog->pid, nullptr, 0);
	watchdog->pid = 0;
}
