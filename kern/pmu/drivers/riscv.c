/*
 * RISC-V's counters, in machine mode or through SBI. In neither mode can a stopped counter be read
 * or written reliably, so its value is saved here while it is stopped, and written when it starts.
 * On a 32-bit processor only the low half of a counter is read.
 */
#include "riscv.h"

#include "../../lib/bytes.h"

#ifdef PMU_HAS_RISCV

#define RISCV_WORD_BITS (8 * (unsigned)sizeof(long))
/* QEMU drops an overflow that falls between the firmware's setting a counter and starting it. */
#define RISCV_EMULATED_MIN_PERIOD 128

/* Accessed only by its own CPU. */
static struct riscv_hart {
	uint32_t running;
	/* The value of a stopped counter, or the offset to add to a running fixed counter. */
	unsigned long saved_values[PMU_MAX_COUNTERS];
} riscv_harts[CONFIG_KPROF_MAX_CPUS];

static const struct riscv_mode *riscv_mode;
static const struct kprof_riscv_selectors *riscv_selectors;
struct riscv_hart_info kprof_pmu_riscv_info;

/* The selectors of the events that QEMU counts: cycles, instructions, and three TLB misses. */
static const uint32_t riscv_emulated_events[] = {0x1, 0x2, 0x10019, 0x1001b, 0x10021};

void kprof_pmu_riscv_machine_mode(const struct kprof_riscv_selectors *selectors)
{
	riscv_mode = &kprof_pmu_riscv_machine;
	riscv_selectors = selectors;
}

void kprof_pmu_riscv_supervisor_mode(void)
{
	riscv_mode = &kprof_pmu_riscv_sbi;
}

uint64_t kprof_pmu_riscv_get_selector(uint64_t code)
{
	unsigned generic = (unsigned)code;

	if (!(code & RISCV_GENERIC))
		return code;
	if (kprof_pmu.emulated)
		return generic <= PMU_INSTRUCTIONS ? riscv_emulated_events[generic] : 0;
	return riscv_selectors ? riscv_selectors->generic[generic] : 0;
}

_Static_assert(KPROF_ARRAY_SIZE(riscv_selectors->generic) == PMU_GENERIC_COUNT,
	       "kprof_riscv_selectors needs PMU_GENERIC_COUNT elements");

static bool riscv_probe_hardware(struct pmu_hardware *hardware)
{
	struct riscv_hart_info *info = &kprof_pmu_riscv_info;
	const char *probe_error =
		riscv_mode ? riscv_mode->probe_hart(info)
			   : "the privilege mode is not set: call kprof_pmu_riscv_machine_mode() "
			     "or kprof_pmu_riscv_supervisor_mode()";

	if (!probe_error && !info->counters)
		probe_error = PMU_NOT_PRESENT;
	if (probe_error) {
		kprof_pmu.probe_error = probe_error;
		return false;
	}
	hardware->version = info->has_sscofpmf;
	hardware->width = info->width < RISCV_WORD_BITS ? info->width : RISCV_WORD_BITS;
	hardware->general = info->counters & RISCV_GENERAL;
	hardware->fixed = info->counters & RISCV_FIXED;
	if (RISCV_WORD_BITS < 64)
		hardware->polled_counters |= hardware->fixed;
	/* QEMU can lose an overflow, when firmware sets a counter's halves one after the other. */
	if (info->has_sscofpmf ? kprof_pmu.emulated : hardware->width < 64)
		hardware->polled_counters |= hardware->general;
	hardware->code_bits = riscv_mode->code_bits;
	if (RISCV_WORD_BITS < 64 && !info->has_sscofpmf)
		hardware->code_bits &= UINT32_MAX;
	for (unsigned generic = 0; generic < PMU_GENERIC_COUNT; generic++)
		hardware->generic[generic] = RISCV_GENERIC | generic;
	if (kprof_pmu.emulated)
		hardware->notes[0] =
			"QEMU returns its clock for cycles and instructions, which counts "
			"instructions only with -icount shift=0 and one CPU";
	else if (riscv_mode == &kprof_pmu_riscv_machine)
		hardware->notes[0] =
			"a counter may accept a selector that it does not count, so a raw "
			"event may be counted wrongly";
	return true;
}

static void riscv_format_type(struct kprof_text *out)
{
	struct riscv_hart_info info;

	kprof_memset(&info, 0, sizeof(info));
	riscv_mode->probe_hart(&info);
	kprof_text_format(out, "%lx:%lx with %u counters%s, %s", info.vendor, info.architecture,
			  pmu_count_bits(info.counters & RISCV_GENERAL),
			  info.has_sscofpmf ? " and Sscofpmf" : "", riscv_mode->name);
}

