/*
 * RISC-V's counters, for a kernel in machine mode. A general counter is started and stopped by its
 * selector, since older processors have no mcountinhibit.
 */
#include "riscv.h"

#ifdef PMU_HAS_RISCV

#define RISCV_MSTATUS 0x300
#define RISCV_MTVEC 0x305
#define RISCV_MCOUNTINHIBIT 0x320
#define RISCV_MSCRATCH 0x340
#define RISCV_MEPC 0x341
#define RISCV_MCAUSE 0x342
#define RISCV_MTVAL 0x343
#define RISCV_MIP 0x344
#define RISCV_MVENDORID 0xf11
#define RISCV_MARCHID 0xf12

/* Arrays of 32 registers, one per counter. The high halves exist only on RV32. */
#define RISCV_SELECTORS 0x320
#define RISCV_SELECTORS_HIGH 0x720 /* and these only with Sscofpmf */
#define RISCV_COUNTERS 0xb00
#define RISCV_COUNTERS_HIGH 0xb80

/* Sscofpmf's bits of a selector. Bit 63 is set when the counter has overflowed. */
#define RISCV_EVENT_BITS 0x00ffffffffffffffull
#define RISCV_NO_KERNEL 0x6800000000000000ull /* machine mode, and both supervisor modes */
#define RISCV_NO_USER 0x1400000000000000ull

static const bool riscv_has_halves = sizeof(long) < sizeof(uint64_t);
static bool riscv_has_inhibit;

/* Accessed only by its own CPU. */
static struct riscv_machine_state {
	uint64_t selectors[PMU_MAX_COUNTERS];
	uint32_t saved_inhibit_bits;
} riscv_machine_state[CONFIG_KPROF_MAX_CPUS];

/* ---- Registers ---- */

static KPROF_NOINLINE unsigned long riscv_machine_read_counter(unsigned counter)
{
	unsigned long value = 0;

	RISCV_ACCESS_CSR_ARRAY(RISCV_READ_CSR, RISCV_COUNTERS, counter, value);
	return value;
}

static KPROF_NOINLINE void riscv_set_low_count(unsigned counter, unsigned long value)
{
	RISCV_ACCESS_CSR_ARRAY(RISCV_WRITE_CSR, RISCV_COUNTERS, counter, value);
}

static void riscv_set_count(unsigned counter, long value)
{
	if (riscv_has_halves) {
		riscv_set_low_count(counter, 0); /* or it might carry into the new high half */
		RISCV_ACCESS_CSR_ARRAY(RISCV_WRITE_CSR, RISCV_COUNTERS_HIGH, counter,
				       value < 0 ? -1 : 0);
	}
	riscv_set_low_count(counter, (unsigned long)value);
}

static KPROF_NOINLINE uint64_t riscv_get_selector(unsigned counter)
{
	unsigned long low = 0, high = 0;

	RISCV_ACCESS_CSR_ARRAY(RISCV_READ_CSR, RISCV_SELECTORS, counter, low);
	if (riscv_has_halves && kprof_pmu_riscv_info.has_sscofpmf)
		RISCV_ACCESS_CSR_ARRAY(RISCV_READ_CSR, RISCV_SELECTORS_HIGH, counter, high);
	return (uint64_t)high << 32 | low;
}

static KPROF_NOINLINE void riscv_set_selector(unsigned counter, uint64_t selector)
{
	if (riscv_has_halves && kprof_pmu_riscv_info.has_sscofpmf)
		RISCV_ACCESS_CSR_ARRAY(RISCV_WRITE_CSR, RISCV_SELECTORS_HIGH, counter,
				       selector >> 32);
	RISCV_ACCESS_CSR_ARRAY(RISCV_WRITE_CSR, RISCV_SELECTORS, counter, selector);
}

static bool riscv_machine_is_claimed(unsigned counter)
{
	return riscv_get_selector(counter) & RISCV_EVENT_BITS;
}

