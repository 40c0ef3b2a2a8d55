/*
 * AMD's core counters. Version 0 is the four legacy counters, 1 the six of the core extension, and
 * 2 is PerfMonV2, which adds global control and status. Before version 2, only a counter's value
 * indicates an overflow.
 */
#include "x86.h"

#ifdef PMU_HAS_X86

#define AMD_LEGACY_SELECT 0xc0010000u
#define AMD_LEGACY_COUNTER 0xc0010004u
#define AMD_CORE_SELECT 0xc0010200u /* selects and counters alternate */
#define AMD_GLOBAL_STATUS 0xc0000300u
#define AMD_GLOBAL_CONTROL 0xc0000301u
#define AMD_GLOBAL_STATUS_CLEAR 0xc0000302u

#define AMD_WIDTH 48
#define AMD_COUNTER_MASK 0xffffffffffffull
#define AMD_CODE_BITS (0xf00000000ull | PMU_X86_CODE_BITS)
#define AMD_FAMILY_BULLDOZER 0x15
#define AMD_FAMILY_ZEN 0x17
#define AMD_FAMILY_ZEN3 0x19
#define AMD_FAMILY_LATEST 0x1a
#define AMD_FAMILY_FIRST 6 /* with these counters */

static unsigned amd_family;

static bool amd_has_global_control(void)
{
	return kprof_pmu.hardware.version == 2;
}

static uint32_t amd_get_select_register(unsigned counter)
{
	return kprof_pmu.hardware.version ? AMD_CORE_SELECT + 2 * counter
					  : AMD_LEGACY_SELECT + counter;
}

static uint32_t amd_get_counter_register(unsigned counter)
{
	return kprof_pmu.hardware.version ? amd_get_select_register(counter) + 1
					  : AMD_LEGACY_COUNTER + counter;
}

/* Returns 1 for the first Zen and for Hygon's derivative, and 0 for earlier families. */
static unsigned amd_get_zen_generation(void)
{
	struct pmu_x86_model id = kprof_pmu_x86_get_model();
	unsigned series = id.model >> 4;

	if (id.family < AMD_FAMILY_ZEN)
		return 0;
	if (id.family < AMD_FAMILY_ZEN3)
		return id.family > AMD_FAMILY_ZEN || series <= 2 || series == 5 ? 1 : 2;
	if (id.family == AMD_FAMILY_ZEN3)
		return series == 1 || series >= 6 ? 4 : 3;
	return 5;
}

static void amd_set_generic_codes(uint64_t *generic)
{
	unsigned zen = amd_get_zen_generation();

	generic[PMU_CYCLES] = 0x0076;
	generic[PMU_INSTRUCTIONS] = 0x00c0;
	generic[PMU_BRANCHES] = 0x00c2;
	generic[PMU_BRANCH_MISSES] = 0x00c3;
	generic[PMU_CACHE_REFERENCES] = zen ? 0xff60 : 0x077d;
	generic[PMU_CACHE_MISSES] = zen ? 0x0964 : 0x077e;
	generic[PMU_STALLED_FRONTEND] = zen > 1 ? 0x00a9 : zen ? 0x0287 : 0x00d0;
	generic[PMU_STALLED_BACKEND] = zen > 1 ? 0 : zen ? 0x0187 : 0x00d1;
	generic[PMU_REF_CYCLES] = zen >= 4 ? 0x100000120 : 0;
}

static bool amd_probe_hardware(struct pmu_hardware *hardware)
{
	const uint32_t core_extension = PMU_BIT(23);
	struct pmu_cpuid perfmon = kprof_pmu_read_cpuid(0x80000022);
	uint64_t select;

	if (!kprof_pmu_x86_has_vendor("AuthenticAMD") && !kprof_pmu_x86_has_vendor("HygonGenuine"))
		return false;
	amd_family = kprof_pmu_x86_get_model().family;
	if (perfmon.eax & 1) {
		hardware->version = 2;
		hardware->general = PMU_BIT(perfmon.ebx & 0xf) - 1;
	} else if (kprof_pmu_read_cpuid(0x80000001).ecx & core_extension) {
		hardware->version = 1;
		hardware->general = 0x3f;
	} else if (amd_family >= AMD_FAMILY_FIRST && !kprof_pmu_x86_is_virtual()) {
		/* CPUID does not enumerate these, and an emulator reads them as 0 with no fault. */
		hardware->general = 0xf;
	}
	kprof_pmu_x86_init_hardware(hardware);
	if (amd_family > AMD_FAMILY_LATEST)
		hardware->notes[0] = kprof_pmu_x86_unknown_model_note;
	hardware->late_nmis = true;
	hardware->width = AMD_WIDTH;
	/* Before family 0x10 an event has only eight bits. */
	hardware->code_bits = amd_family < 0x10 ? PMU_X86_CODE_BITS : AMD_CODE_BITS;
	amd_set_generic_codes(hardware->generic);
	return hardware->general && kprof_port_msr_read(amd_get_select_register(0), &select);
}

