/*
 * The interface between the event scheduler and a PMU driver.
 *
 * Counter values are signed and relative to the overflow, which occurs at 0. A value that is
 * written lies between -(2^31 - 1) and 0, which every counter accepts in one write.
 */
#ifndef KPROF_PMU_DRIVER_H
#define KPROF_PMU_DRIVER_H

#include <kprof/pmu.h>

#include "../event/attributes.h"
#include "../lib/compiler.h"
#include "../lib/parse.h"
#include "../lib/printf.h"

/* With KPROF_PMU_MODEL the x86 and Arm drivers are built, over registers that a test provides. */
#if defined(KPROF_PMU_MODEL) || defined(__x86_64__) || defined(__i386__)
#define PMU_HAS_X86 1
#endif
#if defined(KPROF_PMU_MODEL) || defined(__aarch64__)
#define PMU_HAS_ARMV8 1
#endif
#if defined(__riscv) && !defined(KPROF_PMU_MODEL)
#define PMU_HAS_RISCV 1
#endif
#if defined(PMU_HAS_ARMV8) && !defined(PMU_HAS_X86)
#define PMU_ONLY_ARMV8 1
#endif

#define PMU_MAX_COUNTERS 32
#define PMU_BIT(index) ((uint32_t)1 << (index))

static inline unsigned pmu_count_bits(uint32_t mask)
{
	unsigned count = 0;

	for (; mask; mask &= mask - 1) {
		/* prevents the compiler from calling its popcount routine */
		KPROF_OPTIMIZER_HIDE_VAR(mask);
		count++;
	}
	return count;
}

/* The values equal perf's PERF_COUNT_HW_*. */
enum pmu_generic {
	PMU_CYCLES,
	PMU_INSTRUCTIONS,
	PMU_CACHE_REFERENCES,
	PMU_CACHE_MISSES,
	PMU_BRANCHES,
	PMU_BRANCH_MISSES,
	PMU_BUS_CYCLES,
	PMU_STALLED_FRONTEND,
	PMU_STALLED_BACKEND,
	PMU_REF_CYCLES,
	PMU_GENERIC_COUNT,
};

/* Besides KPROF_EVENT_NO_KERNEL and KPROF_EVENT_NO_USER. */
#define PMU_INTERRUPTS 0x100

struct pmu_hardware {
	unsigned version, width;
	uint32_t general, fixed; /* counter masks */
	uint64_t code_bits;	 /* the bits that a raw code may set */
	uint64_t ignored_bits;	 /* libpfm4 adds these to a code, but the driver sets them */
	uint64_t generic[PMU_GENERIC_COUNT]; /* codes; 0 if unsupported */
	/* An overflow's NMI may arrive long after that overflow has been handled. */
	bool late_nmis;
	/* Counters that may overflow with no interrupt and then wrap, so the tick polls them. */
	uint32_t polled_counters;
	const char *notes[2]; /* accuracy warnings for this machine, or NULL */
};

/* The properties of an event that determine its constraint. */
struct pmu_request {
	uint64_t code;
	unsigned flags;
	bool is_sampling;
};

struct pmu_constraint {
	uint32_t counters;  /* those that can count the event; 0 if it is unsupported */
	uint8_t min_period; /* a value that is written must be at most -min_period */
	const char *reason; /* why `counters` is 0; may be NULL */
};

struct pmu_cpu_state;

/*
 * All operations but `get_constraint` and `find_register` run in atomic context on the target CPU.
 * An NMI calls only `get_overflows`, `clear_overflows`, `read_counter` and `write_counter`, so the
 * others may read-modify-write a register that counters share.
 */
struct pmu_driver {
	const char *name;
	bool needs_aux_counters; /* under emulation: see kprof_pmu_emulated() */
	/* Fills a zeroed *hardware, and changes no register. On failure it may set probe_error. */
	bool (*probe_hardware)(struct pmu_hardware *hardware);
	/* Safe on any CPU. Two CPUs have the same PMU type if this prints the same text on both. */
	void (*format_type)(struct kprof_text *out);
	struct pmu_constraint (*get_constraint)(const struct pmu_request *request);
	uint32_t (*get_enabled_counters)(void);

	/* Prepares `counters`, stopped. Returns the state that `release_counters` restores. */
	uint64_t (*acquire_counters)(uint32_t counters);
	void (*release_counters)(uint32_t counters, uint64_t saved_state);
	void (*configure_counter)(unsigned counter, uint64_t code, unsigned flags);
	void (*enable_counters)(uint32_t counters);
	/* `counters` raise no new interrupt after this, and must be configured again. */
	void (*disable_counters)(uint32_t counters);

	int64_t (*read_counter)(unsigned counter);
	void (*write_counter)(unsigned counter, int64_t value);
	uint32_t (*get_overflows)(uint32_t counters);
	void (*clear_overflows)(uint32_t counters);
	bool (*handle_interrupt)(struct kprof_context *context, struct pmu_cpu_state *cpu_state);

	/* For /prof/msr. The accessors return false if the access faults. */
	int (*find_register)(struct kprof_token name, uint32_t *number, struct kprof_error *error);
	bool (*read_register)(uint32_t number, uint64_t *value);
	bool (*write_register)(uint32_t number, uint64_t value);
	/*
	 * The allow-list: returns whether users may write `value`, and sets the `affected`
	 * counters.
	 */
	bool (*is_write_allowed)(uint32_t number, uint64_t value, uint32_t *affected);
};

extern const struct pmu_driver kprof_pmu_armv8, kprof_pmu_intel, kprof_pmu_amd,
	kprof_pmu_x86_msr_only;
extern const struct pmu_driver kprof_pmu_riscv;

#endif
