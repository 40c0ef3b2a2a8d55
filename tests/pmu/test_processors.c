/*
 * Probing and counter assignment on real processors. The CPUID values are from InstLatx64's dumps,
 * and the event constraints from Intel's event lists.
 */
#include "check.h"

#define HYBRID 0x8000
#define CAN_FORCE_ABORT 0x2000
#define FIXED(number) (1u << (16 + (number)))

#define INTEL(label, id, revision, generals, fixeds, bits, ...)                                    \
	{label,                                                                                    \
	 &model_intel,                                                                             \
	 .signature = (id),                                                                        \
	 .version = (revision),                                                                    \
	 .general = (generals),                                                                    \
	 .fixed = (fixeds),                                                                        \
	 .width = (bits),                                                                          \
	 __VA_ARGS__}
#define AMD(label, id, revision, ...)                                                              \
	{label,                                                                                    \
	 &model_amd,                                                                               \
	 .signature = (id),                                                                        \
	 .version = (revision),                                                                    \
	 .general = (revision) ? 6 : 4,                                                            \
	 .width = 48,                                                                              \
	 __VA_ARGS__}
#define PAIR(first, last, generals)                                                                \
	.leaf7_edx = HYBRID, .native = (first), .last_cpu_id = (last),                             \
	.last_cpu_general = (generals)

#define NO_DRIVER "absent kprof has no driver"

