/*
 * Lets a program that was built for the reference OS run on Linux, with the same newlib and so the
 * same instructions and stacks. These functions override the weak ones of
 * examples/reference-os/user/lib, and are the only system calls of the programs in this directory.
 */
#include <stddef.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "syscall.h"

#ifdef __x86_64__
enum {
	LINUX_READ = 0,
	LINUX_WRITE = 1,
	LINUX_EXIT = 231,
	LINUX_PIPE2 = 293
};
#else
enum {
	LINUX_READ = 63,
	LINUX_WRITE = 64,
	LINUX_EXIT = 94,
	LINUX_PIPE2 = 59
};
#endif

int main(int argc, char **argv);

void start_on_linux(long *stack)
{
	exit(main((int)stack[0], (char **)&stack[1]));
}

void _exit(int status)
{
	for (;;)
		RAW_SYSCALL(LINUX_EXIT, status);
}

_READ_WRITE_RETURN_TYPE read(int descriptor, void *buffer, size_t size)
{
	return SYSCALL(LINUX_READ, descriptor, buffer, size);
}
UNDERSCORE(read);

_READ_WRITE_RETURN_TYPE write(int descriptor, const void *buffer, size_t size)
{
	return SYSCALL(LINUX_WRITE, descriptor, buffer, size);
}
UNDERSCORE(write);

int pipe(int descriptors[2])
{
	return SYSCALL(LINUX_PIPE2, descriptors, 0);
}

/* stdio calls this only to select a buffering mode. */
int fstat(int descriptor, struct stat *status)
{
	(void)descriptor, (void)status;
	return set_errno_from_result(-ENOSYS);
}
UNDERSCORE(fstat);

/* stdio closes its streams at exit, which closes them anyway. */
int close(int descriptor)
{
	(void)descriptor;
	return 0;
}
UNDERSCORE(close);

/* The heap never shrinks, so new memory is zero, as calloc assumes. */
void *sbrk(ptrdiff_t change)
{
	static _Alignas(4096) char heap[32 << 20];
	static size_t used;

	if (change < 0 || (size_t)change > sizeof(heap) - used)
		return (void *)set_errno_from_result(-ENOMEM);
	used += change;
	return heap + used - change;
}
UNDERSCORE(sbrk);
