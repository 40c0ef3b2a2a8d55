/* The registers of Armv8's PMUv3. */
#include "../../kern/pmu/drivers/armv8_registers.h"
#include "model.h"

#define CYCLE 31
#define CORTEX_A72 0x410fd083

constexpr uint64_t PMCR_E = 0x01;
constexpr uint64_t PMCR_P = 0x02;
constexpr uint64_t PMCR_C = 0x04;
constexpr uint64_t PMCR_D = 0x08;
constexpr uint64_t PMCR_LC = 0x40;
constexpr uint64_t PMCR_LP = 0x80;

/* Software increment, L1 refill and access, instructions, pc writes, cycles and chain; 0x4004. */
#define COMMON_EVENTS (1 | 1 << 3 | 1 << 4 | 1 << 8 | 1 << 0xc | 1 << 0x11 | 1 << 0x1e | 1ull << 36)

static uint64_t get_all_counters(void)
{
	return 1u << CYCLE | ((1u << model.chip.general) - 1);
}

/* Only PMCR_EL0.E is defined after a reset. */
static void reset_registers(struct model_cpu *cpu_state)
{
	cpu_state->control = PMCR_D | (model.chip.width == 64 ? PMCR_LC | PMCR_LP : 0);
	cpu_state->enabled = cpu_state->status = cpu_state->interrupts = get_all_counters();
}

static unsigned get_rate(const struct model_cpu *cpu_state, unsigned counter, enum model_mode mode)
{
	uint64_t type = cpu_state->select[counter];
	bool filtered = mode == MODEL_USER ? type >> 30 & 1
			: model.chip.el2   ? !(type >> 27 & 1)
					   : type >> 31 & 1;

	if (!(cpu_state->control & PMCR_E) || !(cpu_state->enabled >> counter & 1) || filtered)
		return 0;
	if (counter == CYCLE)
		return cpu_state->control & PMCR_D ? 0 : MODEL_CYCLE_RATE;
	return (type & 0xffff) == 0x11 ? MODEL_CYCLE_RATE : (type & 0xffff) != 0;
}

static uint64_t get_overflow_mask(const struct model_cpu *cpu_state, unsigned counter)
{
	return cpu_state->control & (counter == CYCLE ? PMCR_LC : PMCR_LP) ? UINT64_MAX
									   : UINT32_MAX;
}

static bool signal_overflow(struct model_cpu *cpu_state, unsigned counter)
{
	cpu_state->status |= 1u << counter;
	return cpu_state->interrupts >> counter & 1;
}

static void occupy_counter(struct model_cpu *cpu_state, unsigned counter)
{
	if (!(cpu_state->control & PMCR_E))
		cpu_state->enabled = cpu_state->status = cpu_state->interrupts = 0;
	cpu_state->control = (cpu_state->control & ~PMCR_D) | PMCR_E;
	cpu_state->enabled |= 1u << counter;
	cpu_state->select[counter] = counter == CYCLE ? 0 : 0x08;
}

static bool is_irq_asserted(const struct model_cpu *cpu_state)
{
	return cpu_state->control & PMCR_E && cpu_state->status & cpu_state->interrupts;
}

/* A register of a counter that the processor lacks is an undefined instruction. */
static uint64_t *get_counter_register(unsigned number, uint64_t *bits)
{
	bool is_type = number == ARMV8_PMCCFILTR || number >= ARMV8_PMEVTYPER;
	unsigned counter = number < ARMV8_PMEVCNTR ? CYCLE : number & 31;

	MODEL_ASSERT(number == ARMV8_PMCCNTR || number == ARMV8_PMCCFILTR ||
		     (number >= ARMV8_PMEVCNTR && counter < model_count_general_counters()));
	*bits = is_type || (counter != CYCLE && model.chip.width == 32) ? UINT32_MAX : UINT64_MAX;
	return is_type ? &model_get_cpu()->select[counter] : &model_get_cpu()->value[counter];
}

uint64_t kprof_model_armv8_get_sysreg(unsigned number)
{
	struct model_cpu *cpu_state = model_get_cpu();
	uint64_t bits;

	if (number == ARMV8_DFR0)
		return model.chip.vendor == &model_armv8 ? model.chip.version << 8 : 0;
	MODEL_ASSERT(model.chip.vendor == &model_armv8);
	model_record_access(false);
	switch (number) {
	case ARMV8_PMCR:
		return 0x41000000 | model_count_general_counters() << 11 | cpu_state->control;
	case ARMV8_PMCNTENSET:
	case ARMV8_PMCNTENCLR:
		return cpu_state->enabled;
	case ARMV8_PMINTENSET:
	case ARMV8_PMINTENCLR:
		return cpu_state->interrupts;
	case ARMV8_PMOVSCLR:
		return cpu_state->status;
	case ARMV8_PMCEID0:
		return COMMON_EVENTS & ~(uint64_t)model.chip.missing_events;
	case ARMV8_PMCEID1:
		return model.chip.version > 1 ? 2 : 0; /* branches retired */
	case ARMV8_MIDR:
		return model_is_different_cpu() ? model.chip.last_cpu_id : CORTEX_A72;
	case ARMV8_MPIDR:
		return 0x80000000 + model.cpu;
	case ARMV8_CURRENTEL:
		return model.chip.el2 ? 8 : 4;
	default: {
		uint64_t value = *get_counter_register(number, &bits);

		return value & bits;
	}
	}
}

static void set_control(struct model_cpu *cpu_state, uint64_t value)
{
	for (unsigned counter = 0; counter < 32; counter++)
		if (value & (counter == CYCLE ? PMCR_C : PMCR_P))
			cpu_state->value[counter] = 0;
	cpu_state->control = value & 0xff & ~(PMCR_P | PMCR_C);
}

void kprof_model_armv8_set_sysreg(unsigned number, uint64_t value)
{
	struct model_cpu *cpu_state = model_get_cpu();
	uint64_t bits;

	model_record_access(true);
	switch (number) {
	case ARMV8_PMCR:
		set_control(cpu_state, value);
		break;
	case ARMV8_PMCNTENSET:
		cpu_state->enabled |= value & get_all_counters();
		break;
	case ARMV8_PMCNTENCLR:
		cpu_state->enabled &= ~value;
		break;
	case ARMV8_PMINTENSET:
		cpu_state->interrupts |= value & get_all_counters();
		break;
	case ARMV8_PMINTENCLR:
		cpu_state->interrupts &= ~value;
		break;
	case ARMV8_PMOVSCLR:
		cpu_state->status &= ~value;
		break;
	default:
		*get_counter_register(number, &bits) = value;
	}
}

const struct model_vendor model_armv8 = {
	reset_registers,
	get_rate,
	get_overflow_mask,
	signal_overflow,
	occupy_counter,
	is_irq_asserted,
	false,
	NULL,
	NULL,
	NULL,
};
