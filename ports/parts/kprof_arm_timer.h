/*
 * A sampling timer for AArch64: the one of each CPU's two generic timers that the kernel does not
 * use. That is the physical one, unless KPROF_ARM_VIRTUAL_TIMER is defined. It needs
 * CONFIG_KPROF_TIMER.
 *
 * The kernel enables KPROF_ARM_TIMER_IRQ on each CPU. Its kprof_port_timer() makes the target
 * CPU call kprof_arm_timer_turn(), since no CPU can access another's timer. Then:
 *
 *   The kernel                           Compiles kprof_arm_     On the interrupt
 *   passes handlers the trap frame        nothing                 calls kprof_arm_timer_serve()
 *   does not, or needs minimal cost      trap.c, entry.S         branches to kprof_arm_entry
 */
#ifndef KPROF_ARM_TIMER_H
#define KPROF_ARM_TIMER_H

/* The interrupt numbers are those that Arm recommends, and that QEMU's virt board has. */
#ifdef KPROF_ARM_VIRTUAL_TIMER
#define KPROF_ARM_TIMER_IRQ 27
#define KPROF_ARM_COUNT cntvct_el0
#define KPROF_ARM_CONTROL cntv_ctl_el0
#define KPROF_ARM_DEADLINE cntv_cval_el0
#else
#define KPROF_ARM_TIMER_IRQ 30
#define KPROF_ARM_COUNT cntpct_el0
#define KPROF_ARM_CONTROL cntp_ctl_el0
#define KPROF_ARM_DEADLINE cntp_cval_el0
#endif

#define KPROF_ARM_ENABLED 1 /* in the control register */
#define KPROF_ARM_DUE 5	    /* the control register while the interrupt is asserted */

#ifndef __ASSEMBLER__
#include "kprof_parts.h"

#ifdef __cplusplus
extern "C" {
#endif

#define KPROF_ARM_INLINE static inline __attribute__((always_inline))
#define KPROF_ARM_QUOTE(name) #name
#define KPROF_ARM_READ(name, to) __asm__ volatile("mrs %0, " KPROF_ARM_QUOTE(name) : "=r"(to))
#define KPROF_ARM_WRITE(name, value)                                                               \
	__asm__ volatile("msr " KPROF_ARM_QUOTE(name) ", %x0" : : "rZ"((uint64_t)(value)))

/* Any context. For kprof_port_clock(). */
KPROF_ARM_INLINE uint64_t kprof_arm_clock(void)
{
	uint64_t ticks;

	KPROF_ARM_READ(KPROF_ARM_COUNT, ticks);
	return ticks;
}

/* Any context. For `clock_hz`. */
KPROF_ARM_INLINE uint64_t kprof_arm_clock_hz(void)
{
	uint64_t hz;

	KPROF_ARM_READ(cntfrq_el0, hz);
	return hz;
}

/*
 * Atomic context. With `on`, makes this CPU's timer fire immediately; otherwise stops it. An NMI
 * may arrive between the writes.
 */
KPROF_ARM_INLINE void kprof_arm_timer_turn(bool on)
{
	KPROF_ARM_WRITE(KPROF_ARM_CONTROL, 0);
	if (on) {
		KPROF_ARM_WRITE(KPROF_ARM_DEADLINE, 0);
		KPROF_ARM_WRITE(KPROF_ARM_CONTROL, KPROF_ARM_ENABLED);
	}
}

/*
 * Atomic context. Records a sample if one is due, and rearms the timer, which deasserts its
 * interrupt.
 */
KPROF_ARM_INLINE void kprof_arm_timer_serve(struct kprof_context *context)
{
	uint64_t next = kprof_timer_interrupt(context);

	if (__builtin_expect(!next, 0))
		KPROF_ARM_WRITE(KPROF_ARM_CONTROL, 0);
	else
		KPROF_ARM_WRITE(KPROF_ARM_DEADLINE, next);
}

/* ---- kprof_arm_trap.c and kprof_arm_entry.S ---- */

/*
 * The first instruction of the EL1 IRQ vector branches here. If the timer has expired, it is
 * handled on the interrupted stack, without accessing the interrupt controller. Otherwise this
 * branches to kprof_arm_host_interrupt with all registers preserved. The timer can expire just
 * after the test, so the kernel must also acknowledge its interrupt, and otherwise ignore it. No
 * vector register is saved, so the functions that the entry code calls must use none.
 */
void kprof_arm_entry(void);

/* Provided by the kernel: its IRQ entry code, and the stack bounds, pid, tid and task. */
void kprof_arm_host_interrupt(void);
void kprof_arm_host_describe(struct kprof_context *context);

/* Internal to this port helper. */
void kprof_arm_trap(uintptr_t pc, uintptr_t fp, uintptr_t sp, uintptr_t lr);

#ifdef __cplusplus
}
#endif
#endif

#endif
