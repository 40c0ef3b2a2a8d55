/* The complete port, except for the clock. */
#include "kernel.h"
#include "kprof.h"

void kprof_port_describe(struct kprof_host *host)
{
	host->cpus = HARTS;
	host->clock_hz = CLOCK_HZ;
	host->name = "unikernel";
}

unsigned kprof_port_cpu(void)
{
	uintptr_t hart;

	__asm__("mv %0, tp" : "=r"(hart)); /* set by entry.S */
	return (unsigned)hart;
}

void kprof_port_write(const char *bytes, size_t length)
{
	while (length--)
		uart_write_byte(*bytes++);
}

void kprof_riscv_host_describe(struct kprof_context *context)
{
	context->stack_low = (uintptr_t)stacks[kprof_port_cpu()];
	context->stack_high = context->stack_low + STACK_SIZE;
}

static struct kprof_error error;

void profiler_start(void)
{
#ifdef EVENT
	kprof_pmu_emulated();
	counters_init();
	if (kprof_init(&error) < 0 || counters_open(&error) < 0 || kprof_start(&error) < 0)
#else
	if (kprof_init(&error) < 0 || kprof_port_check() > 0 || kprof_start(&error) < 0)
#endif
		power_off(error.text);
}

void profiler_finish(void)
{
	kprof_stop();
	if (kprof_dump_console(SIZE_MAX, &error) < 0)
		power_off(error.text);
}
