/*
 * Counts and samples the software events that the kernel emits. Emitting takes no lock and
 * allocates nothing, so the kernel may emit from its locks or its allocator, even while the
 * profiler is using them. An occurrence that interrupts another on the same CPU is counted but not
 * sampled.
 */
#include "swevent.h"
#include "../../event/period.h"
#include "../../lib/bytes.h"
#include "../core/lock.h"
#include "../sample/context.h"
#include "../sample/sample.h"
#include "timer.h"

/* With a frequency: log2 of the samples between period adjustments, and the maximum growth factor.
 */
#define SWEVENT_ADJUSTMENT_SHIFT 3
#define SWEVENT_MAX_PERIOD_GROWTH 4

/* The state of one counter on one CPU. Counts are split, since there are no 64-bit atomics. */
struct swevent_cpu_counter {
	uint32_t sequence; /* odd while `low` and `high` are being updated */
	uint32_t low, high;
	uint32_t nested_low, nested_high; /* updated atomically */
	uint32_t sample_count;		  /* since the last period adjustment */
	uint64_t adjusted_at, units_since_adjustment;
	struct kprof_stratified_sampler strata;
};

static struct swevent_cpu_state {
	uint32_t sequence;		     /* odd while the CPU is emitting an event */
	uint32_t sampling;		     /* swevent_sampling_mode at the start of that call */
	const struct kprof_context *context; /* that call's context, once it is known */
	struct swevent_cpu_counter counters[CONFIG_KPROF_WATCHES];
} KPROF_CACHE_ALIGNED swevent_cpu_states[CONFIG_KPROF_MAX_CPUS];

struct kprof_swevent_counter kprof_swevent_counters[CONFIG_KPROF_WATCHES];

enum swevent_sampling_mode {
	SWEVENT_SAMPLING_OFF,
	SWEVENT_SAMPLING_CALLCHAINS,
	SWEVENT_SAMPLING_SPARSE_STACKS,
};

static uint32_t swevent_sampling_mode;

KPROF_DEFINE_OVERHEAD_FRAME(swevent_overhead_frame, kprof_report_slow);

static bool swevent_is_attached(unsigned index, const struct kprof_task *task)
{
	return kprof_task_has_event(task, KPROF_CLASS_SOFTWARE, index,
				    kprof_swevent_get_attr(index));
}

KPROF_HOT bool swevent_matches_filter(const struct kprof_swevent_counter *counter, unsigned index,
				      unsigned cpu, const struct kprof_context *task_context,
				      bool is_user)
{
	if (!kprof_cpuset_has_cpu(&counter->attr.cpus, cpu) ||
	    (is_user ? counter->attr.exclude_user : counter->attr.exclude_kernel))
		return false;
	if (!counter->attr.pid)
		return true;
	return task_context &&
	       (KPROF_IS_ENABLED(TASKS) ? swevent_is_attached(index, task_context->task)
					: task_context->pid == counter->attr.pid);
}

static void swevent_add_count(struct swevent_cpu_counter *cpu_counter, uint64_t weight)
{
	uint64_t sum = cpu_counter->low + weight;

	if (KPROF_LIKELY(!((sum | weight) >> 32))) {
		kprof_store_relaxed(&cpu_counter->low, (uint32_t)sum);
		return;
	}
	sum += (uint64_t)cpu_counter->high << 32;
	/* Release: each pairs with an acquire in swevent_read_cpu_count(). */
	kprof_store_relaxed(&cpu_counter->sequence, cpu_counter->sequence + 1);
	kprof_store_release(&cpu_counter->low, (uint32_t)sum);
	kprof_store_release(&cpu_counter->high, (uint32_t)(sum >> 32));
	kprof_store_release(&cpu_counter->sequence, cpu_counter->sequence + 1);
}

static uint64_t swevent_read_cpu_count(const struct swevent_cpu_counter *cpu_counter)
{
	for (uint32_t spin_count = 0;; kprof_relax_cpu(spin_count++)) {
		uint32_t sequence = kprof_load_acquire(&cpu_counter->sequence);
		uint64_t low = (uint64_t)kprof_load_acquire(&cpu_counter->low) +
			       kprof_load_acquire(&cpu_counter->nested_low);
		uint64_t high = (uint64_t)kprof_load_acquire(&cpu_counter->high) +
				kprof_load_acquire(&cpu_counter->nested_high);

		if (!(sequence & 1) && sequence == kprof_load_relaxed(&cpu_counter->sequence))
			return (high << 32) + low;
	}
}

