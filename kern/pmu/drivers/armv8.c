/*
 * Armv8's PMUv3. Every counter is used as 32 bits. A value is written sign-extended, so it
 * overflows at the same count whichever width other users of PMCR_EL0 have selected.
 */
#include "../state.h"
#include "armv8_registers.h"

#ifdef PMU_HAS_ARMV8

#define ARMV8_CYCLE_COUNTER 31

#define ARMV8_PMCR_ENABLE 0x01u
#define ARMV8_PMCR_DIVIDE 0x08u /* the cycle counter counts every 64th cycle */
#define ARMV8_PMCR_CONTROLS 0xffu

#define ARMV8_NO_EL1 0x80000000u
#define ARMV8_NO_EL0 0x40000000u
#define ARMV8_COUNT_EL2 0x08000000u
#define ARMV8_FILTERS 0xfc000000u

#define ARMV8_CYCLES 0x11
#define ARMV8_CHAIN 0x1e
#define ARMV8_EXTENDED_COMMON 0x4000

/* Bitmaps from PMCEID0 and PMCEID1: the common events 0 to 63, and those from 0x4000. */
static uint32_t armv8_common_events[2][2];
static uint32_t armv8_kernel_filter;

static bool armv8_has_common_event(unsigned code)
{
	return armv8_common_events[code >= ARMV8_EXTENDED_COMMON][code >> 5 & 1] &
	       PMU_BIT(code & 31);
}

/* 0 is no PMU, and 0xf an implementation-defined one. */
static unsigned armv8_get_revision(void)
{
	return armv8_get_sysreg(ARMV8_DFR0) >> 8 & 0xf;
}

static bool armv8_has_pmu(void)
{
	return armv8_get_revision() != 0 && armv8_get_revision() != 0xf;
}

static unsigned armv8_count_general_counters(void)
{
	return armv8_has_pmu() ? armv8_get_sysreg(ARMV8_PMCR) >> 11 & 0x1f : 0;
}

static bool armv8_probe_hardware(struct pmu_hardware *hardware)
{
	static const uint8_t generic[PMU_GENERIC_COUNT] = {
		[PMU_CYCLES] = ARMV8_CYCLES,   [PMU_INSTRUCTIONS] = 0x08,
		[PMU_CACHE_REFERENCES] = 0x04, [PMU_CACHE_MISSES] = 0x03,
		[PMU_BRANCHES] = 0x21,	       [PMU_BRANCH_MISSES] = 0x10,
		[PMU_BUS_CYCLES] = 0x1d,       [PMU_STALLED_FRONTEND] = 0x23,
		[PMU_STALLED_BACKEND] = 0x24,
	};
	unsigned revision = armv8_get_revision();

	if (!revision)
		kprof_pmu.probe_error = PMU_NOT_PRESENT;
	if (!armv8_has_pmu())
		return false;

	uint64_t low = armv8_get_sysreg(ARMV8_PMCEID0), high = armv8_get_sysreg(ARMV8_PMCEID1);

	armv8_common_events[0][0] = (uint32_t)low;
	armv8_common_events[0][1] = (uint32_t)high;
	armv8_common_events[1][0] = (uint32_t)(low >> 32);
	armv8_common_events[1][1] = (uint32_t)(high >> 32);
	armv8_kernel_filter =
		(armv8_get_sysreg(ARMV8_CURRENTEL) >> 2 & 3) == 2 ? ARMV8_COUNT_EL2 : 0;
	hardware->version = 3;
	hardware->width = 32;
	hardware->general = PMU_BIT(armv8_count_general_counters()) - 1;
	hardware->fixed = PMU_BIT(ARMV8_CYCLE_COUNTER);
	hardware->code_bits = revision == 1 ? 0x3ff : 0xffff;
	for (unsigned i = 0; i < PMU_GENERIC_COUNT; i++)
		hardware->generic[i] = generic[i];
	if (!armv8_has_common_event(generic[PMU_BRANCHES]))
		hardware->generic[PMU_BRANCHES] = 0x0c; /* software changes of the pc */
	return true;
}