static uint32_t riscv_get_enabled_counters(void)
{
	uint32_t counters = 0;

	KPROF_FOR_EACH_BIT (counter, kprof_pmu.hardware.general)
		if (riscv_mode->is_claimed(counter))
			counters |= PMU_BIT(counter);
	return counters;
}

/* ---- Event constraints ---- */

struct riscv_event_test {
	uint64_t code;
	uint32_t counters; /* in: the candidates; out: those that accepted the event */
	uint32_t reserved;
};

/* No register lists a counter's events, so this tests each counter, with kprof's events stopped. */
static void riscv_test_event_local(void *argument)
{
	struct riscv_event_test *test = argument;
	struct pmu_cpu_state *cpu_state = pmu_get_local_state();
	uint32_t requested = cpu_state ? cpu_state->requested : 0;

	if (cpu_state)
		kprof_pmu_schedule_events(cpu_state, 0, 0);
	test->reserved = test->counters & (riscv_get_enabled_counters() | kprof_pmu.reserved);
	test->counters &= ~test->reserved;
	KPROF_FOR_EACH_BIT (counter, test->counters) {
		if (riscv_mode->claim_counter(counter, test->code, 0))
			riscv_mode->release_counter(counter);
		else
			test->counters &= ~PMU_BIT(counter);
	}
	if (cpu_state)
		kprof_pmu_schedule_events(cpu_state, requested, 0);
}

/*
 * QEMU counts an event on one general counter at a time, and leaves a second at 0. Each of its
 * events therefore has a dedicated counter, from the last downwards, and duplicates are
 * multiplexed.
 */
static uint32_t riscv_find_emulated_counter(uint64_t selector)
{
	unsigned reverse_index = pmu_count_bits(kprof_pmu.hardware.general);

	KPROF_FOR_EACH_BIT (counter, kprof_pmu.hardware.general)
		if (--reverse_index < KPROF_ARRAY_SIZE(riscv_emulated_events) &&
		    riscv_emulated_events[reverse_index] == selector)
			return PMU_BIT(counter);
	return 0;
}

static const char *riscv_get_unsupported_reason(const struct pmu_request *request,
						uint64_t selector)
{
	if (request->is_sampling && !kprof_pmu_riscv_info.has_sscofpmf)
		return "without Sscofpmf this processor can count it, but not sample it";
	if (request->flags && !kprof_pmu_riscv_info.has_sscofpmf)
		return "without Sscofpmf this processor cannot count user and kernel mode "
		       "separately";
	if (request->flags && kprof_pmu.emulated && selector <= riscv_emulated_events[1])
		return "QEMU does not count user and kernel mode separately";
	return NULL;
}

static struct pmu_constraint riscv_get_constraint(const struct pmu_request *request)
{
	uint64_t selector = kprof_pmu_riscv_get_selector(request->code);
	struct riscv_event_test test = {request->code, kprof_pmu.hardware.general, 0};
	struct pmu_constraint constraint = {0, 1, riscv_get_unsupported_reason(request, selector)};
	/* A fixed counter has no overflow interrupt and no mode filter. */
	uint32_t fixed = request->is_sampling || request->flags ? 0 : kprof_pmu.hardware.fixed;

	if (constraint.reason)
		return constraint;
	if (kprof_pmu.emulated) {
		test.counters = riscv_find_emulated_counter(selector);
		constraint.min_period = RISCV_EMULATED_MIN_PERIOD;
	}
	if (request->code == (RISCV_GENERIC | PMU_CYCLES))
		test.counters |= fixed & PMU_BIT(RISCV_CYCLE_COUNTER);
	if (request->code == (RISCV_GENERIC | PMU_INSTRUCTIONS))
		test.counters |= fixed & PMU_BIT(RISCV_INSTRUCTION_COUNTER);
	if (test.counters)
		kprof_pmu_call_on_any_cpu(riscv_test_event_local, &test);
	constraint.counters = test.counters;
	if (constraint.counters || (kprof_pmu.emulated && !test.reserved))
		return constraint;
	if (riscv_mode == &kprof_pmu_riscv_machine && !selector)
		constraint.reason = "kprof_riscv_selectors has no selector for it";
	else if (test.reserved)
		constraint.reason =
			"no free counter accepts it, and the other counters are reserved";
	return constraint;
}

/* ---- Counting ---- */

static struct riscv_hart *riscv_get_local_hart(void)
{
	return &riscv_harts[kprof_port_cpu()];
}

