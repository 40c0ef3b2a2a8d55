/* The registers of Intel's architectural performance monitoring. */
#include <string.h>

#include "model.h"

#define FIXED 16

static uint64_t get_width_mask(void)
{
	return (1ull << model.chip.width) - 1;
}

static uint32_t get_fixed_counters(void)
{
	return ((1u << model.chip.fixed) - 1) | model.chip.extra_fixed;
}

static uint64_t get_global_bits(void)
{
	return (uint64_t)get_fixed_counters() << 32 | ((1u << model.chip.general) - 1);
}

static uint64_t get_global_bit(unsigned counter)
{
	return 1ull << (counter < FIXED ? counter : counter - FIXED + 32);
}

static unsigned get_fixed_field(const struct model_cpu *cpu_state, unsigned counter)
{
	return cpu_state->fixed_control >> 4 * (counter - FIXED) & 0xf;
}

/* The general counters' global bits are set at reset, for software that knows only version 1. */
static void reset_registers(struct model_cpu *cpu_state)
{
	cpu_state->control = (1u << model.chip.general) - 1;
}

/* Some of the events that libpfm4's Ice Lake table gives the counter mask 0xf. */
bool model_ice_lake_supports_event(unsigned code, unsigned counter)
{
	return counter < 4 || !strchr("\x48\xa3\xab\xbd\xd1\xf2", (int)(code & 0xff));
}

static unsigned get_rate(const struct model_cpu *cpu_state, unsigned counter, enum model_mode mode)
{
	uint64_t select = cpu_state->select[counter];

	if (!(cpu_state->control & get_global_bit(counter)))
		return 0;
	if (counter >= FIXED)
		return !(get_fixed_field(cpu_state, counter) & (mode == MODEL_USER ? 2 : 1)) ? 0
		       : counter == FIXED + 1 ? MODEL_CYCLE_RATE
					      : 1;
	if (!(select >> 22 & 1) || !(select >> (mode == MODEL_USER ? 16 : 17) & 1))
		return 0;
	if (model.chip.supports_event && !model.chip.supports_event(select & 0xffff, counter))
		return 0;
	return (select & 0xffff) == 0x3c ? MODEL_CYCLE_RATE : (select & 0xff) != 0;
}

static uint64_t get_overflow_mask(const struct model_cpu *cpu_state, unsigned counter)
{
	(void)cpu_state, (void)counter;
	return get_width_mask();
}

static bool signal_overflow(struct model_cpu *cpu_state, unsigned counter)
{
	cpu_state->status |= get_global_bit(counter);
	return counter < FIXED ? cpu_state->select[counter] >> 20 & 1
			       : get_fixed_field(cpu_state, counter) & 8;
}

static void occupy_counter(struct model_cpu *cpu_state, unsigned counter)
{
	cpu_state->control |= get_global_bit(counter);
	if (counter < FIXED)
		cpu_state->select[counter] = 0x4300c0;
	else
		cpu_state->fixed_control |= 3ull << 4 * (counter - FIXED);
}

static struct pmu_cpuid read_cpuid(uint32_t leaf)
{
	const struct model_chip *chip = &model.chip;
	uint32_t brand[3];

	memcpy(brand, chip->brand ? chip->brand : "GenuineIntel", sizeof(brand));
	if (leaf == 0)
		return (struct pmu_cpuid){chip->native ? 0x1a : 0xa, brand[0], brand[2], brand[1]};
	if (leaf == 1)
		return (struct pmu_cpuid){chip->signature, 0, (uint32_t)chip->hypervisor << 31,
					  1 << 5};
	if (leaf == 7)
		return (struct pmu_cpuid){0, 0, 0, chip->leaf7_edx};
	if (leaf == 0x1a && chip->native)
		return (struct pmu_cpuid){
			model_is_different_cpu() ? chip->last_cpu_id : chip->native, 0, 0, 0};
	if (leaf == 0x80000000)
		return (struct pmu_cpuid){0x80000000, 0, 0, 0};
	/* A leaf beyond the last returns the last leaf's values. */
	return (struct pmu_cpuid){chip->version | chip->general << 8 | chip->width << 16 | 7 << 24,
				  chip->missing_events, chip->extra_fixed,
				  chip->fixed | chip->width << 5};
}

static uint64_t *find_msr(struct model_cpu *cpu_state, uint32_t msr, uint64_t *writable)
{
	*writable = get_width_mask();
	if (msr - 0xc1 < model.chip.general)
		return &cpu_state->value[msr - 0xc1];
	if (msr - 0x309 < 8 && get_fixed_counters() >> (msr - 0x309) & 1)
		return &cpu_state->value[FIXED + msr - 0x309];
	*writable = model.chip.version >= 3 ? 0xffffffff : 0xffdfffff; /* AnyThread */
	if (msr - 0x186 < model.chip.general && msr - 0x186 < 32)
		return &cpu_state->select[msr - 0x186];
	*writable = 0;
	for (unsigned i = 0; i < 8; i++)
		*writable |= get_fixed_counters() >> i & 1 ? 0xbull << 4 * i : 0;
	if (msr == 0x38d)
		return &cpu_state->fixed_control;
	*writable = get_global_bits();
	return msr == 0x38f		      ? &cpu_state->control
	       : msr == 0x38e || msr == 0x390 ? &cpu_state->status
					      : NULL;
}

static bool write_msr(struct model_cpu *cpu_state, uint32_t msr, uint64_t value)
{
	uint64_t writable, *storage = find_msr(cpu_state, msr, &writable);

	/* At its legacy address a general counter accepts 32 bits, and sign-extends them. */
	if (msr - 0xc1 < model.chip.general)
		value = (uint64_t)(int64_t)(int32_t)value & get_width_mask();
	if (!storage || msr == 0x38e || value & ~writable)
		return false;
	if (storage >= cpu_state->value &&
	    storage < cpu_state->value + KPROF_ARRAY_SIZE(cpu_state->value)) {
		model_check_period(value, get_width_mask());
		cpu_state->unreloaded &= ~(1u << (storage - cpu_state->value));
	}
	*storage = msr == 0x390 ? *storage & ~value : value;
	return true;
}

const struct model_vendor model_intel = {
	reset_registers, get_rate, get_overflow_mask, signal_overflow, occupy_counter, NULL, true,
	read_cpuid,	 find_msr, write_msr,
};