static void armv8_format_type(struct kprof_text *out)
{
	/* Arm's own CPU designs that are combined in big.LITTLE processors. */
	static const struct {
		uint8_t part; /* minus 0xd00 */
		char name[5];
	} cortex_models[] = {
		{0x03, "A53"},	{0x04, "A35"},	{0x05, "A55"},	{0x07, "A57"}, {0x08, "A72"},
		{0x09, "A73"},	{0x0a, "A75"},	{0x0b, "A76"},	{0x0d, "A77"}, {0x41, "A78"},
		{0x44, "X1"},	{0x46, "A510"}, {0x47, "A710"}, {0x48, "X2"},  {0x4d, "A715"},
		{0x80, "A520"}, {0x82, "X4"},
	};
	uint32_t midr = (uint32_t)armv8_get_sysreg(ARMV8_MIDR);
	unsigned implementer = midr >> 24, part = midr >> 4 & 0xfff;
	size_t i = 0;

	while (i < KPROF_ARRAY_SIZE(cortex_models) && part != 0xd00u + cortex_models[i].part)
		i++;
	if (implementer == 'A' && i < KPROF_ARRAY_SIZE(cortex_models))
		kprof_text_format(out, "Cortex-%s", cortex_models[i].name);
	else
		kprof_text_format(out, "part 0x%x of implementer 0x%x", part, implementer);
	if (armv8_has_pmu())
		kprof_text_format(out, " with %u counters", armv8_count_general_counters());
	else
		kprof_text_format(out, " with no PMU");
}

static struct pmu_constraint armv8_get_constraint(const struct pmu_request *request)
{
	uint64_t code = request->code;
	bool common = (code & ~(uint64_t)ARMV8_EXTENDED_COMMON) < 64;
	/* No register enumerates the other codes that a real processor supports. */
	bool is_supported = common ? armv8_has_common_event((unsigned)code) : !kprof_pmu.emulated;
	uint32_t general = is_supported && code != ARMV8_CHAIN ? kprof_pmu.hardware.general : 0;
	uint32_t fixed = code == ARMV8_CYCLES ? PMU_BIT(ARMV8_CYCLE_COUNTER) : 0;

	return (struct pmu_constraint){general | fixed, 1, NULL};
}

/* The enable bits are undefined after a reset, and have no effect until the PMU is enabled. */
static uint32_t armv8_get_enabled_counters(void)
{
	return armv8_get_sysreg(ARMV8_PMCR) & ARMV8_PMCR_ENABLE
		       ? (uint32_t)armv8_get_sysreg(ARMV8_PMCNTENSET)
		       : 0;
}

static void armv8_enable_counters(uint32_t counters)
{
	armv8_synchronize_context();
	armv8_set_sysreg(ARMV8_PMCNTENSET, counters);
}

static void armv8_disable_counters(uint32_t counters)
{
	armv8_set_sysreg(ARMV8_PMCNTENCLR, counters);
	armv8_set_sysreg(ARMV8_PMINTENCLR, counters);
	armv8_synchronize_context();
}

static void armv8_clear_overflows(uint32_t counters)
{
	armv8_set_sysreg(ARMV8_PMOVSCLR, counters);
	armv8_synchronize_context();
}

static uint64_t armv8_get_control_bits(uint32_t counters)
{
	return ARMV8_PMCR_ENABLE |
	       (counters & PMU_BIT(ARMV8_CYCLE_COUNTER) ? ARMV8_PMCR_DIVIDE : 0);
}

static uint64_t armv8_acquire_counters(uint32_t counters)
{
	uint64_t saved_state = armv8_get_sysreg(ARMV8_PMCR);
	/* Enabling the PMU must not start a counter that firmware uses only on other CPUs. */
	uint32_t to_disable = saved_state & ARMV8_PMCR_ENABLE ? counters : ~kprof_pmu.reserved;

	armv8_disable_counters(to_disable);
	armv8_clear_overflows(to_disable);
	armv8_set_sysreg(ARMV8_PMCR,
			 (saved_state & ~armv8_get_control_bits(counters)) | ARMV8_PMCR_ENABLE);
	return saved_state;
}

static void armv8_release_counters(uint32_t counters, uint64_t saved_state)
{
	uint64_t bits = armv8_get_control_bits(counters);

	/* Another owner that has started its counters since then needs the PMU enabled. */
	if (armv8_get_sysreg(ARMV8_PMCNTENSET) & kprof_pmu.reserved)
		saved_state |= ARMV8_PMCR_ENABLE;
	armv8_set_sysreg(ARMV8_PMCR, (armv8_get_sysreg(ARMV8_PMCR) & ~bits) | (saved_state & bits));
}

