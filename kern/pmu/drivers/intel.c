/*
 * Intel's architectural performance monitoring, from version 2. A counter runs while both its own
 * enable bit and its global control bit are set; this driver starts and stops it with the global
 * bit.
 */
#include "intel_models.h"

#ifdef PMU_HAS_X86

#define INTEL_COUNTER 0xc1
#define INTEL_SELECT 0x186
#define INTEL_FIXED_COUNTER 0x309
#define INTEL_FIXED_CONTROL 0x38d
#define INTEL_GLOBAL_STATUS 0x38e
#define INTEL_GLOBAL_CONTROL 0x38f
#define INTEL_GLOBAL_STATUS_RESET 0x390

/* The legacy MSR addresses cover only this many counters. */
#define INTEL_MAX_GENERAL 8
#define INTEL_MAX_FIXED 4
#define INTEL_FIRST_FIXED 16

/* The bits of a fixed counter's 4-bit field in INTEL_FIXED_CONTROL. */
#define INTEL_FIXED_KERNEL 1u
#define INTEL_FIXED_USER 2u
#define INTEL_FIXED_INTERRUPT 8u
#define INTEL_FIXED_MODES (INTEL_FIXED_KERNEL | INTEL_FIXED_USER)

#define INTEL_CYCLES 0x003c
#define INTEL_INSTRUCTIONS 0x00c0

/* In the order of their bits in CPUID. */
static const struct {
	uint16_t code;
	uint8_t generic;
} intel_events[] = {
	{INTEL_CYCLES, PMU_CYCLES},  {INTEL_INSTRUCTIONS, PMU_INSTRUCTIONS},
	{0x013c, PMU_BUS_CYCLES},    {0x4f2e, PMU_CACHE_REFERENCES},
	{0x412e, PMU_CACHE_MISSES},  {0x00c4, PMU_BRANCHES},
	{0x00c5, PMU_BRANCH_MISSES},
};

static const struct pmu_intel_model *intel_model;
static uint32_t intel_missing_events;
static uint64_t intel_general_mask, intel_fixed_mask;

static uint64_t intel_get_width_mask(unsigned width)
{
	return width >= 64 ? UINT64_MAX : (uint64_t)(PMU_BIT(width & 31) - 1) << 32 | UINT32_MAX;
}

static uint32_t intel_get_low_mask(unsigned count, unsigned max_count)
{
	return PMU_BIT(count < max_count ? count : max_count) - 1;
}

/* On such a Skylake, counter 3 is correct only while TSX_FORCE_ABORT aborts every transaction. */
static uint32_t intel_get_unreliable_counters(void)
{
	const uint32_t always_aborts = PMU_BIT(11), can_force_abort = PMU_BIT(13);

	return (kprof_pmu_read_cpuid(7).edx & (always_aborts | can_force_abort)) == can_force_abort
		       ? PMU_BIT(3)
		       : 0;
}

static bool intel_probe_hardware(struct pmu_hardware *hardware)
{
	struct pmu_cpuid leaf = kprof_pmu_read_cpuid(0xa);
	unsigned fixed_width = leaf.edx >> 5 & 0xff;
	uint32_t fixed = intel_get_low_mask(leaf.edx & 0x1f, INTEL_MAX_FIXED);
	uint64_t control;

	hardware->version = leaf.eax & 0xff;
	hardware->width = leaf.eax >> 16 & 0xff;
	/* Zhaoxin and VIA fill in the same leaf, but their events have other codes. */
	if (!kprof_pmu_x86_has_vendor("GenuineIntel") || hardware->version < 2 ||
	    hardware->width < 32)
		return false;
	if (!kprof_port_msr_read(INTEL_GLOBAL_CONTROL, &control)) {
		kprof_pmu.probe_error = PMU_NOT_PRESENT ": reading IA32_PERF_GLOBAL_CTRL faults";
		return false;
	}
	kprof_pmu_x86_init_hardware(hardware);
	intel_model = kprof_pmu_intel_get_model();
	hardware->notes[0] = intel_model->note;
	if (hardware->version >= 5)
		fixed |= leaf.ecx & (PMU_BIT(INTEL_MAX_FIXED) - 1);
	hardware->general = intel_get_low_mask(leaf.eax >> 8 & 0xff, INTEL_MAX_GENERAL);
	hardware->general &= ~intel_get_unreliable_counters();
	hardware->fixed = fixed_width < 32 ? 0 : fixed << INTEL_FIRST_FIXED;
	hardware->code_bits = PMU_X86_CODE_BITS;
	intel_general_mask = intel_get_width_mask(hardware->width);
	intel_fixed_mask = intel_get_width_mask(fixed_width);
	intel_missing_events = leaf.ebx | ~intel_get_low_mask(leaf.eax >> 24, 31);
	for (unsigned i = 0; i < KPROF_ARRAY_SIZE(intel_events); i++)
		hardware->generic[intel_events[i].generic] = intel_events[i].code;
	hardware->generic[PMU_REF_CYCLES] = 0x0300;
	return true;
}

