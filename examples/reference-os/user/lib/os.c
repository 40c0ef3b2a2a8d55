/* The functions declared in os.h. */
#include <os.h>
#include <string.h>
#include <unistd.h>

#include "syscall.h"

const char *program_name;

const char *errstr(void)
{
	static char text[ERROR_BYTES];

	return RAW_SYSCALL(SYS_ERRSTR, text) == errno && *text ? text : strerror(errno);
}

/* One write keeps the line atomic, and avoiding stdio keeps the utilities small. */
int complain(const char *subject)
{
	const char *strings[] = {program_name, ": ", subject, ": ", errstr()};
	char line[1024] = "";

	for (size_t i = 0; i < sizeof(strings) / sizeof(*strings); i++)
		strlcat(line, strings[i], sizeof(line) - 1);
	write(STDERR_FILENO, line, strlcat(line, "\n", sizeof(line)));
	return 1;
}

uint64_t clock_ns(void)
{
	return RAW_SYSCALL(SYS_CLOCK);
}

int pin_to_cpu(int cpu)
{
	return SYSCALL(SYS_PIN, cpu);
}

int gate_exec(int descriptor)
{
	return SYSCALL(SYS_GATE_EXEC, descriptor);
}

void leave_foreground(void)
{
	RAW_SYSCALL(SYS_CTRL_C, CTRL_C_LEAVE_FOREGROUND);
}

void catch_ctrl_c(void)
{
	RAW_SYSCALL(SYS_CTRL_C, CTRL_C_CATCH);
}

bool consume_ctrl_c(void)
{
	return RAW_SYSCALL(SYS_CTRL_C, CTRL_C_CONSUME);
}

int sched_getcpu(void)
{
	return RAW_SYSCALL(SYS_INFO, INFO_CURRENT_CPU);
}

pid_t gettid(void)
{
	return RAW_SYSCALL(SYS_GETTID);
}

int kwork(const char *name, unsigned long amount)
{
	return SYSCALL(SYS_KWORK, name, amount);
}

int copy_stream(int from, const char *from_name, int to, const char *to_name)
{
	char buffer[4096];
	ssize_t length;

	while ((length = read(from, buffer, sizeof(buffer))) > 0) {
		for (ssize_t done = 0, written; done < length; done += written) {
			written = write(to, buffer + done, length - done);
			/* EPIPE only means that the reader has exited, so it prints no error. */
			if (written < 0)
				return errno == EPIPE ? 1 : complain(to_name);
		}
	}
	return length < 0 ? complain(from_name) : 0;
}
