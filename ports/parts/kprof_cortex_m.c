/* Builds the context that a Cortex-M timer interrupted, and samples it: see kprof_cortex_m.h. */
#include "kprof_cortex_m.h"

/* An Armv6-M without a VTOR reads it as 0, which is the address of its vector table. */
#define VTOR (*(const uint32_t *const volatile *)0xe000ed08)
#ifndef KPROF_CORTEX_M_MAIN_STACK_TOP
#define KPROF_CORTEX_M_MAIN_STACK_TOP VTOR[0]
#endif

/* EXC_RETURN bits, and its value for a thread on the process stack with variable bits masked. */
#define FROM_PROCESS_STACK 0x04
#define TO_THREAD_MODE 0x08
#define WITHOUT_FP_STATE 0x10
#define TO_THREAD 0xffffff8cu
#define TO_THREAD_MASK 0xffffff8eu

/*
 * Armv8-M's bits. Earlier CPUs have them all set, and one without the Security Extension has both
 * security bits clear.
 */
#define IS_ARMV8_M (__ARM_ARCH >= 8)
#define SECURE_HANDLER 0x01
#define WITHOUT_CALLEE_STATE 0x20
#define ON_SECURE_STACK 0x40

#define FPCCR (*(const volatile uint32_t *)0xe000ef34)
#define FPCCR_TS (1u << 26)
#define SECURE_FP_STATE_SIZE 64 /* s16 to s31 */
#define CONTROL_SPSEL 0x2

#define FRAME_IS_PADDED 0x200 /* in the stacked xPSR */
#define FP_STATE_SIZE 72

#ifdef __ARM_FP
#define HAS_FPU true
#else
#define HAS_FPU false
#endif

struct exception_frame {
	uint32_t r0, r1, r2, r3, r12, lr, pc, xpsr;
};

/* Below the frame of Secure code, if a Non-secure handler has run since that was stacked. */
struct callee_state {
	uint32_t signature, reserved, r4, r5, r6, r7, r8, r9, r10, r11;
};

static bool is_on_secure_stack(uint32_t exc_return)
{
	return IS_ARMV8_M && (exc_return & ON_SECURE_STACK);
}

static bool is_from_other_state(uint32_t exc_return)
{
	return IS_ARMV8_M && !(exc_return & ON_SECURE_STACK) != !(exc_return & SECURE_HANDLER);
}

static size_t get_callee_state_size(uint32_t exc_return)
{
	return is_on_secure_stack(exc_return) && !(exc_return & WITHOUT_CALLEE_STATE)
		       ? sizeof(struct callee_state)
		       : 0;
}

static size_t get_fp_state_size(uint32_t exc_return)
{
	if (exc_return & WITHOUT_FP_STATE)
		return 0;
	return FP_STATE_SIZE +
	       (is_on_secure_stack(exc_return) && (FPCCR & FPCCR_TS) ? SECURE_FP_STATE_SIZE : 0);
}

void kprof_cortex_m_unstack(struct kprof_context *context, uintptr_t frame, uint32_t exc_return)
{
	if (get_callee_state_size(exc_return)) {
		context->fp = ((const struct callee_state *)frame)->r7; /* the CPU has cleared r7 */
		frame += sizeof(struct callee_state);
	}

	const struct exception_frame *stacked = (const struct exception_frame *)frame;

	context->pc = stacked->pc;
	context->lr = stacked->lr;
	context->sp = frame + sizeof *stacked + get_fp_state_size(exc_return) +
		      (stacked->xpsr & FRAME_IS_PADDED ? 4 : 0);
}

void kprof_cortex_m_main_stack(struct kprof_context *context, uintptr_t sp)
{
	context->stack_high = (uintptr_t)(KPROF_CORTEX_M_MAIN_STACK_TOP);
	context->stack_low = sp;
}

/*
 * Only the outermost handler's EXC_RETURN gives the size of the thread's frame. That handler has
 * pushed it, or the CPU has on entry to a nested one, above any other such value. Returns 0 if
 * there is none.
 */
static uint32_t find_outermost_exc_return(void)
{
	const volatile uint32_t *slot = (const uint32_t *)(KPROF_CORTEX_M_MAIN_STACK_TOP);
	const uint32_t *sp;

	__asm__ volatile("mrs %0, msp" : "=r"(sp));
	while (slot-- > sp)
		if ((*slot & TO_THREAD_MASK) == TO_THREAD)
			return *slot;
	return 0;
}

