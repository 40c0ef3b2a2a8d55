/* Handles CPUs that come online after kprof_init(), or go offline. */
#include "hotplug.h"

#include "../../lib/printf.h"
#include "../../pmu/hooks.h"
#include "../buffer/stats.h"
#include "../core/lock.h"
#include "../core/port_info.h"
#include "session.h"

void kprof_mark_other_cpus_offline(void)
{
	for (unsigned cpu = 0, boot_cpu = kprof_port_cpu(); cpu < kprof_host.cpus; cpu++) {
		kprof_hotplug.offline[cpu] = cpu != boot_cpu;
		kprof_hotplug.never_online_count += cpu > boot_cpu;
		if (KPROF_IS_ENABLED(PMU) && cpu != boot_cpu)
			kprof_pmu_set_cpu_online(cpu, false);
	}
}

int kprof_cpu_set_online(unsigned cpu, bool online, struct kprof_error *error)
{
	/* Before kprof_init(), kprof_host.cpus is 0. */
	if (cpu >= kprof_host.cpus)
		return kprof_set_error(error, KPROF_INVALID, "CPU %u is out of range: `cpus` is %u",
				       cpu, kprof_host.cpus);
	kprof_lock();
	if (online != kprof_is_cpu_online(cpu)) {
		kprof_hotplug.offline[cpu] = !online;
		kprof_per_cpu_stats[cpu].was_offline = true;
		if (online && cpu >= kprof_count_seen_cpus())
			kprof_hotplug.never_online_count = kprof_host.cpus - (cpu + 1);
		kprof_session_update_cpus();
		if (KPROF_IS_ENABLED(PMU))
			kprof_pmu_set_cpu_online(cpu, online);
	}
	kprof_unlock();
	return KPROF_OK;
}