static void intel_format_type(struct kprof_text *out)
{
	const char *name = kprof_pmu_intel_get_model()->name;
	struct pmu_x86_model model = kprof_pmu_x86_get_model();

	if (name)
		kprof_text_format(out, "%s", name);
	else
		kprof_text_format(out, "family 0x%x model 0x%x type 0x%x", model.family,
				  model.model, (unsigned)kprof_pmu_read_cpuid(0x1a).eax);
	kprof_text_format(out, " with %u counters",
			  (unsigned)kprof_pmu_read_cpuid(0xa).eax >> 8 & 0xff);
}

static uint32_t intel_find_fixed_counter(uint64_t code)
{
	/* Event 0 with unit mask N is the conventional code of fixed counter N - 1. */
	if (code && !(code & 0xff) && code <= INTEL_MAX_FIXED << 8)
		return PMU_BIT(INTEL_FIRST_FIXED + ((unsigned)code >> 8) - 1);
	return code == INTEL_INSTRUCTIONS ? PMU_BIT(INTEL_FIRST_FIXED)
	       : code == INTEL_CYCLES	  ? PMU_BIT(INTEL_FIRST_FIXED + 1)
					  : 0;
}

static struct pmu_constraint intel_get_constraint(const struct pmu_request *request)
{
	uint64_t code = request->code;
	struct pmu_constraint constraint =
		kprof_pmu_x86_get_constraint((uint32_t)code, intel_model->rules);

	if (!(code & 0xff))
		constraint.counters = 0;
	for (unsigned i = 0; i < KPROF_ARRAY_SIZE(intel_events); i++)
		if ((code & 0xffff) == intel_events[i].code && intel_missing_events & PMU_BIT(i))
			constraint.counters = 0;
	constraint.counters |= kprof_pmu.hardware.fixed & intel_find_fixed_counter(code);
	if (constraint.min_period < intel_model->min_period)
		constraint.min_period = intel_model->min_period;
	return constraint;
}

/* These two convert between a counter mask and the bits of the global registers. */
static uint64_t intel_encode_global_bits(uint32_t counters)
{
	return (uint64_t)(counters >> INTEL_FIRST_FIXED) << 32 | (counters & 0xffff);
}

static uint32_t intel_decode_global_bits(uint64_t bits)
{
	return (uint32_t)(bits >> 32) << INTEL_FIRST_FIXED | (bits & 0xffff);
}

static uint32_t intel_encode_fixed_field(unsigned counter, uint32_t bits)
{
	return bits << 4 * (counter - INTEL_FIRST_FIXED);
}

static uint32_t intel_encode_fixed_fields(uint32_t counters, uint32_t bits)
{
	uint32_t fields = 0;

	KPROF_FOR_EACH_BIT (counter, counters & kprof_pmu.hardware.fixed)
		fields |= intel_encode_fixed_field(counter, bits);
	return fields;
}

/* Returns the fixed counters for which `bits`, an INTEL_FIXED_CONTROL value, has a `field` bit. */
static uint32_t intel_decode_fixed_fields(uint64_t bits, uint32_t field)
{
	uint32_t counters = 0;

	KPROF_FOR_EACH_BIT (counter, kprof_pmu.hardware.fixed)
		if (bits & intel_encode_fixed_field(counter, field))
			counters |= PMU_BIT(counter);
	return counters;
}

static uint32_t intel_get_enabled_counters(void)
{
	uint32_t counters = intel_decode_fixed_fields(kprof_pmu_x86_get_msr(INTEL_FIXED_CONTROL),
						      INTEL_FIXED_MODES);

	KPROF_FOR_EACH_BIT (counter, kprof_pmu.hardware.general)
		if (kprof_pmu_x86_get_msr(INTEL_SELECT + counter) & PMU_X86_ENABLE)
			counters |= PMU_BIT(counter);
	return counters;
}

static void intel_clear_overflows(uint32_t counters)
{
	kprof_port_msr_write(INTEL_GLOBAL_STATUS_RESET, intel_encode_global_bits(counters));
}

static uint64_t intel_acquire_counters(uint32_t counters)
{
	uint64_t saved_state = kprof_pmu_x86_get_msr(INTEL_GLOBAL_CONTROL);

	kprof_pmu_x86_update_msr(INTEL_GLOBAL_CONTROL, intel_encode_global_bits(counters), 0);
	intel_clear_overflows(counters);
	return saved_state;
}

static void intel_release_counters(uint32_t counters, uint64_t saved_state)
{
	kprof_pmu_x86_update_msr(INTEL_GLOBAL_CONTROL, intel_encode_global_bits(counters),
				 saved_state);
}