/* clang-format off */
static const struct processor {
	struct model_chip chip;
	const char *expected_text[2]; /* substrings of /prof/counters */
	/* Raw codes, and the counters that each may use; 0 if it must be rejected. */
	struct {
		uint64_t code;
		uint32_t counters;
	} events[8];
} processors[] = {
	{INTEL("Pentium", 0x517, 0, 0, 0, 0, ), {NO_DRIVER}, {{0xc0, 0}}},
	{INTEL("Yonah", 0x6e4, 1, 2, 0, 40, ), {NO_DRIVER}, {{0xc0, 0}}},
	{INTEL("VIA Nano", 0x6f1, 2, 3, 3, 40, .brand = "CentaurHauls"), {NO_DRIVER}, {{0x3c, 0}}},
	{INTEL("Beckton as a guest", 0x206e6, 0, 0, 0, 0, .hypervisor = true),
	 {"has no PMU, or its hypervisor hides it"}, {{0xc0, 0}}},
	{INTEL("Conroe", 0x6f2, 2, 2, 0, 40, ), {"kind Core 2", "fixed 0\n"},
	 {{0x300, 0}, {0xc0, 3}}},
	{INTEL("Tigerton", 0x6f9, 2, 2, 3, 40, ), {"kind Core 2", "ref-cycles"},
	 {{0x300, FIXED(2)}}},
	{INTEL("Diamondville", 0x106c2, 3, 2, 1, 40, ), {"kind Bonnell"}, {{0xc0, 3 | FIXED(0)}}},
	{INTEL("Lynnfield", 0x106e0, 3, 4, 3, 48, .missing_events = 0x44),
	 {"kind Nehalem", "branches ref-cycles\n"}, {{0x0f40, 3}, {0x0151, 3}, {0x01b7, 0},
	  {0x100b, 0}}},
	{INTEL("Clarkdale", 0x20652, 3, 4, 3, 48, .missing_events = 4),
	 {"kind Westmere", "AAK100"}, {{0x0160, 1}, {0x01b3, 1}, {0x0263, 3}, {0x01bb, 0}}},
	{INTEL("Sandy Bridge", 0x206a2, 3, 4, 3, 48, ), {"kind Sandy Bridge"},
	 {{0x0148, 4}, {0x020002a3, 4}, {0x060006a3, 4}, {0x01c0, 2}, {0x02cd, 8}, {0x01d1, 0}}},
	{INTEL("Sandy Bridge, one thread", 0x206a7, 3, 8, 3, 48, ), {"general 8\n"},
	 {{0x01d1, 0xf}, {0x019c, 0xf}, {0x04c4, 0xf}, {0x0279, 0xf}, {0x0151, 0xff}}},
	{INTEL("Ivy Bridge, one thread", 0x306a9, 3, 8, 3, 48, ), {"kind Ivy Bridge"},
	 {{0x080008a3, 4}, {0x0c000ca3, 4}, {0x020002a3, 0xf}, {0x01d3, 0xf}, {0x01c0, 2}}},
	{INTEL("Haswell", 0x306c3, 3, 4, 3, 48, ), {"kind Haswell"},
	 {{0x0148, 4}, {0x080008a3, 4}, {0x01c0, 2}, {0x01cd, 0}, {0x81d0, 0}}},
	{INTEL("Broadwell", 0x306d4, 3, 4, 3, 48, ), {"kind Broadwell"},
	 {{0x0148, 4}, {0x0c000ca3, 4}, {0x01c0, 0}, {0x81d0, 0xf}}},
	{INTEL("Skylake", 0x406e3, 4, 4, 3, 48, ), {"kind Skylake", "general 4\n"},
	 {{0x01c0, 2}, {0x0a8001c0, 0}, {0x01c6, 0}, {0x0148, 0xf}}},
	{INTEL("Skylake-X", 0x50654, 4, 4, 3, 48, .leaf7_edx = CAN_FORCE_ABORT), {"general 3\n"},
	 {{0xc4, 7}}},
	{INTEL("Skylake Xeon, one thread", 0x50654, 4, 8, 3, 48, .leaf7_edx = CAN_FORCE_ABORT),
	 {"general 7\n"}, {{0xc4, 0xf7}, {0x01d1, 7}, {0x140014a3, 7}}},
	{INTEL("Comet Lake as a guest", 0xa0654, 4, 4, 3, 48, .hypervisor = true),
	 {"kind Skylake", "note a hypervisor"}, {{0x01c0, 2}}},
	{INTEL("Cannon Lake", 0x60663, 4, 4, 3, 48, ), {"model 0x66", "note unknown CPU model"},
	 {{0xc4, 0xf}}},
	{INTEL("Ice Lake Xeon", 0x606a6, 5, 8, 4, 48, ), {"kind Sunny Cove"},
	 {{0x0148, 0xf}, {0x01d3, 0xf}, {0x01ef, 0xf}, {0x02a4, 0xff}, {0x400, FIXED(3)}}},
	{INTEL("Tiger Lake", 0x806c1, 5, 8, 4, 48, ), {"kind Willow Cove"},
	 {{0x0263, 0xf}, {0x01a8, 0xf}, {0x412e, 0xff}, {0x01b7, 0}}},
	{INTEL("Sapphire Rapids", 0x806f8, 5, 8, 4, 48, ), {"kind Golden Cove"},
	 {{0x04a4, 1}, {0x08a4, 1}, {0x02cd, 1}, {0x0e12, 0xf}, {0x012a, 0}, {0x40ad, 0},
	  {0x02a4, 0xff}}},
	{INTEL("Granite Rapids", 0xa06d1, 5, 8, 4, 48, .native = 0x40000002), {"kind Redwood Cove"},
	 {{0x04a4, 1}, {0x020002a3, 0xf}, {0x03c6, 0}}},
	{INTEL("Silvermont", 0x30673, 3, 2, 3, 40, ), {"kind Silvermont"},
	 {{0x01b7, 0}, {0x0104, 3}}},
	{INTEL("Knights Landing", 0x50670, 3, 2, 3, 40, ), {"kind Knights"},
	 {{0xc0, 1 | FIXED(0)}}},
	{INTEL("Goldmont", 0x506c9, 4, 4, 3, 48, ), {"kind Goldmont"}, {{0, 0}, {0x013c, 0xf}}},
	{INTEL("Elkhart Lake", 0x90661, 5, 4, 3, 48, .native = 0x20000000), {"kind Tremont"},
	 {{0x01d1, 0xf}, {0x400, 0}}},
	{INTEL("Alder Lake-N", 0xb06e0, 5, 6, 3, 48, .native = 0x20000001), {"kind Gracemont"},
	 {{0x04d1, 0x3f}, {0x05d0, 0}}},
	{INTEL("Lakefield", 0x806a1, 5, 4, 3, 48, PAIR(0x20000000, 0x40000000, 4)),
	 {"kind Tremont", "unlike 2 is Sunny Cove"}, {{0xc4, 0xf}}},
	{INTEL("Alder Lake", 0x90672, 5, 6, 3, 48, PAIR(0x40000001, 0x20000001, 6)),
	 {"kind Golden Cove", "unlike 2 is Gracemont"}, {{0x04a4, 1}, {0x01d1, 0xf}}},
	{INTEL("Meteor Lake", 0xa06a4, 5, 8, 3, 48, PAIR(0x40000002, 0x20000002, 8)),
	 {"kind Redwood Cove", "unlike 2 is Crestmont"}, {{0x08a4, 1}}},
	{INTEL("Lunar Lake", 0xb06d1, 6, 8, 3, 48, PAIR(0x40000003, 0x20000003, 8)),
	 {"kind Lion Cove", "unlike 2 is Skymont"},
	 {{0x0148, 4}, {0x0175, 4}, {0x04a4, 1}, {0x10a4, 8}, {0x01b1, 8}, {0x02cd, 3},
	  {0x0820, 0xf}}},
	{INTEL("Panther Lake", 0xc06c3, 6, 8, 3, 48, PAIR(0x40000004, 0x20000004, 8)),
	 {"kind Cougar Cove", "unlike 2 is Darkmont"}, {{0x0148, 4}, {0x10a4, 8}}},

	/* AMD publishes no such lists, so these counters are Linux's. */
	{AMD("K5", 0x500, 0, ), {NO_DRIVER}, {{0x76, 0}}},
	{AMD("Clawhammer", 0xf4a, 0, ), {"kind family 0xf\n"}, {{0x76, 0xf}, {0x07e0, 0}}},
	{AMD("Barcelona", 0x100f21, 0, ), {"stalled-cycles-backend\n"}, {{0x40000f7e1, 0}}},
	{AMD("Kabini as a guest", 0x700f01, 0, .hypervisor = true), {"has no PMU"}, {{0x76, 0}}},
	{AMD("Bulldozer", 0x600f01, 1, ), {"kind family 0x15\n"},
	 {{0x76, 7}, {0xff03, 8}, {0x0f05, 0x38}, {0x0131, 7}, {0x0331, 0}, {0x1000000c0, 0x38}}},
	{AMD("Zen", 0x800f00, 1, ), {"kind Zen 1", "stalled-cycles-backend\n"}, {{0xff03, 0}}},
	{AMD("Castle Peak", 0x830f10, 1, ), {"kind Zen 2", "stalled-cycles-frontend\n"},
	 {{0xff03, 0}}},
	{AMD("Milan", 0xa00f11, 1, ), {"kind Zen 3", "stalled-cycles-frontend\n"},
	 {{0x100000003, 0x3f}}},
	{AMD("Genoa", 0xa10f11, 2, ), {"kind Zen 4", "ref-cycles\n"}, {{0x0803, 0}, {0xa9, 0x3f}}},
	{AMD("Turin", 0xb00f21, 2, ), {"kind Zen 5", "ref-cycles\n"}, {{0x0803, 0}}},
};
/* clang-format on */

