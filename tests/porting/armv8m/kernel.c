/*
 * Firmware with code in both security states of a Cortex-M33, under the timer of ports/parts.
 * IS_PROFILER_SECURE selects the state of the profiler, and HAS_SECURE_FP sets FPCCR.TS.
 */
#include "kprof_cortex_m.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define FUNCTION __attribute__((noipa)) void
#define SECURE __attribute__((section(".secure"))) FUNCTION
#define NONSECURE __attribute__((section(".nonsecure"))) FUNCTION
#define SPIN(count)                                                                                \
	for (volatile unsigned index = 0; index < (count); index++)                                \
	__asm__ volatile("")

#define UART (IS_PROFILER_SECURE ? 0x50200000 : 0x40200000)
#define SYSTICK_CONTROL 0xe000e010
#define SYSTICK_RELOAD 0xe000e014
#define NONSECURE_START 0x200000
#define NONSECURE_END 0x400000
#define SECURE_STACK_TOP 0x38100000
#define THREAD_STACK_TOP 0x38110000

static volatile float sink;

void kprof_port_describe(struct kprof_host *host)
{
	host->cpus = 1;
	host->clock_hz = 20000000;
	host->clock_bits = KPROF_CORTEX_M_CLOCK_BITS;
}

unsigned kprof_port_cpu(void)
{
	return 0;
}

void kprof_port_write(const char *bytes, size_t length)
{
	while (length--)
		REGISTER(UART) = (uint8_t)*bytes++;
}

bool kprof_cortex_m_host_thread(struct kprof_context *context, uintptr_t sp)
{
	if (THREAD_STACK_TOP - sp > 4096)
		return false;
	context->stack_low = THREAD_STACK_TOP - 4096;
	context->stack_high = THREAD_STACK_TOP;
	return true;
}

FUNCTION start_profiler(void)
{
	REGISTER(UART + 8) = 1;
	if (kprof_init(NULL) == 0)
		(void)kprof_start(NULL);
}

FUNCTION dump_profile(void)
{
	kprof_stop();
	kprof_dump_console(SIZE_MAX, NULL);
}

SECURE power_off(void)
{
	for (;;)
		REGISTER(0xe000ed0c) = 0x05fa0004;
}

NONSECURE run_nonsecure_loop(void)
{
	SPIN(400000);
}

NONSECURE start_nonsecure_tick(void)
{
	REGISTER(SYSTICK_RELOAD) = 15013;
	REGISTER(SYSTICK_CONTROL) = 7;
}

NONSECURE handle_nonsecure_tick(void)
{
	SPIN(500);
}

SECURE run_secure_loop(void)
{
	SPIN(500);
}

SECURE handle_exception(void)
{
	run_secure_loop();
	__asm__ volatile("");
}

SECURE call_supervisor(void)
{
	sink++;
	__asm__ volatile("svc 0" ::: "memory");
}

SECURE run_workload(void)
{
	for (int count = 0; count < 400; count++) {
		call_supervisor();
		run_secure_loop();
	}
}

SECURE call_nonsecure(void (*function)(void))
{
	__asm__ volatile("blxns %0" ::"r"((uintptr_t)function & ~1u)
			 : "r0", "r1", "r2", "r3", "r12", "lr", "cc", "memory");
}

SECURE run_thread(void)
{
	run_workload();
	dump_profile();
	power_off();
}

/* Makes the upper half of the first SRAM Non-secure, and the devices of a Non-secure profiler. */
SECURE configure_security(void)
{
	uint32_t bytes_per_word = 32u << (REGISTER(0x58007014) + 5);
	const uint32_t regions[][2] = {{NONSECURE_START, NONSECURE_END}, {0x40000000, 0x50000000}};

	REGISTER(0x58007000) &= ~0x100u; /* the memory protection controller */
	for (uint32_t index = NONSECURE_START / bytes_per_word;
	     index < NONSECURE_END / bytes_per_word; index++) {
		REGISTER(0x58007018) = index;
		REGISTER(0x5800701c) = UINT32_MAX;
	}
	for (uint32_t index = 0; index < 2; index++) { /* the SAU */
		REGISTER(0xe000edd8) = index;
		REGISTER(0xe000eddc) = index ? regions[1][0] : regions[0][0];
		REGISTER(0xe000ede0) = ((index ? regions[1][1] : regions[0][1]) - 32) | 1;
	}
	REGISTER(0xe000edd0) = 1;
	if (!IS_PROFILER_SECURE) {
		REGISTER(0x50080070) = 3;				  /* the timers */
		REGISTER(0x50080084) = 1 << 5;				  /* the UART */
		REGISTER(0xe000e380) = 1 << KPROF_CMSDK_SAMPLE_INTERRUPT; /* NVIC_ITNS */
	}
	REGISTER(0xe002ed08) = NONSECURE_START; /* VTOR_NS */
	__asm__ volatile("msr msp_ns, %0; dsb; isb" ::"r"(NONSECURE_END));
}

SECURE reset(void)
{
	configure_security();
	if (!IS_PROFILER_SECURE) {
		call_nonsecure(start_profiler);
		call_nonsecure(run_nonsecure_loop);
		for (int count = 0; count < 800; count++)
			run_secure_loop();
		call_nonsecure(dump_profile);
		power_off();
	}
	REGISTER(0xe000ed88) = 0xf << 20; /* the FPU */
	REGISTER(0xe000ed8c) = 3 << 10;	  /* NSACR, for stacking before a Non-secure handler */
	REGISTER(0xe000ef34) |= HAS_SECURE_FP << 26; /* FPCCR.TS */
	REGISTER(0xe000ed1c) = 0xc0000000;	     /* the priority of SVCall */
	REGISTER(0xe000ed20) = 0xc0000000;	     /* and of SysTick */
	start_profiler();

	/* A Secure handler preempts Non-secure code. */
	REGISTER(SYSTICK_RELOAD) = 15013;
	REGISTER(SYSTICK_CONTROL) = 7;
	call_nonsecure(run_nonsecure_loop);
	REGISTER(SYSTICK_CONTROL) = 0;

	/* This handler has the profiler's priority, so the profiler's is tail-chained to it. */
	call_nonsecure(start_nonsecure_tick);
	run_workload();
	__asm__ volatile("msr psp, %0; msr control, %1; isb; mov lr, %2; b run_thread" ::"r"(
				 THREAD_STACK_TOP),
			 "r"(2), "r"(0)
			 : "lr");
}

__attribute__((section(".secure_vectors"), used)) static const void *const secure_vectors[20] = {
	(void *)SECURE_STACK_TOP, reset,
	[3] = power_off,	  [11] = handle_exception,
	[15] = handle_exception,  [16 + KPROF_CMSDK_SAMPLE_INTERRUPT] = kprof_cortex_m_entry};

__attribute__((section(".nonsecure_vectors"),
	       used)) static const void *const nonsecure_vectors[20] = {
	(void *)NONSECURE_END, [15] = handle_nonsecure_tick,
	[16 + KPROF_CMSDK_SAMPLE_INTERRUPT] = kprof_cortex_m_entry};
