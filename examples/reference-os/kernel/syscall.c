/* The system call table, and argument copying. */
#include "file.h"

#define WAIT_NO_HANG 1

/* If the first argument is a descriptor or a path, it is resolved into `file` or `path`. */
struct call {
	unsigned long arguments[6];
	struct file *file;
	const char *path;
};

enum first_argument {
	PLAIN,
	DESCRIPTOR,
	PATH
};

int set_error(int number, const char *format, ...)
{
	struct thread *self = get_current_thread();
	va_list arguments;

	va_start(arguments, format);
	vformat_string(self->error, sizeof(self->error), format, arguments);
	va_end(arguments);
	self->error_is_new = true;
	return -number;
}

static long sys_exit(const struct call *call)
{
	process_exit((int)(call->arguments[0] & 0xff) << 8);
}

static long sys_fork(const struct call *call)
{
	(void)call;
	return process_fork();
}

/* On AArch64 the result shares a register with the new program's first argument. */
static long sys_exec(const struct call *call)
{
	int error = exec_program(call->path, call->arguments[1], call->arguments[2],
				 call->arguments[3], false);

	return error ? error : (long)frame_get_argument(get_user_frame(get_current_thread()), 0);
}

static long sys_set_exec_barrier(const struct call *call)
{
	if (!file_has_type(call->file, FILE_PIPE) || !file_is_readable(call->file))
		return set_error(EINVAL, "gate_exec: descriptor %lu is not the read end of a pipe",
				 call->arguments[0]);
	file_release(exec_swap_barrier(get_current_thread()->process, file_share(call->file)));
	return 0;
}

static long sys_wait(const struct call *call)
{
	int status = 0;
	long pid = process_wait(call->arguments[0], &status, !(call->arguments[2] & WAIT_NO_HANG));

	if (pid > 0 && call->arguments[1] && copy_out(call->arguments[1], &status, sizeof(status)))
		return -EFAULT;
	return pid;
}

static long sys_kill(const struct call *call)
{
	return process_kill(call->arguments[0], call->arguments[1]);
}

static long sys_configure_ctrl_c(const struct call *call)
{
	struct process *process = get_current_thread()->process;

	if (call->arguments[0] == CTRL_C_CONSUME)
		return ATOMIC_EXCHANGE(process->caught_ctrl_c, false);
	if (call->arguments[0] == CTRL_C_CATCH)
		STORE_RELEASE(process->catches_ctrl_c, true);
	else if (call->arguments[0] == CTRL_C_LEAVE_FOREGROUND)
		STORE_RELEASE(process->in_background, true);
	else
		return -EINVAL;
	return 0;
}

static long sys_getpid(const struct call *call)
{
	(void)call;
	return get_current_thread()->pid;
}

static long sys_getppid(const struct call *call)
{
	(void)call;
	return LOAD_ACQUIRE(get_current_thread()->process->parent_pid);
}

static long sys_gettid(const struct call *call)
{
	(void)call;
	return get_current_thread()->tid;
}

static long sys_thread_create(const struct call *call)
{
	return process_add_thread(call->arguments[0], call->arguments[1], call->arguments[2]);
}

/* All waiters of a process share one channel, and recheck their own futex word. */
static long sys_futex_wait(const struct call *call)
{
	struct process *process = get_current_thread()->process;
	uint32_t word;
	int error;

	mutex_lock(&process->lock);
	error = space_read(&process->space, &word, call->arguments[0], sizeof(word));
	if (!error && word == (uint32_t)call->arguments[1])
		wait_on_channel(&process->space, &process->lock);
	mutex_unlock(&process->lock);
	return error;
}

static long sys_futex_wake(const struct call *call)
{
	struct process *process = get_current_thread()->process;

	(void)call;
	mutex_lock(&process->lock);
	wake_up(&process->space);
	mutex_unlock(&process->lock);
	return 0;
}

static long sys_thread_exit(const struct call *call)
{
	if (get_current_thread()->tid == get_current_thread()->pid)
		return set_error(ENOTSUP, "the main thread cannot exit without its process");
	process_exit_thread(call->arguments[0]);
}

static long sys_yield(const struct call *call)
{
	(void)call;
	yield_cpu();
	return 0;
}

static long sys_set_affinity(const struct call *call)
{
	long cpu = call->arguments[0];

	if (cpu < -1 || cpu >= cpu_count)
		return set_error(EINVAL, "invalid CPU %ld; expected 0 to %u", cpu, cpu_count - 1);
	thread_set_affinity(cpu < 0 ? ~0U : 1U << cpu);
	return 0;
}

static long sys_read_clock(const struct call *call)
{
	(void)call;
	return ticks_to_ns(machine_read_clock());
}