static void test_probe_identifies_each_processor(void **state)
{
	(void)state;
	for (const struct processor *processor = processors;
	     processor < processors + KPROF_ARRAY_SIZE(processors); processor++) {
		boot_kernel(&processor->chip);
		for (size_t i = 0;
		     i < KPROF_ARRAY_SIZE(processor->expected_text) && processor->expected_text[i];
		     i++)
			assert_contains(read_file(&counters_file), processor->expected_text[i]);
		shut_down_kernel();
	}
}

/* Opens more instances than there are counters, so that every eligible counter is used. */
static uint32_t get_assigned_counters(uint64_t code)
{
	uint32_t used = 0;

	if (write_file(&counters_file, "check r%llx", (unsigned long long)code) < 0) {
		assert_contains(model.error.text, "is not supported");
		return 0;
	}
	for (int copy = 0; copy < 10; copy++)
		write_counters("open r%llx cpu 0", (unsigned long long)code);
	for (unsigned counter = 0; counter < 32; counter++)
		if (model.chip.vendor->get_rate(&model.cpus[0], counter, MODEL_USER) ||
		    model.cpus[0].select[counter])
			used |= 1u << counter;
	write_counters("close all");
	return used;
}

static void test_events_are_assigned_only_to_eligible_counters(void **state)
{
	unsigned mismatch_count = 0;

	(void)state;
	for (const struct processor *processor = processors;
	     processor < processors + KPROF_ARRAY_SIZE(processors); processor++) {
		boot_kernel(&processor->chip);
		for (size_t i = 0;
		     i < KPROF_ARRAY_SIZE(processor->events) && (!i || processor->events[i].code);
		     i++) {
			uint32_t used = get_assigned_counters(processor->events[i].code);

			if (used != processor->events[i].counters) {
				print_error(
					"chip %s: event r%llx uses counters 0x%x, expected 0x%x\n",
					processor->chip.name,
					(unsigned long long)processor->events[i].code, used,
					processor->events[i].counters);
				mismatch_count++;
			}
		}
		shut_down_kernel();
	}
	assert_int_equal(mismatch_count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_probe_identifies_each_processor),
		cmocka_unit_test(test_events_are_assigned_only_to_eligible_counters),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
