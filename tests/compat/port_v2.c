/*
 * A port that uses each tier and call that came with format version 2. NEVER CHANGE THIS FILE: a
 * change to the profiler that it does not survive would break other people's kernels too.
 *
 * Its machine is simulated: cores that come late, a 24-bit clock that moves when it is read, and no
 * counters. The stack is its real one, and needs no frame pointers. It prints a port check and then
 * a panic's dump, and fails at the first surprise. Given a file name, it saves its memory there.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kprof.h"

#define EXPECT(condition) expect(condition, __LINE__)
#define NOINLINE __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")

#define CLOCK_BITS 24
#define PID 7
#define TRAMPOLINE 0x7000

extern const char __executable_start[], etext[], __bss_start[], end[];

static struct kprof_error error;
static struct kprof_task shell, worker, *current = &shell;
static enum kprof_timer_source timers[3];
static uint64_t now = (1 << CLOCK_BITS) - 500, deadline;
static bool interrupts_on, in_atomic, tick_needed;
static unsigned pins, changes;
static uintptr_t stack_top;
static volatile int sink;

int v2_table[4];

static void expect(bool condition, int line)
{
	if (!condition) {
		fprintf(stderr, "port_v2.c:%d: failed; the last error is: %s\n", line, error.text);
		exit(1);
	}
}

/* ---- The events ---- */

static void count_change(void)
{
	changes++;
}

static const char *const call_names[] = {NULL, "open", "close"};

static struct kprof_software_event events[] = {
	{.name = "lock-wait", .unit = KPROF_NANOSECONDS, .tag = KPROF_BY_ADDRESS},
	{.name = "calls",
	 .unit = KPROF_TIMES,
	 .tag = KPROF_BY_NUMBER,
	 .about = "System calls",
	 .changed = count_change,
	 .tag_names = call_names,
	 .tag_name_count = 3},
	{.name = "alloc", .unit = KPROF_BYTES, .tag = KPROF_UNTAGGED},
};

/* ---- The port ---- */

NOINLINE void v2_copied(void)
{
	sink = 1;
}

void kprof_port_describe(struct kprof_host *host)
{
	static struct kprof_code code[KPROF_CODE_MAX];

	code[0] = (struct kprof_code){
		.start = TRAMPOLINE, .size = 4, .linked_at = (uintptr_t)v2_copied};
	host->cpus = 3;
	host->cpus_come_late = true;
	host->clock_hz = 1000000;
	host->clock_bits = CLOCK_BITS;
	host->tick_us = 100;
	host->name = "port v2";
	host->boot_id = 0x5eed;
	host->kernel_start = (uintptr_t)__executable_start;
	host->kernel_size = (size_t)(etext - __executable_start);
	host->code = code;
	host->code_count = 1;
}

unsigned kprof_port_cpu(void)
{
	return 0;
}

void kprof_port_this_context(struct kprof_context *context)
{
	context->stack_low = stack_top - (1 << 20);
	context->stack_high = stack_top;
	context->pid = PID;
	context->tid = current == &worker ? PID + 1 : PID;
	context->task = current;
}

/* The interrupt is taken in the function that this is inlined into. */
static inline __attribute__((always_inline)) void interrupt(uintptr_t other_pc)
{
	struct kprof_context context = {0};
	bool were_on = interrupts_on;

	kprof_context_here(&context);
	kprof_port_this_context(&context);
	if (other_pc)
		context = (struct kprof_context){.pc = other_pc, .pid = PID, .tid = PID};
	interrupts_on = false;
	deadline = kprof_timer_interrupt(&context);
	deadline = now + ((deadline - now) & ((1 << CLOCK_BITS) - 1));
	interrupts_on = were_on;
}

uint64_t kprof_port_clock(void)
{
	if (interrupts_on && !pins && timers[0] != KPROF_TIMER_OFF && now >= deadline)
		interrupt(0);
	now += interrupts_on ? 20 : 1;
	return now & ((1 << CLOCK_BITS) - 1);
}

void kprof_port_write(const char *bytes, size_t length)
{
	fwrite(bytes, 1, length, stdout);
}

void kprof_port_timer(unsigned cpu, enum kprof_timer_source source)
{
	timers[cpu] = source;
	if (!cpu)
		deadline = 0;
}

uintptr_t kprof_port_pin(void)
{
	return pins++;
}

void kprof_port_unpin(uintptr_t state)
{
	EXPECT(state == --pins);
}

uintptr_t kprof_port_atomic_begin(void)
{
	EXPECT(!in_atomic);
	in_atomic = true;
	return 5;
}

void kprof_port_atomic_end(uintptr_t state)
{
	EXPECT(in_atomic && state == 5);
	in_atomic = false;
}

void kprof_port_announce_all(void)
{
	kprof_announce_child(PID, 1, "shell");
	kprof_announce_thread(PID, PID + 1, "worker");
}

void kprof_port_each_task(kprof_task_visitor *visit, void *argument)
{
	visit(&shell, 1, NULL, argument);
	visit(&worker, 1, NULL, argument);
}

void kprof_port_mpstat(bool on)
{
	if (on)
		kprof_cpu_enter(KPROF_CPU_KERNEL);
}

