/* Executes a syntax tree. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <os.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sh.h"

#define MAX_SAVED_JOBS 64

int last_status, last_background_pid;

/* Exited jobs are reaped before each new job starts, so their status is saved for `wait PID`. */
static struct {
	int pid, status;
} exited_jobs[MAX_SAVED_JOBS];

static int decode_wait_status(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

static void reap_jobs(int options)
{
	for (int pid, wait_status; (pid = waitpid(-1, &wait_status, options)) > 0;) {
		exited_jobs[pid % MAX_SAVED_JOBS].pid = pid;
		exited_jobs[pid % MAX_SAVED_JOBS].status = decode_wait_status(wait_status);
	}
}

static int wait_for_child(int pid)
{
	int wait_status;

	if (pid <= 0)
		return 127;
	if (waitpid(pid, &wait_status, 0) == pid)
		return decode_wait_status(wait_status);
	return exited_jobs[pid % MAX_SAVED_JOBS].pid == pid
		       ? exited_jobs[pid % MAX_SAVED_JOBS].status
		       : 127;
}

static int run_builtin_wait(char **arguments)
{
	int status = 0;

	if (!arguments[1])
		reap_jobs(0);
	while (*++arguments)
		status = wait_for_child(atoi(*arguments));
	return status;
}

static int run_builtin_cd(char **arguments)
{
	const char *path = arguments[1] ? arguments[1] : "/";

	return chdir(path) ? complain(path) : 0;
}

static int run_builtin_exit(char **arguments)
{
	_exit(arguments[1] ? atoi(arguments[1]) : last_status);
}

/* All variables are stored in the environment. */
static int run_assignment(char **arguments)
{
	return putenv(arguments[0]) ? complain(arguments[0]) : 0;
}

static int (*find_builtin(char **arguments))(char **)
{
	const char *name = arguments[0], *end = name;

	if (!name)
		return NULL;
	while (isalnum((unsigned char)*end) || *end == '_')
		end++;
	if (end > name && *end == '=' && !arguments[1])
		return run_assignment;
	if (!strcmp(name, "cd"))
		return run_builtin_cd;
	if (!strcmp(name, "exit"))
		return run_builtin_exit;
	return strcmp(name, "wait") ? NULL : run_builtin_wait;
}

static void apply_redirection(const struct word *word)
{
	char *target = expand_word(word);
	int descriptor = -1;

	if (word->flags >= 0)
		descriptor = open(target, word->flags, 0644);
	else if (isdigit((unsigned char)*target))
		descriptor = dup(atoi(target));
	else
		errno = EBADF;
	if (descriptor < 0 || dup2(descriptor, word->descriptor) < 0)
		_exit(complain(target));
	if (descriptor != word->descriptor)
		close(descriptor);
	free(target);
}

/* A simple command replaces the child, so that $! is the program's own pid. */
static _Noreturn void run_in_child(const struct node *node)
{
	char **arguments;

	if (node->kind != SIMPLE && node->kind != SUBSHELL) {
		run_node(node);
		_exit(last_status);
	}
	arguments = expand_arguments(node->words);
	for (const struct word *word = node->words; word; word = word->next)
		if (word->descriptor >= 0)
			apply_redirection(word);
	if (!arguments[0]) {
		run_node(node->left);
		_exit(node->left ? last_status : 0);
	}
	if (find_builtin(arguments))
		_exit(find_builtin(arguments)(arguments));
	execvp(arguments[0], arguments);
	if (errno == ENOENT) {
		fiprintf(stderr, "sh: %s: command not found\n", arguments[0]);
		_exit(127);
	}
	complain(arguments[0]);
	_exit(126);
}

/* If `pipe_ends` is not NULL, the child's descriptor `end` (0 or 1) is that end of the pipe. */
static int spawn_child(const struct node *node, const int *pipe_ends, int end)
{
	int pid = fork();

	if (pid < 0)
		complain("fork");
	if (pid)
		return pid;
	if (node->kind == BACKGROUND) {
		leave_foreground();
		node = node->left;
	}
	if (pipe_ends) {
		dup2(pipe_ends[end], end);
		close(pipe_ends[0]);
		close(pipe_ends[1]);
	}
	run_in_child(node);
}

static int run_pipe(const struct node *node)
{
	int pipe_ends[2], writer, reader;

	if (pipe(pipe_ends))
		return complain("pipe");
	writer = spawn_child(node->left, pipe_ends, STDOUT_FILENO);
	reader = spawn_child(node->right, pipe_ends, STDIN_FILENO);
	close(pipe_ends[0]);
	close(pipe_ends[1]);
	wait_for_child(writer);
	return wait_for_child(reader);
}

static int run_command(const struct node *node)
{
	char **arguments = expand_arguments(node->words);
	int (*builtin)(char **) = find_builtin(arguments);
	int status = builtin ? builtin(arguments) : wait_for_child(spawn_child(node, NULL, 0));

	free_arguments(arguments);
	return status;
}

void run_node(const struct node *node)
{
	for (; node && node->kind == SEQUENCE; node = node->right)
		run_node(node->left);
	if (!node)
		return;
	if (node->kind == AND || node->kind == OR) {
		run_node(node->left);
		if ((last_status == 0) == (node->kind == AND))
			run_node(node->right);
	} else if (node->kind == BACKGROUND) {
		reap_jobs(WNOHANG);
		last_background_pid = spawn_child(node, NULL, 0);
		last_status = last_background_pid < 0;
	} else {
		last_status = node->kind == PIPE ? run_pipe(node) : run_command(node);
	}
}
