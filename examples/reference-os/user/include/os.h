/* The reference kernel's non-POSIX interface for user programs. */
#ifndef OS_USER_H
#define OS_USER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Returns this thread's last error message: the kernel's if it set one, else strerror()'s. */
const char *errstr(void);

/* Prints "PROGRAM: SUBJECT: " and errstr() to standard error, and returns 1. */
int complain(const char *subject);

/* Returns CLOCK_MONOTONIC, in nanoseconds since boot. */
uint64_t clock_ns(void);

/* Binds this thread, and those that it creates, to `cpu`. -1 removes the binding. */
int pin_to_cpu(int cpu);
int sched_getcpu(void);
pid_t gettid(void);
int pipe2(int descriptors[2], int flags);

/*
 * Sets an exec barrier: the next program that this process loads blocks before its first
 * instruction until it reads a byte from the pipe `descriptor`. At end of file it exits with status
 * 127.
 */
int gate_exec(int descriptor);

/* Makes this process and its future children ignore Ctrl-C. */
void leave_foreground(void);
/*
 * Makes Ctrl-C and SIGINT set a pending flag instead of terminating this program. While the flag is
 * set, waitpid() fails with EINTR instead of blocking.
 */
void catch_ctrl_c(void);
/* Returns and clears the pending flag. */
bool consume_ctrl_c(void);

/* Runs one of the kernel's workloads, as the kwork command does. */
int kwork(const char *name, unsigned long amount);

/* Copies until end of file. Returns 0, or 1 after printing an error that names the failed file. */
int copy_stream(int from, const char *from_name, int to, const char *to_name);

#endif
