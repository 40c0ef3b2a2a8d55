/*
 * Kernel workloads with known profiles, for demonstrations and tests. This file is compiled without
 * tail-call optimization, so that each callchain matches the source.
 */
#include "os.h"

#define MAX_AMOUNT 1000000
#define WORKLOAD static __attribute__((noinline, noclone, no_icf))

static volatile unsigned long sink;

/* Reading the clock is slow in QEMU, and under -icount other CPUs run only after a yield hint. */
ALWAYS_INLINE void spin_one_batch(void)
{
	for (int i = 0; i < 5000; i++)
		__asm__ volatile("");
	cpu_relax();
}

ALWAYS_INLINE void spin_milliseconds(unsigned long milliseconds)
{
	uint64_t end = get_deadline(milliseconds * NS_PER_MS);

	while (machine_read_clock() < end && !LOAD_ACQUIRE(get_current_thread()->killed))
		spin_one_batch();
}

WORKLOAD void spin_kernel(unsigned long milliseconds)
{
	spin_milliseconds(milliseconds);
}

WORKLOAD void spin_masked(unsigned long milliseconds)
{
	spin_milliseconds(milliseconds);
}

WORKLOAD void spin_hung(void)
{
	for (;;)
		spin_one_batch();
}

WORKLOAD void kwork_spin_with_irqs_masked(unsigned long milliseconds)
{
	unsigned long irq_state = irq_save();

	spin_masked(milliseconds);
	irq_restore(irq_state);
}

WORKLOAD void kwork_hang_cpu(unsigned long unused)
{
	(void)unused;
	irq_save();
	spin_hung();
}

WORKLOAD void kwork_trigger_panic(unsigned long unused)
{
	(void)unused;
	panic("kwork panic");
}

/* Each has one caller, so a sample's leaf function determines its expected callchain. */
WORKLOAD void tiny_add_one(void)
{
	sink++;
}

WORKLOAD void tiny_add_two(void)
{
	sink += 2;
}

WORKLOAD void tiny_call_leaf(void)
{
	tiny_add_one();
}

WORKLOAD void tiny_call_both(void)
{
	tiny_call_leaf();
	tiny_add_two();
}

WORKLOAD void kwork_call_tiny_functions(unsigned long milliseconds)
{
	uint64_t end = get_deadline(milliseconds * NS_PER_MS);

	while (machine_read_clock() < end && !LOAD_ACQUIRE(get_current_thread()->killed))
		for (int i = 0; i < 1000; i++)
			tiny_call_both();
}

WORKLOAD void write_nmi_trace_line(void)
{
	static unsigned long lines[MAX_CPUS];
	unsigned cpu = machine_get_cpu_id();

	trace_printk("kwork nmi%u line %lu of an NMI\n", cpu, lines[cpu]++);
}

/* Every eighth line also makes the next CPU write a line from an NMI, during its own tracing. */
WORKLOAD void kwork_write_trace_lines(unsigned long lines)
{
	for (unsigned long line = 0; line < lines && !LOAD_ACQUIRE(get_current_thread()->killed);
	     line++) {
		trace_printk("kwork pid%u line %lu of a thread\n", get_current_thread()->pid, line);
		if (line % 8 == 0)
			smp_post_nmi((machine_get_cpu_id() + 1) % cpu_count, write_nmi_trace_line);
	}
}

WORKLOAD void write_nmi_backtrace(void)
{
	trace_printk_backtrace("kwork backtrace of an NMI\n");
	sink = 0;
}

WORKLOAD void kwork_write_backtraces(unsigned long unused)
{
	unsigned long irq_state;

	(void)unused;
	trace_printk_backtrace("kwork backtrace of a thread\n");
	irq_state = irq_save();
	smp_post_nmi(machine_get_cpu_id(), write_nmi_backtrace);
	while (LOAD_ACQUIRE(get_this_cpu()->nmi_function))
		cpu_relax();
	irq_restore(irq_state);
}

WORKLOAD void kwork_call_printx(unsigned long number)
{
	printx("kwork printx %lu\n", number);
	trace_printx("kwork trace_printx %lu\n", number);
	trace_printx_backtrace("kwork trace_printx_backtrace %lu\n", number);
}

