/* Code that the Intel and AMD drivers share, and MSR access for an x86 that neither supports. */
#include "x86.h"

#include "../../lib/bytes.h"

#ifdef PMU_HAS_X86

#define PMU_X86_MIN_PERIOD 2 /* some processors miss the overflow of a counter set to -1 */
#define PMU_X86_MAX_ITERATIONS 256

#ifdef KPROF_PMU_MODEL
#define pmu_x86_execute_cpuid kprof_model_read_cpuid
#else
static struct pmu_cpuid pmu_x86_execute_cpuid(uint32_t leaf)
{
	struct pmu_cpuid result;

	__asm__ __volatile__("cpuid"
			     : "=a"(result.eax), "=b"(result.ebx), "=c"(result.ecx),
			       "=d"(result.edx)
			     : "a"(leaf), "c"(0));
	return result;
}
#endif

struct pmu_cpuid kprof_pmu_read_cpuid(uint32_t leaf)
{
	if (leaf > pmu_x86_execute_cpuid(leaf & 0x80000000u).eax)
		return (struct pmu_cpuid){0, 0, 0, 0};
	return pmu_x86_execute_cpuid(leaf);
}

bool kprof_pmu_x86_has_vendor(const char *vendor)
{
	struct pmu_cpuid leaf = kprof_pmu_read_cpuid(0);
	uint32_t name[] = {leaf.ebx, leaf.edx, leaf.ecx};

	return kprof_memcmp(name, vendor, sizeof(name)) == 0;
}

struct pmu_x86_model kprof_pmu_x86_get_model(void)
{
	uint32_t signature = kprof_pmu_read_cpuid(1).eax;
	struct pmu_x86_model model = {signature >> 8 & 0xf, signature >> 4 & 0xf};

	if (model.family >= 6)
		model.model |= signature >> 12 & 0xf0;
	if (model.family == 0xf)
		model.family += signature >> 20 & 0xff;
	return model;
}

bool kprof_pmu_x86_is_virtual(void)
{
	return kprof_pmu_read_cpuid(1).ecx & PMU_BIT(31);
}

const char kprof_pmu_x86_unknown_model_note[] =
	"unknown CPU model, so a raw event that needs a specific "
	"counter may be counted wrongly";

void kprof_pmu_x86_init_hardware(struct pmu_hardware *hardware)
{
	hardware->ignored_bits = PMU_X86_MODE_BITS | PMU_X86_INTERRUPT;
	if (kprof_pmu_x86_is_virtual())
		hardware->notes[1] = "a hypervisor may report another model or filter an event, so "
				     "a raw event may be counted wrongly";
}

struct pmu_constraint kprof_pmu_x86_get_constraint(uint32_t code, const struct pmu_x86_rule *rules)
{
	uint32_t general = kprof_pmu.hardware.general;
	struct pmu_constraint constraint = {general, PMU_X86_MIN_PERIOD, NULL};

	while (rules->bits && (code & rules->bits) - rules->value > rules->span)
		rules++;
	if (!rules->bits)
		return constraint;
	constraint.reason = rules->reason;
	if (rules->shared_counters_error && pmu_count_bits(general) <= 4)
		constraint.reason = rules->shared_counters_error;
	constraint.counters = constraint.reason ? 0 : general & rules->counters;
	if (rules->min_period)
		constraint.min_period = rules->min_period;
	return constraint;
}

uint64_t kprof_pmu_x86_get_msr(uint32_t msr)
{
	uint64_t value;

	return kprof_port_msr_read(msr, &value) ? value : 0;
}

void kprof_pmu_x86_update_msr(uint32_t msr, uint64_t mask, uint64_t bits)
{
	kprof_port_msr_write(msr, (kprof_pmu_x86_get_msr(msr) & ~mask) | (bits & mask));
}

uint64_t kprof_pmu_x86_encode_select(uint64_t code, unsigned flags)
{
	return code | (flags & KPROF_EVENT_NO_USER ? 0 : PMU_X86_USER) |
	       (flags & KPROF_EVENT_NO_KERNEL ? 0 : PMU_X86_KERNEL) |
	       (flags & PMU_INTERRUPTS ? PMU_X86_INTERRUPT : 0);
}

/*
 * Unmasking the local APIC's entry with a status bit still set can raise a spurious NMI, and an
 * overflow while it is masked raises none. So this clears the status, unmasks, and reads the status
 * again. If several overflows are handled together, one may have its own NMI, which arrives next.
 */
bool kprof_pmu_x86_handle_early_unmask(struct kprof_context *context,
				       struct pmu_cpu_state *cpu_state)
{
	uint32_t counters = kprof_pmu.driver->get_overflows(cpu_state->live_counters);

	if (counters)
		kprof_pmu.driver->clear_overflows(counters);
	kprof_port_pmu_route(cpu_state->route);
	counters |= kprof_pmu.driver->get_overflows(cpu_state->live_counters);
	if (!counters)
		return kprof_pmu_consume_expected_nmi();
	kprof_pmu_expect_nmis(cpu_state, counters & (counters - 1));
	kprof_pmu_handle_overflows(context, cpu_state, counters);
	return true;
}

/*
 * From Haswell on, unmasking the entry before a counter is reloaded raises a spurious NMI. An
 * overflow while it is masked raises none, so this reads the status again after unmasking.
 * Throttling ends the loop; the iteration limit is for a status bit that cannot be cleared.
 */
bool kprof_pmu_x86_handle_late_unmask(struct kprof_context *context,
				      struct pmu_cpu_state *cpu_state)
{
	uint32_t counters = kprof_pmu.driver->get_overflows(cpu_state->live_counters);
	bool handled = false;

	for (unsigned iteration = 0; iteration < PMU_X86_MAX_ITERATIONS; iteration++) {
		if (counters) {
			kprof_pmu_expect_nmis(cpu_state, iteration || counters & (counters - 1));
			kprof_pmu_handle_overflows(context, cpu_state, counters);
			handled = true;
		}
		kprof_port_pmu_route(cpu_state->route);
		counters = kprof_pmu.driver->get_overflows(cpu_state->live_counters);
		if (!counters)
			break;
	}
	return handled || kprof_pmu_consume_expected_nmi();
}

int kprof_pmu_x86_find_register(struct kprof_token name, uint32_t *number,
				struct kprof_error *error)
{
	uint64_t msr = 0;
	int status = kprof_parse_hex(name, "register address", UINT32_MAX, &msr, error);

	*number = (uint32_t)msr;
	return status;
}

/* The port's own functions may be inline, or macros. */
bool kprof_pmu_x86_read_register(uint32_t msr, uint64_t *value)
{
	return kprof_port_msr_read(msr, value);
}

bool kprof_pmu_x86_write_register(uint32_t msr, uint64_t value)
{
	return kprof_port_msr_write(msr, value);
}

static bool pmu_x86_probe_msrs(struct pmu_hardware *hardware)
{
	const uint32_t has_msrs = PMU_BIT(5);

	(void)hardware;
	/* Every physical processor that has MSRs also has some form of counters. */
	if (kprof_pmu_x86_is_virtual() && !(kprof_pmu_read_cpuid(0xa).eax & 0xff))
		kprof_pmu.probe_error = PMU_NOT_PRESENT ", or its hypervisor hides it";
	return kprof_pmu_read_cpuid(1).edx & has_msrs;
}

const struct pmu_driver kprof_pmu_x86_msr_only = {
	.name = "none",
	.probe_hardware = pmu_x86_probe_msrs,
	.find_register = kprof_pmu_x86_find_register,
	.read_register = kprof_pmu_x86_read_register,
};

#endif
