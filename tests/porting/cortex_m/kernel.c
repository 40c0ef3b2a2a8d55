/*
 * A thread on the process stack, and an SVC handler that it calls, sampled by the Cortex-M timer
 * helper. The handler does a quarter of the work. With an FPU, both use it.
 */
#include "kprof_cortex_m.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define STACK_WORDS 512
#define FUNCTION __attribute__((noinline)) void

static _Alignas(8) uint32_t main_stack[STACK_WORDS], thread_stack[STACK_WORDS];
#ifdef __ARM_FP
static volatile float sink;
#else
static volatile unsigned sink;
#endif

void kprof_port_describe(struct kprof_host *host)
{
	host->cpus = 1;
	host->clock_hz = 25000000;
	host->clock_bits = KPROF_CORTEX_M_CLOCK_BITS;
}

unsigned kprof_port_cpu(void)
{
	return 0;
}

void kprof_port_write(const char *bytes, size_t length)
{
	while (length--)
		REGISTER(0x40004000) = (uint8_t)*bytes++;
}

bool kprof_cortex_m_host_thread(struct kprof_context *context, uintptr_t sp)
{
	if (sp - (uintptr_t)thread_stack > sizeof thread_stack)
		return false;
	context->stack_low = (uintptr_t)thread_stack;
	context->stack_high = context->stack_low + sizeof thread_stack;
	context->pid = context->tid = 1;
	return true;
}

static void power_off(void)
{
	for (;;)
		REGISTER(0xe000ed0c) = 0x05fa0004;
}

FUNCTION spin_for_iterations(unsigned iterations)
{
	while (iterations--)
		sink++;
}

FUNCTION handle_svc(void)
{
	spin_for_iterations(200);
	sink++;
}

/* Naked, like an RTOS's context switch, so its CFI does not describe its pushes. */
__attribute__((naked)) FUNCTION enter_svc_handler(void)
{
	__asm__("push {r3, lr}; bl handle_svc; pop {r3, pc}");
}

FUNCTION make_system_call(void)
{
	__asm__ volatile("svc 0" ::: "memory");
}

FUNCTION run_thread(void)
{
	for (int i = 0; i < 12000; i++) {
		spin_for_iterations(600);
		make_system_call();
	}
	kprof_stop();
	kprof_dump_console(SIZE_MAX, NULL);
	power_off();
}

FUNCTION run_boot_work(void)
{
	spin_for_iterations(100000);
	sink++;
}

void handle_reset(void)
{
	REGISTER(0xe000ed88) = 0xf << 20;  /* the FPU */
	REGISTER(0xe000ed1c) = 0xc0000000; /* the system call's priority */
	REGISTER(0x40004008) = 1;	   /* the UART */
	if (kprof_init(NULL) < 0 || kprof_start(NULL) < 0)
		power_off();
	run_boot_work();
	__asm__ volatile(
		"msr msp, %3; msr psp, %0; msr control, %1; isb; mov lr, %2; b run_thread" ::"r"(
			&thread_stack[STACK_WORDS]),
		"r"(2), "r"(0), "r"(&main_stack[STACK_WORDS])
		: "lr");
}

__attribute__((section(".vectors"), used)) static const void *const vectors[25] = {
	&main_stack[STACK_WORDS], handle_reset, [3] = power_off, [11] = enter_svc_handler,
	[24] = kprof_cortex_m_entry};