void kprof_port_pmu_call(unsigned cpu, void (*function)(void *argument), void *argument)
{
	(void)cpu;
	function(argument);
}

void kprof_port_pmu_route(enum kprof_pmu_route route)
{
	(void)route;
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

static void set_tick(bool needed)
{
	tick_needed = needed;
}

/* ---- The sampled code ---- */

NOINLINE void v2_leaf(uintptr_t other_pc)
{
	if (now < deadline)
		now = deadline;
	interrupt(other_pc);
}

NOINLINE void v2_compute(void)
{
	v2_leaf(0);
	NO_TAIL_CALL();
}

NOINLINE void v2_report(void)
{
	struct kprof_context trap = {0};

	kprof_report(&events[0], 3000, (uintptr_t)&v2_table[1]);
	kprof_report(&events[2], 64, 0);
	kprof_context_here(&trap);
	kprof_port_this_context(&trap);
	kprof_report_at(&events[1], 1, 2, &trap);
}

/* The worker runs for 200 us, and the shell is ready for the last 50 of them. */
NOINLINE void v2_wait(void)
{
	struct kprof_context context = {0};

	kprof_context_here(&context);
	kprof_port_this_context(&context);
	EXPECT(kprof_watches_switches());
	kprof_task_switching(&shell, &context, &worker);
	current = &worker;
	now += 150;
	kprof_task_ready(&shell, &worker);
	now += 50;
	kprof_task_switching(&worker, NULL, &shell);
	current = &shell;
}

/* ---- The kernel's calls ---- */

static void command(const char *text)
{
	EXPECT(kprof_command(text, strlen(text), &error) == KPROF_OK);
}

static void print_check(void)
{
	interrupts_on = true;
	EXPECT(kprof_check_run(NULL, &error) == 0);
	interrupts_on = false;
	EXPECT(kprof_dump_console((size_t)-1, &error) == 0);
	kprof_clear();
}

static void use_late_cores(void)
{
	EXPECT(kprof_cpu_set_online(1, true, &error) == KPROF_OK && timers[1] == KPROF_TIMER_IRQ);
	EXPECT(kprof_cpu_set_online(1, false, &error) == KPROF_OK && timers[1] == KPROF_TIMER_OFF);
	EXPECT(kprof_cpu_set_online(3, true, &error) == KPROF_INVALID && !timers[2]);
}

/* With a clock that wraps there is no short way, but a port that asks for it must still build. */
static void use_user_time(void)
{
#if __SIZEOF_POINTER__ == 8
	struct kprof_user_time *time = kprof_user_time_of(0);

	if (time) {
		kprof_user_begins(time, kprof_port_clock());
		kprof_user_ends(time, kprof_port_clock());
	}
#endif
}

static NOINLINE void use_events(void)
{
	const struct kprof_watch_options each = {.period = 1}, by_thousands = {.period = 1000},
					 users_only = {
						 .frequency = 10, .pid = PID, .no_kernel = true};
	int watches[] = {kprof_watch_open("lock-wait", &by_thousands, &error),
			 kprof_watch_open("calls", &each, &error),
			 kprof_watch_open("alloc", &each, &error),
			 kprof_watch_open("alloc", &users_only, &error)};

	EXPECT(kprof_is_watched(&events[1]) && changes == 1);
	v2_report();
	v2_report();
	EXPECT(kprof_watch_read(watches[0]) == 6000 && kprof_watch_read(watches[1]) == 2 &&
	       kprof_watch_read(watches[2]) == 128 && kprof_watch_read(watches[3]) == 0);
	kprof_watch_close(watches[3]);
}

static void save_memory(const char *path)
{
	FILE *file = fopen(path, "wb");

	EXPECT(file && fwrite(__bss_start, (size_t)(end - __bss_start), 1, file) == 1);
	EXPECT(fclose(file) == 0);
}

/* 6 samples from the timer, which also misses 3 ticks, 6 from events, and 2 waits. */
static NOINLINE void last_session(const char *image)
{
	static struct kprof_trace_pieces pieces;

	command("unwind dwarf; stack 16; minwait 1; timer period 1000; jitter off; offcpu on; "
		"start");
	kprof_task_starts_at(&worker, &(struct kprof_context){.pc = TRAMPOLINE});
	use_late_cores();
	for (int i = 0; i <= 4; i++)
		v2_compute();
	v2_leaf(TRAMPOLINE);
	use_events();
	v2_wait();
	kprof_announce_thread(PID, PID, "renamed");
	now = deadline + 3500;
	v2_compute();
	kprof_poll();
	kprof_trace_piece(&pieces, "last ", 5);
	kprof_trace_piece(&pieces, "words\n", 6);
	if (image)
		save_memory(image);
	kprof_dump_panic();
}

int main(int argc, char **argv)
{
	stack_top = (uintptr_t)__builtin_frame_address(0);
	kprof_pmu_tickless(set_tick);
	EXPECT(kprof_init(&error) == KPROF_OK);
	EXPECT(kprof_declare_events(events, 3, &error) == KPROF_OK);
	kprof_task_init(&shell, NULL, PID, PID);
	kprof_task_init(&worker, &shell, PID, PID + 1);
	print_check();
	use_user_time();
	last_session(argc > 1 ? argv[1] : NULL);
	EXPECT(!tick_needed);
	return 0;
}
