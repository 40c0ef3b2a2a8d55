/*
 * The event constraints and errata of each Intel CPU model. On any other counter, an event counts 0
 * or a wrong number, with no error. Where Intel's event lists and Linux differ, or two processors
 * share a table, the stricter rule applies.
 */
#include "intel_models.h"

#ifdef PMU_HAS_X86

#define INTEL_ANY 0xff
#define INTEL_FIRST_FOUR 0x0f
#define INTEL_INVERT 0x800000u

static const char intel_needs_register[] =
	"it needs a second register, which kprof does not program";
static const char intel_needs_pebs[] =
	"it counts only with precise sampling, which kprof does not support";
static const char intel_leaks[] = "with Hyper-Threading on, this processor adds it to the counters "
				  "of the core's other thread";

/* clang-format off */
#define INTEL_REJECT_EXTRA_REGISTER(match) {match, .reason = intel_needs_register}
/* Offcore responses and load latency, as they are numbered from Westmere to Tiger Lake. */
#define INTEL_OFFCORE_B7 \
	INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_EVENT(0xb7)), INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_EVENT(0xbb))
#define INTEL_LOAD_LATENCY INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_CODE(0x01cd))
/* Offcore responses, load latency and the front end's events, from Golden Cove on. */
#define INTEL_COVE_REGISTERS \
	INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_RANGE(0x2a, 0x2b)), INTEL_LOAD_LATENCY, \
	INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_EVENT(0xc6)), INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_CODE(0x40ad)), \
	INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_CODE(0x04c2))
/* The memory events that leak between threads, from Sandy Bridge to Haswell. */
#define INTEL_LEAKY \
	{PMU_X86_MATCH_RANGE(0xd0, 0xd3), INTEL_FIRST_FOUR, .shared_counters_error = intel_leaks}
/* From Sandy Bridge to Broadwell. */
#define INTEL_BRIDGE_RULES \
	INTEL_OFFCORE_B7, INTEL_LOAD_LATENCY, \
	{PMU_X86_MATCH_EVENT(0x48), 0x04}, {PMU_X86_MATCH_CODE(0x01c0), 0x02}, {PMU_X86_MATCH_EVENT(0xcd), 0x08}, \
	{PMU_X86_MATCH_CODE(0x08a3), 0x04}, {PMU_X86_MATCH_CODE(0x0ca3), 0x04}, \
	{PMU_X86_MATCH_CODE(0x010e), INTEL_FIRST_FOUR}, {PMU_X86_MATCH_CODE(0x023c), INTEL_FIRST_FOUR}, \
	{PMU_X86_MATCH_CODE(0x0279), INTEL_FIRST_FOUR}, {PMU_X86_MATCH_RANGE(0x9c, 0xa0), INTEL_FIRST_FOUR}, \
	{PMU_X86_MATCH_EVENT(0xa3), INTEL_FIRST_FOUR}, {PMU_X86_MATCH_CODE(0x01b1), INTEL_FIRST_FOUR}, \
	{PMU_X86_MATCH_EVENT(0xbc), INTEL_FIRST_FOUR}, {PMU_X86_MATCH_CODE(0x01c2), INTEL_FIRST_FOUR}, \
	{PMU_X86_MATCH_CODE(0x04c4), INTEL_FIRST_FOUR}, {PMU_X86_MATCH_CODE(0x04c5), INTEL_FIRST_FOUR}, \
	{PMU_X86_MATCH_RANGE(0xc7, 0xd4), INTEL_FIRST_FOUR}, PMU_X86_END
#define INTEL_ARCHITECTURAL {PMU_X86_MATCH_EVENT(0x2e), INTEL_ANY}, {PMU_X86_MATCH_EVENT(0x3c), INTEL_ANY}

static const struct pmu_x86_rule intel_core2_rules[] = {
	{PMU_X86_MATCH_EVENT(0x10), 0x01}, {PMU_X86_MATCH_RANGE(0x11, 0x13), 0x02},
	{PMU_X86_MATCH_EVENT(0x14), 0x01}, {PMU_X86_MATCH_EVENT(0x18), 0x01}, {PMU_X86_MATCH_EVENT(0x19), 0x02},
	{PMU_X86_MATCH_EVENT(0xa1), 0x01}, {PMU_X86_MATCH_EVENT(0xc9), 0x01}, {PMU_X86_MATCH_EVENT(0xcb), 0x01},
	PMU_X86_END,
};