static void intel_configure_counter(unsigned counter, uint64_t code, unsigned flags)
{
	if (counter < INTEL_FIRST_FIXED) {
		kprof_port_msr_write(INTEL_SELECT + counter,
				     kprof_pmu_x86_encode_select(code, flags) | PMU_X86_ENABLE);
		return;
	}

	uint32_t bits = (flags & KPROF_EVENT_NO_KERNEL ? 0 : INTEL_FIXED_KERNEL) |
			(flags & KPROF_EVENT_NO_USER ? 0 : INTEL_FIXED_USER) |
			INTEL_FIXED_INTERRUPT;

	kprof_pmu_x86_update_msr(INTEL_FIXED_CONTROL, intel_encode_fixed_field(counter, 0xf),
				 intel_encode_fixed_field(counter, bits));
}

static void intel_enable_counters(uint32_t counters)
{
	kprof_pmu_x86_update_msr(INTEL_GLOBAL_CONTROL, intel_encode_global_bits(counters),
				 UINT64_MAX);
}

static void intel_disable_counters(uint32_t counters)
{
	kprof_pmu_x86_update_msr(INTEL_GLOBAL_CONTROL, intel_encode_global_bits(counters), 0);
	KPROF_FOR_EACH_BIT (counter, counters & kprof_pmu.hardware.general)
		kprof_port_msr_write(INTEL_SELECT + counter, 0);
	if (counters & kprof_pmu.hardware.fixed)
		kprof_pmu_x86_update_msr(INTEL_FIXED_CONTROL,
					 intel_encode_fixed_fields(counters, 0xf), 0);
}

static uint32_t intel_get_counter_register(unsigned counter)
{
	return counter < INTEL_FIRST_FIXED ? INTEL_COUNTER + counter
					   : INTEL_FIXED_COUNTER + counter - INTEL_FIRST_FIXED;
}

static uint64_t intel_get_counter_mask(unsigned counter)
{
	return counter < INTEL_FIRST_FIXED ? intel_general_mask : intel_fixed_mask;
}

static int64_t intel_read_counter(unsigned counter)
{
	return pmu_x86_sign_extend_counter(
		kprof_pmu_x86_get_msr(intel_get_counter_register(counter)),
		intel_get_counter_mask(counter));
}

/* A general counter sign-extends bit 31. A fixed counter faults on bits beyond its width. */
static void intel_write_counter(unsigned counter, int64_t value)
{
	kprof_port_msr_write(intel_get_counter_register(counter),
			     (uint64_t)value & intel_get_counter_mask(counter));
}

static uint32_t intel_get_overflows(uint32_t counters)
{
	return intel_decode_global_bits(kprof_pmu_x86_get_msr(INTEL_GLOBAL_STATUS)) & counters;
}

static bool intel_handle_interrupt(struct kprof_context *context, struct pmu_cpu_state *cpu_state)
{
	return intel_model->unmasks_last ? kprof_pmu_x86_handle_late_unmask(context, cpu_state)
					 : kprof_pmu_x86_handle_early_unmask(context, cpu_state);
}

static bool intel_is_write_allowed(uint32_t msr, uint64_t value, uint32_t *affected)
{
	uint32_t all = kprof_pmu.hardware.general | kprof_pmu.hardware.fixed;

	KPROF_FOR_EACH_BIT (counter, all) {
		*affected = PMU_BIT(counter);
		if (msr == intel_get_counter_register(counter))
			return !(value & ~intel_get_counter_mask(counter));
		if (counter < INTEL_FIRST_FIXED && msr == INTEL_SELECT + counter)
			return !(value & ~(uint64_t)(PMU_X86_CODE_BITS | PMU_X86_MODE_BITS));
	}
	if (msr == INTEL_FIXED_CONTROL) {
		uint64_t changed = value ^ kprof_pmu_x86_get_msr(msr);

		*affected = intel_decode_fixed_fields(changed, 0xf);
		return !(changed & ~(uint64_t)intel_encode_fixed_fields(all, INTEL_FIXED_MODES));
	}
	if (msr == INTEL_GLOBAL_CONTROL)
		value ^= kprof_pmu_x86_get_msr(msr);
	else if (msr != INTEL_GLOBAL_STATUS_RESET)
		return false;
	*affected = intel_decode_global_bits(value);
	return !(value & ~intel_encode_global_bits(all));
}

const struct pmu_driver kprof_pmu_intel = {
	.name = "intel",
	.probe_hardware = intel_probe_hardware,
	.format_type = intel_format_type,
	.get_constraint = intel_get_constraint,
	.get_enabled_counters = intel_get_enabled_counters,
	.acquire_counters = intel_acquire_counters,
	.release_counters = intel_release_counters,
	.configure_counter = intel_configure_counter,
	.enable_counters = intel_enable_counters,
	.disable_counters = intel_disable_counters,
	.read_counter = intel_read_counter,
	.write_counter = intel_write_counter,
	.get_overflows = intel_get_overflows,
	.clear_overflows = intel_clear_overflows,
	.handle_interrupt = intel_handle_interrupt,
	.find_register = kprof_pmu_x86_find_register,
	.read_register = kprof_pmu_x86_read_register,
	.write_register = kprof_pmu_x86_write_register,
	.is_write_allowed = intel_is_write_allowed,
};

#endif
