/*
 * Replaces the RISC-V example's main.c: runs, on one hart, the lines that QEMU has loaded at
 * SCRIPT. A line that matches none of `steps` is written to /prof/counters.
 */
#include "kernel.h"

#define SCRIPT ((const char *)0x81000000)
#define NOINLINE __attribute__((noinline))

_Alignas(16) char stacks[HARTS][STACK_SIZE];

static struct kprof_error error;
static struct kprof_file *counters;

void hart_handle_tick(void)
{
	counters_handle_tick();
}

void hart_handle_trap(uintptr_t cause, struct kprof_context *context)
{
	if (!counters_handle_trap(cause, context))
		handle_unexpected_trap();
}

/* Executes two instructions per iteration. */
#define RUN_LOOP(iterations) __asm__ volatile("1: addi %0, %0, -1; bnez %0, 1b" : "+r"(iterations))

NOINLINE void run_triple_loop(uintptr_t iterations)
{
	iterations *= 3;
	RUN_LOOP(iterations);
}

NOINLINE void run_single_loop(uintptr_t iterations)
{
	RUN_LOOP(iterations);
}

/* The iteration count is coprime with the tests' sampling periods. */
static void run_split_workload(unsigned millions)
{
	for (unsigned remaining = millions * 125000; remaining;) {
		unsigned iterations = remaining < 7919 ? remaining : 7919;

		run_triple_loop(iterations);
		run_single_loop(iterations);
		remaining -= iterations;
	}
}

static void run_instructions(unsigned millions)
{
	run_single_loop((uintptr_t)millions * 500000);
}

static void print_error_if(bool failed)
{
	if (failed) {
		print_text("rejected: ");
		print_text(error.text);
		print_text("\n");
	}
}

static void show_counters(unsigned unused)
{
	static char text[4096];
	struct kprof_file *file;

	(void)unused;
	if (kprof_file_open(&file, "counters", KPROF_READ | KPROF_PRIVILEGED, &error) < 0)
		power_off(error.text);
	for (long size; (size = kprof_file_read(file, text, sizeof(text), NULL)) > 0;)
		kprof_port_write(text, (size_t)size);
	kprof_file_close(file);
}

static void record_profile(unsigned millions)
{
	print_error_if(kprof_start(&error) < 0);
	run_split_workload(millions);
	profiler_finish();
}

static void reserve_counter(unsigned counter)
{
	print_error_if(kprof_pmu_reserve(1u << counter, "the watchdog", &error) < 0);
}

/* Makes counter 3 count cycles, as another user of the PMU would. */
static void occupy_counter(unsigned unused)
{
	(void)unused;
#ifdef SUPERVISOR
	__asm__ volatile("li a0, 3; li a1, 1; li a2, 4; li a3, 1; li a4, 0; li a5, 0;"
			 "li a6, 2; li a7, 0x504d55; ecall" ::
				 : "a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7");
#else
	__asm__ volatile("csrwi mhpmevent3, 1; csrwi mhpmcounter3, 0");
#endif
}

static void print_register(const char *name, uintptr_t value)
{
	print_text(name);
	print_number((unsigned)value);
	print_text("\n");
}

static void print_registers(unsigned unused)
{
	(void)unused;
	print_register("cycle ", KPROF_RISCV_CSR(cycle));
#ifndef SUPERVISOR
	print_register("selector3 ", KPROF_RISCV_CSR(mhpmevent3));
#if __riscv_xlen == 64
	print_register("selector3h ", KPROF_RISCV_CSR(mhpmevent3) >> 32);
#else
	print_register("selector3h ", KPROF_RISCV_CSR(0x723));
#endif
#endif
}

static void set_emulated_mode(unsigned unused)
{
	(void)unused;
	kprof_pmu_emulated();
}

static void set_privilege_mode(unsigned unused)
{
	(void)unused;
	counters_init();
}

static void set_selectors(unsigned unused)
{
	static const struct kprof_riscv_selectors selectors = {{1, 2}};

	(void)unused;
	kprof_pmu_riscv_machine_mode(&selectors);
}

/* A step's line is its name, optionally followed by a space and a number. */
static const struct {
	const char *name;
	void (*run_step)(unsigned number);
} steps[] = {
	{"emulated", set_emulated_mode}, {"mode", set_privilege_mode}, {"selectors", set_selectors},
	{"spin", run_instructions},	 {"record", record_profile},   {"show", show_counters},
	{"reserve", reserve_counter},	 {"occupy", occupy_counter},   {"peek", print_registers},
};

static void run_line(const char *line, const char *end)
{
	for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++) {
		const char *cursor = line, *name = steps[i].name;
		unsigned number = 0;

		while (*name && *cursor == *name)
			cursor++, name++;
		if (*name)
			continue;
		while (++cursor < end)
			number = number * 10 + (unsigned)(*cursor - '0');
		steps[i].run_step(number);
		return;
	}
	print_error_if(kprof_file_write(counters, line, (size_t)(end - line), &error) < 0);
}

void hart_main(void)
{
	hart_enable_traps();
	if (kprof_init(&error) < 0 ||
	    kprof_file_open(&counters, "counters", KPROF_WRITE | KPROF_PRIVILEGED, &error) < 0)
		power_off(error.text);
	for (const char *line = SCRIPT, *end = line; *line; line = ++end) {
		while (*end != '\n')
			end++;
		run_line(line, end);
	}
	power_off(NULL);
}
