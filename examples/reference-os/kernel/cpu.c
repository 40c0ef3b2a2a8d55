/* Per-CPU state, the shared clock, and cross-CPU calls. */
#include "os.h"

struct cross_call {
	void (*function)(void *);
	void *argument;
	bool done;
};

struct cpu cpus[MAX_CPUS];
bool emulated;
unsigned cpu_count;
uint64_t clock_hz;
static uint64_t ns_per_tick, ticks_per_ns; /* 32.32 fixed point */

void clock_init(uint64_t hz)
{
	clock_hz = hz;
	ns_per_tick = (NS_PER_SECOND << 32) / hz;
	ticks_per_ns = (hz / 1000 << 32) / (NS_PER_SECOND / 1000);
}

uint64_t ticks_to_ns(uint64_t ticks)
{
	return (unsigned __int128)ticks * ns_per_tick >> 32;
}

/* Rounds up, so that a sleep never ends early. */
uint64_t ns_to_ticks(uint64_t ns)
{
	unsigned __int128 ticks = ((unsigned __int128)ns * ticks_per_ns + UINT32_MAX) >> 32;

	return MIN(ticks, NO_DEADLINE);
}

void spin_lock_slow(struct spinlock *lock)
{
	uint64_t start_ticks = IS_EVENT_OPEN(EVENT_LOCK_WAIT) ? machine_read_clock() : 0;

	do
		while (LOAD_ACQUIRE(lock->held))
			cpu_relax();
	while (__atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE));
	if (start_ticks)
		EMIT_EVENT(EVENT_LOCK_WAIT, ticks_to_ns(machine_read_clock() - start_ticks), lock);
}

static void start_cross_call(unsigned cpu, struct cross_call *call)
{
	unsigned long irq_state = irq_save();
	bool is_local = cpu == machine_get_cpu_id();

	if (is_local)
		call->function(call->argument);
	irq_restore(irq_state);
	call->done = is_local || !LOAD_ACQUIRE(cpus[cpu].online);
	if (call->done)
		return;
	while (!COMPARE_AND_SWAP(cpus[cpu].call, NULL, call))
		cpu_relax();
	arch_send_ipi(cpu);
}

static void call_on_cpu_range(unsigned first, unsigned end, void (*function)(void *),
			      void *argument)
{
	struct cross_call calls[MAX_CPUS];

	for (unsigned cpu = first; cpu < end; cpu++) {
		calls[cpu] = (struct cross_call){function, argument, false};
		start_cross_call(cpu, &calls[cpu]);
	}
	for (unsigned cpu = first; cpu < end; cpu++)
		while (!LOAD_ACQUIRE(calls[cpu].done))
			cpu_relax();
}

void smp_call(unsigned cpu, void (*function)(void *), void *argument)
{
	call_on_cpu_range(cpu, cpu + 1, function, argument);
}

void smp_call_all(void (*function)(void *), void *argument)
{
	call_on_cpu_range(0, cpu_count, function, argument);
}

/* An offline CPU runs the request in its first interrupt. */
void smp_post_call(unsigned cpu, void (*function)(void))
{
	(void)ATOMIC_EXCHANGE(cpus[cpu].posted, function);
	if (LOAD_ACQUIRE(cpus[cpu].online))
		arch_send_ipi(cpu);
}

void smp_post_nmi(unsigned cpu, void (*function)(void))
{
	if (!ATOMIC_EXCHANGE(cpus[cpu].nmi_function, function))
		arch_send_nmi(cpu);
}

void smp_handle_calls(void)
{
	struct cpu *cpu = get_this_cpu();
	struct cross_call *call = ATOMIC_EXCHANGE(cpu->call, NULL);
	void (*posted)(void) = ATOMIC_EXCHANGE(cpu->posted, NULL);

	if (posted)
		posted();
	if (call) {
		call->function(call->argument);
		STORE_RELEASE(call->done, true);
	}
}

bool smp_handle_nmi_call(void)
{
	void (*function)(void) = ATOMIC_EXCHANGE(get_this_cpu()->nmi_function, NULL);

	if (function)
		function();
	return function;
}
