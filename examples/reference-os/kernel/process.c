/* Process creation, threads and exit. A kernel thread is a process with no address space. */
#include "file.h"

struct mutex process_list_lock;
struct process *all_processes;
uint32_t pid_limit = 32768;

static struct process *find_process(uint32_t pid)
{
	struct process *process = all_processes;

	while (process && process->pid != pid)
		process = process->next;
	return process;
}

/* Allocates pids and tids cyclically from one range. Returns 0 if all are in use. */
static uint32_t allocate_id(void)
{
	static uint32_t last;

	for (uint32_t attempt = 0; attempt < pid_limit; attempt++) {
		last = last % (pid_limit - 1) + 1;
		if (!find_process(last) && !is_tid_in_use(last))
			return last;
	}
	return 0;
}

/* For the first thread, also assigns the pid and inserts `process` into all_processes. */
static struct thread *add_thread(struct process *process, void (*start)(void))
{
	struct thread *thread = NULL;
	bool is_first = !process->pid;
	uint32_t id;

	mutex_lock(&process_list_lock);
	id = allocate_id();
	if (is_first)
		process->pid = id;
	if (id)
		thread = thread_create(process, id, start);
	if (thread) {
		process->threads++;
		ATOMIC_ADD(process->users, 1);
	}
	if (thread && is_first) {
		process->next = all_processes;
		all_processes = process;
		mutex_lock(&process->lock);
		CALL_PROFILER(port_emit_process_records(process));
		mutex_unlock(&process->lock);
	}
	mutex_unlock(&process_list_lock);
	if (thread)
		CALL_PROFILER(kprof_task_init(GET_KPROF_TASK(thread),
					      start ? NULL : GET_KPROF_TASK(get_current_thread()),
					      thread->pid, thread->tid));
	return thread;
}

static long launch_thread(struct thread *thread)
{
	uint32_t tid = thread->tid;

	thread_start(thread);
	return tid;
}

void process_spawn(const char *name, void (*start)(void), bool is_kernel)
{
	struct process *process = kmalloc(sizeof(*process));
	struct thread *thread;

	if (!process)
		panic("out of memory creating process %s", name);
	process->is_kernel = is_kernel;
	format_string(process->name, sizeof(process->name), "%s", name);
	thread = add_thread(process, start);
	if (!thread)
		panic("cannot create the first thread of process %s", name);
	launch_thread(thread);
}

static void release_resources(struct process *process)
{
	descriptors_close(process, UINT64_MAX);
	file_release(exec_swap_barrier(process, NULL));
	mutex_lock(&process->lock);
	space_destroy(&process->space);
	mutex_unlock(&process->lock);
}

static int copy_process_state(struct process *child, struct process *parent)
{
	int error;

	mutex_lock(&parent->lock);
	child->parent_pid = parent->pid;
	memcpy(child->name, parent->name, PATH_BYTES);
	memcpy(child->directory, parent->directory, PATH_BYTES);
	child->close_on_exec = parent->close_on_exec;
	child->in_background = LOAD_ACQUIRE(parent->in_background);
	for (int i = 0; i < MAX_FILES; i++)
		child->files[i] = file_share(parent->files[i]);
	error = space_copy(&child->space, &parent->space);
	mutex_unlock(&parent->lock);
	return error;
}

static int set_thread_limit_error(void)
{
	return set_error(EAGAIN, "too many threads: the limits are %d threads and %u ids",
			 MAX_THREADS - MAX_CPUS, pid_limit - 1);
}

long process_fork(void)
{
	struct process *child = kmalloc(sizeof(*child));
	struct thread *thread;
	int error;

	if (!child)
		return -ENOMEM;
	error = copy_process_state(child, get_current_thread()->process);
	thread = error ? NULL : add_thread(child, NULL);
	if (!thread) {
		release_resources(child);
		kfree(child);
		return error ? error : set_thread_limit_error();
	}
	thread->user_stack_top = get_current_thread()->user_stack_top;
	*get_user_frame(thread) = *get_user_frame(get_current_thread());
	frame_set_result(get_user_frame(thread), 0);
	return launch_thread(thread);
}

long process_add_thread(uintptr_t pc, uintptr_t sp, uintptr_t argument)
{
	struct thread *thread;

	if (pc >= USER_TOP || sp > USER_TOP)
		return -EFAULT;
	thread = add_thread(get_current_thread()->process, NULL);
	if (!thread)
		return set_thread_limit_error();
	thread->user_stack_top = sp;
	frame_init(get_user_frame(thread), sp, argument, 0, 0);
	get_user_frame(thread)->pc = pc;
	return launch_thread(thread);
}