static KPROF_NOINLINE uint64_t armv8_get_indexed_sysreg(unsigned number)
{
	return armv8_get_sysreg(number);
}

static KPROF_NOINLINE void armv8_set_indexed_sysreg(unsigned number, uint64_t value)
{
	armv8_set_sysreg(number, value);
}

static unsigned armv8_get_counter_register(unsigned counter)
{
	return counter == ARMV8_CYCLE_COUNTER ? ARMV8_PMCCNTR : ARMV8_PMEVCNTR + counter;
}

static unsigned armv8_get_type_register(unsigned counter)
{
	return counter == ARMV8_CYCLE_COUNTER ? ARMV8_PMCCFILTR : ARMV8_PMEVTYPER + counter;
}

static void armv8_configure_counter(unsigned counter, uint64_t code, unsigned flags)
{
	uint32_t filter = (flags & KPROF_EVENT_NO_USER ? ARMV8_NO_EL0 : 0) |
			  (flags & KPROF_EVENT_NO_KERNEL ? ARMV8_NO_EL1 : armv8_kernel_filter);

	armv8_set_indexed_sysreg(armv8_get_type_register(counter),
				 counter == ARMV8_CYCLE_COUNTER ? filter : filter | code);
	if (flags & PMU_INTERRUPTS)
		armv8_set_sysreg(ARMV8_PMINTENSET, PMU_BIT(counter));
}

static int64_t armv8_read_counter(unsigned counter)
{
	return (int32_t)armv8_get_indexed_sysreg(armv8_get_counter_register(counter));
}

static void armv8_write_counter(unsigned counter, int64_t value)
{
	armv8_set_indexed_sysreg(armv8_get_counter_register(counter), (uint64_t)value);
}

static uint32_t armv8_get_overflows(uint32_t counters)
{
	return (uint32_t)armv8_get_sysreg(ARMV8_PMOVSCLR) & counters;
}

static KPROF_NOINLINE bool armv8_handle_slow_path(struct kprof_context *context,
						  struct pmu_cpu_state *cpu_state,
						  uint32_t counters)
{
	if (!counters)
		return kprof_pmu_consume_expected_nmi();
	kprof_pmu_handle_overflows(context, cpu_state, counters);
	return true;
}

/* Fast path: the cycle counter's registers are constants, so its overflow needs no call. */
KPROF_HOT bool armv8_handle_interrupt(struct kprof_context *context,
				      struct pmu_cpu_state *cpu_state)
{
	uint32_t counters = armv8_get_overflows(cpu_state->live_counters);
	struct pmu_cpu_event *hw = cpu_state->counter_events[ARMV8_CYCLE_COUNTER];

	if (KPROF_UNLIKELY(counters != PMU_BIT(ARMV8_CYCLE_COUNTER) || hw->samples_left <= 1))
		return armv8_handle_slow_path(context, cpu_state, counters);

	uint64_t weight = hw->interval, next = kprof_apply_jitter(&hw->random, hw->period);
	uint64_t value = (uint32_t)armv8_get_sysreg(ARMV8_PMCCNTR);

	if (KPROF_UNLIKELY(value >= next))
		return armv8_handle_slow_path(context, cpu_state, counters);
	armv8_set_sysreg(ARMV8_PMOVSCLR, counters);
	armv8_set_sysreg(ARMV8_PMCCNTR, value - next);
	hw->base += next;
	hw->interval = next;
	hw->samples_left--;
	armv8_synchronize_context();
	kprof_record_sample_now(context, hw->number, weight);
	return true;
}

#ifdef PMU_ONLY_ARMV8
/* With only one driver, the handler is called directly. */
bool kprof_pmu_interrupt(struct kprof_context *context)
{
	struct pmu_cpu_state *cpu_state = pmu_get_local_state();

	if (KPROF_LIKELY(cpu_state && cpu_state->live_counters))
		return armv8_handle_interrupt(context, cpu_state);
	return kprof_pmu_consume_expected_nmi();
}
#endif

/* ---- /prof/msr ---- */

#define ARMV8_DEFINE_NAME(number, name) #name,

