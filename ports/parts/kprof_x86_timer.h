/*
 * A sampling timer for x86-64: each CPU's local APIC timer, with the TSC as the clock. The TSC
 * must run at a constant rate. It needs CONFIG_KPROF_TIMER.
 *
 *   The kernel                           Compiles kprof_x86_     Calls
 *   leaves that timer alone              timer.c, entry.S        kprof_x86_timer_start()
 *   does too, but needs swapgs or the    timer.c, entry.S        that with KPROF_X86_OWN_GATE, and
 *   like in its entry code                                       kprof_x86_timer_serve()
 *   uses the timer for its scheduler     nothing                 the kprof_apic_ functions
 *
 * timer.c defines kprof_port_timer(). The entry code saves no vector register, so what it calls
 * must use none.
 */
#ifndef KPROF_X86_TIMER_H
#define KPROF_X86_TIMER_H

#include "kprof_parts.h"

#ifdef __cplusplus
extern "C" {
#endif

#define KPROF_X86_INLINE static inline __attribute__((always_inline))

/* Any context. For kprof_port_clock(). */
KPROF_X86_INLINE uint64_t kprof_x86_clock(void)
{
	return __builtin_ia32_rdtsc();
}

/* ---- The local APIC. `apic` is where its registers are mapped, or 0 in x2APIC mode. ---- */

enum kprof_apic_register {
	KPROF_APIC_ID = 0x20,
	KPROF_APIC_EOI = 0xb0,
	KPROF_APIC_SPURIOUS = 0xf0,
	KPROF_APIC_COMMAND = 0x300,
	KPROF_APIC_DESTINATION = 0x310,
	KPROF_APIC_TIMER = 0x320,
	KPROF_APIC_TIMER_START = 0x380,
	KPROF_APIC_TIMER_COUNT = 0x390,
	KPROF_APIC_TIMER_DIVIDE = 0x3e0,
};

#define KPROF_APIC_UNDIVIDED 0xb
#define KPROF_X2APIC_MSR(offset) (0x800 + (offset) / 16)
/* The maximum delay in TSC ticks, so that the timer's count fits 32 bits. */
#define KPROF_APIC_MOST_DELAY 0x7fffffffu

KPROF_X86_INLINE uint32_t kprof_apic_read(uintptr_t apic, enum kprof_apic_register offset)
{
	uint32_t value;

	if (apic)
		return *(volatile uint32_t *)(apic + (unsigned)offset);
	__asm__ volatile("rdmsr" : "=a"(value) : "c"(KPROF_X2APIC_MSR(offset)) : "rdx");
	return value;
}

KPROF_X86_INLINE void kprof_apic_write(uintptr_t apic, enum kprof_apic_register offset,
				       uint32_t value)
{
	if (apic)
		*(volatile uint32_t *)(apic + (unsigned)offset) = value;
	else
		__asm__ volatile("wrmsr" : : "c"(KPROF_X2APIC_MSR(offset)), "a"(value), "d"(0));
}

/*
 * Arms the timer to fire once, after `delay` TSC ticks. `rate` is timer counts per TSC tick, in
 * 32.32 fixed point, and is less than 2.
 */
KPROF_X86_INLINE void kprof_apic_arm(uintptr_t apic, uint64_t rate, uint64_t delay)
{
	kprof_apic_write(apic, KPROF_APIC_TIMER_START, (uint32_t)(delay * rate >> 32) + 1);
}

/* A timestamp or a duration, in both TSC ticks and timer counts. */
struct kprof_apic_time {
	uint64_t ticks, counts;
};

/* A virtual CPU may stall at any time, so the fastest of 32 reads is used. */
KPROF_X86_INLINE struct kprof_apic_time kprof_apic_now(uintptr_t apic)
{
	struct kprof_apic_time best = {0, 0};
	uint64_t min_duration = UINT64_MAX;

	for (int i = 0; i < 32; i++) {
		uint64_t before = kprof_x86_clock();
		uint32_t count = kprof_apic_read(apic, KPROF_APIC_TIMER_COUNT);
		uint64_t duration = kprof_x86_clock() - before;

		if (duration < min_duration) {
			min_duration = duration;
			best.ticks = before + duration / 2;
			best.counts = UINT32_MAX - count;
		}
	}
	return best;
}

/*
 * Runs the timer for at least `counts`, and returns the elapsed time. If the timer does not count,
 * it times out after 2^31 ticks. The timer is left running.
 */
KPROF_X86_INLINE struct kprof_apic_time kprof_apic_measure(uintptr_t apic, uint32_t counts)
{
	struct kprof_apic_time first, elapsed;

	kprof_apic_write(apic, KPROF_APIC_TIMER_START, UINT32_MAX);
	first = kprof_apic_now(apic);
	do {
		for (int i = 0; i < 100000; i++)
			__asm__ volatile("");
		elapsed = kprof_apic_now(apic);
		elapsed.ticks -= first.ticks;
		elapsed.counts -= first.counts;
	} while (elapsed.counts < counts && elapsed.ticks <= KPROF_APIC_MOST_DELAY);
	return elapsed;
}

/* ---- kprof_x86_timer.c ---- */

#define KPROF_X86_OWN_GATE 8 /* as `ist`: the kernel has set the vector's gate itself */

/*
 * On each CPU, in atomic context, once its IDT is loaded. Claims the timer, and points the gate of
 * `vector` at the entry code. `mapped_apic` is the virtual address of the APIC's page, and is
 * unused in x2APIC mode. `ist` is the gate's stack index in the TSS, or 0 for the interrupted
 * stack, which is safe only for code without a red zone. Returns false if the APIC is disabled, its
 * timer does not count, or `vector` is beyond the IDT's limit.
 */
bool kprof_x86_timer_start(uintptr_t mapped_apic, unsigned vector, unsigned ist);

/* After kprof_x86_timer_start(). Returns the TSC frequency, given the APIC timer's `timer_hz`. */
uint64_t kprof_x86_clock_hz(uint32_t timer_hz);

/* Atomic context. Records a sample if one is due, rearms the timer, and sends the EOI. */
void kprof_x86_timer_serve(struct kprof_context *context);

/* Provided by the kernel. Sets the stack bounds, pid, tid and task of `context`. */
void kprof_x86_host_describe(struct kprof_context *context);

/* ---- Internal to this port helper ---- */

/* The interrupt frame that the CPU pushes. */
struct kprof_x86_frame {
	uintptr_t pc, cs, flags, sp, ss;
};

void kprof_x86_entry(void);
void kprof_x86_trap(const struct kprof_x86_frame *frame, uintptr_t fp);

#ifdef __cplusplus
}
#endif

#endif
