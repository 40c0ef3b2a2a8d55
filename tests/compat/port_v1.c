/*
 * A port written against version 1.0 of kprof.h, with every feature on. NEVER CHANGE THIS FILE: a
 * change to the profiler that it does not survive would break other people's kernels too.
 *
 * Its machine is simulated: one core, a clock that moves when it is read, and no counters. Its
 * stacks have x86's layout. It prints two sessions, and fails at the first surprise.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kprof.h"

#define EXPECT(condition) expect(condition, __LINE__)
#define NOINLINE __attribute__((noinline))

#define PID 7
#define USER_CODE 0x1000
#define USER_STACK 0x8000
#define TRAP_MARK 1

static struct kprof_error error;
static struct kprof_task idle, shell, worker, *current = &shell;
static enum kprof_timer_source timer;
static uint64_t now, deadline;
static bool interrupts_on, locked, polling, accounting;
static long pages;
static uintptr_t main_frame;
static volatile int sink;

static void expect(bool condition, int line)
{
	if (!condition) {
		fprintf(stderr, "port_v1.c:%d: failed; the last error is: %s\n", line, error.text);
		exit(1);
	}
}

/* ---- The sampled code ---- */

NOINLINE void v1_leaf(void)
{
	sink = 1;
}

NOINLINE void v1_system_call(void)
{
	sink = 2;
}

NOINLINE void v1_waiting(void)
{
	sink = 3;
}

static uintptr_t kernel_stack[2];
static const uintptr_t user_stack[2] = {0, USER_CODE + 0x20};

static struct kprof_context interrupted(void)
{
	kernel_stack[0] = TRAP_MARK;
	kernel_stack[1] = (uintptr_t)v1_system_call + 1;
	return (struct kprof_context){
		.pc = (uintptr_t)v1_leaf,
		.fp = (uintptr_t)kernel_stack,
		.sp = 0,
		.lr = 0,
		.stack_low = (uintptr_t)kernel_stack,
		.stack_high = (uintptr_t)(kernel_stack + 2),
		.pid = PID,
		.tid = PID,
		.flags = 0,
		.task = &shell,
	};
}

static void fire_timer(void)
{
	struct kprof_context context = interrupted();

	if (now < deadline)
		now = deadline;
	if (timer == KPROF_TIMER_NMI)
		EXPECT(kprof_nmi(&context));
	else
		deadline = kprof_timer_interrupt(&context);
}

/* ---- The port ---- */

void kprof_port_describe(struct kprof_host *host)
{
	static const uint8_t no_id[KPROF_BUILD_ID_MAX];

	host->cpus = 1;
	host->clock_hz = 1000000;
	host->tick_us = 100;
	host->name = "port v1";
	host->memory = 256 << 20;
	host->kernel_start = (uintptr_t)v1_leaf;
	host->kernel_size = 1 << 20;
	host->build_id = no_id;
	host->build_id_size = 0;
}

unsigned kprof_port_cpu(void)
{
	return 0;
}

uint64_t kprof_port_clock(void)
{
	if (interrupts_on && timer != KPROF_TIMER_OFF && now >= deadline) {
		interrupts_on = false;
		fire_timer();
		interrupts_on = true;
	}
	return ++now;
}

void kprof_port_write(const char *bytes, size_t length)
{
	fwrite(bytes, 1, length, stdout);
}

void *kprof_port_page_alloc(void)
{
	pages++;
	return malloc(KPROF_PAGE_SIZE);
}

void kprof_port_page_free(void *page)
{
	pages--;
	free(page);
}

void kprof_port_lock(void)
{
	EXPECT(!locked);
	locked = true;
}

void kprof_port_unlock(void)
{
	EXPECT(locked);
	locked = false;
}

/* Whoever sleeps here is being killed. */
bool kprof_port_sleep(unsigned milliseconds)
{
	now += milliseconds;
	return false;
}

void kprof_port_session(bool running)
{
	polling = running;
}

void kprof_port_timer(unsigned cpu, enum kprof_timer_source source)
{
	EXPECT(cpu == 0);
	timer = source;
	deadline = 0;
}

bool kprof_port_timer_nmi(struct kprof_context *context)
{
	deadline = kprof_timer_interrupt(context);
	return true;
}

bool kprof_port_outer_context(struct kprof_context *context)
{
	if (context->fp != TRAP_MARK)
		return false;
	context->pc = USER_CODE + 0x10;
	context->fp = USER_STACK;
	context->sp = context->lr = context->stack_low = context->stack_high = 0;
	context->flags = KPROF_USER;
	return true;
}

struct kprof_span kprof_port_user_span(const struct kprof_context *context, uintptr_t address)
{
	uintptr_t offset = address - USER_STACK;

	if (context->task != &shell || offset >= sizeof user_stack)
		return (struct kprof_span){NULL, 0};
	return (struct kprof_span){.bytes = (const char *)user_stack + offset,
				   .size = sizeof user_stack - offset};
}