static const struct pmu_x86_rule intel_nehalem_rules[] = {
	INTEL_OFFCORE_B7, INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_CODE(0x100b)),
	{PMU_X86_MATCH_RANGE(0x40, 0x43), 0x03}, {PMU_X86_MATCH_EVENT(0x48), 0x03},
	{PMU_X86_MATCH_RANGE(0x4c, 0x4e), 0x03}, {PMU_X86_MATCH_RANGE(0x51, 0x53), 0x03},
	{PMU_X86_MATCH_EVENT(0x60), 0x01}, {PMU_X86_MATCH_EVENT(0x63), 0x03}, {PMU_X86_MATCH_EVENT(0xb3), 0x01},
	PMU_X86_END,
};

static const struct pmu_x86_rule intel_sandy_bridge_rules[] = {
	{PMU_X86_MATCH_CODE(0x02a3), 0x04}, {PMU_X86_MATCH_CODE(0x06a3), 0x04}, INTEL_LEAKY, INTEL_BRIDGE_RULES,
};

static const struct pmu_x86_rule intel_ivy_bridge_rules[] = {INTEL_LEAKY, INTEL_BRIDGE_RULES};

static const struct pmu_x86_rule intel_haswell_rules[] = {
	{PMU_X86_MATCH_CODE(0x01c0), 0x02, .min_period = 128}, /* erratum HSW11 */
	INTEL_LEAKY, INTEL_BRIDGE_RULES,
};

static const struct pmu_x86_rule intel_broadwell_rules[] = {
	/* Errata BDM11 and BDM55. */
	{PMU_X86_MATCH_CODE(0x01c0), .reason = "it needs periods that are multiples of 64 on this "
					  "processor; use the equivalent event `instructions`"},
	INTEL_BRIDGE_RULES,
};

static const struct pmu_x86_rule intel_skylake_rules[] = {
	INTEL_OFFCORE_B7, INTEL_LOAD_LATENCY, INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_EVENT(0xc6)),
	{PMU_X86_MATCH_BITS(INTEL_INVERT | 0xffff, INTEL_INVERT | 0x01c0), .reason = intel_needs_pebs},
	{PMU_X86_MATCH_CODE(0x01c0), 0x02}, {PMU_X86_MATCH_CODE(0x14a3), INTEL_FIRST_FOUR},
	{PMU_X86_MATCH_CODE(0x04c4), INTEL_FIRST_FOUR}, {PMU_X86_MATCH_CODE(0x04c5), INTEL_FIRST_FOUR},
	{PMU_X86_MATCH_RANGE(0xcd, 0xd4), INTEL_FIRST_FOUR},
	PMU_X86_END,
};

static const struct pmu_x86_rule intel_sunny_cove_rules[] = {
	INTEL_OFFCORE_B7, INTEL_LOAD_LATENCY, INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_EVENT(0xc6)),
	INTEL_ARCHITECTURAL,
	{PMU_X86_MATCH_RANGE(0x03, 0x0a), INTEL_FIRST_FOUR},
	{PMU_X86_MATCH_RANGE(0x1f, 0x56), INTEL_FIRST_FOUR},
	{PMU_X86_MATCH_RANGE(0x60, 0x8b), INTEL_FIRST_FOUR}, {PMU_X86_MATCH_EVENT(0xa3), INTEL_FIRST_FOUR},
	{PMU_X86_MATCH_RANGE(0xa8, 0xb0), INTEL_FIRST_FOUR},
	{PMU_X86_MATCH_RANGE(0xb7, 0xbd), INTEL_FIRST_FOUR},
	{PMU_X86_MATCH_RANGE(0xd0, 0xf4), INTEL_FIRST_FOUR},
	PMU_X86_END,
};

static const struct pmu_x86_rule intel_golden_cove_rules[] = {
	INTEL_COVE_REGISTERS, INTEL_ARCHITECTURAL,
	{PMU_X86_MATCH_RANGE(0x01, 0x8f), INTEL_FIRST_FOUR}, {PMU_X86_MATCH_EVENT(0xa3), INTEL_FIRST_FOUR},
	{PMU_X86_MATCH_CODE(0x04a4), 0x01}, {PMU_X86_MATCH_CODE(0x08a4), 0x01},
	{PMU_X86_MATCH_RANGE(0xcd, 0xce), 0x01}, {PMU_X86_MATCH_RANGE(0xd0, 0xdf), INTEL_FIRST_FOUR},
	PMU_X86_END,
};

