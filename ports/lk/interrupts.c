/* kprof in LK: the timer and PMU interrupts, cross-CPU calls, and the panic dump. */
#include <arch/arm64.h>
#include <arch/mp.h>
#include <kernel/mp.h>
#include <kernel/timer.h>
#include <platform.h>
#include <platform/interrupts.h>

#include "kprof_arm_timer.h"
#include "port.h"

#define PMU_TICK_MS 4

const struct kprof_context *kprof_lk_preempted[SMP_MAX_CPUS];
static bool session_is_running, has_panicked;
static struct cpu_state {
	struct kprof_context *interrupted;
	/* Set by another CPU, which waits until it is NULL again. */
	void (*pending_function)(void *argument);
	void *argument;
	timer_t pmu_tick;
} cpu_states[SMP_MAX_CPUS];

/* LK has no cross-CPU call, but it has an IPI with an empty handler. */
static void interrupt_cpus(mp_cpu_mask_t mask)
{
#if WITH_SMP
	arch_mp_send_ipi(mask, MP_IPI_GENERIC);
#endif
}

void kprof_port_pmu_call(unsigned cpu, void (*function)(void *argument), void *argument)
{
	uintptr_t state = kprof_port_pin();

	if (cpu == kprof_port_cpu()) {
		function(argument);
	} else if (mp_is_cpu_active(cpu)) {
		cpu_states[cpu].argument = argument;
		__atomic_store_n(&cpu_states[cpu].pending_function, function, __ATOMIC_SEQ_CST);
		interrupt_cpus(1U << cpu);
	}
	kprof_port_unpin(state);
	while (__atomic_load_n(&cpu_states[cpu].pending_function, __ATOMIC_ACQUIRE))
		__asm__ volatile("yield");
}

/* Handlers receive no frame, and the frame has no x29, which the entry code preserves. */
enum handler_return platform_irq(struct arm64_iframe_short *frame);
DECLARE_WRAPPER(platform_irq);
enum handler_return __wrap_platform_irq(struct arm64_iframe_short *frame)
{
	struct cpu_state *state = &cpu_states[kprof_port_cpu()];
	struct kprof_context context = {
		.pc = frame->elr,
		.fp = kprof_saved_fp(__builtin_frame_address(0)),
		.sp = (uintptr_t)(frame + 1),
		.lr = frame->lr,
		.flags = frame->spsr & 0xf ? 0 : KPROF_USER,
	};

	while (__atomic_load_n(&has_panicked, __ATOMIC_RELAXED))
		__asm__ volatile("wfe");
	kprof_thread_describe(&context);
	state->interrupted = &context;

	enum handler_return result = __real_platform_irq(frame);

	/* After the acknowledgement, so that a later request raises its own interrupt. */
	if (__atomic_load_n(&state->pending_function, __ATOMIC_ACQUIRE)) {
		state->pending_function(state->argument);
		__atomic_store_n(&state->pending_function, NULL, __ATOMIC_RELEASE);
	}
	/* Preempts here, not in the entry code, so that off-CPU time has the thread's callchain. */
	if (result == INT_RESCHEDULE) {
		kprof_lk_preempted[kprof_port_cpu()] = &context;
		thread_preempt();
		kprof_lk_preempted[kprof_port_cpu()] = NULL;
	}
	return INT_NO_RESCHEDULE;
}

static enum handler_return handle_sample_interrupt(void *is_overflow)
{
	if (is_overflow)
		kprof_pmu_interrupt(cpu_states[kprof_port_cpu()].interrupted);
	else
		kprof_arm_timer_serve(cpu_states[kprof_port_cpu()].interrupted);
	return INT_NO_RESCHEDULE;
}

static void set_timer_enabled(void *enabled)
{
	kprof_arm_timer_turn(enabled);
}

void kprof_port_timer(unsigned cpu, enum kprof_timer_source source)
{
	kprof_port_pmu_call(cpu, set_timer_enabled, (void *)source);
}

void kprof_port_pmu_route(enum kprof_pmu_route route)
{
	(route == KPROF_PMU_OFF ? mask_interrupt : unmask_interrupt)(KPROF_LK_PMU_IRQ);
}

static enum handler_return tick_pmu(timer_t *timer, lk_time_t now, void *unused)
{
	kprof_pmu_tick();
	return INT_NO_RESCHEDULE;
}

static void set_pmu_tick(bool needed)
{
	if (needed)
		timer_set_periodic(&cpu_states[kprof_port_cpu()].pmu_tick, PMU_TICK_MS, tick_pmu,
				   NULL);
	else
		timer_cancel(&cpu_states[kprof_port_cpu()].pmu_tick);
}

void kprof_lk_register_interrupts(void)
{
	timer_initialize(&cpu_states[kprof_port_cpu()].pmu_tick);
	kprof_arm_timer_turn(false);
	register_int_handler(KPROF_LK_PMU_IRQ, handle_sample_interrupt, (void *)true);
	register_int_handler(KPROF_ARM_TIMER_IRQ, handle_sample_interrupt, (void *)false);
	unmask_interrupt(KPROF_ARM_TIMER_IRQ);
	if (kprof_port_cpu())
		return;
	kprof_pmu_tickless(set_pmu_tick);
#ifdef PLATFORM_QEMU_VIRT_ARM
	kprof_pmu_emulated();
#endif
}

/* The buffer memory is static, so a session needs no polling. */
void kprof_port_session(bool running)
{
	session_is_running = running;
}

DECLARE_WRAPPER(platform_halt);
void __wrap_platform_halt(platform_halt_action action, platform_halt_reason reason)
{
	if (reason == HALT_REASON_SW_PANIC && session_is_running) {
		arch_disable_ints();
		if (!__atomic_exchange_n(&has_panicked, true, __ATOMIC_SEQ_CST)) {
			interrupt_cpus(~(1U << kprof_port_cpu()));
			spin(10000); /* microseconds, for the other CPUs to halt */
			kprof_dump_panic();
		}
	}
	__real_platform_halt(action, reason);
}