static void amd_format_type(struct kprof_text *out)
{
	unsigned family = kprof_pmu_x86_get_model().family;

	if (family >= AMD_FAMILY_ZEN && family <= AMD_FAMILY_LATEST)
		kprof_text_format(out, "Zen %u", amd_get_zen_generation());
	else
		kprof_text_format(out, "family 0x%x", family);
}

/* The rules match the 12-bit event number as one field. */
#define AMD_MATCH_EVENT(event) PMU_X86_MATCH_BITS(0xfff, event)
/* clang-format off */
#define AMD_NORTHBRIDGE \
	{PMU_X86_MATCH_RANGE(0xe0, 0xff), .reason = "it belongs to the northbridge, which CPUs share"}

static const struct pmu_x86_rule amd_legacy_rules[] = {AMD_NORTHBRIDGE, PMU_X86_END};

/* Bulldozer restricts the events of each unit to some counters, and a few events further. */
static const struct pmu_x86_rule amd_bulldozer_rules[] = {
	{AMD_MATCH_EVENT(0x000), 0x08}, {AMD_MATCH_EVENT(0x003), 0x08}, {AMD_MATCH_EVENT(0x004), 0x08},
	{AMD_MATCH_EVENT(0x00b), 0x08}, {AMD_MATCH_EVENT(0x00d), 0x08}, {AMD_MATCH_EVENT(0x023), 0x07},
	{AMD_MATCH_EVENT(0x02d), 0x08}, {AMD_MATCH_EVENT(0x02e), 0x08}, {AMD_MATCH_EVENT(0x031), 0x07},
	{AMD_MATCH_EVENT(0x043), 0x07}, {AMD_MATCH_EVENT(0x045), 0x07}, {AMD_MATCH_EVENT(0x046), 0x07},
	{AMD_MATCH_EVENT(0x054), 0x07}, {AMD_MATCH_EVENT(0x055), 0x07}, {AMD_MATCH_EVENT(0x08f), 0x01},
	{AMD_MATCH_EVENT(0x187), 0x01}, {AMD_MATCH_EVENT(0x188), 0x01}, {AMD_MATCH_EVENT(0x1c0), 0x38},
	{PMU_X86_MATCH_RANGE(0x00, 0x1f), 0x38}, {PMU_X86_MATCH_RANGE(0x60, 0x9f), 0x07},
	{PMU_X86_MATCH_RANGE(0xa0, 0xbf), 0x00}, {PMU_X86_MATCH_RANGE(0xd0, 0xdf), 0x07},
	AMD_NORTHBRIDGE, PMU_X86_END,
};

static const struct pmu_x86_rule amd_zen_rules[] = {
	{AMD_MATCH_EVENT(0x003), .reason = "it needs a merged pair of counters, which kprof does not support"},
	PMU_X86_END,
};
/* clang-format on */

static struct pmu_constraint amd_get_constraint(const struct pmu_request *request)
{
	uint32_t event = (uint32_t)((request->code & 0xff) | (request->code >> 24 & 0xf00));
	uint32_t unit_mask = request->code >> 8 & 0xff;

	if (amd_family >= AMD_FAMILY_ZEN)
		return kprof_pmu_x86_get_constraint(event, amd_zen_rules);
	if (amd_family != AMD_FAMILY_BULLDOZER || !kprof_pmu.hardware.version)
		return kprof_pmu_x86_get_constraint(event, amd_legacy_rules);
	if (event == 0x031 && unit_mask & (unit_mask - 1))
		return (struct pmu_constraint){0, 0, "it counts only one unit mask at a time"};
	return kprof_pmu_x86_get_constraint(event, amd_bulldozer_rules);
}