static const struct pmu_x86_rule intel_lion_cove_rules[] = {
	INTEL_COVE_REGISTERS, INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_EVENT(0xd6)),
	{PMU_X86_MATCH_EVENT(0x20), INTEL_FIRST_FOUR}, {PMU_X86_MATCH_EVENT(0x46), INTEL_FIRST_FOUR},
	{PMU_X86_MATCH_EVENT(0x48), 0x04}, {PMU_X86_MATCH_EVENT(0x75), 0x04},
	{PMU_X86_MATCH_CODE(0x08a3), 0x04}, {PMU_X86_MATCH_CODE(0x0ca3), 0x04},
	{PMU_X86_MATCH_CODE(0x04a4), 0x01}, {PMU_X86_MATCH_CODE(0x08a4), 0x01},
	{PMU_X86_MATCH_CODE(0x10a4), 0x08}, {PMU_X86_MATCH_CODE(0x01b1), 0x08},
	{PMU_X86_MATCH_EVENT(0xcd), 0x03}, {PMU_X86_MATCH_RANGE(0xd0, 0xe0), INTEL_FIRST_FOUR},
	PMU_X86_END,
};

static const struct pmu_x86_rule intel_bonnell_rules[] = {PMU_X86_END};

static const struct pmu_x86_rule intel_silvermont_rules[] = {
	INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_EVENT(0xb7)), PMU_X86_END,
};

static const struct pmu_x86_rule intel_knights_rules[] = {
	INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_EVENT(0xb7)), {PMU_X86_MATCH_CODE(0x00c0), 0x01}, PMU_X86_END,
};

static const struct pmu_x86_rule intel_gracemont_rules[] = {
	INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_EVENT(0xb7)), INTEL_REJECT_EXTRA_REGISTER(PMU_X86_MATCH_CODE(0x05d0)),
	PMU_X86_END,
};

/* The architectural events count on any counter, and most others on the first four. */
static const struct pmu_x86_rule intel_unknown_rules[] = {
	INTEL_ARCHITECTURAL, {PMU_X86_MATCH_CODE(0x00c0), INTEL_ANY},
	{PMU_X86_MATCH_CODE(0x00c4), INTEL_ANY}, {PMU_X86_MATCH_CODE(0x00c5), INTEL_ANY},
	{PMU_X86_MATCH_RANGE(0x00, 0xff), INTEL_FIRST_FOUR},
	PMU_X86_END,
};

static const char intel_nehalem_note[] =
	"Nehalem and Westmere may miscount after a counter changes its event (Intel's erratum "
	"AAK100), and kprof has no workaround";

/* EAX of CPUID leaf 0x1A, which identifies the core type in a hybrid processor. */
#define INTEL_ENCODE_P_CORE(number) (0x40000000u | (number))
#define INTEL_ENCODE_E_CORE(number) (0x20000000u | (number))