static bool armv8_matches_register_name(struct kprof_token token, const char *prefix,
					unsigned counter)
{
	char name[sizeof("pmevtyper30_el0")] = "";
	struct kprof_text text = {name, sizeof(name) - 1, 0, 0, false, NULL};

	kprof_text_format(&text, "%s%u_el0", prefix, counter);
	return kprof_token_equals(token, name);
}

static int armv8_find_register(struct kprof_token token, uint32_t *number,
			       struct kprof_error *error)
{
	static const char *const names[] = {ARMV8_LIST_WRITABLE(ARMV8_DEFINE_NAME)
						    ARMV8_LIST_READ_ONLY(ARMV8_DEFINE_NAME)};

	for (*number = 0; *number < KPROF_ARRAY_SIZE(names); ++*number)
		if (kprof_token_equals(token, names[*number]))
			return KPROF_OK;
	for (unsigned counter = 0; counter < ARMV8_CYCLE_COUNTER; counter++) {
		bool is_type = armv8_matches_register_name(token, "pmevtyper", counter);

		*number = (is_type ? ARMV8_PMEVTYPER : ARMV8_PMEVCNTR) + counter;
		if (is_type || armv8_matches_register_name(token, "pmevcntr", counter))
			return KPROF_OK;
	}
	return kprof_set_error(
		error, KPROF_INVALID,
		"unknown register '%.*s': expected a PMU register such as pmcr_el0 or "
		"pmevcntr0_el0, or midr_el1",
		KPROF_FORMAT_TOKEN(token));
}

/* Accessing a counter that this CPU lacks is an undefined instruction. */
static bool armv8_read_register(uint32_t number, uint64_t *value)
{
	bool is_pmu_register = number < ARMV8_MIDR || number >= ARMV8_PMEVCNTR;

	if ((is_pmu_register && !armv8_has_pmu()) ||
	    (number >= ARMV8_PMEVCNTR && (number & 31) >= armv8_count_general_counters()))
		return false;
	*value = armv8_get_indexed_sysreg(number);
	return true;
}

static bool armv8_write_register(uint32_t number, uint64_t value)
{
	armv8_set_indexed_sysreg(number, value);
	armv8_synchronize_context();
	return true;
}

static bool armv8_is_write_allowed(uint32_t number, uint64_t value, uint32_t *affected)
{
	uint32_t all = kprof_pmu.hardware.general | kprof_pmu.hardware.fixed;

	KPROF_FOR_EACH_BIT (counter, all) {
		*affected = PMU_BIT(counter);
		if (number == armv8_get_counter_register(counter))
			return true;
		if (number == armv8_get_type_register(counter))
			return !(value & ~(ARMV8_FILTERS | kprof_pmu.hardware.code_bits));
	}
	if (number == ARMV8_PMCR) {
		/* The upper bits describe the PMU: a value that was read may keep them. */
		uint64_t old = armv8_get_sysreg(ARMV8_PMCR);

		*affected = (value ^ old) & ARMV8_PMCR_CONTROLS ? all : 0;
		return !(value & ~(old | ARMV8_PMCR_CONTROLS));
	}
	*affected = (uint32_t)value;
	return !(value & ~(uint64_t)all) &&
	       (number == ARMV8_PMCNTENSET || number == ARMV8_PMCNTENCLR ||
		number == ARMV8_PMOVSCLR);
}

const struct pmu_driver kprof_pmu_armv8 = {
	.name = "armv8",
	.needs_aux_counters = true,
	.probe_hardware = armv8_probe_hardware,
	.format_type = armv8_format_type,
	.get_constraint = armv8_get_constraint,
	.get_enabled_counters = armv8_get_enabled_counters,
	.acquire_counters = armv8_acquire_counters,
	.release_counters = armv8_release_counters,
	.configure_counter = armv8_configure_counter,
	.enable_counters = armv8_enable_counters,
	.disable_counters = armv8_disable_counters,
	.read_counter = armv8_read_counter,
	.write_counter = armv8_write_counter,
	.get_overflows = armv8_get_overflows,
	.clear_overflows = armv8_clear_overflows,
	.handle_interrupt = armv8_handle_interrupt,
	.find_register = armv8_find_register,
	.read_register = armv8_read_register,
	.write_register = armv8_write_register,
	.is_write_allowed = armv8_is_write_allowed,
};

#endif