static long sys_sleep_until(const struct call *call)
{
	uint64_t now = machine_read_clock(), now_ns = ticks_to_ns(now),
		 wake_ns = call->arguments[0];

	if (wake_ns <= now_ns)
		return 0;
	return sleep_until(now + MIN(ns_to_ticks(wake_ns - now_ns), NO_DEADLINE - now)) ? 0
											: -EINTR;
}

static long sys_get_info(const struct call *call)
{
	const long values[] = {
		[INFO_CPUS] = cpu_count,
		[INFO_CURRENT_CPU] = machine_get_cpu_id(),
		[INFO_TOTAL_PAGES] = total_pages,
		[INFO_FREE_PAGES] = LOAD_ACQUIRE(free_pages),
	};

	return call->arguments[0] < ARRAY_SIZE(values) ? values[call->arguments[0]] : -EINVAL;
}

/* Copies the last error message, which may be empty, and returns the error number. */
static long sys_get_error_message(const struct call *call)
{
	struct thread *self = get_current_thread();
	int error = copy_out(call->arguments[0], self->error, sizeof(self->error));

	return error ? error : self->error_number;
}

static long sys_mmap(const struct call *call)
{
	const unsigned long *arguments = call->arguments;
	bool anonymous = arguments[3] & MAPPING_ANONYMOUS;
	struct file *file = anonymous ? NULL : descriptor_get(arguments[4]);
	long result;

	if (!anonymous && !file)
		return -EBADF;
	result = user_map(arguments[0], arguments[1], arguments[2], arguments[3], file,
			  arguments[5]);
	file_release(file);
	return result;
}

static long sys_munmap(const struct call *call)
{
	return user_unmap(call->arguments[0], call->arguments[1]);
}

static long sys_open(const struct call *call)
{
	struct file *file = NULL;
	int error = path_open(&file, call->path, call->arguments[1]);

	return error ? error : descriptor_install(file, 0, call->arguments[1] & OPEN_CLOEXEC);
}

static long sys_close(const struct call *call)
{
	return descriptor_replace(call->arguments[0], NULL);
}

static long sys_read(const struct call *call)
{
	return file_read_user(call->file, call->arguments[1], call->arguments[2]);
}

static long sys_write(const struct call *call)
{
	return file_write_user(call->file, call->arguments[1], call->arguments[2]);
}

static long sys_seek(const struct call *call)
{
	return file_seek(call->file, call->arguments[1], call->arguments[2]);
}

static long sys_stat(const struct call *call)
{
	struct file *file = call->file;
	long size = file_get_size(file);
	struct file_status status = {size, file->id, file->mode,
				     file->operations == &console_operations};

	return size < 0 ? size : copy_out(call->arguments[1], &status, sizeof(status));
}

static long sys_readdir(const struct call *call)
{
	char name[PATH_BYTES];
	int result;

	if (!file_has_type(call->file, FILE_DIRECTORY))
		return -ENOTDIR;
	mutex_lock(&call->file->lock);
	result = call->file->operations->read_directory(call->file, name);
	mutex_unlock(&call->file->lock);
	return result > 0 && copy_out(call->arguments[1], name, strlen(name) + 1) ? -EFAULT
										  : result;
}

/* arguments[1] is the new descriptor, or its lower bound if arguments[2] is non-zero. */
static long sys_dup(const struct call *call)
{
	unsigned long number = call->arguments[1];
	int error;

	if (call->arguments[2])
		return descriptor_install(file_share(call->file), number, false);
	error = descriptor_replace(number, file_share(call->file));
	return error ? error : (long)number;
}

/* Sets the flag to arguments[1], unless that is negative, and returns the old value. */
static long sys_set_cloexec(const struct call *call)
{
	struct process *process = get_current_thread()->process;
	uint64_t bit = 1UL << call->arguments[0];
	long requested = call->arguments[1];
	bool was_set;

	mutex_lock(&process->lock);
	was_set = process->close_on_exec & bit;
	if (requested >= 0 && was_set != (requested > 0))
		process->close_on_exec ^= bit;
	mutex_unlock(&process->lock);
	return was_set;
}

/* Returns both descriptors, the write end in the upper 32 bits. */
static long sys_pipe(const struct call *call)
{
	bool close_on_exec = call->arguments[0] & OPEN_CLOEXEC;
	struct file *reader, *writer;
	long first = pipe_create(&reader, &writer), second;

	if (first < 0)
		return first;
	first = descriptor_install(reader, 0, close_on_exec);
	if (first < 0) {
		file_release(writer);
		return first;
	}
	second = descriptor_install(writer, 0, close_on_exec);
	if (second < 0)
		descriptor_replace(first, NULL);
	return second < 0 ? second : second << 32 | first;
}

static long sys_mkdir(const struct call *call)
{
	return path_make_directory(call->path);
}

static long sys_remove(const struct call *call)
{
	return path_remove(call->path);
}

