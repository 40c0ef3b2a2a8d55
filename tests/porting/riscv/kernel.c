/*
 * A kernel for QEMU's virt board, 32 or 64, on the RISC-V timer of ports/parts. It has two threads.
 *
 * Unless IN_MACHINE_MODE it is a supervisor that never iterations interrupts on. Its threads'
 * stacks are mapped away from their physical addresses, and it runs a program under a page table
 * that lacks them. With RUN_CHECK it runs the port check, and FAULT is a mistake to make on
 * purpose.
 */
#include "kprof_riscv_timer.h"
#include "kprof_threads.h"

enum fault {
	NO_FAULT,
	TOP_TRUNCATES_WORKLOAD,
	TOP_TRUNCATES_FIRST_FRAME,
	BOTTOM_TOO_HIGH,
	BOUNDS_OF_BOOT_STACK,
	LINK_SET_AT_START,
	GARBAGE_LINK_AT_START,
	LINK_SET_AT_EXEC,
	NO_USER_TICK,
	NO_USER_FLAG,
	CLOCK_WRAPS,
	NO_SWITCH_HOOK,
	EDITED,
};

#ifndef FAULT
#define FAULT NO_FAULT
#endif
#ifndef HARTS
#define HARTS 1
#endif
#ifndef IN_MACHINE_MODE
#define IN_MACHINE_MODE 0
#endif
#ifndef RUN_CHECK
#define RUN_CHECK 0
#endif
#ifndef CARRY_MS
#define CARRY_MS 100
#endif
#ifndef SETTINGS
#define SETTINGS "unwind fp"
#endif

