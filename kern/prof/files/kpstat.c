/* Formats the text of kpstat. Under the lock. */
#include "../../pmu/hooks.h"
#include "../buffer/drain.h"
#include "../core/events.h"
#include "../core/state.h"
#include "../dump/metadata.h"
#include "../dump/poll.h"
#include "commands.h"

static void kpstat_show_value(struct kprof_text *out, const char *prefix, const char *name,
			      uint64_t count)
{
	kprof_text_format(out, "%s%s %llu\n", prefix, name, (unsigned long long)count);
}

/* Prints the totals of CPUs `first` to `end` - 1, and stores their counts in `counts`. */
static void kpstat_show_totals(struct kprof_text *out, const char *prefix, unsigned first,
			       unsigned end, bool include_earlier_sessions, uint64_t *counts)
{
	kprof_sum_counts(counts, first, end, include_earlier_sessions);
	kpstat_show_value(out, prefix, "taken", counts[KPROF_KEPT] + kprof_sum_losses(counts));
	kpstat_show_value(out, prefix, "kept", counts[KPROF_KEPT]);
	kpstat_show_value(out, prefix, "lost", kprof_sum_losses(counts));
}

static uint64_t kpstat_sum_throttle_counts(void)
{
	uint64_t total = 0;

	for (unsigned number = 0; number < KPROF_EVENT_TABLE_SIZE; number++)
		total += kprof_load_relaxed(&kprof_event_table[number].throttle_count);
	return total;
}

/* Each limit is shown only with the feature that it applies to. */
static void kpstat_show_rate_limits(struct kprof_text *out)
{
	if (KPROF_IS_ENABLED(TIMER))
		kpstat_show_value(out, "", "min_timer_period_us", kprof_host.tick_us);
	if (KPROF_IS_ENABLED(PMU))
		kpstat_show_value(out, "", "max_pmu_frequency", kprof_pmu_get_max_frequency());
	if (KPROF_IS_ENABLED(EVENTS))
		kpstat_show_value(out, "", "max_software_frequency", KPROF_WATCH_FREQUENCY_MAX);
}

void kprof_show_stats(struct kprof_text *out)
{
	static const char *const count_names[KPROF_COUNT_KINDS] = {
		[KPROF_LOST + KPROF_LOST_RING_FULL] = "lost_ring_full",
		[KPROF_LOST + KPROF_LOST_QUEUE_FULL] = "lost_queue_full",
		[KPROF_LOST + KPROF_LOST_NESTED] = "lost_nested",
		[KPROF_LOST + KPROF_LOST_OVERWRITTEN] = "lost_overwritten",
		[KPROF_MISSED] = "missed_ticks",
		[KPROF_FILTERED] = "filtered",
	};
	uint64_t counts[KPROF_COUNT_KINDS];

	kprof_update_queue(false);
	kprof_visit_rings(NULL, false);
	kprof_text_format(out, "state %s\n", kprof_session.running ? "running" : "stopped");
	kpstat_show_totals(out, "", 0, kprof_host.cpus, true, counts);
	kpstat_show_value(out, "", "memory", kprof_get_memory_usage());
	for (int i = KPROF_LOST; i < KPROF_COUNT_KINDS; i++)
		kpstat_show_value(out, "", count_names[i], counts[i]);
	kpstat_show_value(out, "", "throttled", kpstat_sum_throttle_counts());
	kpstat_show_value(out, "", "names_lost", kprof_load_relaxed(&kprof_sideband_lost));
	kpstat_show_totals(out, "session_", 0, kprof_host.cpus, false, counts);
	kpstat_show_value(out, "session_", "missed_ticks", counts[KPROF_MISSED]);
	kpstat_show_rate_limits(out);
	for (unsigned cpu = 0; cpu < kprof_count_seen_cpus(); cpu++) {
		char prefix[16];
		struct kprof_text text = {prefix, sizeof prefix - 1, 0, 0, false, NULL};

		kprof_text_format(&text, "cpu%u_", cpu);
		prefix[text.length] = 0;
		kpstat_show_totals(out, prefix, cpu, cpu + 1, true, counts);
	}
}