static void reap_process(struct process *process)
{
	struct process **link = &all_processes;

	while (*link != process)
		link = &(*link)->next;
	*link = process->next;
	/* After this its last thread is off the CPU, so the exit record follows all its samples. */
	scheduler_synchronize();
	CALL_PROFILER(kprof_announce_exit(process->pid, process->pid));
	kfree(process);
}

/* Frees the exited processes that have no parent. */
static void reap_orphans(void)
{
	for (struct process *process = all_processes, *next; process; process = next) {
		next = process->next;
		if (!process->threads && !process->parent_pid)
			reap_process(process);
	}
}

/* Returns the pid that it reaped, or 0 if the children that match are still running. */
static long reap_child(int pid, int *status)
{
	long result = -ECHILD;

	for (struct process *child = all_processes; child; child = child->next) {
		if (child->parent_pid != get_current_thread()->pid ||
		    (pid > 0 && child->pid != (uint32_t)pid))
			continue;
		result = 0;
		if (!child->threads) {
			result = child->pid;
			*status = child->status;
			reap_process(child);
			break;
		}
	}
	return result;
}

long process_wait(int pid, int *status, bool block)
{
	long result;

	mutex_lock(&process_list_lock);
	reap_orphans();
	while (!(result = reap_child(pid, status)) && block) {
		if (LOAD_ACQUIRE(get_current_thread()->process->caught_ctrl_c) ||
		    !wait_on_channel(&all_processes, &process_list_lock)) {
			result = -EINTR;
			break;
		}
	}
	mutex_unlock(&process_list_lock);
	return result;
}

static void begin_exit(struct process *process, int status)
{
	if (process->exiting)
		return;
	process->status = status;
	STORE_RELEASE(process->exiting, true);
	thread_kill_all(process);
}

static void deliver_signal(struct process *process, int signal)
{
	if (signal == SIGINT && LOAD_ACQUIRE(process->catches_ctrl_c)) {
		STORE_RELEASE(process->caught_ctrl_c, true);
		wake_up(&all_processes);
	} else if (signal) {
		begin_exit(process, signal);
	}
}

/* With signal 0, `pid` may also be a thread's id. */
int process_kill(uint32_t pid, int signal)
{
	struct process *process;
	int error = 0;

	if (signal < 0 || signal >= SIGNALS)
		return -EINVAL;
	mutex_lock(&process_list_lock);
	process = find_process(pid);
	if (!process)
		error = !signal && pid && is_tid_in_use(pid) ? 0 : -ESRCH;
	else if (process->is_kernel)
		error = set_error(EPERM, "cannot kill a kernel thread");
	else
		deliver_signal(process, signal);
	mutex_unlock(&process_list_lock);
	return error;
}

void process_exit(int status)
{
	mutex_lock(&process_list_lock);
	begin_exit(get_current_thread()->process, status);
	mutex_unlock(&process_list_lock);
	process_exit_thread(0);
}

static void notify_process_exit(const struct process *process)
{
	int signal = process->status & 0x7f;

	if (process->pid == INIT_PID)
		power_off(signal ? 128 + signal : process->status >> 8);
	for (struct process *child = all_processes; child; child = child->next)
		if (child->parent_pid == process->pid)
			child->parent_pid = 0;
	wake_up(&all_processes);
}

void process_exit_thread(uintptr_t futex_address)
{
	struct thread *self = get_current_thread();
	struct process *process = self->process;
	bool is_last;

	/* From here on, samples have no user callchain. */
	STORE_RELEASE(get_user_frame(self)->pc, 0);
	thread_set_page_table(no_user_pages);
	CALL_PROFILER(kprof_task_exit(GET_KPROF_TASK(self)));

	/* One critical section, so that a thread which has joined this one may call exec. */
	mutex_lock(&process->lock);
	is_last = ATOMIC_ADD(process->users, -1) == 0;
	if (futex_address) {
		space_write(&process->space, futex_address, &(uint32_t){0}, sizeof(uint32_t));
		wake_up(&process->space);
	}
	mutex_unlock(&process->lock);
	if (is_last)
		release_resources(process);

	mutex_lock(&process_list_lock);
	reap_orphans();
	if (--process->threads == 0)
		notify_process_exit(process);
	thread_exit(&process_list_lock);
}