/* Calls no port function, since one of those may have emitted this event. */
static KPROF_NOINLINE void swevent_count_nested(unsigned cpu,
						const struct kprof_software_event *event,
						uint64_t weight,
						const struct kprof_context *explicit_context)
{
	struct swevent_cpu_state *cpu_state = &swevent_cpu_states[cpu];
	const struct kprof_context *task_context =
		explicit_context ? explicit_context : kprof_load_relaxed(&cpu_state->context);
	uint32_t active_counters = kprof_load_ordered(&event->watches);

	KPROF_FOR_EACH_BIT (index, active_counters) {
		struct swevent_cpu_counter *cpu_counter = &cpu_state->counters[index];

		if (!swevent_matches_filter(
			    &kprof_swevent_counters[index], index, cpu, task_context,
			    explicit_context && (explicit_context->flags & KPROF_USER)))
			continue;

		bool carry = kprof_atomic_add(&cpu_counter->nested_low, (uint32_t)weight) <
			     (uint32_t)weight;

		kprof_atomic_add(&cpu_counter->nested_high, (uint32_t)(weight >> 32) + carry);
		if (kprof_swevent_counters[index].number &&
		    kprof_load_relaxed(&swevent_sampling_mode) &&
		    weight >= cpu_counter->strata.units_until_sample)
			kprof_atomic_add(&kprof_cpus[cpu].drop_counts[KPROF_DROP_NESTED], 1);
	}
}

/*
 * Called at each occurrence, before its `units` are sampled. After enough samples, or the time that
 * they should have taken, sets the period that would have produced the requested frequency.
 */
static KPROF_NOINLINE void swevent_adjust_period(struct swevent_cpu_counter *cpu_counter,
						 uint64_t ticks_per_sample, uint64_t units)
{
	struct kprof_stratified_sampler *strata = &cpu_counter->strata;
	uint64_t now = kprof_read_clock(), elapsed = now - cpu_counter->adjusted_at;
	bool is_overdue = elapsed >> SWEVENT_ADJUSTMENT_SHIFT >= ticks_per_sample;

	cpu_counter->units_since_adjustment += units;
	if (!is_overdue && !(cpu_counter->sample_count >> SWEVENT_ADJUSTMENT_SHIFT))
		return;
	strata->period = kprof_calculate_period(
		cpu_counter->units_since_adjustment, elapsed + 1, ticks_per_sample, 1,
		kprof_multiply_u64(strata->period, SWEVENT_MAX_PERIOD_GROWTH));
	/*
	 * An interval from a burst could take minutes to end at the current rate. Abandoning it
	 * adds no bias, since each of its units so far had an expected weight of 1.
	 */
	if (is_overdue && strata->period < strata->length >> 1)
		strata->units_until_sample = kprof_select_sampled_unit(strata);
	cpu_counter->sample_count = 0;
	cpu_counter->units_since_adjustment = 0;
	cpu_counter->adjusted_at = now;
}

static KPROF_NOINLINE void swevent_record_tagged_sample(struct kprof_cpu *cpu,
							const struct kprof_context *context,
							uint64_t weight, uint64_t now,
							unsigned event, uint64_t tag)
{
	struct kprof_sample_attributes extras = {{NULL, 0}, &tag, 1, KPROF_RECORD_TAG};

	kprof_record_sample(cpu,
			    (struct kprof_sample_request){context, weight, now, event, &extras});
}

/* Not inlined: the compiler would hoist setup for every counter out of the caller's loop. */
static KPROF_NOINLINE void swevent_update_counter(struct swevent_cpu_state *cpu_state,
						  unsigned index, uint64_t units, uintptr_t tag,
						  unsigned cpu)
{
	const struct kprof_context *context = kprof_load_relaxed(&cpu_state->context);
	const struct kprof_swevent_counter *counter = &kprof_swevent_counters[index];
	struct swevent_cpu_counter *cpu_counter = &cpu_state->counters[index];

	KPROF_OPTIMIZER_HIDE_VAR(counter); /* prevents recomputing the address at each use */
	KPROF_OPTIMIZER_HIDE_VAR(cpu_counter);
	if (!swevent_matches_filter(counter, index, cpu, context, context->flags & KPROF_USER))
		return;
	swevent_add_count(cpu_counter, units);
	if (!counter->number || !cpu_state->sampling)
		return;
	if (KPROF_UNLIKELY(counter->attr.frequency))
		swevent_adjust_period(cpu_counter, counter->ticks_per_sample, units);

	uint64_t weight = kprof_consume_units(&cpu_counter->strata, units);

	if (!weight)
		return;

	struct kprof_cpu *cpu_data = &kprof_cpus[cpu];
	uint64_t now = kprof_read_clock();

	cpu_counter->sample_count++;
	if (counter->event->tag)
		swevent_record_tagged_sample(cpu_data, context, weight, now, counter->number, tag);
	else
		kprof_record_sample(cpu_data, (struct kprof_sample_request){context, weight, now,
									    counter->number, NULL});
	kprof_attribute_pending_tick(cpu_data, now, &swevent_overhead_frame);
}