static uint32_t amd_get_enabled_counters(void)
{
	uint32_t counters = 0;

	KPROF_FOR_EACH_BIT (counter, kprof_pmu.hardware.general)
		if (kprof_pmu_x86_get_msr(amd_get_select_register(counter)) & PMU_X86_ENABLE)
			counters |= PMU_BIT(counter);
	return counters;
}

static void amd_set_global_control(uint32_t counters, uint64_t bits)
{
	if (amd_has_global_control())
		kprof_pmu_x86_update_msr(AMD_GLOBAL_CONTROL, counters, bits);
}

static void amd_clear_overflows(uint32_t counters)
{
	if (amd_has_global_control())
		kprof_port_msr_write(AMD_GLOBAL_STATUS_CLEAR, counters);
}

static uint64_t amd_acquire_counters(uint32_t counters)
{
	uint64_t saved_state =
		amd_has_global_control() ? kprof_pmu_x86_get_msr(AMD_GLOBAL_CONTROL) : 0;

	amd_set_global_control(counters, 0);
	amd_clear_overflows(counters);
	return saved_state;
}

static void amd_configure_counter(unsigned counter, uint64_t code, unsigned flags)
{
	kprof_port_msr_write(amd_get_select_register(counter),
			     kprof_pmu_x86_encode_select(code, flags));
}

static void amd_enable_counters(uint32_t counters)
{
	KPROF_FOR_EACH_BIT (counter, counters)
		kprof_pmu_x86_update_msr(amd_get_select_register(counter), PMU_X86_ENABLE,
					 PMU_X86_ENABLE);
	amd_set_global_control(counters, counters);
}

static void amd_disable_counters(uint32_t counters)
{
	amd_set_global_control(counters, 0);
	KPROF_FOR_EACH_BIT (counter, counters)
		kprof_port_msr_write(amd_get_select_register(counter), 0);
}

static int64_t amd_read_counter(unsigned counter)
{
	return pmu_x86_sign_extend_counter(kprof_pmu_x86_get_msr(amd_get_counter_register(counter)),
					   AMD_COUNTER_MASK);
}

static void amd_write_counter(unsigned counter, int64_t value)
{
	kprof_port_msr_write(amd_get_counter_register(counter), (uint64_t)value & AMD_COUNTER_MASK);
}

static uint32_t amd_get_overflows(uint32_t counters)
{
	if (amd_has_global_control())
		return (uint32_t)kprof_pmu_x86_get_msr(AMD_GLOBAL_STATUS) & counters;
	KPROF_FOR_EACH_BIT (counter, counters)
		if (amd_read_counter(counter) < 0)
			counters &= ~PMU_BIT(counter);
	return counters;
}

static bool amd_is_write_allowed(uint32_t msr, uint64_t value, uint32_t *affected)
{
	KPROF_FOR_EACH_BIT (counter, kprof_pmu.hardware.general) {
		*affected = PMU_BIT(counter);
		if (msr == amd_get_counter_register(counter))
			return !(value & ~AMD_COUNTER_MASK);
		if (msr == amd_get_select_register(counter))
			return !(value & ~(kprof_pmu.hardware.code_bits | PMU_X86_MODE_BITS));
	}
	if (!amd_has_global_control() ||
	    (msr != AMD_GLOBAL_CONTROL && msr != AMD_GLOBAL_STATUS_CLEAR))
		return false;
	if (msr == AMD_GLOBAL_CONTROL)
		value ^= kprof_pmu_x86_get_msr(msr);
	*affected = (uint32_t)value;
	return !(value & ~(uint64_t)kprof_pmu.hardware.general);
}

const struct pmu_driver kprof_pmu_amd = {
	.name = "amd",
	.probe_hardware = amd_probe_hardware,
	.format_type = amd_format_type,
	.get_constraint = amd_get_constraint,
	.get_enabled_counters = amd_get_enabled_counters,
	.acquire_counters = amd_acquire_counters,
	.release_counters = amd_set_global_control,
	.configure_counter = amd_configure_counter,
	.enable_counters = amd_enable_counters,
	.disable_counters = amd_disable_counters,
	.read_counter = amd_read_counter,
	.write_counter = amd_write_counter,
	.get_overflows = amd_get_overflows,
	.clear_overflows = amd_clear_overflows,
	.handle_interrupt = kprof_pmu_x86_handle_early_unmask,
	.find_register = kprof_pmu_x86_find_register,
	.read_register = kprof_pmu_x86_read_register,
	.write_register = kprof_pmu_x86_write_register,
	.is_write_allowed = amd_is_write_allowed,
};

#endif
