/* The system call ABI, shared with user programs. Flags and error numbers are newlib's. */
#ifndef ABI_H
#define ABI_H

#include <stdint.h>

/* A system call returns its result, or a negated error number. */
enum syscall_number {
	SYS_EXIT,
	SYS_FORK, /* the child keeps only the registers that a trap saves */
	SYS_EXEC, /* path, arguments and environment as packed strings, their size, argc */
	SYS_WAIT,
	SYS_KILL,
	SYS_GETPID,
	SYS_GETPPID,
	SYS_GETTID,
	SYS_THREAD_CREATE,
	SYS_THREAD_EXIT, /* zeroes a futex word and wakes its waiters */
	SYS_WORD_WAIT,
	SYS_WORD_WAKE,
	SYS_YIELD,
	SYS_PIN,
	SYS_CLOCK,
	SYS_SLEEP_UNTIL,
	SYS_INFO,
	SYS_ERRSTR,
	SYS_MMAP,
	SYS_MUNMAP,
	SYS_OPEN,
	SYS_CLOSE,
	SYS_READ,
	SYS_WRITE,
	SYS_SEEK,
	SYS_STAT,
	SYS_READDIR,
	SYS_DUP,
	SYS_CLOEXEC,
	SYS_PIPE,
	SYS_MKDIR,
	SYS_REMOVE,
	SYS_RENAME,
	SYS_CHDIR,
	SYS_GETCWD,
	SYS_KWORK,
	SYS_GATE_EXEC, /* the next exec blocks until this descriptor yields a byte */
	SYS_CTRL_C,
	SYSCALLS,
};

enum ctrl_c_request {
	CTRL_C_LEAVE_FOREGROUND,
	CTRL_C_CATCH,
	CTRL_C_CONSUME, /* returns and clears the pending flag */
};

enum system_info {
	INFO_CPUS,
	INFO_CURRENT_CPU,
	INFO_TOTAL_PAGES,
	INFO_FREE_PAGES,
};

enum open_flag {
	OPEN_WRITE_ONLY = 1,
	OPEN_READ_WRITE = 2,
	OPEN_APPEND = 0x8,
	OPEN_CREATE = 0x200,
	OPEN_TRUNCATE = 0x400,
	OPEN_EXCLUSIVE = 0x800,
	OPEN_CLOEXEC = 0x40000,
	OPEN_PRIVATE = 0x20000000, /* a new file in /host has mode 0600, not 0644 */
	OPEN_INSPECT = 0x40000000, /* for SYS_STAT only: the open has no side effects */
};

enum file_type {
	FILE_PIPE = 0010000,
	FILE_DEVICE = 0020000,
	FILE_DIRECTORY = 0040000,
	FILE_REGULAR = 0100000,
	FILE_TYPE_MASK = 0170000,
};

struct file_status {
	uint64_t size, id;
	uint32_t mode; /* a file_type and permission bits */
	uint32_t is_console;
};

enum mapping_flag {
	MAPPING_READ = 1,
	MAPPING_WRITE = 2,
	MAPPING_EXECUTE = 4,
	MAPPING_SHARED = 0x01,
	MAPPING_FIXED = 0x10,
	MAPPING_ANONYMOUS = 0x20,
};

#define PATH_BYTES 256
#define ERROR_BYTES 256
#define EXEC_BYTES_MAX (256 * 1024UL)

#endif
