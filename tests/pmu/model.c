/* What the vendors' models share: work, overflow and the delivery of interrupts. */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TICK_NS 1000000

struct model model;

const struct model_chip model_chips[] = {
	{"intel-v2", &model_intel, .version = 2, .general = 2, .fixed = 3, .width = 40,
	 .signature = 0x10676},
	{"intel-v3", &model_intel, .version = 3, .general = 4, .fixed = 3, .width = 48,
	 .signature = 0x206a7},
	{"intel-v4", &model_intel, .version = 4, .general = 8, .fixed = 3, .width = 48,
	 .signature = 0x506e3, .unmasks_last = true},
	{"intel-v5", &model_intel, .version = 5, .general = 8, .fixed = 3, .width = 48,
	 .extra_fixed = 8, .signature = 0x706e5, .unmasks_last = true,
	 .supports_event = model_ice_lake_supports_event},
	{"haswell", &model_intel, .version = 3, .general = 4, .fixed = 3, .width = 48,
	 .signature = 0x306c3, .min_period = 32, .unmasks_last = true},
	{"amd-legacy", &model_amd, .general = 4, .width = 48, .signature = 0x00100f00},
	{"amd-core", &model_amd, .version = 1, .general = 6, .width = 48, .signature = 0x00800f00},
	{"amd-v2", &model_amd, .version = 2, .general = 6, .width = 48, .signature = 0x00a00f00},
	{"armv8.0", &model_armv8, .version = 1, .general = 6, .fixed = 1, .width = 32},
	{"armv8.5", &model_armv8, .version = 6, .general = 20, .fixed = 1, .width = 64},
};
const size_t model_chip_count = KPROF_ARRAY_SIZE(model_chips);

const struct model_vendor model_no_pmu;

void model_abort_test(const char *condition_text, const char *file, int line)
{
	fprintf(stderr, "%s:%d: chip %s: assertion failed: %s\n", file, line, model.chip.name,
		condition_text);
	abort();
}

const struct model_chip *model_find_chip(const char *name)
{
	const struct model_chip *chip = model_chips;

	while (strcmp(chip->name, name) != 0)
		chip++;
	return chip;
}

uint32_t model_get_random(uint32_t limit)
{
	model.random = model.random * 6364136223846793005u + 1442695040888963407u;
	return (uint32_t)(model.random >> 33) % limit;
}

struct model_cpu *model_get_cpu(void)
{
	return &model.cpus[model.cpu];
}

static unsigned get_counter_rate(unsigned counter, enum model_mode mode)
{
	const struct model_vendor *vendor = model.chip.vendor;

	return vendor->get_rate ? vendor->get_rate(model_get_cpu(), counter, mode) : 0;
}

static void advance_counters(enum model_mode mode, uint64_t units)
{
	const struct model_vendor *vendor = model.chip.vendor;
	struct model_cpu *cpu_state = model_get_cpu();

	for (unsigned counter = 0; counter < 32; counter++) {
		uint64_t events = units * get_counter_rate(counter, mode);

		if (!events)
			continue;

		uint64_t mask = vendor->get_overflow_mask(cpu_state, counter);
		bool overflows = events > (~cpu_state->value[counter] & mask);

		cpu_state->value[counter] += events;
		if (!overflows || !vendor->signal_overflow(cpu_state, counter) ||
		    vendor->is_irq_asserted)
			continue;
		cpu_state->unreloaded |= 1u << counter;
		if (model.nmis_are_late) {
			cpu_state->late_nmis++;
		} else if (cpu_state->route != KPROF_PMU_OFF && !cpu_state->masked) {
			cpu_state->pending = true;
			cpu_state->masked = vendor->masks_on_delivery;
		}
	}
}

static uint64_t get_units_to_overflow(enum model_mode mode, uint64_t max_units)
{
	for (unsigned counter = 0; counter < 32; counter++) {
		unsigned rate = get_counter_rate(counter, mode);

		if (!rate)
			continue;

		uint64_t remaining = ~model_get_cpu()->value[counter] &
				     model.chip.vendor->get_overflow_mask(model_get_cpu(), counter);

		if (remaining / rate < max_units && remaining / rate + 1 + model.skid < max_units)
			max_units = remaining / rate + 1 + model.skid;
	}
	return max_units;
}

bool model_raise_interrupt(void)
{
	struct kprof_context context = {.pc = 1, .pid = model_get_cpu()->task};

	model_get_cpu()->in_handler = true;

	bool claimed = kprof_pmu_interrupt(&context);

	model_get_cpu()->in_handler = false;
	return claimed;
}