static struct mutex hot_lock, cold_lock;
static struct spinlock busy_lock;

/* Each holds its lock for a fixed time, and returns the ticks spent waiting to acquire it. */
ALWAYS_INLINE uint64_t hold_mutex_for_interval(struct mutex *lock, unsigned long milliseconds)
{
	uint64_t start_ticks = machine_read_clock();

	mutex_lock(lock);

	uint64_t wait_ticks = machine_read_clock() - start_ticks;

	sleep_until(get_deadline(milliseconds * NS_PER_MS));
	mutex_unlock(lock);
	sleep_until(get_deadline(NS_PER_MS / 4));
	return wait_ticks;
}

WORKLOAD uint64_t use_hot_lock(void)
{
	return hold_mutex_for_interval(&hot_lock, 4);
}

WORKLOAD uint64_t use_cold_lock(void)
{
	return hold_mutex_for_interval(&cold_lock, 1);
}

WORKLOAD uint64_t use_busy_lock(void)
{
	uint64_t start_ticks = machine_read_clock();
	unsigned long irq_state = spin_lock(&busy_lock);
	uint64_t wait_ticks = machine_read_clock() - start_ticks;

	spin_milliseconds(1);
	spin_unlock(&busy_lock, irq_state);
	spin_one_batch();
	return wait_ticks;
}

/* Two concurrent calls contend. Each prints the wait time that it measured. */
WORKLOAD void measure_lock_contention(const char *name, uint64_t (*use_lock)(void),
				      unsigned long iterations)
{
	uint64_t wait_ticks = 0;
	char line[64];

	while (iterations-- && !LOAD_ACQUIRE(get_current_thread()->killed))
		wait_ticks += use_lock();
	console_write(line, format_string(line, sizeof(line), "%s waited %lu ns\n", name,
					  (unsigned long)ticks_to_ns(wait_ticks)));
}

WORKLOAD void kwork_contend_hot_lock(unsigned long iterations)
{
	measure_lock_contention("hot_lock", use_hot_lock, iterations);
}

WORKLOAD void kwork_contend_cold_lock(unsigned long iterations)
{
	measure_lock_contention("cold_lock", use_cold_lock, iterations);
}

WORKLOAD void kwork_contend_busy_lock(unsigned long iterations)
{
	measure_lock_contention("busy_lock", use_busy_lock, iterations);
}

ALWAYS_INLINE void cycle_allocations(size_t size)
{
	void *object = kmalloc(size);

	if (object)
		kfree(object);
}

WORKLOAD void allocate_small_object(void)
{
	cycle_allocations(24);
}

WORKLOAD void allocate_large_object(void)
{
	cycle_allocations(2000);
}

/* Each iteration allocates 2,240 bytes. */
WORKLOAD void kwork_allocate_objects(unsigned long iterations)
{
	while (iterations-- && !LOAD_ACQUIRE(get_current_thread()->killed)) {
		for (int i = 0; i < 10; i++)
			allocate_small_object();
		allocate_large_object();
	}
}

int run_kwork(const char *name, unsigned long amount)
{
	static const struct {
		const char *name;
		void (*run)(unsigned long amount);
	} workloads[] = {
		{"spin", spin_kernel},
		{"masked", kwork_spin_with_irqs_masked},
		{"tiny", kwork_call_tiny_functions},
		{"hang", kwork_hang_cpu},
		{"panic", kwork_trigger_panic},
		{"trace", kwork_write_trace_lines},
		{"printx", kwork_call_printx},
		{"backtrace", kwork_write_backtraces},
		{"hot", kwork_contend_hot_lock},
		{"cold", kwork_contend_cold_lock},
		{"busy", kwork_contend_busy_lock},
		{"allocate", kwork_allocate_objects},
	};

	if (amount > MAX_AMOUNT)
		return set_error(EINVAL, "amount %lu is out of range: expected 0 to %d", amount,
				 MAX_AMOUNT);
	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++) {
		if (is_string_equal(name, workloads[i].name)) {
			workloads[i].run(amount);
			return 0;
		}
	}
	return set_error(EINVAL,
			 "unknown workload; expected spin, masked, tiny, hang, panic, trace, "
			 "printx, backtrace, hot, cold, busy or allocate");
}
