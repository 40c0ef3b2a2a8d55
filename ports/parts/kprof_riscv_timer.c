/* Shares each hart's mtimecmp between samples and the kernel's tick: see kprof_riscv_timer.h. */
#include "kprof_riscv_timer.h"

_Static_assert(sizeof(struct kprof_riscv_frame) == KPROF_RISCV_FRAME_WORDS * sizeof(uintptr_t),
	       "struct kprof_riscv_frame differs from the layout in kprof_riscv_entry.S");

#define MIE_TIMER 0x80
#define NO_DEADLINE UINT64_MAX

/* Each hart writes only its own entry, except for `woken`. */
static struct hart_timer {
	uint64_t sample_deadline, tick_deadline, tick_period;
	volatile bool woken;
} timers[CONFIG_KPROF_MAX_CPUS];

/* Orders both memory and device accesses. */
static void issue_full_fence(void)
{
	__asm__ volatile("fence" ::: "memory");
}

static void write_mtimecmp(uintptr_t hart, uint64_t time)
{
#if __riscv_xlen == 64
	((volatile uint64_t *)KPROF_RISCV_MTIMECMP)[hart] = time;
#else
	/* Between the two stores the value may be too early, which costs a spurious interrupt. */
	volatile uint32_t *half = (volatile uint32_t *)KPROF_RISCV_MTIMECMP + 2 * hart;

	half[0] = (uint32_t)time;
	half[1] = (uint32_t)(time >> 32);
#endif
}

void kprof_riscv_timer_start(uint64_t tick_period)
{
	struct hart_timer *timer = &timers[KPROF_RISCV_CSR(mhartid)];

	timer->sample_deadline = NO_DEADLINE;
	timer->tick_period = tick_period;
	timer->tick_deadline = tick_period ? kprof_riscv_clock() + tick_period : NO_DEADLINE;
	kprof_riscv_timer_rearm();
	__asm__ volatile("csrs mie, %0" ::"r"(MIE_TIMER) : "memory");
}

bool kprof_riscv_sample_is_due(void)
{
	struct hart_timer *timer = &timers[KPROF_RISCV_CSR(mhartid)];
	bool is_due = timer->woken || kprof_riscv_clock() >= timer->sample_deadline;

	/* A caller that cannot sample yet may skip this sample. */
	if (is_due) {
		timer->sample_deadline = NO_DEADLINE;
		timer->woken = false;
		issue_full_fence(); /* if this store overwrites a wake-up, the sample sees its
				       settings */
	}
	return is_due;
}

void kprof_riscv_sample(struct kprof_context *context)
{
	uint64_t next = kprof_timer_interrupt(context);

	timers[KPROF_RISCV_CSR(mhartid)].sample_deadline = next ? next : NO_DEADLINE;
}

bool kprof_riscv_timer_rearm(void)
{
	uintptr_t hart = KPROF_RISCV_CSR(mhartid);
	struct hart_timer *timer = &timers[hart];
	uint64_t now = kprof_riscv_clock();
	bool tick_is_due = now >= timer->tick_deadline;

	if (tick_is_due)
		timer->tick_deadline += timer->tick_period;
	if (timer->tick_deadline <= now) /* missed ticks are not delivered in a burst */
		timer->tick_deadline = now + timer->tick_period;
	write_mtimecmp(hart, timer->sample_deadline < timer->tick_deadline ? timer->sample_deadline
									   : timer->tick_deadline);
	/*
	 * Pairs with kprof_riscv_wake(): if its mtimecmp of 0 was overwritten, `woken` is visible.
	 */
	issue_full_fence();
	if (timer->woken)
		write_mtimecmp(hart, 0);
	return tick_is_due;
}

/* Uses the timer itself, which leaves the software interrupt to the kernel. */
void kprof_riscv_wake(unsigned hart)
{
	issue_full_fence();
	timers[hart].woken = true;
	issue_full_fence();
	write_mtimecmp(hart, 0);
}

/* KPROF_TIMER_OFF needs no action: the next kprof_timer_interrupt() returns 0. */
void kprof_port_timer(unsigned cpu, enum kprof_timer_source source)
{
	if (source != KPROF_TIMER_OFF)
		kprof_riscv_wake(cpu);
}