void kprof_port_announce_all(void)
{
	static const uint8_t id[KPROF_BUILD_ID_MAX] = {1};
	static const char name[KPROF_NAME_MAX] = "/bin/shell";

	kprof_announce_kernel_thread(2, "flusher");
	kprof_announce_process(PID, name);
	kprof_announce_thread(PID, PID + 1, "worker");
	kprof_announce_mapping(&(struct kprof_mapping){.pid = PID,
						       .start = USER_CODE,
						       .size = 0x1000,
						       .offset = USER_CODE,
						       .path = name,
						       .build_id = id,
						       .build_id_size = sizeof id});
	kprof_announce_mapping(&(struct kprof_mapping){
		.pid = KPROF_MODULE, .start = 0xf0000000, .size = 0x1000, .path = "disk.ko"});
}

void kprof_port_this_context(struct kprof_context *context)
{
	context->stack_low = (uintptr_t)__builtin_frame_address(0);
	context->stack_high = main_frame;
	context->pid = PID;
	context->tid = current == &worker ? PID + 1 : PID;
	context->task = current;
}

void kprof_port_each_task(kprof_task_visitor *visit, void *argument)
{
	struct kprof_context waiting = {.pc = (uintptr_t)v1_waiting + 1,
					.pid = PID,
					.tid = PID + 1,
					.flags = KPROF_AT_CALL,
					.task = &worker};

	visit(&shell, 0, NULL, argument);
	visit(&worker, 0, &waiting, argument);
}

void kprof_port_mpstat(bool on)
{
	accounting = on;
	if (on)
		kprof_cpu_enter(KPROF_CPU_KERNEL);
}

void kprof_port_pmu_call(unsigned cpu, void (*function)(void *argument), void *argument)
{
	EXPECT(cpu == 0);
	function(argument);
}

void kprof_port_pmu_route(enum kprof_pmu_route route)
{
	EXPECT(route == KPROF_PMU_OFF || route == KPROF_PMU_IRQ || route == KPROF_PMU_NMI);
}

bool kprof_port_msr_read(uint32_t msr, uint64_t *value)
{
	*value = msr;
	return false;
}

bool kprof_port_msr_write(uint32_t msr, uint64_t value)
{
	(void)msr;
	(void)value;
	return false;
}

/* ---- The kernel's calls ---- */

static int command(const char *text)
{
	EXPECT(strlen(text) <= KPROF_LINE_MAX);
	return kprof_command(text, strlen(text), &error);
}

static KPROF_PRINTF(1, 2) void trace_printk(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	kprof_trace_vprintk(false, format, arguments);
	va_end(arguments);
}

static void use_trace_log(void)
{
	static struct kprof_trace_cursor cursor;
	static char text[8 * KPROF_TRACE_LINE_MAX];

	kprof_trace_printk(true, "one %d\n", 1);
	trace_printk("two %s\n", "2");
	kprof_printx("hidden\n");
	EXPECT(!kprof_printx_is_on());
	kprof_set_printx(true);
	kprof_trace_printx(false, "three %x\n", 3);
	for (size_t at = 0, count; (count = kprof_trace_read(&cursor, text + at, 16));)
		at += count;
	EXPECT(strstr(text, "early") && strstr(text, "one 1") && strstr(text, "two 2") &&
	       strstr(text, "three 3") && !strstr(text, "hidden"));
	kprof_trace_clear();
	memset(&cursor, 0, sizeof cursor);
	EXPECT(kprof_trace_read(&cursor, text, sizeof text) == 0);
}

static NOINLINE void use_frames(void)
{
	const enum kprof_context_flag at_call = KPROF_AT_CALL;
	struct kprof_context context = {0};

	kprof_context_from_frame(&context, __builtin_frame_address(0));
	EXPECT(context.pc == (uintptr_t)__builtin_return_address(0));
	EXPECT(context.fp == kprof_saved_fp(__builtin_frame_address(0)));
	EXPECT(context.flags == at_call);
}

static void use_accounting(void)
{
	const enum kprof_cpu_state states[KPROF_CPU_STATES] = {KPROF_CPU_KERNEL, KPROF_CPU_USER,
							       KPROF_CPU_IRQ, KPROF_CPU_IDLE};

	EXPECT(accounting);
	for (int i = 1; i < KPROF_CPU_STATES; i++)
		EXPECT(kprof_cpu_enter(states[i]) == states[i - 1]);
}

/* Whether there is a PMU depends on the processor that runs this. */
static void use_counters(void)
{
	struct kprof_context context = interrupted();

	kprof_pmu_emulated();
	kprof_pmu_tick();
	EXPECT(!kprof_pmu_interrupt(&context));

	enum kprof_status status = kprof_pmu_reserve(1, "watchdog", &error);

	EXPECT(status == KPROF_OK || status == KPROF_UNSUPPORTED);
	if (status == KPROF_OK)
		kprof_pmu_release(1);
}

