/*
 * The complete port: sparse stacks, streamed from a buffer of a few kilobytes. The timer and the
 * clock come from ports/parts.
 */
#include "kernel.h"

void kprof_port_describe(struct kprof_host *host)
{
	host->cpus = 1;
	host->clock_hz = CLOCK_HZ;
	host->clock_bits = KPROF_CORTEX_M_CLOCK_BITS;
	host->kernel_start = (uintptr_t)code_start;
	host->kernel_size = (uintptr_t)code_end - (uintptr_t)code_start;
}

unsigned kprof_port_cpu(void)
{
	return 0;
}

void kprof_port_write(const char *bytes, size_t length)
{
	uart_write(bytes, length);
}

bool kprof_cortex_m_host_thread(struct kprof_context *context, uintptr_t sp)
{
	for (unsigned task_index = 0; task_index < TASK_COUNT; task_index++) {
		if (sp - (uintptr_t)task_stacks[task_index] >= sizeof task_stacks[task_index])
			continue;
		context->stack_low = (uintptr_t)task_stacks[task_index];
		context->stack_high = context->stack_low + sizeof task_stacks[task_index];
		context->pid = context->tid = task_index + 1;
		return true;
	}
	return false;
}

void profiler_start(void)
{
	if (kprof_init(NULL) < 0 || kprof_start(NULL) < 0)
		power_off("kprof_init() or kprof_start() failed\n");
#ifdef CONFIG_KPROF_NAMES
	for (unsigned i = 0; i < TASK_COUNT; i++)
		kprof_announce_kernel_thread(i + 1, tasks[i].name);
#endif
}

void profiler_stop(void)
{
	kprof_stop();
}

bool profiler_send(void)
{
	char bytes[UART_FIFO_BYTES];

	/*
	 * Moves one block at a time. Moving several would exceed a tick, and leave the UART idle.
	 */
	kprof_poll();

	long count = kprof_read(bytes, sizeof bytes, NULL);

	if (count > 0)
		uart_write(bytes, (size_t)count);
	return count != 0;
}
