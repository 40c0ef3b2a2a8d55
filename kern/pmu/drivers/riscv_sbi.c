/*
 * RISC-V's counters, for a kernel in supervisor mode. The firmware maps the events and programs the
 * counters, through SBI's PMU extension. Reading a counter needs no SBI call.
 */
#include "riscv.h"

#ifdef PMU_HAS_RISCV

#define RISCV_SIE 0x104
#define RISCV_SIP 0x144
#define RISCV_READABLE_COUNTERS 0xc00 /* an array of 32 */

#define RISCV_SBI_BASE 0x10
#define RISCV_SBI_PMU 0x504d55

enum riscv_sbi_base_function {
	RISCV_SBI_PROBE_EXTENSION = 3,
	RISCV_SBI_GET_VENDOR,
	RISCV_SBI_GET_ARCHITECTURE,
};

enum riscv_sbi_pmu_function {
	RISCV_SBI_COUNT_COUNTERS,
	RISCV_SBI_DESCRIBE_COUNTER,
	RISCV_SBI_CONFIGURE,
	RISCV_SBI_START,
	RISCV_SBI_STOP,
};

#define RISCV_SBI_CONFIGURE_SKIP_MATCH 0x01
#define RISCV_SBI_CONFIGURE_NO_USER 0x28   /* both user modes */
#define RISCV_SBI_CONFIGURE_NO_KERNEL 0xd0 /* both supervisor modes, and the firmware */
#define RISCV_SBI_START_AT_VALUE 1
#define RISCV_SBI_STOP_AND_RELEASE 1

#define RISCV_SBI_FIRST_GENERIC_EVENT 1 /* the others follow in perf's order */
#define RISCV_SBI_RAW_EVENT 0x20000
#define RISCV_SBI_RAW_BITS 0xffffffffffffull

struct riscv_sbi_result {
	long error;
	unsigned long value;
};

/* For each CPU, the fixed counters that were stopped until kprof started them. */
static uint32_t riscv_sbi_started_fixed[CONFIG_KPROF_MAX_CPUS];

static struct riscv_sbi_result riscv_sbi_call_function(unsigned long extension,
						       unsigned long function,
						       const unsigned long arguments[6])
{
	register unsigned long a0 __asm__("a0") = arguments[0], a1 __asm__("a1") = arguments[1];
	register unsigned long a2 __asm__("a2") = arguments[2], a3 __asm__("a3") = arguments[3];
	register unsigned long a4 __asm__("a4") = arguments[4], a5 __asm__("a5") = arguments[5];
	register unsigned long a6 __asm__("a6") = function, a7 __asm__("a7") = extension;

	__asm__ __volatile__("ecall"
			     : "+r"(a0), "+r"(a1)
			     : "r"(a2), "r"(a3), "r"(a4), "r"(a5), "r"(a6), "r"(a7)
			     : "memory");
	return (struct riscv_sbi_result){(long)a0, a1};
}

/* Returns the value of an SBI call with one argument, or 0 on an error. */
static unsigned long riscv_sbi_query_value(unsigned long extension, unsigned long function,
					   unsigned long argument)
{
	struct riscv_sbi_result result =
		riscv_sbi_call_function(extension, function, (unsigned long[6]){argument});

	return result.error ? 0 : result.value;
}

/*
 * These two pass a counter set that holds only `counter`. On RV32 a 64-bit value is two arguments.
 */
static struct riscv_sbi_result riscv_sbi_configure_counter(unsigned counter, unsigned long flags,
							   unsigned long event, uint64_t data)
{
	const unsigned long arguments[] = {
		counter, 1, flags, event, (unsigned long)data, (unsigned long)(data >> 32)};

	return riscv_sbi_call_function(RISCV_SBI_PMU, RISCV_SBI_CONFIGURE, arguments);
}

static bool riscv_sbi_control_counter(enum riscv_sbi_pmu_function function, unsigned counter,
				      unsigned long flags, long value)
{
	const unsigned long arguments[] = {
		counter, 1, flags, (unsigned long)value, value < 0 ? ~0ul : 0, 0};

	return !riscv_sbi_call_function(RISCV_SBI_PMU, function, arguments).error;
}

/* The enable bit is writable only if the processor has the interrupt and firmware delegates it. */
static bool riscv_sbi_has_overflow_interrupt(void)
{
	unsigned long enabled = RISCV_GET_CSR(RISCV_SIE);

	RISCV_SET_CSR_BITS(RISCV_SIE, RISCV_OVERFLOW_INTERRUPT);

	bool exists = RISCV_GET_CSR(RISCV_SIE) & RISCV_OVERFLOW_INTERRUPT;

	RISCV_WRITE_CSR(RISCV_SIE, enabled);
	return exists;
}

