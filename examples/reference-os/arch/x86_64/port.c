/*
 * The sampling timers on x86-64. The maskable one is each CPU's local APIC timer, shared with the
 * scheduler. It cannot raise an NMI, so the NMI timer is the PIT: the I/O APIC routes it to a
 * leader CPU, which forwards each sample to the others by IPI.
 */
#include <kprof/port.h>

#include "kprof_x86_timer.h"
#include "os.h"

#define PIT_HZ 1193182UL
#define PIT_PIN 2
#define PIT_MAX_NS (50 * NS_PER_MS)
#define NO_CPU (-1)

enum {
	PIT_COUNT = 0x40,
	PIT_MODE = 0x43,
	PIT_READ_STATUS = 0xe2,
	PIT_EXPIRED = 0x80
};

static enum kprof_timer_source sources[MAX_CPUS];
static bool nmi_sent[MAX_CPUS]; /* a sample is due, or the leader must program the PIT */

static struct {
	int owner; /* the CPU that may access the other members and the PIT */
	int leader;
	bool counting;
	uint64_t next_sample;
} pit = {.owner = NO_CPU, .leader = NO_CPU};

/* syscall leaves its return address in rcx; otherwise rcx rarely equals the pc. */
ALWAYS_INLINE void fill_sample_context(struct kprof_context *context,
				       const struct trap_frame *frame, bool user)
{
	port_fill_context(context, frame, get_current_thread(), user);
	if (user && UNLIKELY(frame->rcx == frame->pc))
		port_attribute_syscall_return(context, frame);
}

/* ---- The local timer ---- */

static void apply_timer_source(void)
{
	bool enabled = LOAD_ACQUIRE(sources[machine_get_cpu_id()]) == KPROF_TIMER_IRQ;

	get_this_cpu()->arch.next_sample = enabled ? 1 : 0;
	LAPIC(LAPIC_TIMER) = enabled ? VECTOR_SAMPLE : VECTOR_KERNEL;
	arch_timer_update();
}

/* The slow path: the scheduler's deadline is earlier, or sampling has stopped. */
static __attribute__((noinline)) void rearm_shared_timer(struct cpu *cpu)
{
	if (!cpu->arch.next_sample)
		LAPIC(LAPIC_TIMER) = VECTOR_KERNEL;
	if (machine_read_clock() < cpu->next_wake) {
		arch_timer_update();
		return;
	}
	/* That interrupt rearms the timer. */
	arch_send_ipi(machine_get_cpu_id());
}

ALWAYS_INLINE void record_sample(struct trap_frame *frame, bool user)
{
	struct kprof_context context;
	uint64_t next, delay;
	struct cpu *cpu;

	fill_sample_context(&context, frame, user);
	next = kprof_timer_interrupt(&context);
	delay = next - machine_read_clock();
	__asm__ volatile("movq %%gs:%c1, %0" : "=r"(cpu) : "i"(offsetof(struct cpu, arch.self)));
	cpu->arch.next_sample = next;
	if (UNLIKELY(delay > KPROF_APIC_MOST_DELAY || next >= cpu->next_wake))
		rearm_shared_timer(cpu);
	else
		kprof_apic_arm(LAPIC_BASE, lapic_per_tick, delay);
	LAPIC(LAPIC_EOI) = 0;
}

void port_sample_user(struct trap_frame *frame)
{
	record_sample(frame, true);
}

void port_sample_kernel(struct trap_frame *frame)
{
	record_sample(frame, false);
}

/* ---- The NMI timer ---- */

/* Returns false in an NMI that interrupted the lock's owner, which then sends another NMI. */
static bool lock_pit(void)
{
	int cpu = machine_get_cpu_id();

	while (!COMPARE_AND_SWAP(pit.owner, NO_CPU, cpu)) {
		if (LOAD_ACQUIRE(pit.owner) == cpu)
			return false;
		cpu_relax();
	}
	return true;
}

static bool uses_nmi_timer(unsigned cpu)
{
	return LOAD_ACQUIRE(sources[cpu]) == KPROF_TIMER_NMI && LOAD_ACQUIRE(cpus[cpu].online);
}

/* Sends nothing while the previous NMI is pending on `cpu`. */
static void send_nmi(unsigned cpu)
{
	if (!ATOMIC_EXCHANGE(nmi_sent[cpu], true))
		arch_send_nmi(cpu);
}

static void select_leader_cpu(unsigned changed_cpu)
{
	unsigned long irq_state = irq_save();
	int leader = NO_CPU;

	lock_pit();
	for (int cpu = cpu_count - 1; cpu >= 0; cpu--)
		if (uses_nmi_timer(cpu))
			leader = cpu;
	if (leader != pit.leader || leader == (int)changed_cpu)
		pit.next_sample = 0;
	/* The PIT's last NMI may still be pending, and will find no work. */
	if (pit.leader != NO_CPU)
		expect_redundant_nmi(pit.leader);
	ioapic_route(PIT_PIN, APIC_MASKED, 0);
	pit.counting = false;
	STORE_RELEASE(pit.leader, leader);
	STORE_RELEASE(pit.owner, NO_CPU);
	if (leader != NO_CPU)
		send_nmi(leader);
	irq_restore(irq_state);
}