static void use_files(void)
{
	static char text[KPROF_WRITE_MAX + 1];
	const struct kprof_file_info *info;
	struct kprof_file *file, *second;
	const enum kprof_access read = KPROF_READ;
	unsigned index = 0;

	while ((info = kprof_file_info(index++)) && strcmp(info->name, "kpdata") != 0)
		continue;
	EXPECT(info && info->mode == 0600);
	EXPECT(kprof_file_open(&file, "kpdata", read, &error) == KPROF_DENIED);
	EXPECT(kprof_file_open(&file, "absent", KPROF_READ, NULL) == KPROF_NOT_FOUND);

	EXPECT(!kprof_file_open(&file, "kpctl", KPROF_READ | KPROF_WRITE | KPROF_PRIVILEGED, NULL));
	EXPECT(kprof_file_write(file, text, sizeof text, &error) == KPROF_INVALID);
	EXPECT(kprof_file_write(file, "depth 64\n", 9, &error) == 9);
	EXPECT(kprof_file_read(file, text, KPROF_WRITE_MAX, &error) > 0 &&
	       strstr(text, "depth 64"));
	kprof_file_close(file);

	EXPECT(!kprof_file_open(&file, "kppipe", KPROF_READ | KPROF_PRIVILEGED, &error));
	EXPECT(kprof_file_open(&second, "kppipe", KPROF_READ | KPROF_PRIVILEGED, NULL) ==
	       KPROF_BUSY);
	EXPECT(kprof_file_read(file, text, 1, &error) == KPROF_INTERRUPTED);
	kprof_file_close(file);
}

static void expect_kept(uint64_t samples, bool running)
{
	struct kprof_stats stats;

	kprof_get_stats(&stats);
	EXPECT(stats.taken == samples && stats.kept == samples && stats.lost == 0);
	EXPECT(stats.running == running && polling == running);
	EXPECT((stats.memory != 0) == (samples != 0));
}

/* 10 samples from the timer, 1 from a tick, and 1 with a ready stack. */
static void first_session(void)
{
	const uintptr_t ready[] = {(uintptr_t)v1_system_call, (uintptr_t)v1_waiting + 1};
	struct kprof_context context = interrupted();
	static char text[KPROF_PAGE_SIZE];
	long count;
	int status = kprof_start(&error);

	EXPECT(status != KPROF_NO_MEMORY);
	EXPECT(status == KPROF_OK && timer == KPROF_TIMER_IRQ);
	for (int i = 0; i <= 10; i++)
		fire_timer();
	kprof_heap_ready();
	kprof_tick(&context);
	kprof_tick_stack(&context, ready, 2);
	kprof_poll();
	if (kprof_wants_poll())
		kprof_poll();
	kprof_flush();
	expect_kept(12, true);
	EXPECT(kprof_read_stats(text, sizeof text - 1, 0) && strstr(text, "kept 12\n"));
	EXPECT(kprof_read_settings(text, 1, 3) == 1);
	while ((status = kprof_dump_console(3, &error)) == 1)
		continue;
	EXPECT(status == 0);
	while ((count = kprof_read(text, 100, &error)) > 0)
		continue;
	EXPECT(count == KPROF_AGAIN);
	kprof_stop();
	kprof_clear();
	expect_kept(0, false);
	EXPECT(pages == 0 && timer == KPROF_TIMER_OFF);
}

/* 5 samples from NMIs, and 3 waits. */
static void second_session(void)
{
	EXPECT(command("nonsense") == KPROF_INVALID && strstr(error.text, "nonsense"));
	EXPECT(command("timer source nmi; offcpu on; start") == KPROF_OK && kprof_switch_watchers);
	for (int i = 0; i <= 5; i++)
		fire_timer();
	current = &worker;
	kprof_task_switched(&shell, &worker);
	current = &shell;
	kprof_task_switched(&worker, &shell);
	kprof_stop();
	expect_kept(8, false);
	kprof_announce_exit(PID, PID + 1);
	kprof_task_exit(&worker);
	kprof_dump_panic();
}

int main(void)
{
	main_frame = (uintptr_t)__builtin_frame_address(0);
	printf("kprof %s\n", KPROF_VERSION);
	kprof_trace_text("early\n", 6);
	EXPECT(kprof_init(&error) == KPROF_OK);
	kprof_task_init(&idle, NULL, 0, 0);
	kprof_task_init(&shell, &idle, PID, PID);
	kprof_task_init(&worker, &shell, PID, PID + 1);
	interrupts_on = true;
	EXPECT(kprof_port_check() == 0);
	interrupts_on = false;
	first_session();
	use_trace_log();
	use_frames();
	use_accounting();
	use_counters();
	use_files();
	second_session();
	return 0;
}