/* The counters share no control register, so there is no state to save or restore. */
static uint64_t riscv_acquire_counters(uint32_t counters)
{
	(void)counters;
	return 0;
}

static void riscv_release_counters(uint32_t counters, uint64_t saved_state)
{
	(void)counters, (void)saved_state;
}

static void riscv_configure_counter(unsigned counter, uint64_t code, unsigned flags)
{
	if (!riscv_mode->claim_counter(counter, code, flags))
		kprof_pmu.hardware.notes[1] =
			"a counter rejected an event that it accepted earlier, so counts may be "
			"too low; other software may be using it";
}

static int64_t riscv_read_counter(unsigned counter)
{
	const struct riscv_hart *hart = riscv_get_local_hart();
	unsigned unused_bits = RISCV_WORD_BITS - kprof_pmu.hardware.width;

	if (!(hart->running & PMU_BIT(counter)))
		return (long)hart->saved_values[counter];
	if (PMU_BIT(counter) & RISCV_FIXED)
		return (long)(hart->saved_values[counter] + riscv_mode->read_counter(counter));
	return (long)(riscv_mode->read_counter(counter) << unused_bits) >> unused_bits;
}

/* Only for a stopped counter: the handler stops the counters that it reloads. */
static void riscv_write_counter(unsigned counter, int64_t value)
{
	riscv_get_local_hart()->saved_values[counter] = (unsigned long)value;
}

static void riscv_enable_counters(uint32_t counters)
{
	struct riscv_hart *hart = riscv_get_local_hart();

	hart->running |= counters;
	KPROF_FOR_EACH_BIT (counter, counters) {
		riscv_mode->start_counter(counter, (long)hart->saved_values[counter]);
		if (PMU_BIT(counter) & RISCV_FIXED)
			hart->saved_values[counter] -= riscv_mode->read_counter(counter);
	}
}

/* Reads all of `counters` before stopping any, since a firmware call is slow. */
static void riscv_pause_counters(uint32_t counters)
{
	struct riscv_hart *hart = riscv_get_local_hart();

	KPROF_FOR_EACH_BIT (counter, counters)
		hart->saved_values[counter] = (unsigned long)riscv_read_counter(counter);
	hart->running &= ~counters;
	KPROF_FOR_EACH_BIT (counter, counters)
		riscv_mode->stop_counter(counter);
}

static void riscv_disable_counters(uint32_t counters)
{
	riscv_pause_counters(counters);
	KPROF_FOR_EACH_BIT (counter, counters)
		riscv_mode->release_counter(counter);
}

static uint32_t riscv_get_overflows(uint32_t counters)
{
	KPROF_FOR_EACH_BIT (counter, counters)
		if (riscv_read_counter(counter) < 0)
			counters &= ~PMU_BIT(counter);
	return counters;
}

/* Starting a counter clears its overflow bit. */
static void riscv_clear_overflows(uint32_t counters)
{
	(void)counters;
}

/*
 * A counter whose overflow bit is set never interrupts again, so each of those is restarted, even
 * if its value shows that it has not overflowed. That happens in QEMU, and under OpenSBI, which
 * leaves the bit set if it starts a counter while the interrupt is pending.
 */
static bool riscv_handle_interrupt(struct kprof_context *context, struct pmu_cpu_state *cpu_state)
{
	if (!kprof_pmu_riscv_info.has_sscofpmf)
		return false;
	riscv_mode->clear_interrupt(); /* first, so that an overflow from now on raises it again */

	uint32_t counters = riscv_mode->get_overflows(cpu_state->live_counters & RISCV_GENERAL);

	if (!counters)
		return kprof_pmu_consume_expected_nmi();
	riscv_pause_counters(counters);
	kprof_pmu_handle_overflows(context, cpu_state, counters);
	riscv_enable_counters(counters);
	return true;
}

const struct pmu_driver kprof_pmu_riscv = {
	.name = "riscv",
	.probe_hardware = riscv_probe_hardware,
	.format_type = riscv_format_type,
	.get_constraint = riscv_get_constraint,
	.get_enabled_counters = riscv_get_enabled_counters,
	.acquire_counters = riscv_acquire_counters,
	.release_counters = riscv_release_counters,
	.configure_counter = riscv_configure_counter,
	.enable_counters = riscv_enable_counters,
	.disable_counters = riscv_disable_counters,
	.read_counter = riscv_read_counter,
	.write_counter = riscv_write_counter,
	.get_overflows = riscv_get_overflows,
	.clear_overflows = riscv_clear_overflows,
	.handle_interrupt = riscv_handle_interrupt,
};

#endif