bool kprof_cortex_m_interrupted_thread(struct kprof_context *context)
{
	uintptr_t frame = kprof_cortex_m_process_sp();
	uint32_t exc_return =
		HAS_FPU || IS_ARMV8_M ? find_outermost_exc_return() : TO_THREAD | WITHOUT_FP_STATE;

	/* The frame is read only if it lies within a known thread stack. */
	if (!exc_return || is_from_other_state(exc_return) ||
	    !kprof_cortex_m_host_thread(context, frame) ||
	    context->stack_high - frame <
		    get_callee_state_size(exc_return) + sizeof(struct exception_frame))
		return false;
	kprof_cortex_m_unstack(context, frame, exc_return);
	return true;
}

/* Code in thread mode on the main stack has no outer context. */
static bool sampling_boot_code;

bool kprof_port_outer_context(struct kprof_context *context)
{
	uint32_t exception;

	__asm__ volatile("mrs %0, ipsr" : "=r"(exception));
	if (context->stack_high != (uintptr_t)(KPROF_CORTEX_M_MAIN_STACK_TOP) || !exception ||
	    sampling_boot_code || !kprof_cortex_m_interrupted_thread(context))
		return false;
	if (context->fp < context->sp || context->fp > context->stack_high)
		context->fp = 0; /* the handler has overwritten the register */
	context->flags = 0;
	return true;
}

void kprof_port_timer(unsigned cpu, enum kprof_timer_source source)
{
	(void)cpu;
	kprof_cortex_m_host_timer(source != KPROF_TIMER_OFF);
}

/* Returns at least 1. kprof extends a narrow clock, so only the counter's own bits are compared. */
static uint32_t get_ticks_until(uint64_t deadline)
{
	uint32_t mask = (uint32_t)((1ull << KPROF_CORTEX_M_CLOCK_BITS) - 1);
	uint32_t ticks = (uint32_t)(deadline - kprof_port_clock()) & mask;

	return ticks && ticks <= mask - mask / 4 ? ticks : 1; /* the top quarter is in the past */
}

#if IS_ARMV8_M
/* Secure code is hidden from a Non-secure timer, so its samples have this function's address. */
static void kprof_secure_state(void)
{
	__asm__ volatile("nop"); /* prevents folding with another empty function */
}

/* Returns the pc of the interrupted code, which is in the other security state. */
static uintptr_t get_other_state_pc(uint32_t exc_return)
{
	uint32_t control;
	const struct exception_frame *on_main_stack, *on_process_stack;

	if (exc_return & ON_SECURE_STACK)
		return (uintptr_t)kprof_secure_state & ~(uintptr_t)1;
	__asm__ volatile("mrs %0, control_ns; mrs %1, msp_ns; mrs %2, psp_ns"
			 : "=r"(control), "=r"(on_main_stack), "=r"(on_process_stack));
	return (exc_return & TO_THREAD_MODE) && (control & CONTROL_SPSEL) ? on_process_stack->pc
									  : on_main_stack->pc;
}
#else
#define get_other_state_pc(exc_return) 0
#endif

/* kprof_cortex_m_entry jumps here, with the registers that C cannot read. */
void kprof_cortex_m_sample(uint32_t exc_return, uintptr_t main_sp, uintptr_t r7);

void kprof_cortex_m_sample(uint32_t exc_return, uintptr_t main_sp, uintptr_t r7)
{
	bool on_process_stack = exc_return & FROM_PROCESS_STACK;
	bool in_handler = !(exc_return & TO_THREAD_MODE);
	struct kprof_context context = {.fp = r7};

	/* A handler's time is attributed to the interrupted thread. */
	if (on_process_stack || in_handler)
		kprof_cortex_m_host_thread(&context, kprof_cortex_m_process_sp());
	if (is_from_other_state(exc_return)) {
		/* The bounds of that stack are unknown, so the sample is a pc and a marker. */
		context.pc = get_other_state_pc(exc_return);
		context.fp = context.sp = context.stack_low = context.stack_high = 0;
	} else {
		kprof_cortex_m_unstack(&context,
				       on_process_stack ? kprof_cortex_m_process_sp() : main_sp,
				       exc_return);
		if (!on_process_stack)
			kprof_cortex_m_main_stack(&context, context.sp);
	}
	sampling_boot_code = !on_process_stack && !in_handler;

	uint64_t deadline = kprof_timer_interrupt(&context);

	sampling_boot_code = false;
	kprof_cortex_m_host_timer(deadline ? get_ticks_until(deadline) : 0);
}