static void start_pit(uint64_t deadline)
{
	uint64_t now = machine_read_clock();
	uint64_t ns =
		deadline > now ? ticks_to_ns(MIN(deadline - now, ns_to_ticks(PIT_MAX_NS))) : 0;
	uint64_t count = ns * PIT_HZ / NS_PER_SECOND + 2;

	io_write8(PIT_COUNT, count);
	io_write8(PIT_COUNT, count >> 8);
}

static bool has_pit_expired(void)
{
	io_write8(PIT_MODE, PIT_READ_STATUS);
	return io_read8(PIT_COUNT) & PIT_EXPIRED;
}

static void sample_on_leader(struct kprof_context *context)
{
	uint64_t previous_deadline = pit.next_sample;

	pit.next_sample = kprof_timer_interrupt(context);
	/* An early interrupt returns the same deadline again. */
	if (previous_deadline && pit.next_sample && pit.next_sample != previous_deadline)
		for (unsigned cpu = pit.leader + 1; cpu < cpu_count; cpu++)
			if (uses_nmi_timer(cpu))
				send_nmi(cpu);
	if (pit.next_sample && !pit.counting) {
		/* A previous count must not expire just as the pin is unmasked. */
		start_pit(NO_DEADLINE);
		ioapic_route(PIT_PIN, APIC_NMI, pit.leader);
	}
	pit.counting = pit.next_sample;
	if (pit.counting)
		start_pit(pit.next_sample);
}

bool kprof_port_timer_nmi(struct kprof_context *context)
{
	int cpu = machine_get_cpu_id();
	bool sent = ATOMIC_EXCHANGE(nmi_sent[cpu], false), expired = false;

	if (LOAD_ACQUIRE(pit.leader) != cpu) {
		if (sent)
			kprof_tick(context);
		/*
		 * Under -icount the IPI descheduled the leader, which must still program the PIT.
		 */
		cpu_relax();
		return sent;
	}
	if (!lock_pit())
		return true;
	if (pit.leader == cpu) {
		expired = pit.counting && has_pit_expired();
		if (sent && expired)
			expect_redundant_nmi(cpu);
		if (expired || (sent && !pit.counting))
			sample_on_leader(context);
	}
	STORE_RELEASE(pit.owner, NO_CPU);
	return sent || expired;
}

/*
 * For an NMI in entry code. If that code handles a trap from user mode, recovers the user registers
 * into *user, and makes it the trap frame of `context`.
 */
static void fill_entry_code_context(struct kprof_context *context, const struct trap_frame *nmi,
				    struct trap_frame *user)
{
	extern const char syscall_entry[], syscall_on_kernel_stack[], syscall_pc_saved[];
	const struct trap_frame *saved = get_user_frame(get_current_thread());

	if (nmi->pc >= (uintptr_t)syscall_entry && nmi->pc < (uintptr_t)syscall_pc_saved) {
		user->pc = nmi->rcx;
		user->sp = nmi->pc < (uintptr_t)syscall_on_kernel_stack
				   ? nmi->sp
				   : get_this_cpu()->arch.user_sp;
	} else if (nmi->sp - (uintptr_t)saved <= sizeof(*saved) && get_current_thread()->process &&
		   frame_is_user(saved)) {
		user->pc = saved->pc;
		user->sp = saved->sp;
	} else {
		return;
	}
	/* Unless the fp register holds the trap frame marker, it holds the user's frame pointer. */
	user->fp = nmi->fp == (uintptr_t)saved + 1 ? saved->fp : nmi->fp;
	user->cs = USER_CS;
	port_set_entry_context(context, nmi->pc, user);
}

bool port_handle_nmi(struct trap_frame *frame)
{
	struct kprof_context context;
	struct trap_frame user;

	fill_sample_context(&context, frame, frame_is_user(frame));
	if (!frame_is_user(frame) && port_is_entry_code(frame->pc))
		fill_entry_code_context(&context, frame, &user);
	return IS_ENABLED(CONFIG_KPROF_NMI) && kprof_nmi(&context);
}

/* ---- Timer selection. It never waits for another CPU, which may be hung. ---- */

void kprof_port_timer(unsigned cpu, enum kprof_timer_source source)
{
	enum kprof_timer_source old = ATOMIC_EXCHANGE(sources[cpu], source);

	if (old == KPROF_TIMER_IRQ || source == KPROF_TIMER_IRQ)
		smp_post_call(cpu, apply_timer_source);
	if (old == KPROF_TIMER_NMI || source == KPROF_TIMER_NMI)
		select_leader_cpu(cpu);
}

void port_init_secondary_cpu(void)
{
	if (uses_nmi_timer(machine_get_cpu_id()))
		select_leader_cpu(machine_get_cpu_id());
}
