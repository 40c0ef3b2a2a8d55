/*
 * The command that prof measures. It is loaded and then waits at an exec barrier, so that its pid
 * is known before it runs, and the code between fork and exec is not measured.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <os.h>

#include "prof.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128
#define POLL_NS (50 * NS_PER_MS)

static _Noreturn void exec_child(int barrier, int error_pipe, char **arguments)
{
	/* If prof fails or is killed first, the barrier closes and the command never runs. */
	if (gate_exec(barrier) == 0 && close(barrier) == 0)
		execvp(arguments[0], arguments);

	int error_number = errno;

	write(error_pipe, &error_number, sizeof(error_number));
	_exit(EXIT_NOT_FOUND);
}

/* A successful exec closes `error_pipe`. */
static void wait_for_exec(const struct child *child, int error_pipe)
{
	int error_number;

	if (read(error_pipe, &error_number, sizeof(error_number)) == sizeof(error_number)) {
		log_message("cannot run %s: %s", child->name,
			    error_number == ENOENT ? "command not found" : strerror(error_number));
		exit(error_number == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
	}
	close(error_pipe);
}

void child_start_paused(struct child *child, const struct options *options)
{
	char **arguments = options->arguments;
	int barrier[2], error_pipe[2];

	child->name = arguments[0];
	if (pipe(barrier) < 0 || pipe2(error_pipe, O_CLOEXEC) < 0 || (child->pid = fork()) < 0)
		exit_with_error("cannot start %s: %s", child->name, errstr());
	if (child->pid == 0) {
		close(barrier[1]);
		close(error_pipe[0]);
		if (is_standard_output(options->output))
			dup2(STDERR_FILENO, STDOUT_FILENO);
		exec_child(barrier[0], error_pipe[1], arguments);
	}
	close(barrier[0]);
	close(error_pipe[1]);
	child->barrier_fd = barrier[1];
	wait_for_exec(child, error_pipe[0]);
}

/* The write fails if Ctrl-C has killed the child at the barrier; child_wait_exit() reports that. */
void child_release_barrier(const struct child *child)
{
	write(child->barrier_fd, "", 1);
	close(child->barrier_fd);
}

static bool interrupted;

bool was_interrupted(void)
{
	return interrupted |= consume_ctrl_c();
}

int child_wait_exit(const struct child *child)
{
	int status;

	/* A Ctrl-C has reached the command too, but a SIGINT that was sent to prof has not. */
	for (;;) {
		if (was_interrupted())
			kill(child->pid, SIGINT);
		if (waitpid(child->pid, &status, 0) >= 0)
			return WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status)
						   : WEXITSTATUS(status);
		if (kill(child->pid, 0) < 0)
			exit_with_error("cannot wait for %s: %s", child->name, errstr());
	}
}

/*
 * A process that has exited stays in `table`, with no threads, until its parent waits for it. The
 * table lists only the first thread of each process.
 */
static bool is_task_alive(char *table, pid_t id)
{
	for (char *cursor = table; *cursor;
	     cursor += strcspn(cursor, "\n"), cursor += *cursor == '\n') {
		long pid = strtol(cursor, &cursor, 10);

		strtol(cursor, &cursor, 10); /* skips the parent pid */
		if (pid == id)
			return strtol(cursor, &cursor, 10) > 0;
	}
	return kill(id, 0) == 0;
}

static bool have_tasks_exited(const struct id_list *tasks)
{
	char *table = tasks->count ? read_file("/proc/processes") : NULL;
	bool ended = table;

	for (size_t i = 0; ended && i < tasks->count; i++)
		ended = !is_task_alive(table, tasks->ids[i]);
	free(table);
	return ended;
}

bool wait_for_timeout(const struct id_list *tasks, uint64_t timeout_ns, const bool *cancel)
{
	const uint64_t start_time = clock_ns();

	while (!was_interrupted() && !have_tasks_exited(tasks) &&
	       !(cancel && __atomic_load_n(cancel, __ATOMIC_RELAXED))) {
		uint64_t elapsed = clock_ns() - start_time;

		if (elapsed >= timeout_ns)
			return true;
		sleep_ns(timeout_ns - elapsed < POLL_NS ? timeout_ns - elapsed : POLL_NS);
	}
	return false;
}

void require_target(const struct options *options)
{
	if (!options->argument_count && !options->tasks.count && !options->all &&
	    !options->cpu_list)
		exit_with_usage("missing target: expected COMMAND, -p PID, or -a (until Ctrl-C)");
}