static const char *riscv_sbi_probe_hart(struct riscv_hart_info *info)
{
	if (!riscv_sbi_query_value(RISCV_SBI_BASE, RISCV_SBI_PROBE_EXTENSION, RISCV_SBI_PMU))
		return "the firmware lacks SBI's PMU extension";

	unsigned long count = riscv_sbi_query_value(RISCV_SBI_PMU, RISCV_SBI_COUNT_COUNTERS, 0);

	info->vendor = riscv_sbi_query_value(RISCV_SBI_BASE, RISCV_SBI_GET_VENDOR, 0);
	info->architecture = riscv_sbi_query_value(RISCV_SBI_BASE, RISCV_SBI_GET_ARCHITECTURE, 0);
	info->has_sscofpmf = riscv_sbi_has_overflow_interrupt();
	info->width = 64;
	KPROF_FOR_EACH_BIT (counter, RISCV_FIXED | RISCV_GENERAL) {
		unsigned long counter_info =
			counter < count ? riscv_sbi_query_value(RISCV_SBI_PMU,
								RISCV_SBI_DESCRIBE_COUNTER, counter)
					: 0;
		unsigned csr = counter_info & 0xfff, width = (counter_info >> 12 & 0x3f) + 1;
		bool is_firmware_counter = (long)counter_info < 0;

		if (is_firmware_counter || csr != RISCV_READABLE_COUNTERS + counter || width < 32)
			continue;
		info->counters |= PMU_BIT(counter);
		if (width < info->width)
			info->width = width;
	}
	return NULL;
}

/* With SKIP_MATCH, the call changes nothing and succeeds only if the counter has an event. */
static bool riscv_sbi_is_claimed(unsigned counter)
{
	return !riscv_sbi_configure_counter(counter, RISCV_SBI_CONFIGURE_SKIP_MATCH,
					    RISCV_SBI_FIRST_GENERIC_EVENT, 0)
			.error;
}

/* Releasing a fixed counter would stop it for all of its readers. */
static void riscv_sbi_release_counter(unsigned counter)
{
	if (counter >= PMU_MAX_COUNTERS || PMU_BIT(counter) & RISCV_GENERAL)
		riscv_sbi_control_counter(RISCV_SBI_STOP, counter, RISCV_SBI_STOP_AND_RELEASE, 0);
}

static bool riscv_sbi_claim_counter(unsigned counter, uint64_t code, unsigned flags)
{
	unsigned long modes = (flags & KPROF_EVENT_NO_KERNEL ? RISCV_SBI_CONFIGURE_NO_KERNEL : 0) |
			      (flags & KPROF_EVENT_NO_USER ? RISCV_SBI_CONFIGURE_NO_USER : 0);
	struct riscv_sbi_result result =
		code & RISCV_GENERIC
			? riscv_sbi_configure_counter(
				  counter, modes, RISCV_SBI_FIRST_GENERIC_EVENT + (unsigned)code, 0)
			: riscv_sbi_configure_counter(counter, modes, RISCV_SBI_RAW_EVENT, code);

	/* OpenSBI may select a counter outside the requested set. */
	if (!result.error && result.value != counter)
		riscv_sbi_release_counter((unsigned)result.value);
	return !result.error && result.value == counter;
}

static void riscv_sbi_start_counter(unsigned counter, long value)
{
	if (PMU_BIT(counter) & RISCV_GENERAL)
		riscv_sbi_control_counter(RISCV_SBI_START, counter, RISCV_SBI_START_AT_VALUE,
					  value);
	else if (riscv_sbi_control_counter(RISCV_SBI_START, counter, 0, 0))
		riscv_sbi_started_fixed[kprof_port_cpu()] |= PMU_BIT(counter);
}

static void riscv_sbi_stop_counter(unsigned counter)
{
	uint32_t *started_fixed = &riscv_sbi_started_fixed[kprof_port_cpu()];

	if (PMU_BIT(counter) & (RISCV_GENERAL | *started_fixed))
		riscv_sbi_control_counter(RISCV_SBI_STOP, counter, 0, 0);
	*started_fixed &= ~PMU_BIT(counter);
}

static unsigned long riscv_sbi_read_counter(unsigned counter)
{
	unsigned long value = 0;

	RISCV_ACCESS_CSR_ARRAY(RISCV_READ_CSR, RISCV_READABLE_COUNTERS, counter, value);
	return value;
}

static uint32_t riscv_sbi_get_overflows(uint32_t counters)
{
	return (uint32_t)RISCV_GET_CSR(RISCV_SCOUNTOVF) & counters;
}

static void riscv_sbi_clear_interrupt(void)
{
	RISCV_CLEAR_CSR_BITS(RISCV_SIP, RISCV_OVERFLOW_INTERRUPT);
}

const struct riscv_mode kprof_pmu_riscv_sbi = {
	.name = "by SBI",
	.code_bits = RISCV_SBI_RAW_BITS,
	.probe_hart = riscv_sbi_probe_hart,
	.is_claimed = riscv_sbi_is_claimed,
	.claim_counter = riscv_sbi_claim_counter,
	.release_counter = riscv_sbi_release_counter,
	.start_counter = riscv_sbi_start_counter,
	.stop_counter = riscv_sbi_stop_counter,
	.read_counter = riscv_sbi_read_counter,
	.get_overflows = riscv_sbi_get_overflows,
	.clear_interrupt = riscv_sbi_clear_interrupt,
};

#endif
