/* Updates the per-CPU sample counts: see stats.h. */
#include "stats.h"

#include "../core/port_info.h"

struct kprof_cpu_stats kprof_per_cpu_stats[CONFIG_KPROF_MAX_CPUS];
bool kprof_losses_changed;

void kprof_count_lost_samples(struct kprof_cpu_stats *stats, enum kprof_loss reason,
			      uint64_t samples)
{
	stats->counts[KPROF_LOST + reason] += samples;
	kprof_losses_changed = true;
}

void kprof_count_drops(void)
{
	static const uint8_t counter_by_drop_reason[KPROF_DROP_REASONS] = {
		[KPROF_DROP_RING_FULL] = KPROF_LOST + KPROF_LOST_RING_FULL,
		[KPROF_DROP_NO_MEMORY] = KPROF_LOST + KPROF_LOST_QUEUE_FULL,
		[KPROF_DROP_NESTED] = KPROF_LOST + KPROF_LOST_NESTED,
		[KPROF_DROP_MISSED] = KPROF_MISSED,
		[KPROF_DROP_FILTERED] = KPROF_FILTERED,
	};

	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		struct kprof_cpu_stats *stats = &kprof_per_cpu_stats[cpu];

		for (int i = 0; i < KPROF_DROP_REASONS; i++) {
			uint32_t drop_count = kprof_load_relaxed(&kprof_cpus[cpu].drop_counts[i]);

			if (drop_count == stats->drops_seen[i])
				continue;
			kprof_losses_changed = true;
			stats->counts[counter_by_drop_reason[i]] +=
				drop_count - stats->drops_seen[i];
			stats->drops_seen[i] = drop_count;
		}
		stats->in_ring = 0;
	}
}

void kprof_reset_cpu_stats(bool keep_earlier)
{
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		struct kprof_cpu_stats *stats = &kprof_per_cpu_stats[cpu];

		for (int i = 0; i < KPROF_COUNT_KINDS; i++) {
			stats->earlier[i] = keep_earlier ? stats->earlier[i] + stats->counts[i] : 0;
			stats->counts[i] = 0;
		}
		for (int i = 0; i < KPROF_DROP_REASONS; i++)
			stats->drops_seen[i] = kprof_load_relaxed(&kprof_cpus[cpu].drop_counts[i]);
		stats->in_ring = 0;
		stats->timer_ran = kprof_cpus[cpu].timer.generation != 0;
		if (KPROF_IS_ENABLED(HOTPLUG))
			stats->was_offline = !kprof_is_cpu_online(cpu);
	}
	kprof_losses_changed = true;
}

void kprof_sum_counts(uint64_t *sum, unsigned first, unsigned end, bool with_earlier)
{
	kprof_memset(sum, 0, KPROF_COUNT_KINDS * sizeof *sum);
	for (unsigned cpu = first; cpu < end; cpu++) {
		const struct kprof_cpu_stats *stats = &kprof_per_cpu_stats[cpu];

		for (int i = 0; i < KPROF_COUNT_KINDS; i++)
			sum[i] += stats->counts[i] + (with_earlier ? stats->earlier[i] : 0);
		sum[KPROF_KEPT] += stats->in_ring;
	}
}

uint64_t kprof_sum_losses(const uint64_t *counts)
{
	uint64_t lost = 0;

	for (int reason = 0; reason < KPROF_LOSS_REASONS; reason++)
		lost += counts[KPROF_LOST + reason];
	return lost;
}