/* ---- Probing ---- */

/*
 * Returns the address of a trap handler that skips the 4-byte instruction that trapped, and leaves
 * mcause set. It adds 4 to mepc, using t0.
 */
static KPROF_NOINLINE unsigned long riscv_get_skip_handler(void)
{
	unsigned long handler;

	__asm__ __volatile__("lla %0, 1f\n\t"
			     "j 2f\n\t"
			     ".balign 4\n"
			     "1:\t.insn i 0x73, 1, t0, t0, %2\n\t" /* saves t0 in mscratch */
			     ".insn i 0x73, 2, t0, x0, %1\n\t"
			     "addi t0, t0, 4\n\t"
			     ".insn i 0x73, 1, x0, t0, %1\n\t"
			     ".insn i 0x73, 2, t0, x0, %2\n\t"
			     "mret\n"
			     "2:"
			     : "=r"(handler)
			     : "i"(RISCV_MEPC), "i"(RISCV_MSCRATCH));
	return handler;
}

/* Whether the handler has run since the last call. */
static bool riscv_has_trapped(void)
{
	unsigned long cause = RISCV_GET_CSR(RISCV_MCAUSE);

	RISCV_WRITE_CSR(RISCV_MCAUSE, 0);
	return cause != 0;
}

/* A missing counter either traps or retains no bit. A running counter is not modified. */
static void riscv_probe_counter(struct riscv_hart_info *info, unsigned counter)
{
	unsigned long count = riscv_machine_read_counter(counter);
	bool is_idle = PMU_BIT(counter) & RISCV_GENERAL && !riscv_machine_is_claimed(counter);
	unsigned width = 64;

	if (riscv_has_trapped())
		return;
	if (is_idle) {
		riscv_set_low_count(counter, ~0ul);
		width = 0;
		for (unsigned long bits = riscv_machine_read_counter(counter); bits; bits >>= 1)
			width++;
		riscv_set_low_count(counter, count);
	}
	if (riscv_has_trapped() || width < 32)
		return;
	info->counters |= PMU_BIT(counter);
	if (width < info->width)
		info->width = width;
}

/* This may run in the kernel's trap handler, so it restores every CSR that a trap overwrites. */
static const char *riscv_machine_probe_hart(struct riscv_hart_info *info)
{
	unsigned long vector = RISCV_GET_CSR(RISCV_MTVEC), status = RISCV_GET_CSR(RISCV_MSTATUS);
	unsigned long pc = RISCV_GET_CSR(RISCV_MEPC), cause = RISCV_GET_CSR(RISCV_MCAUSE);
	unsigned long value = RISCV_GET_CSR(RISCV_MTVAL), scratch = RISCV_GET_CSR(RISCV_MSCRATCH);
	unsigned long handler = riscv_get_skip_handler();

	info->vendor = RISCV_GET_CSR(RISCV_MVENDORID);
	info->architecture = RISCV_GET_CSR(RISCV_MARCHID);
	RISCV_WRITE_CSR(RISCV_MTVEC, handler);
	if (RISCV_GET_CSR(RISCV_MTVEC) != handler) {
		RISCV_WRITE_CSR(RISCV_MTVEC, vector);
		return "cannot probe the counters: mtvec is read-only";
	}
	RISCV_WRITE_CSR(RISCV_MCAUSE, 0);
	(void)RISCV_GET_CSR(RISCV_SCOUNTOVF);
	info->has_sscofpmf = !riscv_has_trapped();
	(void)RISCV_GET_CSR(RISCV_MCOUNTINHIBIT);

	bool has_inhibit = !riscv_has_trapped();

	if (info == &kprof_pmu_riscv_info)
		riscv_has_inhibit = has_inhibit;
	info->width = 64;
	KPROF_FOR_EACH_BIT (counter, RISCV_FIXED | RISCV_GENERAL)
		riscv_probe_counter(info, counter);
	RISCV_WRITE_CSR(RISCV_MTVEC, vector);
	RISCV_WRITE_CSR(RISCV_MSTATUS, status);
	RISCV_WRITE_CSR(RISCV_MEPC, pc);
	RISCV_WRITE_CSR(RISCV_MCAUSE, cause);
	RISCV_WRITE_CSR(RISCV_MTVAL, value);
	RISCV_WRITE_CSR(RISCV_MSCRATCH, scratch);
	return NULL;
}

