/*
 * A machine with simulated PMU registers, and a fake kernel that runs kern/pmu on it.
 *
 * Time advances only in model_run_work(), by one nanosecond per unit of work, and each event occurs
 * an integer number of times per unit. The models share no code with the drivers. An access that
 * the architecture forbids aborts the test.
 */
#ifndef MODEL_H
#define MODEL_H

#include "../../kern/pmu/drivers/x86.h"
#include "../../kern/pmu/state.h"
#include "../../kern/prof/files/file.h"

#define MODEL_CPUS 3
#define MODEL_TASKS 16
#define MODEL_IDLE 0

#define MODEL_ASSERT(condition)                                                                    \
	((condition) ? (void)0 : model_abort_test(#condition, __FILE__, __LINE__))
_Noreturn void model_abort_test(const char *condition_text, const char *file, int line);

enum model_mode {
	MODEL_USER,
	MODEL_KERNEL,
};

/* Counters are numbered as in kprof/pmu.h. */
struct model_cpu {
	uint64_t value[32], select[32];
	uint64_t control, fixed_control, status, enabled, interrupts;
	enum kprof_pmu_route route;
	bool masked, pending, in_handler, offline;
	unsigned task;
	/* counters that requested an interrupt and have not been written since */
	uint32_t unreloaded;
	unsigned late_nmis; /* raised, but not yet delivered */
};

struct model_chip {
	const char *name;
	const struct model_vendor *vendor;
	unsigned version, general, fixed, width;
	uint32_t signature, missing_events, extra_fixed;
	bool hypervisor, reads_zero, faults; /* reads_zero: its counters always read as 0 */
	bool el2;
	/* x86: further CPUID values. */
	const char *brand;
	uint32_t leaf7_edx, native;
	unsigned min_period; /* a counter that is set closer to its overflow misses it */
	bool unmasks_last;   /* unmasking the APIC's entry before the reload raises an NMI */
	/* Intel: whether a general counter supports the event. NULL if there is no constraint. */
	bool (*supports_event)(unsigned code, unsigned counter);
	/* The last CPU, if it differs: its number of general counters, and leaf 0x1A or MIDR. */
	unsigned last_cpu_general;
	uint32_t last_cpu_id;
};

struct model_vendor {
	void (*reset_registers)(struct model_cpu *cpu_state);
	/* Returns the counter's increments per unit of work. */
	unsigned (*get_rate)(const struct model_cpu *cpu_state, unsigned counter,
			     enum model_mode mode);
	uint64_t (*get_overflow_mask)(const struct model_cpu *cpu_state, unsigned counter);
	/* Sets the status bit, and returns whether the counter requests an interrupt. */
	bool (*signal_overflow)(struct model_cpu *cpu_state, unsigned counter);
	/* Starts counting instructions on `counter`, as firmware would. */
	void (*occupy_counter)(struct model_cpu *cpu_state, unsigned counter);
	bool (*is_irq_asserted)(
		const struct model_cpu *cpu_state); /* for a level-triggered interrupt */
	bool masks_on_delivery;
	struct pmu_cpuid (*read_cpuid)(uint32_t leaf);
	/* Returns the register's storage and sets its valid `bits`, or returns NULL. */
	uint64_t *(*find_msr)(struct model_cpu *cpu_state, uint32_t msr, uint64_t *bits);
	bool (*write_msr)(struct model_cpu *cpu_state, uint32_t msr, uint64_t value);
};

extern const struct model_vendor model_intel, model_amd, model_armv8, model_no_pmu;
bool model_ice_lake_supports_event(unsigned code, unsigned counter);
extern const struct model_chip model_chips[];
extern const size_t model_chip_count;

struct model_samples {
	struct kprof_event description;
	bool defined;
	uint64_t count, weight, min_weight, max_weight, throttles;
	uint64_t by_cpu[MODEL_CPUS], by_task[MODEL_TASKS];
};

struct model {
	struct model_chip chip;
	struct model_cpu cpus[MODEL_CPUS];
	unsigned cpu;
	uint64_t now;
	bool interrupts_off;

	/* Fault injection. */
	unsigned noise; /* units of kernel work per register access; they take no time */
	/* a pending interrupt is delivered at 1 in `latency` accesses; 0: immediately */
	unsigned latency;
	unsigned skid;	      /* units of work from an overflow to its interrupt */
	bool nmis_are_late;   /* each overflow's NMI waits for model_deliver_late_nmis() */
	unsigned sample_cost; /* nanoseconds */
	int allocations_left; /* pages and event numbers; below 0 there is no limit */
	uint64_t random;

	/* Observations. */
	unsigned writes, faults, unclaimed, pages, switch_hooks;
	struct model_samples samples[KPROF_MAX_EVENTS];
	struct kprof_error error;

	struct kprof_task tasks[MODEL_TASKS];
	bool listed[MODEL_TASKS];
	bool session, locked;
};

extern struct model model;

/* ---- model.c: the machine ---- */

const struct model_chip *model_find_chip(const char *name);
uint32_t model_get_random(uint32_t limit);
/* Cycles occur twice per unit of work, and every other event once. */
#define MODEL_CYCLE_RATE 2
struct model_cpu *model_get_cpu(void);
/* The vendors' models call it before each access to a register. */
void model_record_access(bool write);
void model_run_work(unsigned cpu, enum model_mode mode, uint64_t units);
/* Runs `units` of work, with a tick every millisecond. */
void model_run_with_ticks(unsigned cpu, enum model_mode mode, uint64_t units);
/* Delivers every interrupt that is pending on the current CPU. */
void model_deliver_pending(void);
/* Delivers the delayed NMIs. */
void model_deliver_late_nmis(void);
bool model_is_different_cpu(void);
unsigned model_count_general_counters(void);
/* Requires that `value` is at least min_period away from the overflow. */
void model_check_period(uint64_t value, uint64_t mask);
/* Raises an interrupt, and returns whether the profiler claims it. */
bool model_raise_interrupt(void);

/* ---- fake_kernel.c: the kernel, and the rest of the profiler ---- */

/* Task N is process N, for N up to 4. Every CPU is idle. */
void boot_kernel(const struct model_chip *chip);
/* Closes every event, and requires that no resource has leaked. */
void shut_down_kernel(void);
void run_tick(unsigned cpu);
void switch_task(unsigned cpu, unsigned task);
void fork_model_task(unsigned task, unsigned parent, uint32_t pid);
void set_session_running(bool running);

void open_file(struct kprof_file *file, const struct kprof_file_ops *ops);
int write_file_bytes(struct kprof_file *file, const char *text, size_t length);
int write_file(struct kprof_file *file, const char *format, ...) KPROF_PRINTF(2, 3);
/* The text is valid until the next call. */
const char *read_file(struct kprof_file *file);
void close_file(struct kprof_file *file);

/* Open files that own nothing. */
extern struct kprof_file counters_file, msr_file;

/* Returns the value of `name`, such as "count", in the line of `event`. */
uint64_t parse_event_field(const char *text, unsigned event, const char *name);

#endif
