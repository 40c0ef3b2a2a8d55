/*
 * The architecture-independent kprof port, grouped by feature. The timers and NMIs are in
 * ../arch/ARCH/port.c, and the functions of the sampling path in kprof_port_inline.h.
 */
#include <kprof/port.h>

#include "file.h"
#include "kprof_port_inline.h"

#define POLL_NS (50 * NS_PER_MS)
#define MIN_PERIOD_US 50

_Static_assert(offsetof(struct thread, task) == offsetof(struct thread, pages.top) + sizeof(void *),
	       "kprof_port_user_span() requires `task` to follow pages.top in struct thread");
_Static_assert(KPROF_WRITE_MAX <= PAGE_SIZE, "KPROF_WRITE_MAX exceeds the bounce buffer");
_Static_assert(CONFIG_KPROF_MAX_CPUS >= MAX_CPUS, "CONFIG_KPROF_MAX_CPUS is less than MAX_CPUS");

extern const char boot_entry[], kernel_text_end[];
extern const uint32_t build_id_note[];

/* ---- The minimal port ---- */

void kprof_port_describe(struct kprof_host *host)
{
	host->cpus = cpu_count;
	host->clock_hz = clock_hz;
	host->tick_us = MIN_PERIOD_US;
	host->name = "kprof reference kernel";
	host->memory = total_pages * PAGE_SIZE;
	host->kernel_start = (uintptr_t)boot_entry;
	host->kernel_size = (uintptr_t)kernel_text_end - host->kernel_start;
	/* An ELF note is three header words, the name "GNU", and then the build id. */
	host->build_id = (const uint8_t *)&build_id_note[4];
	host->build_id_size = build_id_note[1];
}

void kprof_port_write(const char *bytes, size_t length)
{
	console_write(bytes, length);
}

void port_init(const char *commands)
{
	struct kprof_error error;

	if (kprof_init(&error) || (IS_ENABLED(CONFIG_KPROF_EVENTS) &&
				   kprof_declare_events(kernel_events, KERNEL_EVENTS, &error)))
		panic("kprof: %s", error.text);
	/* All code here has frame pointers, which are cheaper to unwind. */
	kprof_command("unwind fp", strlen("unwind fp"), NULL);
	for (unsigned cpu = 0; cpu < cpu_count; cpu++)
		kprof_task_init(&cpus[cpu].idle_thread->task, NULL, 0, 0);
	if (*commands && kprof_command(commands, strlen(commands), &error)) {
		console_verbose = true;
		printk("boot: kprof: %s\n", error.text);
		power_off(2);
	}
}

/* ---- Heap ---- */

void *kprof_port_page_alloc(void)
{
	return page_alloc_uninitialized();
}

void kprof_port_page_free(void *page)
{
	page_free(page);
}

/* ---- Threads ---- */

static struct mutex profiler_lock, session_lock;
static bool session_running;
static const char poll_channel;

void kprof_port_lock(void)
{
	mutex_lock(&profiler_lock);
}

void kprof_port_unlock(void)
{
	mutex_unlock(&profiler_lock);
}

bool kprof_port_sleep(unsigned milliseconds)
{
	return sleep_until(get_deadline(milliseconds * NS_PER_MS));
}

void kprof_port_session(bool running)
{
	mutex_lock(&session_lock);
	session_running = running;
	wake_up(&session_running);
	mutex_unlock(&session_lock);
}

static void poll_sessions(void)
{
	for (;;) {
		mutex_lock(&session_lock);
		while (!session_running)
			wait_on_channel(&session_running, &session_lock);
		mutex_unlock(&session_lock);
		kprof_poll();
		wait_on_channel_until(&poll_channel, get_deadline(POLL_NS));
	}
}

void port_start_poller(void)
{
	process_spawn("kprof-poll", poll_sessions, true);
}

/* ---- Traps ---- */

bool kprof_port_outer_context(struct kprof_context *context)
{
	const struct trap_frame *frame = (const struct trap_frame *)(context->fp - 1);
	struct thread *thread = (void *)((char *)context->task - offsetof(struct thread, task));

	if (!context->stack_high)
		return false;
	if (context->fp % sizeof(uintptr_t) != 1 || (uintptr_t)frame < context->stack_low ||
	    (uintptr_t)frame > context->stack_high - sizeof(*frame)) {
		/*
		 * A leaf that reuses the fp register hides the trap frame marker. A sparse stack
		 * does not need the marker.
		 */
		if (!(context->flags & KPROF_SPARSE) || !thread->process ||
		    thread->process->is_kernel)
			return false;
		frame = get_user_frame(thread);
	}
	/* A thread in exec or exit has no user context. */
	if (!frame->pc)
		return false;
	port_fill_context(context, frame, thread, frame_is_user(frame));
	return true;
}

void port_attribute_syscall_return(struct kprof_context *context, const struct trap_frame *frame)
{
	static const uint8_t instruction[] = {SYSCALL_INSTRUCTION};
	extern const char trap_return_last[];

	for (unsigned i = 0; i < sizeof(instruction); i++) {
		struct kprof_span span =
			kprof_port_user_span(context, frame->pc - sizeof(instruction) + i);

		if (!span.size || *(const uint8_t *)span.bytes != instruction[i])
			return;
	}
	port_set_entry_context(context, (uintptr_t)trap_return_last, frame);
}

/* ---- Processes ---- */

