/* POSIX file and directory functions. */
#include <dirent.h>
#include <fcntl.h>
#include <os.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "syscall.h"

_Static_assert(O_APPEND == OPEN_APPEND && O_CREAT == OPEN_CREATE && O_TRUNC == OPEN_TRUNCATE &&
		       O_EXCL == OPEN_EXCLUSIVE && O_CLOEXEC == OPEN_CLOEXEC,
	       "the OPEN_* flags of abi.h differ from newlib's O_* flags");

int open(const char *path, int flags, ...)
{
	va_list arguments;

	va_start(arguments, flags);
	if ((flags & O_CREAT) && !(va_arg(arguments, int) & (S_IRWXG | S_IRWXO)))
		flags |= OPEN_PRIVATE;
	va_end(arguments);
	return SYSCALL(SYS_OPEN, path, flags);
}
UNDERSCORE(open);

int close(int descriptor)
{
	return SYSCALL(SYS_CLOSE, descriptor);
}
UNDERSCORE(close);

_READ_WRITE_RETURN_TYPE read(int descriptor, void *buffer, size_t size)
{
	return SYSCALL(SYS_READ, descriptor, buffer, size);
}
UNDERSCORE(read);

_READ_WRITE_RETURN_TYPE write(int descriptor, const void *buffer, size_t size)
{
	return SYSCALL(SYS_WRITE, descriptor, buffer, size);
}
UNDERSCORE(write);

off_t lseek(int descriptor, off_t offset, int whence)
{
	return SYSCALL(SYS_SEEK, descriptor, offset, whence);
}
UNDERSCORE(lseek);

int fstat(int descriptor, struct stat *result)
{
	struct file_status status = {0};

	if (SYSCALL(SYS_STAT, descriptor, &status))
		return -1;
	/* newlib's st_ino has 16 bits, so st_dev holds more bits of the id. */
	*result = (struct stat){.st_mode = status.mode,
				.st_size = (off_t)status.size,
				.st_ino = status.id,
				.st_dev = (dev_t)(status.id >> 16 ^ status.id >> 48),
				.st_nlink = 1,
				.st_blksize = 4096};
	return 0;
}
UNDERSCORE(fstat);

int stat(const char *path, struct stat *result)
{
	int descriptor = open(path, OPEN_INSPECT), error;

	if (descriptor < 0)
		return -1;
	error = fstat(descriptor, result);
	close(descriptor);
	return error;
}
UNDERSCORE(stat);

int access(const char *path, int mode)
{
	struct stat status;

	(void)mode;
	return stat(path, &status);
}

int isatty(int descriptor)
{
	struct file_status status = {0};

	return !SYSCALL(SYS_STAT, descriptor, &status) && status.is_console;
}
UNDERSCORE(isatty);

int dup(int descriptor)
{
	return SYSCALL(SYS_DUP, descriptor, 0, 1);
}

int dup2(int descriptor, int number)
{
	return SYSCALL(SYS_DUP, descriptor, number, 0);
}

int fcntl(int descriptor, int command, ...)
{
	va_list arguments;
	int value;

	if (command == F_GETFD)
		return SYSCALL(SYS_CLOEXEC, descriptor, -1);
	va_start(arguments, command);
	value = va_arg(arguments, int);
	va_end(arguments);
	if (command == F_DUPFD)
		return SYSCALL(SYS_DUP, descriptor, value, 1);
	if (command == F_SETFD)
		return SYSCALL(SYS_CLOEXEC, descriptor, value & FD_CLOEXEC) < 0 ? -1 : 0;
	return set_errno_from_result(-EINVAL);
}
UNDERSCORE(fcntl);

int pipe2(int descriptors[2], int flags)
{
	long packed_descriptors = SYSCALL(SYS_PIPE, flags);

	if (packed_descriptors < 0)
		return -1;
	descriptors[0] = (int)packed_descriptors;
	descriptors[1] = (int)(packed_descriptors >> 32);
	return 0;
}

int pipe(int descriptors[2])
{
	return pipe2(descriptors, 0);
}

int mkdir(const char *path, mode_t mode)
{
	(void)mode;
	return SYSCALL(SYS_MKDIR, path);
}

int unlink(const char *path)
{
	return SYSCALL(SYS_REMOVE, path);
}
UNDERSCORE(unlink);

int rmdir(const char *path)
{
	return unlink(path);
}

int rename(const char *from, const char *to)
{
	return SYSCALL(SYS_RENAME, from, to);
}

int chdir(const char *path)
{
	return SYSCALL(SYS_CHDIR, path);
}

char *getcwd(char *buffer, size_t size)
{
	return SYSCALL(SYS_GETCWD, buffer, size) ? NULL : buffer;
}

DIR *opendir(const char *path)
{
	DIR *directory = malloc(sizeof(*directory));

	if (directory && (directory->descriptor = open(path, O_RDONLY | O_CLOEXEC)) < 0) {
		free(directory);
		return NULL;
	}
	return directory;
}

struct dirent *readdir(DIR *directory)
{
	long found = SYSCALL(SYS_READDIR, directory->descriptor, directory->entry.d_name);

	return found > 0 ? &directory->entry : NULL;
}

int closedir(DIR *directory)
{
	int result = close(directory->descriptor);

	free(directory);
	return result;
}
