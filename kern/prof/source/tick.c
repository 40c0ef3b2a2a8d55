/* Samples from the kernel's own tick, and enables or disables each CPU's timer. */
#include "../core/lock.h"
#include "../sample/sample.h"
#include "timer.h"

static inline void handle_tick(const struct kprof_context *context,
			       const struct kprof_sample_attributes *attributes)
{
	struct kprof_cpu *cpu = kprof_get_this_cpu();

	if (kprof_load_relaxed(&cpu->timer.generation) && kprof_load_relaxed(&cpu->sampler)) {
		kprof_update_timer_period(&cpu->timer);
		kprof_record_sample(cpu, (struct kprof_sample_request){
						 context, cpu->timer.period_ns, kprof_read_clock(),
						 KPROF_EVENT_TIMER, attributes});
		return;
	}
	if (kprof_host.clock_bits)
		kprof_read_extended_clock(); /* so that no wrap is missed */
	kprof_check_tick(attributes ? NULL : context);
}

void kprof_tick(struct kprof_context *context)
{
	handle_tick(context, NULL);
}

void kprof_tick_stack(const struct kprof_context *context, const uintptr_t *addresses, size_t count)
{
	handle_tick(context,
		    count ? &(struct kprof_sample_attributes){.callchain = {addresses, count}}
			  : NULL);
}

void kprof_set_timer(unsigned cpu, bool on)
{
	static uint32_t generation = 1; /* odd, so never 0 */
	enum kprof_timer_source source =
		kprof_get_setting(KPROF_SOURCE_IS_NMI) ? KPROF_TIMER_NMI : KPROF_TIMER_IRQ;

	KPROF_ASSERT_LOCKED();
	on &= kprof_is_cpu_online(cpu);
	if (!on && !kprof_cpus[cpu].timer.generation)
		return;
	/* Release: pairs with restart_timer(), which then sees the published settings. */
	kprof_store_release(&kprof_cpus[cpu].timer.generation, on ? generation += 2 : 0);
	if (KPROF_IS_ENABLED(TIMER))
		kprof_port_timer(cpu, on ? source : KPROF_TIMER_OFF);
}