void model_deliver_pending(void)
{
	const struct model_vendor *vendor = model.chip.vendor;
	struct model_cpu *cpu_state = model_get_cpu();

	if (cpu_state->in_handler || (model.interrupts_off && cpu_state->route == KPROF_PMU_IRQ))
		return;
	for (unsigned delivery_count = 0;
	     cpu_state->pending ||
	     (vendor->is_irq_asserted && cpu_state->route && vendor->is_irq_asserted(cpu_state));
	     delivery_count++) {
		MODEL_ASSERT(delivery_count < 5000);
		cpu_state->pending = false;
		model.unclaimed += !model_raise_interrupt();
	}
}

void model_deliver_late_nmis(void)
{
	for (; model_get_cpu()->late_nmis; model_get_cpu()->late_nmis--)
		model.unclaimed += !model_raise_interrupt();
}

bool model_is_different_cpu(void)
{
	return model.chip.last_cpu_id && model.cpu == MODEL_CPUS - 1;
}

unsigned model_count_general_counters(void)
{
	return model_is_different_cpu() ? model.chip.last_cpu_general : model.chip.general;
}

void model_check_period(uint64_t value, uint64_t mask)
{
	uint64_t min_period = model.chip.min_period ? model.chip.min_period : 2;

	MODEL_ASSERT((~value & mask) + 1 >= min_period);
}

void model_record_access(bool write)
{
	MODEL_ASSERT(model.interrupts_off || model_get_cpu()->in_handler);
	model.writes += write;
	if (model.noise)
		advance_counters(MODEL_KERNEL, model.noise);
	if (!model.latency || !model_get_random(model.latency))
		model_deliver_pending();
}

/* With `latency`, the last interrupt stays pending, and arrives during the next operation. */
void model_run_work(unsigned cpu, enum model_mode mode, uint64_t units)
{
	model.cpu = cpu;
	while (units) {
		model_deliver_pending();

		uint64_t step = get_units_to_overflow(mode, units);

		advance_counters(mode, step);
		model.now += step;
		units -= step;
	}
	if (!model.latency)
		model_deliver_pending();
}

void model_run_with_ticks(unsigned cpu, enum model_mode mode, uint64_t units)
{
	for (; units >= TICK_NS; units -= TICK_NS) {
		model_run_work(cpu, mode, TICK_NS);
		run_tick(cpu);
	}
	model_run_work(cpu, mode, units);
}

struct pmu_cpuid kprof_model_read_cpuid(uint32_t leaf)
{
	const struct model_vendor *vendor = model.chip.vendor;

	return vendor->read_cpuid ? vendor->read_cpuid(leaf) : (struct pmu_cpuid){0, 0, 0, 0};
}

static bool record_access(bool succeeded)
{
	MODEL_ASSERT(succeeded || !model_get_cpu()->in_handler);
	model.faults += !succeeded;
	return succeeded;
}

bool kprof_port_msr_read(uint32_t msr, uint64_t *value)
{
	const uint32_t time_stamp = 0x10;

	model_record_access(false);
	if (msr == time_stamp) {
		*value = model.now + model.cpu;
		return true;
	}

	uint64_t bits, *storage = model.chip.vendor->find_msr(model_get_cpu(), msr, &bits);

	*value = storage ? *storage & bits : 0;
	return record_access(storage && !model.chip.faults);
}

bool kprof_port_msr_write(uint32_t msr, uint64_t value)
{
	model_record_access(true);
	return record_access(!model.chip.faults &&
			     (model.chip.reads_zero ||
			      model.chip.vendor->write_msr(model_get_cpu(), msr, value)));
}

static uint32_t get_running_counters(void)
{
	uint32_t counters = 0;

	for (unsigned counter = 0; counter < 32; counter++)
		if (get_counter_rate(counter, MODEL_USER) ||
		    get_counter_rate(counter, MODEL_KERNEL))
			counters |= 1u << counter;
	return counters;
}

void kprof_port_pmu_route(enum kprof_pmu_route route)
{
	model_record_access(true);
	model_get_cpu()->route = route;
	model_get_cpu()->masked = false;
	if (model.chip.unmasks_last && model_get_cpu()->in_handler &&
	    model_get_cpu()->unreloaded & get_running_counters())
		model_get_cpu()->pending = model_get_cpu()->masked = true;
}