static long sys_rename(const struct call *call)
{
	char to[PATH_BYTES];
	int error = copy_in_string(to, call->arguments[1], sizeof(to));

	return error ? error : path_rename(call->path, to);
}

static long sys_chdir(const struct call *call)
{
	return path_change_directory(call->path);
}

static long sys_getcwd(const struct call *call)
{
	struct process *process = get_current_thread()->process;
	const char *directory;
	int error = -ERANGE;

	mutex_lock(&process->lock);
	directory = *process->directory ? process->directory : "/";
	if (strlen(directory) < call->arguments[1])
		error = space_write(&process->space, call->arguments[0], directory,
				    strlen(directory) + 1);
	mutex_unlock(&process->lock);
	return error;
}

static long sys_kwork(const struct call *call)
{
	if (!IS_ENABLED(CONFIG_KWORK))
		return set_error(ENOSYS, "this kernel was built without CONFIG_KWORK");
	return run_kwork(call->path, call->arguments[1]);
}

static const struct {
	long (*run)(const struct call *call);
	enum first_argument first;
} syscalls[SYSCALLS] = {
	[SYS_EXIT] = {sys_exit, PLAIN},
	[SYS_FORK] = {sys_fork, PLAIN},
	[SYS_EXEC] = {sys_exec, PATH},
	[SYS_WAIT] = {sys_wait, PLAIN},
	[SYS_KILL] = {sys_kill, PLAIN},
	[SYS_GETPID] = {sys_getpid, PLAIN},
	[SYS_GETPPID] = {sys_getppid, PLAIN},
	[SYS_GETTID] = {sys_gettid, PLAIN},
	[SYS_THREAD_CREATE] = {sys_thread_create, PLAIN},
	[SYS_THREAD_EXIT] = {sys_thread_exit, PLAIN},
	[SYS_WORD_WAIT] = {sys_futex_wait, PLAIN},
	[SYS_WORD_WAKE] = {sys_futex_wake, PLAIN},
	[SYS_YIELD] = {sys_yield, PLAIN},
	[SYS_PIN] = {sys_set_affinity, PLAIN},
	[SYS_CLOCK] = {sys_read_clock, PLAIN},
	[SYS_SLEEP_UNTIL] = {sys_sleep_until, PLAIN},
	[SYS_INFO] = {sys_get_info, PLAIN},
	[SYS_ERRSTR] = {sys_get_error_message, PLAIN},
	[SYS_MMAP] = {sys_mmap, PLAIN},
	[SYS_MUNMAP] = {sys_munmap, PLAIN},
	[SYS_OPEN] = {sys_open, PATH},
	[SYS_CLOSE] = {sys_close, PLAIN},
	[SYS_READ] = {sys_read, DESCRIPTOR},
	[SYS_WRITE] = {sys_write, DESCRIPTOR},
	[SYS_SEEK] = {sys_seek, DESCRIPTOR},
	[SYS_STAT] = {sys_stat, DESCRIPTOR},
	[SYS_READDIR] = {sys_readdir, DESCRIPTOR},
	[SYS_DUP] = {sys_dup, DESCRIPTOR},
	[SYS_CLOEXEC] = {sys_set_cloexec, DESCRIPTOR},
	[SYS_PIPE] = {sys_pipe, PLAIN},
	[SYS_MKDIR] = {sys_mkdir, PATH},
	[SYS_REMOVE] = {sys_remove, PATH},
	[SYS_RENAME] = {sys_rename, PATH},
	[SYS_CHDIR] = {sys_chdir, PATH},
	[SYS_GETCWD] = {sys_getcwd, PLAIN},
	[SYS_KWORK] = {sys_kwork, PATH},
	[SYS_GATE_EXEC] = {sys_set_exec_barrier, DESCRIPTOR},
	[SYS_CTRL_C] = {sys_configure_ctrl_c, PLAIN},
};

long run_syscall(const struct trap_frame *frame)
{
	unsigned long number = frame_get_syscall_number(frame);
	struct thread *self = get_current_thread();
	char path[PATH_BYTES];
	struct call call = {.path = path};
	long result = 0;

#pragma GCC unroll 6
	for (unsigned i = 0; i < ARRAY_SIZE(call.arguments); i++)
		call.arguments[i] = frame_get_argument(frame, i);
	self->error_is_new = false;
	if (number >= SYSCALLS) {
		result = -ENOSYS;
	} else if (syscalls[number].first == PATH) {
		result = copy_in_string(path, call.arguments[0], sizeof(path));
	} else if (syscalls[number].first == DESCRIPTOR) {
		call.file = descriptor_get(call.arguments[0]);
		result = call.file ? 0 : -EBADF;
	}
	if (!result)
		result = syscalls[number].run(&call);
	if (call.file)
		file_release(call.file);
	if (result < 0) {
		self->error_number = -result;
		if (!self->error_is_new)
			self->error[0] = '\0';
	}
	return result;
}
