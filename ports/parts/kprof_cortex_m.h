/*
 * A sampling timer for one Cortex-M CPU, from the M0 up. It finds the interrupted context on either
 * stack, with or without floating-point state, and unwinds from a handler into the interrupted
 * thread. It needs CONFIG_KPROF_TIMER and CONFIG_KPROF_TRAPS, and defines kprof_port_timer() and
 * kprof_port_outer_context().
 *
 * On Armv8-M it runs in either security state. A sample of the other state has no callers: a Secure
 * timer records the Non-secure pc, and a Non-secure timer the function kprof_secure_state.
 *
 * Compile kprof_cortex_m.c and kprof_cortex_m_entry.S. Put kprof_cortex_m_entry in the vector of a
 * spare timer, and leave that at priority 0, so that it samples handlers and critical sections that
 * raise BASEPRI. kprof_cmsdk_timer.c drives Arm's own timers.
 */
#ifndef KPROF_CORTEX_M_H
#define KPROF_CORTEX_M_H

#include "kprof_parts.h"

/* The width of kprof_port_clock(), from 16 to 32 bits. Also pass it as `clock_bits`. */
#ifndef KPROF_CORTEX_M_CLOCK_BITS
#define KPROF_CORTEX_M_CLOCK_BITS 32
#endif

#ifdef __cplusplus
extern "C" {
#endif

void kprof_cortex_m_entry(void);

/*
 * Atomic context, in a handler. Sets pc, sp and lr from the exception frame at `frame`.
 * `exc_return` is the value of lr on entry to that exception. If an Armv8-M frame has r7, also sets
 * fp. The frame must be on a stack of the caller's security state.
 */
void kprof_cortex_m_unstack(struct kprof_context *context, uintptr_t frame, uint32_t exc_return);

/*
 * Atomic context, in a handler. Sets pc, sp and lr to those of the thread on the process stack,
 * which the outermost handler interrupted. Returns false if there is no such thread, if it is in
 * the other security state, or if the CPU has an FPU or is Armv8-M and that handler has not saved
 * its lr on the main stack.
 */
bool kprof_cortex_m_interrupted_thread(struct kprof_context *context);

/*
 * Any context. Sets the bounds of the main stack, from `sp` up. Its top is the first word of the
 * vector table, or KPROF_CORTEX_M_MAIN_STACK_TOP for a kernel that moves the stack.
 */
void kprof_cortex_m_main_stack(struct kprof_context *context, uintptr_t sp);

static inline uintptr_t kprof_cortex_m_process_sp(void)
{
	uintptr_t sp;

	__asm__ volatile("mrs %0, psp" : "=r"(sp));
	return sp;
}

/* ---- Provided by the board ---- */

/*
 * Any context. Acknowledges the timer's interrupt, and rearms it for `ticks` of kprof_port_clock();
 * 0 stops it. A timer with a shorter range may fire early.
 */
void kprof_cortex_m_host_timer(uint32_t ticks);

/* ---- Provided by the kernel ---- */

/*
 * Atomic context. Sets the bounds, pid, tid and task of the thread whose stack contains `sp`, or
 * returns false. Use `sp`: in a context switch, no variable changes atomically with the stack.
 */
bool kprof_cortex_m_host_thread(struct kprof_context *context, uintptr_t sp);

#ifdef __cplusplus
}
#endif

#endif
