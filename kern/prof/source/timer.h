/* The timer as a sample source: the kernel's own tick, or a programmable timer. */
#ifndef KPROF_TIMER_H
#define KPROF_TIMER_H

#include "../core/cpu.h"
#include "../core/port_info.h"
#include "../core/settings.h"
#include "../sample/sample.h"

/* Under the lock. Enabling a running timer restarts it with the published settings. */
void kprof_set_timer(unsigned cpu, bool on);

/* Atomic context. Updates timer->period_ns if the setting has changed. */
static inline void kprof_update_timer_period(struct kprof_timer *timer)
{
	uint32_t period_us = kprof_load_relaxed(&kprof_period_us);

	if (KPROF_UNLIKELY(period_us != timer->period_us)) {
		timer->period_ns = kprof_get_period_ns(period_us);
		kprof_compiler_barrier(); /* pairs with an NMI's call: set the weight first */
		timer->period_us = period_us;
	}
}

/* Defines a callchain whose only frame is the profiler's `function`. */
#define KPROF_DEFINE_OVERHEAD_FRAME(name, function)                                                \
	static const uintptr_t name##_address = (uintptr_t)(function);                             \
	static const struct kprof_sample_attributes name = {.callchain = {&name##_address, 1}}

/*
 * Atomic context. The profiler has run from `since` until now. If the timer expired meanwhile, its
 * interrupt may be pending, and would be attributed to the kernel's code. That sample gets the
 * callchain `overhead_frame` instead.
 */
KPROF_HOT void kprof_attribute_pending_tick(struct kprof_cpu *cpu, uint64_t since,
					    const struct kprof_sample_attributes *overhead_frame)
{
#ifdef KPROF_HAS_OVERHEAD_FRAMES
	struct kprof_timer *timer = &cpu->timer;
	uint64_t deadline = timer->deadline;

	if (deadline >= since && KPROF_UNLIKELY(deadline < kprof_read_clock())) {
		timer->overhead_deadline = (uintptr_t)deadline;
		timer->overhead_frame = overhead_frame;
		/* pairs with handle_timer_slow_path(), which reads these */
		kprof_compiler_barrier();
		timer->lateness_limit = 0;
	}
#else
	(void)cpu, (void)since, (void)overhead_frame;
#endif
}

/* Atomic context. Passes a tick outside a session to kprof_port_check(). `context` may be NULL. */
void kprof_check_tick(const struct kprof_context *context);

#endif
