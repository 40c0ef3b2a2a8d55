/* The kernel in machine mode. Its timer and its trap entry come from ports/parts. */
#include "kernel.h"

#define MSTATUS_INTERRUPTS 0x8

void hart_enable_traps(void)
{
	kprof_riscv_take_traps(CLOCK_HZ / TICK_HZ);
	__asm__ volatile("csrs mstatus, %0" ::"r"(MSTATUS_INTERRUPTS));
}

uint64_t kprof_port_clock(void)
{
	return kprof_riscv_clock();
}

void kprof_riscv_host_tick(void)
{
	hart_handle_tick();
}

void kprof_riscv_host_trap(struct kprof_riscv_frame *frame)
{
	struct kprof_context context = {
		.pc = frame->pc, .fp = frame->fp, .sp = frame->sp, .lr = frame->ra};

	hart_handle_trap(KPROF_RISCV_CSR(mcause), &context);
}
