/* kprof in Unikraft on AArch64. The scheduler does not use the physical timer. */
#include <uk/event.h>
#include <uk/intctlr.h>

#include "kprof_arm_timer.h"
#include "port.h"

uint64_t kprof_port_clock(void)
{
	return kprof_arm_clock();
}

uint64_t get_clock_hz(void)
{
	return kprof_arm_clock_hz();
}

/* Only registering a handler unmasks the interrupt. The event handler below consumes it first. */
static int ignore_interrupt(void *unused __unused)
{
	return 1;
}

bool start_timer(void)
{
	kprof_arm_timer_turn(false);
	return uk_intctlr_irq_register(KPROF_ARM_TIMER_IRQ, ignore_interrupt, NULL) == 0;
}

void kprof_port_timer(unsigned cpu __unused, enum kprof_timer_source source)
{
	kprof_arm_timer_turn(source != KPROF_TIMER_OFF);
}

static int handle_timer_event(void *data)
{
	const struct uk_intctlr_event_irq_data *interrupt = data;
	const struct __regs *regs = interrupt->regs;

	if (interrupt->irq != KPROF_ARM_TIMER_IRQ)
		return UK_EVENT_NOT_HANDLED;

	struct kprof_context context = {
		.pc = regs->elr_el1, .fp = regs->x[29], .sp = regs->sp, .lr = regs->lr};

	kprof_thread_describe(&context);
	kprof_arm_timer_serve(&context);
	return UK_EVENT_HANDLED;
}
UK_EVENT_HANDLER(UK_INTCTLR_EVENT_IRQ, handle_timer_event);