/* ---- Counting ---- */

static bool riscv_machine_claim_counter(unsigned counter, uint64_t code, unsigned flags)
{
	struct riscv_machine_state *state = &riscv_machine_state[kprof_port_cpu()];

	if (PMU_BIT(counter) & RISCV_GENERAL) {
		uint64_t selector = kprof_pmu_riscv_get_selector(code);

		/* A counter that does not support the event may read back a different selector. */
		riscv_set_selector(counter, selector);

		bool is_accepted = selector == (riscv_get_selector(counter) & RISCV_EVENT_BITS);

		riscv_set_selector(counter, 0);
		state->selectors[counter] = selector |
					    (flags & KPROF_EVENT_NO_KERNEL ? RISCV_NO_KERNEL : 0) |
					    (flags & KPROF_EVENT_NO_USER ? RISCV_NO_USER : 0);
		if (!selector || !is_accepted)
			return false;
	}
	if (riscv_has_inhibit) {
		state->saved_inhibit_bits |=
			(uint32_t)RISCV_GET_CSR(RISCV_MCOUNTINHIBIT) & PMU_BIT(counter);
		RISCV_CLEAR_CSR_BITS(RISCV_MCOUNTINHIBIT, PMU_BIT(counter));
	}
	return true;
}

static void riscv_machine_release_counter(unsigned counter)
{
	struct riscv_machine_state *state = &riscv_machine_state[kprof_port_cpu()];

	if (state->saved_inhibit_bits & PMU_BIT(counter))
		RISCV_SET_CSR_BITS(RISCV_MCOUNTINHIBIT, PMU_BIT(counter));
	state->saved_inhibit_bits &= ~PMU_BIT(counter);
}

/* The count is written second, since QEMU schedules an overflow only if an event is selected. */
static void riscv_machine_start_counter(unsigned counter, long value)
{
	if (PMU_BIT(counter) & RISCV_FIXED)
		return;
	riscv_set_selector(counter, riscv_machine_state[kprof_port_cpu()].selectors[counter]);
	riscv_set_count(counter, value);
}

static void riscv_machine_stop_counter(unsigned counter)
{
	if (PMU_BIT(counter) & RISCV_GENERAL)
		riscv_set_selector(counter, 0);
}

static uint32_t riscv_machine_get_overflows(uint32_t counters)
{
	KPROF_FOR_EACH_BIT (counter, counters)
		if (!(riscv_get_selector(counter) >> 63))
			counters &= ~PMU_BIT(counter);
	return counters;
}

static void riscv_machine_clear_interrupt(void)
{
	RISCV_CLEAR_CSR_BITS(RISCV_MIP, RISCV_OVERFLOW_INTERRUPT);
}

const struct riscv_mode kprof_pmu_riscv_machine = {
	.name = "direct",
	.code_bits = RISCV_EVENT_BITS,
	.probe_hart = riscv_machine_probe_hart,
	.is_claimed = riscv_machine_is_claimed,
	.claim_counter = riscv_machine_claim_counter,
	.release_counter = riscv_machine_release_counter,
	.start_counter = riscv_machine_start_counter,
	.stop_counter = riscv_machine_stop_counter,
	.read_counter = riscv_machine_read_counter,
	.get_overflows = riscv_machine_get_overflows,
	.clear_interrupt = riscv_machine_clear_interrupt,
};

#endif