/* Not inlined, since the callchain starts at this function's caller. */
KPROF_NOINLINE void kprof_report_slow(struct kprof_software_event *event, uint64_t weight,
				      uintptr_t tag, const struct kprof_context *context)
{
	uintptr_t pin = kprof_port_pin();
	unsigned cpu = kprof_port_cpu();
	struct swevent_cpu_state *cpu_state =
		&swevent_cpu_states[KPROF_LIKELY(cpu < kprof_host.cpus) ? cpu : 0];

	KPROF_OPTIMIZER_HIDE_VAR(cpu_state);

	uint32_t sequence = kprof_load_relaxed(&cpu_state->sequence);

	if (KPROF_LIKELY(cpu < kprof_host.cpus && !(sequence & 1))) {
		struct kprof_context caller_context;

		/* Ordered: kprof_swevent_stop_counter() waits, or its store is seen here. */
		kprof_store_ordered(&cpu_state->sequence, sequence + 1);

		uint32_t active_counters = kprof_load_ordered(&event->watches);

		cpu_state->sampling = kprof_load_relaxed(&swevent_sampling_mode);
		if (!context) {
			kprof_capture_thread_context(&caller_context);
			if (cpu_state->sampling)
				kprof_capture_caller_context(
					&caller_context,
					cpu_state->sampling == SWEVENT_SAMPLING_SPARSE_STACKS);
			context = &caller_context;
		}
		kprof_store_release(&cpu_state->context, context);
		KPROF_FOR_EACH_BIT (index, active_counters)
			swevent_update_counter(cpu_state, index, weight, tag, cpu);
		kprof_store_relaxed(&cpu_state->context, NULL);
		/* Release: pairs with kprof_swevent_stop_counter(). */
		kprof_store_release(&cpu_state->sequence,
				    kprof_load_relaxed(&cpu_state->sequence) + 1);
	} else if (cpu < kprof_host.cpus) {
		swevent_count_nested(cpu, event, weight, context);
	}
	kprof_port_unpin(pin);
}

static void swevent_set_active_counters(struct kprof_software_event *event,
					uint32_t active_counters)
{
	bool state_changes = !active_counters != !event->watches;

	KPROF_ASSERT_LOCKED();
	kprof_store_ordered(&event->watches, active_counters);
	if (state_changes && event->changed)
		event->changed();
}

void kprof_swevent_start_counter(unsigned index)
{
	struct kprof_swevent_counter *counter = &kprof_swevent_counters[index];

	counter->opened = kprof_read_clock();
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		struct swevent_cpu_counter *cpu_counter = &swevent_cpu_states[cpu].counters[index];
		uint32_t seed = kprof_get_setting(KPROF_SEED) + (cpu << 20) +
				(counter->attr.generation << 8);

		kprof_memset(cpu_counter, 0, sizeof *cpu_counter);
		cpu_counter->adjusted_at = counter->opened;
		kprof_init_stratified_sampler(&cpu_counter->strata,
					      counter->attr.period ? counter->attr.period : 1,
					      seed);
	}
	swevent_set_active_counters(counter->event, counter->event->watches | 1u << index);
}

bool kprof_swevent_is_started(unsigned index)
{
	return kprof_swevent_counters[index].event &&
	       kprof_swevent_counters[index].event->watches >> index & 1;
}

void kprof_swevent_stop_counter(unsigned index)
{
	struct kprof_swevent_counter *counter = &kprof_swevent_counters[index];

	if (!kprof_swevent_is_started(index))
		return;
	swevent_set_active_counters(counter->event, counter->event->watches & ~(1u << index));
	counter->stopped = kprof_read_clock();
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		const uint32_t *sequence = &swevent_cpu_states[cpu].sequence;
		uint32_t initial_sequence = kprof_load_ordered(sequence);

		for (uint32_t spin_count = 0;
		     (initial_sequence & 1) && kprof_load_acquire(sequence) == initial_sequence;
		     spin_count++)
			kprof_relax_cpu(spin_count);
	}
}

uint64_t kprof_swevent_read_count(unsigned index)
{
	uint64_t count = 0;

	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++)
		count += swevent_read_cpu_count(&swevent_cpu_states[cpu].counters[index]);
	return count;
}

bool kprof_swevent_has_sampling_counters(void)
{
	for (unsigned index = 0; index < CONFIG_KPROF_WATCHES; index++)
		if (kprof_swevent_is_started(index) && kprof_swevent_counters[index].number)
			return true;
	return false;
}

void kprof_swevent_set_session_running(bool running)
{
	enum swevent_sampling_mode mode = kprof_uses_sparse_stacks()
						  ? SWEVENT_SAMPLING_SPARSE_STACKS
						  : SWEVENT_SAMPLING_CALLCHAINS;

	kprof_store_relaxed(&swevent_sampling_mode, running ? mode : SWEVENT_SAMPLING_OFF);
}