static const struct {
	struct pmu_intel_model description;
	uint32_t native_id;
	/* Of family 6. A hybrid is listed under its P-cores, for when leaf 0x1A is empty. */
	uint8_t models[9];
} intel_models[] = {
	{{"Core 2", intel_core2_rules, 0, false, NULL}, 0, {0x0f, 0x16, 0x17, 0x1d}},
	{{"Nehalem", intel_nehalem_rules, 32, false, intel_nehalem_note}, 0,
	 {0x1a, 0x1e, 0x1f, 0x2e}},
	{{"Westmere", intel_nehalem_rules, 0, false, intel_nehalem_note}, 0, {0x25, 0x2c, 0x2f}},
	{{"Sandy Bridge", intel_sandy_bridge_rules, 0, false, NULL}, 0, {0x2a, 0x2d}},
	{{"Ivy Bridge", intel_ivy_bridge_rules, 0, false, NULL}, 0, {0x3a, 0x3e}},
	{{"Haswell", intel_haswell_rules, 32, true, NULL}, 0, {0x3c, 0x3f, 0x45, 0x46}},
	{{"Broadwell", intel_broadwell_rules, 0, true, NULL}, 0, {0x3d, 0x47, 0x4f, 0x56}},
	{{"Skylake", intel_skylake_rules, 0, true, NULL}, 0,
	 {0x4e, 0x55, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6}},
	{{"Sunny Cove", intel_sunny_cove_rules, 0, true, NULL}, INTEL_ENCODE_P_CORE(0),
	 {0x6a, 0x6c, 0x7d, 0x7e, 0x8a, 0x9d, 0xa7}},
	{{"Willow Cove", intel_sunny_cove_rules, 0, true, NULL}, 0, {0x8c, 0x8d}},
	{{"Golden Cove", intel_golden_cove_rules, 0, true, NULL}, INTEL_ENCODE_P_CORE(1),
	 {0x8f, 0x97, 0x9a, 0xb7, 0xba, 0xbf, 0xcf, 0xd7}},
	{{"Redwood Cove", intel_golden_cove_rules, 0, true, NULL}, INTEL_ENCODE_P_CORE(2),
	 {0xaa, 0xac, 0xad, 0xae, 0xb5}},
	{{"Lion Cove", intel_lion_cove_rules, 0, true, NULL}, INTEL_ENCODE_P_CORE(3), {0xbd, 0xc5, 0xc6}},
	{{"Cougar Cove", intel_lion_cove_rules, 0, true, NULL}, INTEL_ENCODE_P_CORE(4), {0xcc, 0xd5, 0xe5}},
	{{"Coyote Cove", intel_lion_cove_rules, 0, true, NULL}, INTEL_ENCODE_P_CORE(5), {0}},
	{{"Bonnell", intel_bonnell_rules, 0, false, NULL}, 0, {0x1c, 0x26, 0x27, 0x35, 0x36}},
	{{"Silvermont", intel_silvermont_rules, 0, false, NULL}, 0,
	 {0x37, 0x4a, 0x4c, 0x4d, 0x5a, 0x75}},
	{{"Knights Landing", intel_knights_rules, 0, false, NULL}, 0, {0x57, 0x85}},
	{{"Goldmont", intel_silvermont_rules, 0, false, NULL}, 0, {0x5c, 0x5f, 0x7a}},
	{{"Tremont", intel_silvermont_rules, 0, true, NULL}, INTEL_ENCODE_E_CORE(0), {0x86, 0x96, 0x9c}},
	{{"Gracemont", intel_gracemont_rules, 0, true, NULL}, INTEL_ENCODE_E_CORE(1), {0xbe}},
	{{"Crestmont", intel_gracemont_rules, 0, true, NULL}, INTEL_ENCODE_E_CORE(2), {0xaf, 0xb6}},
	{{"Skymont", intel_gracemont_rules, 0, true, NULL}, INTEL_ENCODE_E_CORE(3), {0}},
	{{"Darkmont", intel_gracemont_rules, 0, true, NULL}, INTEL_ENCODE_E_CORE(4), {0xdd}},
	{{"Arctic Wolf", intel_gracemont_rules, 0, true, NULL}, INTEL_ENCODE_E_CORE(5), {0}},
};
/* clang-format on */

const struct pmu_intel_model *kprof_pmu_intel_get_model(void)
{
	static const struct pmu_intel_model unknown = {NULL, intel_unknown_rules, 0, true,
						       kprof_pmu_x86_unknown_model_note};
	struct pmu_x86_model model = kprof_pmu_x86_get_model();
	uint32_t native_id = kprof_pmu_read_cpuid(0x1a).eax;
	bool hybrid = kprof_pmu_read_cpuid(7).edx & PMU_BIT(15);

	/* Alder Lake's E-cores also exist alone, with its model number and no hybrid bit. */
	if (hybrid || native_id >> 24 == INTEL_ENCODE_E_CORE(0) >> 24) {
		for (size_t i = 0; native_id && i < KPROF_ARRAY_SIZE(intel_models); i++)
			if (intel_models[i].native_id == native_id)
				return &intel_models[i].description;
		if (native_id)
			return &unknown;
	}
	for (size_t i = 0; model.family == 6 && i < KPROF_ARRAY_SIZE(intel_models); i++)
		for (const uint8_t *model_number = intel_models[i].models; *model_number;
		     model_number++)
			if (*model_number == model.model)
				return &intel_models[i].description;
	return &unknown;
}

#endif
