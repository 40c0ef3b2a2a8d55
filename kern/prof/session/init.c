/* kprof_init(): validates the port's description of the kernel, and sets the default settings. */
#include "../../lib/bytes.h"
#include "../../lib/crc32c.h"
#include "../../lib/printf.h"
#include "../core/cpu.h"
#include "../core/state.h"
#include "../dump/debug_descriptor.h"
#include "../source/mpstat.h"
#include "../trace/trace.h"
#include "hotplug.h"
#include "memory_limits.h"
#include "session.h"

#define DEFAULT_PERIOD_US 1000
#define DEFAULT_MIN_PERIOD_US 20
#define DEFAULT_QLIMIT_KB 65536

/* Returns the requirement that `host` violates, or NULL if it is valid. */
static const char *find_description_error(const struct kprof_host *host)
{
	if (!host->clock_hz || (!KPROF_IS_ENABLED(TIMER) && !host->tick_us))
		return "clock_hz and tick_us";
	if (host->clock_bits && (host->clock_bits < 16 || host->clock_bits > 32))
		return "clock_bits from 16 to 32, or 0";
	if (host->code_count > KPROF_CODE_MAX)
		return "code_count to at most KPROF_CODE_MAX";
	if (KPROF_ATOMICS_ARE_UNIPROCESSOR && host->cpus > 1)
		return "cpus to 1, without CONFIG_KPROF_PORT_ATOMICS";
	if (host->tick_us > kprof_get_max_period_us() && host->clock_bits)
		return "tick_us below half the clock's wrap period";
	return NULL;
}

static void init_timers(void)
{
	/* A period is at least two ticks of the clock. */
	uint32_t min_period_us = (uint32_t)kprof_divide_u64(2000000, kprof_host.clock_hz, NULL) + 1;

	if (!kprof_host.tick_us)
		kprof_host.tick_us = DEFAULT_MIN_PERIOD_US;
	if (kprof_host.tick_us < min_period_us)
		kprof_host.tick_us = min_period_us;
	/* Generations are odd or 0, so the first interrupt loads the settings. */
	for (unsigned cpu = 0; cpu < KPROF_CPU_ENTRIES; cpu++)
		kprof_cpus[cpu].timer.generation_seen = 2;
}

static void set_default_settings(void)
{
	uint32_t *value = kprof_settings.value;

	if (KPROF_HAS_LIMITS)
		kprof_memcpy(value, kprof_default_settings, sizeof kprof_default_settings);
	value[KPROF_PERIOD_US] = kprof_host.tick_us;
	if (KPROF_IS_ENABLED(TIMER))
		value[KPROF_PERIOD_US] = (uint32_t)kprof_max(
			kprof_host.tick_us,
			kprof_min(DEFAULT_PERIOD_US, kprof_get_max_period_us()));
	value[KPROF_QLIMIT_KB] = kprof_get_max_qlimit_kb();
	if (KPROF_IS_ENABLED(HEAP) && value[KPROF_QLIMIT_KB] > DEFAULT_QLIMIT_KB)
		value[KPROF_QLIMIT_KB] = DEFAULT_QLIMIT_KB;
	kprof_publish_settings();
}

/*
 * Returns the size of the text, from kernel_start, that may be checksummed. The port's range may be
 * too long, so it ends at the profiler's first constant or variable above kprof_init().
 */
static uintptr_t get_checksummed_size(void)
{
	uintptr_t offset = kprof_relocation_address - kprof_host.kernel_start;

	/* A range without kprof_init() does not describe the profiler's own address space. */
	if (kprof_host.build_id_size || offset >= kprof_host.kernel_size)
		return 0;
	return offset + kprof_min(kprof_host.kernel_size - offset,
				  kprof_min((uintptr_t)KPROF_LINE_PREFIX - kprof_relocation_address,
					    (uintptr_t)&kprof_host - kprof_relocation_address));
}

static int apply_port_description(struct kprof_error *error)
{
	const char *requirement = find_description_error(&kprof_host);

	if (kprof_host.cpus - 1 >= CONFIG_KPROF_MAX_CPUS)
		return kprof_set_error(error, KPROF_INVALID,
				       "kprof_port_describe() must set cpus from 1 to "
				       "CONFIG_KPROF_MAX_CPUS (%d)",
				       CONFIG_KPROF_MAX_CPUS);
	if (requirement)
		return kprof_set_error(error, KPROF_INVALID, "kprof_port_describe() must set %s",
				       requirement);
	if (KPROF_IS_ENABLED(TIMER))
		init_timers();
	set_default_settings();
	kprof_relocation_address = (uintptr_t)kprof_init;
	kprof_checksummed_size = get_checksummed_size();
	return kprof_init_memory_limits(error);
}

int kprof_init(struct kprof_error *error)
{
	if (kprof_initialised)
		return KPROF_OK;
	kprof_port_describe(&kprof_host);

	int status = apply_port_description(error);

	if (status < 0) {
		kprof_memset(&kprof_host, 0, sizeof kprof_host);
		return status;
	}
	if (KPROF_IS_ENABLED(HOTPLUG) && kprof_host.cpus_come_late)
		kprof_mark_other_cpus_offline();
	kprof_retain_debug_descriptor();
	kprof_crc32c_init();
	kprof_trace_write_label();
	/* Release: pairs with trace.c and kprof_task_init(), which then use the port. */
	kprof_store_release(&kprof_initialised, 1);
	if (KPROF_IS_ENABLED(MPSTAT))
		kprof_mpstat_init();
	return KPROF_OK;
}
