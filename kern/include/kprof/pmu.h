/*
 * CONFIG_KPROF_PMU: hardware counters. The functions that a kernel calls, then those that it
 * provides. kprof.h defines the calling contexts. The profiler probes the PMU on the first CPU that
 * has started, and does not use CPUs with a different PMU type.
 *
 * A set of counters is a mask. Bit N is general counter N. Intel's fixed counter N is bit 16 + N,
 * and Arm's cycle counter is bit 31. On RISC-V, bit N is hpmcounterN: 0 is cycle, and 2 instret.
 */
#ifndef KPROF_PMU_H
#define KPROF_PMU_H

#include <kprof/port.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- What a kernel calls ---- */

/*
 * Atomic context. Call it from the overflow interrupt's own vector; kprof_nmi() calls it for a
 * shared vector. Returns false if none of the profiler's counters raised this interrupt. AMD's NMIs
 * can arrive late, so there it returns true for 100 ms after an overflow: the kernel must check its
 * own NMI sources regardless of the result.
 */
bool kprof_pmu_interrupt(struct kprof_context *context);

/*
 * With interrupts disabled, and not from an NMI. Call it on every CPU, every 1 to 10 ms. It
 * multiplexes events if there are too few counters, adjusts periods and ends throttling. It returns
 * immediately if no event is open.
 */
void kprof_pmu_tick(void);

/*
 * Optional, for a kernel with no periodic tick. Call it once, before any event is opened. The
 * profiler then calls `set_tick` on a CPU, with interrupts disabled, whenever that CPU starts or
 * stops needing kprof_pmu_tick(). Initially no CPU needs it. `set_tick` must not call the profiler.
 */
void kprof_pmu_tickless(void (*set_tick)(bool needed));

/*
 * Process context. Reserves `counters` on every CPU, so that the profiler does not use them. Error
 * messages name `owner`, which must stay valid until they are released. Fails, naming the current
 * owner, while one of them is reserved or any event is open. Counters that are already enabled when
 * the profiler opens its first event need no reservation. The owner must initialize its counters
 * immediately: Arm's enable bits are undefined after a reset, and the profiler may enable the PMU.
 */
int kprof_pmu_reserve(uint32_t counters, const char *owner, struct kprof_error *error);
void kprof_pmu_release(uint32_t counters);

/*
 * Call it before any event is opened, on an Arm or RISC-V machine that QEMU emulates. Events that
 * QEMU does not count are then rejected. On Arm, QEMU detects a general counter's overflow only at
 * the next exception, unless another overflow is due just after it; an auxiliary counter provides
 * that one.
 */
void kprof_pmu_emulated(void);

/* This processor's mhpmevent value for each generic event, or 0. */
struct kprof_riscv_selectors {
	uint64_t
		generic[10]; /* in perf's order: cycles, instructions, cache-references and so on */
};

/*
 * RISC-V only. Call one of these before the counters are first used: the privilege mode cannot be
 * detected safely.
 *
 * In machine mode, `selectors` must stay valid. With NULL, cycles and instructions can be counted
 * but not sampled, except in QEMU. To probe the counters, kprof temporarily replaces mtvec on each
 * hart. In supervisor mode it calls the firmware, which must implement SBI 0.2 or later.
 *
 * Call kprof_pmu_interrupt() for interrupt 13, and never as an NMI. It clears the pending bit.
 */
void kprof_pmu_riscv_machine_mode(const struct kprof_riscv_selectors *selectors);
void kprof_pmu_riscv_supervisor_mode(void);

/* ---- What a kernel provides ---- */

/*
 * Process context, under the lock. Runs `function` on `cpu`, which may be the calling CPU, with
 * interrupts disabled, and waits for it. Each side sees the other's earlier writes. Does nothing if
 * `cpu` has not started. In `function`, kprof_port_this_context() returns the task that `cpu` is
 * running.
 */
void kprof_port_pmu_call(unsigned cpu, void (*function)(void *argument), void *argument);

enum kprof_pmu_route {
	KPROF_PMU_OFF, /* the profiler no longer needs the interrupt; another owner may */
	KPROF_PMU_IRQ,
	KPROF_PMU_NMI, /* a kernel with no NMIs uses an ordinary interrupt */
};

/*
 * Atomic context. Routes and unmasks this CPU's overflow interrupt. On x86 it is called again after
 * each overflow, because the local APIC masks the entry on delivery.
 */
void kprof_port_pmu_route(enum kprof_pmu_route route);

/*
 * x86 only. Atomic context. Returns false if the access faulted. In an NMI the profiler accesses
 * only registers that CPUID enumerates.
 */
bool kprof_port_msr_read(uint32_t msr, uint64_t *value);
bool kprof_port_msr_write(uint32_t msr, uint64_t value);

#ifdef __cplusplus
}
#endif

#endif
