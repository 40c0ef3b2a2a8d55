/*
 * Detects the PMU on the first CPU that has started. A CPU with a different PMU type has other
 * counters and event codes, so the profiler never accesses its PMU.
 */
#include "../lib/bytes.h"
#include "state.h"

static const struct pmu_driver pmu_no_driver = {.name = "none"};

static const struct pmu_driver *const pmu_drivers[] = {
#ifdef PMU_HAS_X86
	&kprof_pmu_intel, &kprof_pmu_amd, &kprof_pmu_x86_msr_only,
#endif
#ifdef PMU_HAS_ARMV8
	&kprof_pmu_armv8,
#endif
#ifdef PMU_HAS_RISCV
	&kprof_pmu_riscv,
#endif
	&pmu_no_driver,
};

static void pmu_get_local_type(void *type)
{
	struct kprof_text text = {.buffer = type, .size = sizeof(struct pmu_type) - 1};

	kprof_memset(type, 0, sizeof(struct pmu_type));
	if (kprof_pmu.driver->format_type)
		kprof_pmu.driver->format_type(&text);
}

static void pmu_probe_local_cpu(void *unused)
{
	(void)unused;
	kprof_pmu.probe_error = "kprof has no driver for this processor's PMU";
	for (const struct pmu_driver *const *driver = pmu_drivers; !kprof_pmu.driver; driver++) {
		kprof_memset(&kprof_pmu.hardware, 0, sizeof(kprof_pmu.hardware));
		if (!(*driver)->probe_hardware || (*driver)->probe_hardware(&kprof_pmu.hardware))
			kprof_pmu.driver = *driver;
	}
	kprof_pmu.probed_cpu = kprof_port_cpu();
	pmu_get_local_type(&kprof_pmu.type);
}

void kprof_pmu_probe_driver(void)
{
	for (unsigned cpu = 0; !kprof_pmu.driver && cpu < kprof_host.cpus; cpu++)
		kprof_port_pmu_call(cpu, pmu_probe_local_cpu, NULL);
}

bool kprof_pmu_is_local_cpu_compatible(void)
{
	unsigned cpu = kprof_port_cpu();

	if (!kprof_cpuset_has_cpu(&kprof_pmu.checked_cpus, cpu)) {
		struct pmu_type type;

		pmu_get_local_type(&type);
		kprof_cpuset_assign_cpu(&kprof_pmu.incompatible_cpus, cpu,
					kprof_memcmp(&type, &kprof_pmu.type, sizeof(type)) != 0);
		kprof_cpuset_assign_cpu(&kprof_pmu.checked_cpus, cpu, true);
	}
	return !kprof_cpuset_has_cpu(&kprof_pmu.incompatible_cpus, cpu);
}

struct pmu_cross_call {
	void (*function)(void *argument);
	void *argument;
	bool done;
};

static void pmu_run_on_compatible_cpu(void *argument)
{
	struct pmu_cross_call *call = argument;

	call->done = kprof_pmu_is_local_cpu_compatible();
	if (call->done)
		call->function(call->argument);
}

void kprof_pmu_call_on_any_cpu(void (*function)(void *argument), void *argument)
{
	struct pmu_cross_call call = {function, argument, false};

	for (unsigned cpu = 0; !call.done && cpu < kprof_host.cpus; cpu++)
		kprof_port_pmu_call(cpu, pmu_run_on_compatible_cpu, &call);
}

void kprof_pmu_get_type(unsigned cpu, struct pmu_type *type)
{
	*type = (struct pmu_type){"offline"};
	kprof_port_pmu_call(cpu, pmu_get_local_type, type);
}

int kprof_pmu_check_compatible_cpus(const struct kprof_cpuset *cpus, struct kprof_error *error)
{
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		struct pmu_type type;

		if (!kprof_cpuset_has_cpu(cpus, cpu) ||
		    !kprof_cpuset_has_cpu(&kprof_pmu.incompatible_cpus, cpu))
			continue;
		kprof_pmu_get_type(cpu, &type);
		return kprof_set_error(
			error, KPROF_UNSUPPORTED,
			"mixed PMU types are not supported: CPU %u is %s, and CPU %u is %s; "
			"select only CPUs of the same type as CPU %u",
			kprof_pmu.probed_cpu, kprof_pmu.type.text, cpu, type.text,
			kprof_pmu.probed_cpu);
	}
	return KPROF_OK;
}
