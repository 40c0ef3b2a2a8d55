/* The programmable sampling timer: computes deadlines, and counts missed ticks. Atomic context. */
#include "timer.h"

#include "../core/arch.h"
#include "../core/jitter.h"
#include "../sample/sample.h"

/* Random bits in an interval. More would overflow for long periods on fast clocks. */
#define JITTER_BITS 24

KPROF_HOT uint64_t generate_timer_interval(struct kprof_timer *timer)
{
	uint32_t random = kprof_generate_random(&timer->random) >> (32 - JITTER_BITS);

	return timer->min_interval +
	       (kprof_multiply_u64(random, timer->jitter_range) >> JITTER_BITS);
}

/* The fast path does not extend the clock, serve the port check, or record missed ticks. */
static void update_lateness_limit(struct kprof_cpu *cpu)
{
	bool allows_fast_path = kprof_load_relaxed(&cpu->sampler) && !kprof_host.clock_bits &&
				!cpu->timer.missed_ticks;

	cpu->timer.lateness_limit = allows_fast_path ? cpu->timer.min_gap + 1 : 0;
}

static KPROF_NOINLINE uint64_t restart_timer(const struct kprof_context *context,
					     struct kprof_timer *timer)
{
	/* Acquire: pairs with kprof_set_timer(), which comes after the settings. */
	uint32_t generation = kprof_load_acquire(&timer->generation);

	if (!generation) {
		kprof_check_tick(context);
		return 0;
	}
	kprof_update_timer_period(timer);

	uint64_t mean = kprof_convert_us_to_ticks(timer->period_us);

	timer->generation_seen = generation;
	timer->jitter_range = kprof_load_relaxed(&kprof_jitter_on) ? (mean & ~(uint64_t)1) + 1 : 0;
	timer->min_interval = mean - (timer->jitter_range >> 1);
	timer->min_gap = kprof_convert_us_to_ticks(kprof_host.tick_us) >> 2;
	timer->missed_ticks = 0;
	update_lateness_limit(&kprof_cpus[kprof_port_cpu()]);
	timer->random =
		(kprof_load_relaxed(&kprof_jitter_seed) + kprof_port_cpu() * 65599) * 0x9e3779b1u;
	timer->deadline = kprof_read_clock() + generate_timer_interval(timer);
	return timer->deadline;
}

/* Relative to the last deadline, not to the current time, so that the mean rate is exact. */
KPROF_HOT void advance_deadline(struct kprof_timer *timer)
{
	timer->deadline += generate_timer_interval(timer);
}

KPROF_HOT uint64_t record_timer_sample(struct kprof_cpu *cpu, const struct kprof_context *context,
				       uint64_t now,
				       const struct kprof_sample_attributes *attributes)
{
	struct kprof_sample_request request = {context, cpu->timer.period_ns, now,
					       KPROF_EVENT_TIMER, attributes};

	return kprof_record_sample(cpu, request);
}

/* Clears the pending overhead frame, and returns it if it was set for the current deadline. */
KPROF_INLINE const struct kprof_sample_attributes *consume_overhead_frame(struct kprof_cpu *cpu)
{
#ifdef KPROF_HAS_OVERHEAD_FRAMES
	const struct kprof_sample_attributes *overhead_frame = cpu->timer.overhead_frame;

	if (!overhead_frame)
		return NULL;
	cpu->timer.overhead_frame = NULL;
	return cpu->timer.overhead_deadline == (uintptr_t)cpu->timer.deadline ? overhead_frame
									      : NULL;
#else
	(void)cpu;
	return NULL;
#endif
}

/* Skips whole periods, until the interrupted code gets `min_gap` ticks to run after `now`. */
static KPROF_NOINLINE void skip_missed_ticks(struct kprof_timer *timer, uint64_t now)
{
	uint64_t earliest = now + timer->min_gap;

	if (timer->deadline >= earliest)
		return;

	uint64_t lag = earliest - timer->deadline;
	uint64_t mean = timer->min_interval + (timer->jitter_range >> 1);
	uint64_t missed = 1 + (lag < mean ? 0 : kprof_divide_u64(lag, mean, NULL));

	timer->missed_ticks += missed;
	timer->deadline += kprof_multiply_u64(missed, mean);
}

/* Sets the next deadline, and the attributes of the sample at `now`. */
static KPROF_NOINLINE void begin_late_tick(struct kprof_cpu *cpu, uint64_t now)
{
	struct kprof_timer *timer = &cpu->timer;
	const struct kprof_sample_attributes *overhead_frame = consume_overhead_frame(cpu);

	timer->attributes.callchain.count = 0;
	if (overhead_frame)
		timer->attributes.callchain = overhead_frame->callchain;
	advance_deadline(timer);
	skip_missed_ticks(timer, now);
	timer->attributes.aux_type = KPROF_RECORD_MISSED;
	timer->attributes.aux_fields = &timer->missed_ticks;
	timer->attributes.aux_field_count = timer->missed_ticks != 0;
}

/* The ticks that passed while the sample was recorded go to the next sample. */
static KPROF_NOINLINE uint64_t end_late_tick(struct kprof_cpu *cpu,
					     const struct kprof_context *context)
{
	struct kprof_timer *timer = &cpu->timer;

	if (!kprof_load_relaxed(&cpu->sampler))
		kprof_check_tick(context);
	kprof_add_relaxed(&cpu->drop_counts[KPROF_DROP_MISSED], (uint32_t)timer->missed_ticks);
	timer->missed_ticks = 0;
	skip_missed_ticks(timer, kprof_read_clock());
	update_lateness_limit(cpu);
	return timer->deadline;
}

/* The slow path, for an early or late interrupt. Its sample carries the ticks missed before it. */
static KPROF_NOINLINE uint64_t handle_timer_slow_path(struct kprof_context *context,
						      struct kprof_cpu *cpu, uint64_t now)
{
	if (kprof_host.clock_bits)
		now = kprof_read_extended_clock();
	if (now < cpu->timer.deadline)
		return cpu->timer.deadline;
	begin_late_tick(cpu, now);

	uint32_t flags = context->flags;
	bool is_overhead = cpu->timer.attributes.callchain.count;

	/* An overhead tick is in kernel mode, even if it was delivered in user mode. */
	if (is_overhead)
		context->flags = 0;
	record_timer_sample(cpu, context, now, &cpu->timer.attributes);
	if (is_overhead)
		context->flags = flags;
	return end_late_tick(cpu, context);
}

uint64_t kprof_timer_interrupt(struct kprof_context *context)
{
	struct kprof_cpu *cpu = kprof_get_this_cpu();

	if (KPROF_UNLIKELY(kprof_load_relaxed(&cpu->timer.generation) !=
			   cpu->timer.generation_seen))
		return restart_timer(context, &cpu->timer);

	uint64_t now = kprof_port_clock();

	if (KPROF_UNLIKELY(now - cpu->timer.deadline >= cpu->timer.lateness_limit))
		return handle_timer_slow_path(context, cpu, now);
	advance_deadline(&cpu->timer);
	return record_timer_sample(cpu, context, now, NULL);
}
