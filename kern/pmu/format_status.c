/* Formats the text of /prof/counters. */
#include "../lib/math64.h"
#include "state.h"

static unsigned long long pmu_convert_ticks_to_ns(uint64_t ticks)
{
	return kprof_mul_div_u64(ticks, 1000000000, kprof_host.clock_hz);
}

/* Prints the probe error, or the PMU type, the CPUs with another type and the accuracy warnings. */
static void pmu_show_type_and_warnings(struct kprof_text *out)
{
	const struct pmu_hardware *hardware = &kprof_pmu.hardware;
	struct pmu_type type;

	if (!hardware->general && !hardware->fixed) {
		kprof_text_format(out, "absent %s\n", kprof_pmu.probe_error);
		return;
	}
	kprof_text_format(out, "kind %s\n", kprof_pmu.type.text);
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		if (!kprof_cpuset_has_cpu(&kprof_pmu.incompatible_cpus, cpu))
			continue;
		kprof_pmu_get_type(cpu, &type);
		kprof_text_format(out, "unlike %u is %s\n", cpu, type.text);
	}
	for (size_t i = 0; i < KPROF_ARRAY_SIZE(hardware->notes); i++)
		if (hardware->notes[i])
			kprof_text_format(out, "note %s\n", hardware->notes[i]);
}

static void pmu_show_hardware(struct kprof_text *out)
{
	const struct pmu_hardware *hardware = &kprof_pmu.hardware;

	kprof_text_format(out, "pmu %s\nversion %u\ncores %u\ngeneral %u\nfixed %u\nwidth %u\n",
			  kprof_pmu.driver->name, hardware->version, kprof_count_seen_cpus(),
			  pmu_count_bits(hardware->general), pmu_count_bits(hardware->fixed),
			  hardware->width);
	kprof_text_format(out, "source %s\ngeneric", kprof_pmu.irq ? "irq" : "nmi");
	for (unsigned generic = 0; generic < PMU_GENERIC_COUNT; generic++) {
		struct pmu_request request = {hardware->generic[generic], 0, false};

		if (request.code && kprof_pmu.driver->get_constraint(&request).counters)
			kprof_text_format(out, " %s",
					  kprof_pmu_get_generic_name((enum pmu_generic)generic));
	}
	kprof_text_put_char(out, '\n');
	pmu_show_type_and_warnings(out);
	KPROF_FOR_EACH_BIT (counter, hardware->general | hardware->fixed)
		if (kprof_pmu_get_counter_owner(counter))
			kprof_text_format(out, "held %u by %s\n", (unsigned)counter,
					  kprof_pmu_get_counter_owner(counter));
}

static void pmu_show_cpus(struct kprof_text *out, const struct kprof_cpuset *cpus)
{
	const char *separator = " cpu ";

	for (unsigned first = 0, last; first < kprof_host.cpus; first = last + 1) {
		last = first;
		if (!kprof_cpuset_has_cpu(cpus, first))
			continue;
		while (last + 1 < kprof_host.cpus && kprof_cpuset_has_cpu(cpus, last + 1))
			last++;
		kprof_text_format(out, "%s%u", separator, first);
		if (last > first)
			kprof_text_format(out, "-%u", last);
		separator = ",";
	}
}

static void pmu_show_event(struct kprof_text *out, unsigned index)
{
	const struct pmu_event *event = &kprof_pmu.events[index];
	const struct pmu_totals *totals = &event->totals;
	unsigned long long running = pmu_convert_ticks_to_ns(totals->running);
	unsigned long long count =
		event->initial_count + (event->counters ? totals->count : running);

	kprof_text_format(out, "event %u name %s count %llu enabled %llu running %llu", index,
			  event->description.name, count, pmu_convert_ticks_to_ns(totals->enabled),
			  running);
	kprof_text_format(out, " state %s group %u",
			  kprof_pmu.started & PMU_BIT(index) ? "started" : "stopped",
			  kprof_find_first_bit(event->group));
	pmu_show_cpus(out, &event->attr.cpus);
	if (event->attr.pid)
		kprof_text_format(out, " pid %u", (unsigned)event->attr.pid);
	if (kprof_is_sampling_event(&event->attr))
		kprof_text_format(out, " %s %u throttled %u",
				  event->attr.period ? "period" : "frequency",
				  (unsigned)(event->attr.period | event->attr.frequency),
				  (unsigned)totals->throttle_count);
	kprof_text_put_char(out, '\n');
}

void kprof_pmu_show_status(struct kprof_text *out, uint32_t events)
{
	struct pmu_config unchanged = kprof_pmu_get_config();

	kprof_pmu_commit_config(&unchanged, NULL);
	kprof_pmu_scan_counters_in_use();
	pmu_show_hardware(out);
	KPROF_FOR_EACH_BIT (index, events)
		pmu_show_event(out, index);
}
