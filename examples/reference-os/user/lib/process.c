/* POSIX process, memory and time functions. */
#include <os.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "syscall.h"

#define NS_PER_SECOND 1000000000
#define PAGE_SIZE 4096

extern char **environ;

void _exit(int status)
{
	for (;;)
		RAW_SYSCALL(SYS_EXIT, status);
}

pid_t fork(void)
{
	return set_errno_from_result(invoke_syscall_clobbering_all(SYS_FORK, 0, 0, 0, 0, 0, 0));
}
UNDERSCORE(fork);

/* Returns the total size of `strings`, and copies them to `to` unless that is NULL. */
static size_t pack_strings(char *to, char *const *strings, size_t *count)
{
	size_t size = 0;

	for (*count = 0; strings && strings[*count]; ++*count) {
		size_t length = strlen(strings[*count]) + 1;

		if (to)
			memcpy(to + size, strings[*count], length);
		size += length;
	}
	return size;
}

int execve(const char *path, char *const argv[], char *const environment[])
{
	size_t argc, variable_count;
	size_t size =
		pack_strings(NULL, argv, &argc) + pack_strings(NULL, environment, &variable_count);

	if (size > EXEC_BYTES_MAX)
		return set_errno_from_result(-E2BIG);

	char strings[size + 1];

	pack_strings(strings + pack_strings(strings, argv, &argc), environment, &variable_count);
	return SYSCALL(SYS_EXEC, path, strings, size, argc);
}
UNDERSCORE(execve);

int execv(const char *path, char *const argv[])
{
	return execve(path, argv, environ);
}

int execvp(const char *name, char *const argv[])
{
	const char *directories = getenv("PATH");
	char path[2 * PATH_BYTES];

	if (strchr(name, '/'))
		return execv(name, argv);
	if (!directories)
		directories = "/bin";
	do {
		int length = (int)strcspn(directories, ":");

		snprintf(path, sizeof(path), "%.*s%s%s", length, directories, length ? "/" : "",
			 name);
		execv(path, argv);
		directories += length;
		/* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): strcspn() bounds `length` */
	} while (errno == ENOENT && *directories++);
	return -1;
}

pid_t waitpid(pid_t pid, int *status, int options)
{
	return SYSCALL(SYS_WAIT, pid, status, options);
}

pid_t wait(int *status)
{
	return waitpid(-1, status, 0);
}
UNDERSCORE(wait);

int kill(pid_t pid, int signal)
{
	return SYSCALL(SYS_KILL, pid, signal);
}
UNDERSCORE(kill);

pid_t getpid(void)
{
	return RAW_SYSCALL(SYS_GETPID);
}
UNDERSCORE(getpid);

pid_t getppid(void)
{
	return RAW_SYSCALL(SYS_GETPPID);
}

int sched_yield(void)
{
	return RAW_SYSCALL(SYS_YIELD);
}

long sysconf(int name)
{
	switch (name) {
	case _SC_NPROCESSORS_CONF:
	case _SC_NPROCESSORS_ONLN:
		return RAW_SYSCALL(SYS_INFO, INFO_CPUS);
	case _SC_PHYS_PAGES:
		return RAW_SYSCALL(SYS_INFO, INFO_TOTAL_PAGES);
	case _SC_AVPHYS_PAGES:
		return RAW_SYSCALL(SYS_INFO, INFO_FREE_PAGES);
	case _SC_PAGESIZE:
		return PAGE_SIZE;
	default:
		return set_errno_from_result(-EINVAL);
	}
}

void *mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset)
{
	return (void *)SYSCALL(SYS_MMAP, address, size, protection, flags, descriptor, offset);
}

int munmap(void *address, size_t size)
{
	return SYSCALL(SYS_MUNMAP, address, size);
}

/* The heap is one mapping as large as RAM, populated on demand. */
void *sbrk(ptrdiff_t increment)
{
	static size_t used, size;
	static char *heap;

	if (!heap) {
		size = sysconf(_SC_PHYS_PAGES) * PAGE_SIZE;
		heap = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	}
	if (heap == MAP_FAILED || used + increment > size)
		return (void *)set_errno_from_result(-ENOMEM);
	used += increment;
	/* calloc() assumes that new memory from sbrk() is zero. */
	if (increment < 0)
		memset(heap + used, 0, -increment);
	return heap + used - increment;
}
UNDERSCORE(sbrk);

/* There is one clock, which also serves as the time of day and as CPU time. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	uint64_t ns = RAW_SYSCALL(SYS_CLOCK);

	(void)clock;
	time->tv_sec = (time_t)(ns / NS_PER_SECOND);
	time->tv_nsec = (long)(ns % NS_PER_SECOND);
	return 0;
}

int gettimeofday(struct timeval *time, void *zone)
{
	uint64_t us = clock_ns() / 1000;

	(void)zone;
	*time = (struct timeval){(time_t)(us / 1000000), (suseconds_t)(us % 1000000)};
	return 0;
}
UNDERSCORE(gettimeofday);

clock_t times(struct tms *result)
{
	*result = (struct tms){.tms_utime = clock_ns() / (NS_PER_SECOND / CLOCKS_PER_SEC)};
	return result->tms_utime;
}
UNDERSCORE(times);

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
		    struct timespec *remaining)
{
	const time_t max_seconds = 1L << 32;
	uint64_t ns =
		(time->tv_sec < max_seconds ? time->tv_sec : max_seconds) * 1UL * NS_PER_SECOND;

	(void)clock, (void)remaining;
	if (time->tv_sec < 0 || time->tv_nsec < 0 || time->tv_nsec >= NS_PER_SECOND)
		return EINVAL;
	ns += time->tv_nsec + (flags & TIMER_ABSTIME ? 0 : clock_ns());
	return (int)-RAW_SYSCALL(SYS_SLEEP_UNTIL, ns);
}

int nanosleep(const struct timespec *time, struct timespec *remaining)
{
	return set_errno_from_result(-clock_nanosleep(CLOCK_MONOTONIC, 0, time, remaining));
}

int usleep(useconds_t us)
{
	return nanosleep(&(struct timespec){(time_t)(us / 1000000), (long)(us % 1000000) * 1000},
			 NULL);
}

unsigned sleep(unsigned seconds)
{
	nanosleep(&(struct timespec){seconds, 0}, NULL);
	return 0;
}
