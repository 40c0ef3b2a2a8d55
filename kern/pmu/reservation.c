/* Tracks the owners of the counters, and verifies that the counters work. */
#include "../lib/math64.h"
#include "state.h"

#define PMU_MAX_NMI_LATENCY_MS 100 /* Linux's value for AMD processors */
#define PMU_DEFAULT_MIN_INTERVAL_US 20
#ifdef CONFIG_KPROF_TIMER
#define PMU_MIN_INTERVAL_US (kprof_host.tick_us ? kprof_host.tick_us : PMU_DEFAULT_MIN_INTERVAL_US)
#else
#define PMU_MIN_INTERVAL_US PMU_DEFAULT_MIN_INTERVAL_US
#endif

struct pmu_state kprof_pmu;

unsigned kprof_pmu_get_max_frequency(void)
{
	return (unsigned)kprof_divide_u64(1000000, PMU_MIN_INTERVAL_US, NULL);
}

void kprof_pmu_emulated(void)
{
	kprof_pmu.emulated = true;
}

static void pmu_scan_local_counters(void *unused)
{
	(void)unused;
	if (kprof_pmu_is_local_cpu_compatible())
		kprof_pmu.in_use_counters |= kprof_pmu.driver->get_enabled_counters();
}

void kprof_pmu_scan_counters_in_use(void)
{
	kprof_pmu_probe_driver();

	uint32_t all = kprof_pmu.hardware.general | kprof_pmu.hardware.fixed;

	if (kprof_pmu.open || !all)
		return;
	kprof_pmu.min_interval =
		(uint32_t)kprof_mul_div_u64(PMU_MIN_INTERVAL_US, kprof_host.clock_hz, 1000000);
	kprof_pmu.max_nmi_latency =
		kprof_mul_div_u64(PMU_MAX_NMI_LATENCY_MS, kprof_host.clock_hz, 1000);
	kprof_pmu.in_use_counters = 0;
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++)
		kprof_port_pmu_call(cpu, pmu_scan_local_counters, NULL);
	kprof_pmu.user_programmed &= kprof_pmu.in_use_counters;
	kprof_pmu.usable = all & ~kprof_pmu.in_use_counters & ~kprof_pmu.reserved;
}

static void pmu_verify_local_counter(void *unused)
{
	const int64_t pattern = -0x2a5a5a5a;
	unsigned counter = kprof_find_first_bit(kprof_pmu.usable);

	(void)unused;
	kprof_pmu.driver->write_counter(counter, pattern);
	kprof_pmu.verified = kprof_pmu.driver->read_counter(counter) == pattern;
	kprof_pmu.driver->write_counter(counter, 0);
}

int kprof_pmu_verify_counters(struct kprof_error *error)
{
	if (!kprof_pmu.verified)
		kprof_pmu_call_on_any_cpu(pmu_verify_local_counter, NULL);
	if (kprof_pmu.verified)
		return KPROF_OK;
	return kprof_set_error(
		error, KPROF_UNSUPPORTED,
		"counters are not supported: the processor enumerates them, but a "
		"written value does not read back; a hypervisor may have disabled them");
}

const char *kprof_pmu_get_counter_owner(unsigned counter)
{
	if (kprof_pmu.reserved & PMU_BIT(counter))
		return kprof_pmu.owners[counter];
	if (kprof_pmu.user_programmed & PMU_BIT(counter))
		return "a user of /prof/msr";
	return kprof_pmu.in_use_counters & PMU_BIT(counter) ? "firmware" : NULL;
}

int kprof_pmu_check_counters_free(uint32_t counters, uint32_t ignored, struct kprof_error *error)
{
	uint32_t unavailable =
		counters & (kprof_pmu.reserved | (kprof_pmu.in_use_counters & ~ignored));

	if (unavailable)
		return kprof_set_error(
			error, KPROF_BUSY, "counter %u is reserved by %s",
			kprof_find_first_bit(unavailable),
			kprof_pmu_get_counter_owner(kprof_find_first_bit(unavailable)));
	if (kprof_pmu.open)
		return kprof_set_error(
			error, KPROF_BUSY, "the PMU is in use by the profiler's event '%s'",
			kprof_pmu.events[kprof_find_first_bit(kprof_pmu.open)].description.name);
	return KPROF_OK;
}

int kprof_pmu_reserve(uint32_t counters, const char *owner, struct kprof_error *error)
{
	kprof_lock();
	kprof_pmu_scan_counters_in_use();

	/* A counter that is already enabled may belong to the caller. */
	int status = kprof_pmu_check_counters_free(counters, ~kprof_pmu.user_programmed, error);

	if (status == KPROF_OK) {
		kprof_pmu.reserved |= counters;
		KPROF_FOR_EACH_BIT (counter, counters)
			kprof_pmu.owners[counter] = owner;
	}
	kprof_unlock();
	return status;
}

void kprof_pmu_release(uint32_t counters)
{
	kprof_lock();
	/* Open events use only the counters that were usable when the first of them was opened. */
	kprof_pmu.in_use_counters &= ~(counters & kprof_pmu.reserved);
	kprof_pmu.reserved &= ~counters;
	kprof_unlock();
}
