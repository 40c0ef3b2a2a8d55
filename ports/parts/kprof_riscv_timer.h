/*
 * A sampling timer for RISC-V, 32 or 64, in machine mode. A hart has only one mtimecmp, so this
 * port helper owns it and also generates the kernel's tick. It needs CONFIG_KPROF_TIMER, and
 * defines kprof_port_timer(). A CPU's number is its mhartid.
 *
 *   The kernel                         Compiles kprof_riscv_   Calls on each hart
 *   has its own machine trap entry     timer.c                 kprof_riscv_timer_start()
 *   runs in machine mode, and has none and trap.c, entry.S     kprof_riscv_take_traps()
 *   runs in supervisor mode, with no   and nmi.c, entry.S      kprof_riscv_nmi_take_traps(),
 *   firmware in machine mode                                   and then kprof_riscv_nmi_ready()
 *
 * In the last case the timer is the kernel's NMI: it samples code with interrupts disabled. The
 * entry code saves no floating-point or vector register, so what it calls must use none.
 */
#ifndef KPROF_RISCV_TIMER_H
#define KPROF_RISCV_TIMER_H

/* The defaults are those of QEMU's virt board and of SiFive's CLINT. */
#ifndef KPROF_RISCV_MTIME
#define KPROF_RISCV_MTIME 0x200bff8
#endif
#ifndef KPROF_RISCV_MTIMECMP
#define KPROF_RISCV_MTIMECMP 0x2004000 /* hart 0's */
#endif
#ifndef KPROF_RISCV_NMI_STACK
#define KPROF_RISCV_NMI_STACK 4096 /* bytes for each hart */
#endif

#define KPROF_RISCV_FRAME_WORDS 24

#ifndef __ASSEMBLER__
#include "kprof_parts.h"

#ifdef __cplusplus
extern "C" {
#endif

#define KPROF_RISCV_CSR(name)                                                                      \
	__extension__({                                                                            \
		uintptr_t kprof_value;                                                             \
		__asm__ volatile("csrr %0, " #name : "=r"(kprof_value));                           \
		kprof_value;                                                                       \
	})

#define KPROF_RISCV_TIMER_CAUSE (~(UINTPTR_MAX >> 1) | 7)

/* The interrupted registers. All but sp are restored when the trap returns. */
struct kprof_riscv_frame {
	uintptr_t ra, t[7], a[8], fp, gp, tp, sp, pc, status, padding[2];
};

/* Any context. Reads mtime, for kprof_port_clock(). */
static inline uint64_t kprof_riscv_clock(void)
{
#if __riscv_xlen == 64
	return *(const volatile uint64_t *)KPROF_RISCV_MTIME;
#else
	const volatile uint32_t *half = (const volatile uint32_t *)KPROF_RISCV_MTIME;

	for (;;) {
		uint32_t high = half[1], low = half[0];

		if (high == half[1])
			return (uint64_t)high << 32 | low;
	}
#endif
}

/* ---- kprof_riscv_timer.c ---- */

/*
 * In machine mode. Enables this hart's timer interrupt. `tick_period` is the interval of the
 * kernel's tick, in counts of mtime, or 0 for no tick.
 */
void kprof_riscv_timer_start(uint64_t tick_period);

/*
 * On each machine timer interrupt, record a sample if one is due, and then always rearm. Rearming
 * sets mtimecmp, and returns true if the kernel's tick is due.
 */
bool kprof_riscv_sample_is_due(void);
void kprof_riscv_sample(struct kprof_context *context);
bool kprof_riscv_timer_rearm(void);

/* Any context. Makes the timer of `hart` fire immediately, with a sample due. */
void kprof_riscv_wake(unsigned hart);

/* ---- kprof_riscv_trap.c ---- */

/* Sets mtvec and starts the timer. Traps are handled on the interrupted stack. */
void kprof_riscv_take_traps(uint64_t tick_period);

/* ---- kprof_riscv_nmi.c ---- */

/* In machine mode, at boot. Sets mtvec and mscratch, and starts the timer. */
void kprof_riscv_nmi_take_traps(uint64_t tick_period);

/*
 * In supervisor mode, on `hart`, which records no sample before this call. Its samples run with the
 * caller's satp, gp and tp. That page table must identity-map the kernel's data, mtime and
 * mtimecmp. Stacks may be at any address.
 */
void kprof_riscv_nmi_ready(unsigned hart);

/*
 * Any context. Permanently halts every hart but the caller's `hart`. Call it before a panic dump.
 */
void kprof_riscv_nmi_halt_others(unsigned hart);

/* ---- Provided by the kernel for trap.c and nmi.c. Each is called in machine mode. ---- */

/* Sets the stack bounds, pid, tid and task. The registers and KPROF_USER are already set. */
void kprof_riscv_host_describe(struct kprof_context *context);

/* The kernel's tick. For a supervisor kernel it raises an interrupt, and runs untranslated. */
void kprof_riscv_host_tick(void);

/* Handles any other machine-mode trap. */
void kprof_riscv_host_trap(struct kprof_riscv_frame *frame);

/* ---- Internal to this port helper ---- */

void kprof_riscv_entry(void);
void kprof_riscv_nmi_entry(void);
void kprof_riscv_trap(struct kprof_riscv_frame *frame);
void kprof_riscv_nmi(struct kprof_riscv_frame *frame);

#define KPROF_RISCV_MPP 0x1800u /* in mstatus: the mode that was interrupted, 0 for user mode */

static inline void kprof_riscv_sample_frame(const struct kprof_riscv_frame *frame)
{
	struct kprof_context context;

	__builtin_memset(&context, 0, sizeof context);
	context.pc = frame->pc;
	context.fp = frame->fp;
	context.sp = frame->sp;
	context.lr = frame->ra;
	context.flags = frame->status & KPROF_RISCV_MPP ? 0 : KPROF_USER;
	kprof_riscv_host_describe(&context);
	kprof_riscv_sample(&context);
}

#ifdef __cplusplus
}
#endif
#endif

#endif