void port_emit_mapping_record(const struct process *process, const struct mapping *mapping)
{
	if (mapping->protection & MAPPING_EXECUTE)
		kprof_announce_mapping(&(struct kprof_mapping){
			.pid = process->pid,
			.start = mapping->start,
			.size = mapping->end - mapping->start,
			.offset = mapping->offset,
			.path = *mapping->path ? mapping->path : NULL,
			.build_id = mapping->build_id,
			.build_id_size = mapping->build_id_size,
		});
	if (kprof_wants_poll())
		wake_up(&poll_channel);
}

void port_emit_process_records(const struct process *process)
{
	if (process->is_kernel)
		kprof_announce_kernel_thread(process->pid, process->name);
	else
		kprof_announce_child(process->pid, LOAD_ACQUIRE(process->parent_pid),
				     process->name);
	for (struct mapping *mapping = process->space.mappings; mapping; mapping = mapping->next)
		port_emit_mapping_record(process, mapping);
}

void kprof_port_announce_all(void)
{
	kprof_announce_kernel_thread(0, "idle");
	mutex_lock(&process_list_lock);
	for (struct process *process = all_processes; process; process = process->next) {
		mutex_lock(&process->lock);
		port_emit_process_records(process);
		mutex_unlock(&process->lock);
	}
	mutex_unlock(&process_list_lock);
}

/* ---- Tasks ---- */

static void fill_thread_context(struct kprof_context *context, struct thread *thread)
{
	port_set_thread(context, thread);
	context->stack_low = thread->stack_low;
	context->stack_high = thread->stack_high;
}

void kprof_port_this_context(struct kprof_context *context)
{
	fill_thread_context(context, get_current_thread());
	arch_get_nmi_stack((uintptr_t)__builtin_frame_address(0), &context->stack_low,
			   &context->stack_high);
}

static void fill_offcpu_context(struct kprof_context *context, struct thread *thread)
{
	fill_thread_context(context, thread);
	context->flags = KPROF_AT_CALL;
	context->pc = thread->saved->pc;
	context->fp = thread->saved->fp;
	context->sp = (uintptr_t)(thread->saved + 1);
}

void port_emit_migration(struct thread *thread)
{
	struct kprof_context context = {0};

	fill_offcpu_context(&context, thread);
	CALL_IF_ENABLED(CONFIG_KPROF_EVENTS,
			kprof_report_at(&kernel_events[EVENT_MIGRATIONS], 1, 0, &context));
}

void kprof_port_each_task(kprof_task_visitor *visit, void *argument)
{
	unsigned long irq_state = spin_lock(&scheduler_lock);

	for (struct thread *thread = all_threads; thread; thread = thread->next) {
		struct kprof_context offcpu_context = {0};
		bool running = thread->state == THREAD_RUNNING;

		if (!running)
			fill_offcpu_context(&offcpu_context, thread);
		visit(&thread->task,
		      thread->process ? LOAD_ACQUIRE(thread->process->parent_pid) : 0,
		      running ? NULL : &offcpu_context, argument);
	}
	spin_unlock(&scheduler_lock, irq_state);
}

/* ---- Files ---- */

static long translate_status(long result, const struct kprof_error *error)
{
	static const uint8_t error_numbers[] = {
		[-KPROF_INVALID] = EINVAL,    [-KPROF_NO_MEMORY] = ENOMEM,
		[-KPROF_BUSY] = EBUSY,	      [-KPROF_NOT_FOUND] = ENOENT,
		[-KPROF_DENIED] = EACCES,     [-KPROF_UNSUPPORTED] = ENOTSUP,
		[-KPROF_INTERRUPTED] = EINTR, [-KPROF_AGAIN] = EAGAIN,
	};

	if (result >= 0)
		return result;
	return set_error(-result < (long)ARRAY_SIZE(error_numbers) ? error_numbers[-result] : EIO,
			 "%s", error->text);
}

static long prof_read(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	struct kprof_error error = {""};

	(void)offset;
	return translate_status(kprof_file_read(file->data, buffer, size, &error), &error);
}

static long prof_write(struct file *file, const void *buffer, size_t size, uint64_t offset)
{
	struct kprof_error error = {""};

	(void)offset;
	return translate_status(kprof_file_write(file->data, buffer, size, &error), &error);
}

static int prof_read_directory(struct file *file, char *name)
{
	const struct kprof_file_info *info = kprof_file_info(file->offset);

	if (!info)
		return 0;
	format_string(name, PATH_BYTES, "%s", info->name);
	file->offset++;
	return 1;
}

static void prof_close(struct file *file)
{
	if (file->data)
		kprof_file_close(file->data);
}

static int prof_open(struct file *file, const char *path)
{
	static const struct file_operations operations = {
		prof_read, prof_write, prof_read_directory, NULL, prof_close, true};
	unsigned access = KPROF_PRIVILEGED | (file_is_readable(file) ? KPROF_READ : 0) |
			  (file_is_writable(file) ? KPROF_WRITE : 0);
	const struct kprof_file_info *info;
	struct kprof_error error = {""};
	struct kprof_file *opened;
	int result;

	file->operations = &operations;
	file->mode = FILE_DIRECTORY | 0555;
	if (!*path)
		return 0;
	while ((info = kprof_file_info(file->id++)) && !is_string_equal(info->name, path + 1))
		;
	if (!info)
		return -ENOENT;
	file->mode = FILE_DEVICE | info->mode;
	if (file->flags & OPEN_INSPECT)
		return 0;
	result = kprof_file_open(&opened, info->name, access, &error);
	if (!result)
		file->data = opened;
	return translate_status(result, &error);
}

const struct file_system prof_fs = {.mount_point = "/prof", .open = prof_open};
