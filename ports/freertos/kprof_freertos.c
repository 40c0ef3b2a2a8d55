/* kprof in FreeRTOS, on one Cortex-M CPU. README.md lists what the board must provide. */
#include "FreeRTOS.h"
#include "kprof_cortex_m.h"
#include "task.h"

#ifndef KPROF_FREERTOS_CLOCK_HZ
#define KPROF_FREERTOS_CLOCK_HZ configCPU_CLOCK_HZ
#endif

/* Without this range the dump is several times larger. Use addresses or linker symbols. */
#ifndef KPROF_FREERTOS_CODE_START
extern const char _etext[];
#define KPROF_FREERTOS_CODE_START (*(const volatile uint32_t *)0xe000ed08) /* the vectors */
#define KPROF_FREERTOS_CODE_END _etext
#endif

/* The context switch pushes r4 to r11 below the exception frame, and with an FPU also lr. */
#define SAVED_R7 3
#ifdef __ARM_FP
#define SAVED_WORDS 9
#define SAVED_EXC_RETURN(saved) (saved)[8]
#else
#define SAVED_WORDS 8
#define SAVED_EXC_RETURN(saved) 0xfffffffd
#endif

#if defined(CONFIG_KPROF_TASKS) && (__ARM_ARCH != 7)
#error "CONFIG_KPROF_TASKS requires FreeRTOS's register layout for a Cortex-M3, M4 or M7"
#endif

struct kprof_software_event kprof_freertos_malloc = {.name = "malloc", .unit = KPROF_BYTES};

/* The task that is being switched out. */
static struct {
	struct kprof_context registers;
	const void *task_if_ready;
} outgoing;

void kprof_port_describe(struct kprof_host *host)
{
	host->name = "FreeRTOS";
	host->cpus = 1;
	host->clock_hz = KPROF_FREERTOS_CLOCK_HZ;
	host->clock_bits = KPROF_CORTEX_M_CLOCK_BITS;
	host->tick_us = 200;
	host->kernel_start = (uintptr_t)KPROF_FREERTOS_CODE_START;
	host->kernel_size = (uintptr_t)KPROF_FREERTOS_CODE_END - host->kernel_start;
}

unsigned kprof_port_cpu(void)
{
	return 0;
}

/* Uses BASEPRI, which masks the scheduler but not the sampling timer. */
uintptr_t kprof_threads_lock(void)
{
	return portSET_INTERRUPT_MASK_FROM_ISR();
}

void kprof_threads_unlock(uintptr_t state)
{
	portCLEAR_INTERRUPT_MASK_FROM_ISR(state);
}

uintptr_t kprof_port_pin(void) __attribute__((alias("kprof_threads_lock")));
void kprof_port_unpin(uintptr_t state) __attribute__((alias("kprof_threads_unlock")));

bool kprof_cortex_m_host_thread(struct kprof_context *context, uintptr_t sp)
{
	context->sp = sp;
	kprof_thread_describe(context);
	return context->stack_high != 0;
}

#ifdef CONFIG_KPROF_TASKS
void kprof_freertos_init_task(const void *task, const volatile uint32_t *saved)
{
	struct kprof_context start = {0};

	kprof_cortex_m_unstack(&start, (uintptr_t)(saved + SAVED_WORDS), SAVED_EXC_RETURN(saved));
	kprof_thread_starts_at(task, &start);
}
#endif

void kprof_freertos_switch_out(const void *task, const volatile uint32_t *saved, bool is_ready)
{
	kprof_cortex_m_unstack(&outgoing.registers, kprof_cortex_m_process_sp(),
			       SAVED_EXC_RETURN(saved));
	outgoing.registers.fp = saved[SAVED_R7];
	outgoing.task_if_ready = is_ready ? task : NULL;
}

void kprof_freertos_switch_in(const void *task)
{
	/* First, so that none of a preempted task's off-CPU time counts as blocked. */
	if (outgoing.task_if_ready && outgoing.task_if_ready != task)
		kprof_thread_ready(outgoing.task_if_ready, NULL);
	kprof_thread_switch(&outgoing.registers, task);
}

int kprof_freertos_init(struct kprof_error *error)
{
	int status = kprof_init(error);

#ifdef CONFIG_KPROF_EVENTS
	static bool is_declared;

	if (status == KPROF_OK && !is_declared)
		status = kprof_declare_events(&kprof_freertos_malloc, 1, error);
	is_declared = status == KPROF_OK;
#endif
	return status;
}

int kprof_freertos_record(uint32_t milliseconds, struct kprof_error *error)
{
	TickType_t remaining_ticks =
		(TickType_t)((uint64_t)milliseconds * configTICK_RATE_HZ / 1000);
	TimeOut_t timeout_state;
	char bytes[64];
	long count = kprof_freertos_init(error);

	if (count < 0 || (count = kprof_start(error)) < 0)
		return (int)count;
	vTaskSetTimeOutState(&timeout_state);
	for (bool running = true; (count = kprof_read(bytes, sizeof bytes, error)) != 0;) {
		if (count > 0)
			kprof_port_write(bytes, (size_t)count);
		else if (count == KPROF_AGAIN)
			vTaskDelay(1); /* a page fills in about 15 ms */
		else
			break;
		if (running && xTaskCheckForTimeOut(&timeout_state, &remaining_ticks)) {
			kprof_stop();
			running = false;
		}
	}
	kprof_stop();
	return (int)count;
}
