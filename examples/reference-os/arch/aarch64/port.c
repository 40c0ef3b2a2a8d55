/*
 * The sampling timer on AArch64: each CPU's otherwise unused virtual timer. A higher priority makes
 * it an NMI. The exception vectors call this file directly, so kprof_nmi() is not used.
 */
#include <kprof/port.h>

#include "os.h"

#define KPROF_ARM_VIRTUAL_TIMER
#include "kprof_arm_timer.h"

#ifdef CONFIG_KPROF_PMU
#include <kprof/pmu.h>
#endif

_Static_assert(IRQ_SAMPLE_TIMER == KPROF_ARM_TIMER_IRQ,
	       "IRQ_SAMPLE_TIMER differs from KPROF_ARM_TIMER_IRQ");

static enum kprof_timer_source sources[MAX_CPUS];

/* The timer is in a valid state after each write, so its NMI may arrive in between. */
static void apply_timer_source(void)
{
	enum kprof_timer_source source = LOAD_ACQUIRE(sources[machine_get_cpu_id()]);

	kprof_arm_timer_turn(false);
	if (source == KPROF_TIMER_OFF)
		return;
	gic_set_nmi(IRQ_SAMPLE_TIMER, source == KPROF_TIMER_NMI);
	gic_enable(IRQ_SAMPLE_TIMER);
	kprof_arm_timer_turn(true);
}

void kprof_port_timer(unsigned cpu, enum kprof_timer_source source)
{
	STORE_RELEASE(sources[cpu], source);
	smp_post_call(cpu, apply_timer_source);
}

void port_init_secondary_cpu(void)
{
}

bool kprof_port_timer_nmi(struct kprof_context *context)
{
	(void)context;
	return false;
}

/* Just after a system call returns, the pc still equals `last_trap_pc`. */
ALWAYS_INLINE void fill_sample_context(struct kprof_context *context,
				       const struct trap_frame *frame, bool user,
				       uintptr_t last_trap_pc)
{
	port_fill_context(context, frame, get_current_thread(), user);
	if (user && UNLIKELY(context->pc == last_trap_pc))
		port_attribute_syscall_return(context, frame);
}

ALWAYS_INLINE void record_sample(struct trap_frame *frame, bool user, uintptr_t last_trap_pc)
{
	struct kprof_context context;

	fill_sample_context(&context, frame, user, last_trap_pc);
	kprof_arm_timer_serve(&context);
	SYSREG_WRITE(icc_eoir1_el1, IRQ_SAMPLE_TIMER);
}

void port_sample_user(struct trap_frame *frame, unsigned irq, uintptr_t last_trap_pc)
{
	(void)irq;
	record_sample(frame, true, last_trap_pc);
}

void port_sample_kernel(struct trap_frame *frame)
{
	record_sample(frame, false, 0);
}

#ifdef CONFIG_KPROF_PMU

ALWAYS_INLINE void handle_overflow(struct trap_frame *frame, bool user, uintptr_t last_trap_pc)
{
	struct kprof_context context;

	fill_sample_context(&context, frame, user, last_trap_pc);
	if (UNLIKELY(!kprof_pmu_interrupt(&context)))
		get_this_cpu()->unclaimed_nmis++;
	SYSREG_WRITE(icc_eoir1_el1, IRQ_PMU);
}

void port_handle_overflow_user(struct trap_frame *frame, unsigned irq, uintptr_t last_trap_pc)
{
	(void)irq;
	handle_overflow(frame, true, last_trap_pc);
}

void port_handle_overflow_kernel(struct trap_frame *frame)
{
	handle_overflow(frame, false, 0);
}

#endif
