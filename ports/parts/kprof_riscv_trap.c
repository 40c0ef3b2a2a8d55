/* The trap handler for a kernel that runs in machine mode: see kprof_riscv_timer.h. */
#include "kprof_riscv_timer.h"

void kprof_riscv_take_traps(uint64_t tick_period)
{
	__asm__ volatile("csrw mtvec, %0" ::"r"(kprof_riscv_entry));
	kprof_riscv_timer_start(tick_period);
}

void kprof_riscv_trap(struct kprof_riscv_frame *frame)
{
	if (KPROF_RISCV_CSR(mcause) != KPROF_RISCV_TIMER_CAUSE) {
		kprof_riscv_host_trap(frame);
		return;
	}
	if (kprof_riscv_sample_is_due())
		kprof_riscv_sample_frame(frame);
	/* Last, since the tick may switch to another thread. */
	if (kprof_riscv_timer_rearm())
		kprof_riscv_host_tick();
}
