/* The kernel in supervisor mode. The firmware starts its harts and sets its timer. */
#include "kernel.h"

#define SSTATUS_INTERRUPTS 0x2
#define TIMER_INTERRUPT 5
#define TICK_PERIOD (CLOCK_HZ / TICK_HZ)
#define SBI_TIMER 0x54494d45
#define SBI_HARTS 0x48534d

void kernel_entry(void) __asm__("_start");
void supervisor_entry(void);

static struct timer {
	uint64_t tick_deadline;
	_Atomic unsigned is_sampling;
} timers[HARTS];

/* Both SBI calls that the kernel makes are function 0 of their extension. */
static void call_firmware(uintptr_t extension, uintptr_t first, uintptr_t second)
{
	register uintptr_t a0 __asm__("a0") = first, a1 __asm__("a1") = second;
	register uintptr_t a6 __asm__("a6") = 0, a7 __asm__("a7") = extension;

	__asm__ volatile("ecall" : "+r"(a0), "+r"(a1) : "r"(a6), "r"(a7) : "memory");
}

uint64_t kprof_port_clock(void)
{
#if __riscv_xlen == 64
	return KPROF_RISCV_CSR(time);
#else
	for (;;) {
		uint32_t high = KPROF_RISCV_CSR(timeh), low = KPROF_RISCV_CSR(time);

		if (high == KPROF_RISCV_CSR(timeh))
			return (uint64_t)high << 32 | low;
	}
#endif
}

static void set_timer(uint64_t deadline)
{
	call_firmware(SBI_TIMER, (uintptr_t)deadline, (uintptr_t)(deadline >> 32));
}

/* Takes effect at the hart's next tick. */
void kprof_port_timer(unsigned cpu, enum kprof_timer_source source)
{
	timers[cpu].is_sampling = source != KPROF_TIMER_OFF;
}

/* One timer drives both the tick and sampling. kprof records no sample before its deadline. */
static void handle_timer_interrupt(struct kprof_context *context)
{
	struct timer *timer = &timers[kprof_port_cpu()];
	uint64_t sample_deadline = 0, now = kprof_port_clock();

	if (timer->is_sampling) {
		kprof_riscv_host_describe(context);
		sample_deadline = kprof_timer_interrupt(context);
	}
	if (now >= timer->tick_deadline) {
		timer->tick_deadline = now - (uintptr_t)now % TICK_PERIOD + TICK_PERIOD;
		hart_handle_tick();
	}
	set_timer(sample_deadline && sample_deadline < timer->tick_deadline ? sample_deadline
									    : timer->tick_deadline);
}

void hart_enable_traps(void)
{
	/* The firmware may boot any hart. Starting one that runs already does nothing. */
	for (unsigned hart = 0; hart < HARTS; hart++)
		call_firmware(SBI_HARTS, hart, (uintptr_t)kernel_entry);
	set_timer(0);
	__asm__ volatile("csrw stvec, %0; csrs sie, %1; csrs sstatus, %2" ::"r"(supervisor_entry),
			 "r"(1 << TIMER_INTERRUPT), "r"(SSTATUS_INTERRUPTS));
}

void handle_supervisor_trap(uintptr_t fp, uintptr_t sp, uintptr_t lr)
{
	struct kprof_context context = {.pc = KPROF_RISCV_CSR(sepc), .fp = fp, .sp = sp, .lr = lr};
	uintptr_t cause = KPROF_RISCV_CSR(scause);

	if (cause == INTERRUPT_CAUSE(TIMER_INTERRUPT))
		handle_timer_interrupt(&context);
	else
		hart_handle_trap(cause, &context);
}