#define CLOCK_HZ 10000000
#define TICK_HZ 2000
#define WORK_TICKS 3000
#define OTHER_HARTS_SAMPLES 50
#define STACK_SIZE 8192
#define RAM 0x80000000u
#define STACK_SHIFT (IN_MACHINE_MODE ? 0 : 0x40000000u)
#define USER_SHIFT 0x40000000u /* down */
#define USER_CODE 0x40300000u
#define USER_TOP 0x40380000u
#define USER_PID 100
#define WIDE (__riscv_xlen == 64)
#define FUNCTION __attribute__((noinline)) void
#define SET_CSR(name, value)                                                                       \
	__asm__ volatile("csrw " #name ", %0" ::"r"((uintptr_t)(value)) : "memory")

struct registers {
	uintptr_t ra, sp, s[12], gp, tp;
};

void switch_to(struct registers *from, const struct registers *to);
void thread_entry(void);
void run_user(struct registers *kernel, uintptr_t pc, uintptr_t sp, uintptr_t link);
void __real_kprof_riscv_sample(struct kprof_context *context);
extern const char code_end[];

_Alignas(16) char boot_stacks[HARTS][STACK_SIZE];
static _Alignas(16) char thread_stacks[2][STACK_SIZE];
static _Alignas(4096) uintptr_t kernel_table[4096 / sizeof(uintptr_t)],
	user_table[4096 / sizeof(uintptr_t)];
static struct registers threads[2], before_threads;
static volatile unsigned ticks, sink, started, other_hart_iterations, first_harts_interrupts;
static struct kprof_error error;

/* ---- The board ---- */

void kprof_port_write(const char *bytes, size_t length)
{
	while (length--)
		*(volatile char *)0x10000000 = *bytes++;
}

static _Noreturn void power_off(const char *failure)
{
	for (const char *next = failure; next && *next; next++)
		kprof_port_write(next, 1);
	for (;;)
		*(volatile uint32_t *)0x100000 = failure ? 0x13333 : 0x5555;
}

static void check_status(long status)
{
	if (status < 0)
		power_off(error.text);
}

/* ---- The port ---- */

void kprof_port_describe(struct kprof_host *host)
{
	host->cpus = HARTS;
	host->clock_hz = CLOCK_HZ;
	host->kernel_start = RAM;
	host->kernel_size = (uintptr_t)code_end - RAM;
}

unsigned kprof_port_cpu(void)
{
	uintptr_t hart;

	__asm__ volatile("mv %0, tp" : "=r"(hart));
	return (unsigned)hart;
}

uint64_t kprof_port_clock(void)
{
	if (FAULT == CLOCK_WRAPS && kprof_riscv_clock() >> 32)
		((volatile uint32_t *)KPROF_RISCV_MTIME)[1] = 0;
	return kprof_riscv_clock();
}

/* No thread is preempted, and only hart 0 has any. */
uintptr_t kprof_threads_lock(void)
{
	return 0;
}

void kprof_threads_unlock(uintptr_t state)
{
	(void)state;
}

uintptr_t kprof_port_pin(void) __attribute__((alias("kprof_threads_lock")));
void kprof_port_unpin(uintptr_t state) __attribute__((alias("kprof_threads_unlock")));

/* The timer is always an NMI here, whichever source is chosen. */
bool kprof_port_timer_nmi(struct kprof_context *context)
{
	(void)context;
	return false;
}

bool kprof_port_outer_context(struct kprof_context *context)
{
	(void)context;
	return false;
}

struct kprof_span kprof_port_user_span(const struct kprof_context *context, uintptr_t address)
{
	(void)context;
	return (struct kprof_span){(const void *)(address + USER_SHIFT),
				   address >= USER_CODE && address < USER_TOP ? USER_TOP - address
									      : 0};
}

static uintptr_t first_frame_end;

void kprof_riscv_host_describe(struct kprof_context *context)
{
	kprof_thread_describe(context);
	if (context->flags & KPROF_USER)
		context->pid = context->tid = USER_PID;
	if (FAULT == NO_USER_FLAG)
		context->flags = 0;
	if (FAULT == TOP_TRUNCATES_WORKLOAD && context->stack_high)
		context->stack_high = context->sp + 64;
	if (FAULT == TOP_TRUNCATES_FIRST_FRAME && context->stack_high)
		context->stack_high = first_frame_end - 16;
	if (FAULT == BOTTOM_TOO_HIGH && context->stack_high)
		context->stack_low = context->stack_high - 256;
	if (FAULT == BOUNDS_OF_BOOT_STACK || kprof_port_cpu()) {
		context->stack_low = (uintptr_t)boot_stacks[kprof_port_cpu()];
		context->stack_high = context->stack_low + STACK_SIZE;
	}
}

void __wrap_kprof_riscv_sample(struct kprof_context *context)
{
	if (!kprof_port_cpu())
		first_harts_interrupts++;
	if (FAULT != NO_USER_TICK || !(context->flags & KPROF_USER))
		__real_kprof_riscv_sample(context);
}

void kprof_riscv_host_tick(void)
{
	if (!KPROF_RISCV_CSR(mhartid))
		ticks++;
}

void kprof_riscv_host_trap(struct kprof_riscv_frame *frame)
{
	(void)frame;
	power_off("unexpected trap");
}

/* ---- Threads, and a program ---- */

static FUNCTION switch_thread(struct registers *from, struct registers *to)
{
	struct kprof_context leaving = {0};

	kprof_context_here(&leaving);
	if (FAULT != NO_SWITCH_HOOK || from == &before_threads)
		kprof_thread_switch(&leaving, to);
	switch_to(from, to);
	sink++;
}

static void yield_cpu(void)
{
	switch_thread(&threads[0], &threads[1]);
}

static FUNCTION create_thread(int number, const char *name, void (*function)(void))
{
	uintptr_t low = (uintptr_t)thread_stacks[number] + STACK_SHIFT;

	threads[number].ra = (uintptr_t)thread_entry;
	threads[number].sp = low + STACK_SIZE;
	threads[number].s[1] = FAULT == LINK_SET_AT_START ? (uintptr_t)__builtin_return_address(0)
			       : FAULT == GARBAGE_LINK_AT_START ? 0x1234
								: 0;
	threads[number].s[2] = (uintptr_t)function;
	__asm__ volatile("mv %0, gp" : "=r"(threads[number].gp));
	kprof_thread_add(&threads[number], name, low, low + STACK_SIZE, 0);
}

static void switch_page_table(const uintptr_t *table)
{
	SET_CSR(satp, ~(UINTPTR_MAX >> 1) | (uintptr_t)table >> 12);
	__asm__ volatile("sfence.vma" ::: "memory");
}

/* On the boot stack, since the program's page table lacks the threads' stacks. */
static FUNCTION run_program(void)
{
	struct registers kernel;

	kprof_announce_process(USER_PID, "user");
	switch_page_table(user_table);
	run_user(&kernel, USER_CODE, USER_TOP, FAULT == LINK_SET_AT_EXEC ? USER_CODE + 2 : 0);
	switch_page_table(kernel_table);
}

FUNCTION spin_for_iterations(unsigned iterations)
{
	while (iterations--)
		sink += FAULT == EDITED ? 2 : 1;
}

FUNCTION run_three_quarters(void)
{
	spin_for_iterations(300);
	sink++;
}

FUNCTION run_one_quarter(void)
{
	spin_for_iterations(100);
	sink++;
}

/* Two harts run in real time, so they stop at a sample count, which host load does not affect. */
static bool is_work_done(unsigned last_tick)
{
	struct kprof_stats stats;

	if (HARTS == 1)
		return ticks >= last_tick;
	kprof_get_stats(&stats);
	return stats.kept > first_harts_interrupts + OTHER_HARTS_SAMPLES;
}

FUNCTION run_first_body(void)
{
	first_frame_end = (uintptr_t)__builtin_frame_address(0);
	/* So that every run sees the clock's low half carry into its high one. */
	((volatile uint32_t *)KPROF_RISCV_MTIME)[0] = -(uint32_t)(CLOCK_HZ / 1000 * CARRY_MS);
	if (RUN_CHECK)
		check_status(kprof_check_run(yield_cpu, &error));
	check_status(kprof_start(&error));
	for (unsigned end = ticks + WORK_TICKS; !RUN_CHECK && !is_work_done(end);) {
		run_three_quarters();
		run_one_quarter();
	}
}

static void (*volatile body)(void) = run_first_body;

static void run_first_thread(void)
{
	body();
	switch_thread(&threads[0], &before_threads);
}

static void run_second_thread(void)
{
	for (;;) {
		spin_for_iterations(1000);
		switch_thread(&threads[1], &threads[0]);
	}
}

/* ---- Boot ---- */

static FUNCTION spin_on_other_hart(void)
{
	for (;;)
		other_hart_iterations++;
}

static void check_panic_dump(void)
{
	kprof_riscv_nmi_halt_others(0);

	unsigned iterations = other_hart_iterations;

	kprof_dump_panic();
	if (iterations != other_hart_iterations)
		power_off("the other hart was not halted");
}

static FUNCTION kernel_main(void)
{
	if (!IN_MACHINE_MODE) {
		switch_page_table(kernel_table);
		kprof_riscv_nmi_ready(kprof_port_cpu());
	}
	if (kprof_port_cpu())
		spin_on_other_hart();
	while (HARTS > 1 && !other_hart_iterations)
		continue;
	check_status(kprof_init(&error));
	check_status(kprof_command(SETTINGS, sizeof SETTINGS - 1, &error));
	create_thread(0, "first", run_first_thread);
	create_thread(1, "second", run_second_thread);
	switch_thread(&before_threads, &threads[0]);
	if (!IN_MACHINE_MODE)
		run_program();
	if (HARTS > 1 && !IN_MACHINE_MODE) {
		check_panic_dump();
	} else {
		kprof_stop();
		check_status(kprof_dump_console(SIZE_MAX, &error));
	}
	power_off(NULL);
}

/* Sets one leaf entry of the root page table: 1 GiB, or 4 MiB on RV32. */
static void map_superpage(uintptr_t *table, uintptr_t address, uintptr_t physical, bool user)
{
	unsigned shift = WIDE ? 30 : 22;

	table[address >> shift] = physical >> shift << shift >> 2 | 0xcf | (user ? 0x10 : 0);
}

static void set_up_machine(void)
{
	static const uintptr_t mapped[] = {0, KPROF_RISCV_MTIME, 0x10000000, RAM};

	for (size_t i = 0; i < sizeof mapped / sizeof *mapped; i++)
		map_superpage(kernel_table, mapped[i], mapped[i], false);
	map_superpage(kernel_table, RAM + STACK_SHIFT, RAM, false);
	map_superpage(user_table, RAM, RAM, false);
	map_superpage(user_table, RAM - USER_SHIFT, RAM, true);
}

void boot(void)
{
	if (!kprof_port_cpu()) {
		set_up_machine();
		started = 1;
	}
	while (!started)
		continue;
#if IN_MACHINE_MODE
	kprof_riscv_take_traps(CLOCK_HZ / TICK_HZ);
	SET_CSR(mstatus, 8);
	kernel_main();
#else
	kprof_riscv_nmi_take_traps(CLOCK_HZ / TICK_HZ);
	SET_CSR(pmpaddr0, UINTPTR_MAX);
	SET_CSR(pmpcfg0, 0x1f);
	SET_CSR(medeleg, 0x100); /* the program's system call */
	SET_CSR(mstatus, 0x800);
	SET_CSR(mepc, kernel_main);
	__asm__ volatile("li ra, 0; li s0, 0; mret");
#endif
}
