/* The registers of AMD's core performance counters. */
#include "model.h"

#define COUNTER_BITS 0xffffffffffffull
#define SELECT_BITS 0x30fffd7ffffull
#define BULLDOZER 0x00600f00

static uint64_t get_all_counters(void)
{
	return (1u << model.chip.general) - 1;
}

static void reset_registers(struct model_cpu *cpu_state)
{
	cpu_state->control = get_all_counters();
}

static unsigned get_rate(const struct model_cpu *cpu_state, unsigned counter, enum model_mode mode)
{
	uint64_t select = cpu_state->select[counter];
	unsigned event = (select & 0xff) | (select >> 32 & 0xf) << 8;

	if (!(cpu_state->control >> counter & 1) || !(select >> 22 & 1) ||
	    !(select >> (mode == MODEL_USER ? 16 : 17) & 1))
		return 0;
	if (model.chip.signature == BULLDOZER &&
	    ((event == 0x76 && counter >= 3) || (event == 0x05 && counter < 3) ||
	     (event == 0x03 && counter != 3) || (event == 0x1c0 && counter < 3)))
		return 0;
	return event == 0x76 ? MODEL_CYCLE_RATE : 1;
}

static uint64_t get_overflow_mask(const struct model_cpu *cpu_state, unsigned counter)
{
	(void)cpu_state, (void)counter;
	return COUNTER_BITS;
}

static bool signal_overflow(struct model_cpu *cpu_state, unsigned counter)
{
	cpu_state->status |= 1u << counter;
	return cpu_state->select[counter] >> 20 & 1;
}

static void occupy_counter(struct model_cpu *cpu_state, unsigned counter)
{
	cpu_state->select[counter] = 0x4300c0;
}

static struct pmu_cpuid read_cpuid(uint32_t leaf)
{
	const struct model_chip *chip = &model.chip;

	switch (leaf) {
	case 0:
		return (struct pmu_cpuid){0xd, 0x68747541, 0x444d4163, 0x69746e65};
	case 1:
		return (struct pmu_cpuid){chip->signature, 0, (uint32_t)chip->hypervisor << 31,
					  1 << 5};
	case 0x80000000:
		return (struct pmu_cpuid){chip->version == 2 ? 0x80000022 : 0x8000001f, 0, 0, 0};
	case 0x80000001:
		return (struct pmu_cpuid){0, 0, chip->version ? 1 << 23 : 0, 0};
	case 0x80000022:
		return (struct pmu_cpuid){1, chip->general, 0, 0};
	default:
		return (struct pmu_cpuid){0, 0, 0, 0};
	}
}

/* The legacy addresses are aliases of the first four counters. */
static uint64_t *find_msr(struct model_cpu *cpu_state, uint32_t msr, uint64_t *writable)
{
	uint32_t legacy = msr - 0xc0010000, extended = msr - 0xc0010200;

	if (legacy < 8)
		extended = 2 * (legacy & 3) + (legacy >> 2);
	if (legacy < 8 || (model.chip.version && extended < 2 * model.chip.general)) {
		*writable = extended & 1 ? COUNTER_BITS : SELECT_BITS;
		return extended & 1 ? &cpu_state->value[extended / 2]
				    : &cpu_state->select[extended / 2];
	}
	*writable = get_all_counters();
	if (model.chip.version < 2 || msr - 0xc0000300 > 2)
		return NULL;
	return msr == 0xc0000301 ? &cpu_state->control : &cpu_state->status;
}

static bool write_msr(struct model_cpu *cpu_state, uint32_t msr, uint64_t value)
{
	uint64_t writable, *storage = find_msr(cpu_state, msr, &writable);

	if (!storage || msr == 0xc0000300 || value & ~writable)
		return false;
	if (writable == COUNTER_BITS)
		model_check_period(value, COUNTER_BITS);
	*storage = msr == 0xc0000302 ? *storage & ~value : value;
	return true;
}

const struct model_vendor model_amd = {
	reset_registers, get_rate,   get_overflow_mask, signal_overflow, occupy_counter, NULL,
	false,		 read_cpuid, find_msr,		write_msr,
};
