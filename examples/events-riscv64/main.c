/*
 * Software events in a minimal port: no tasks, files, heap or timer. Two harts allocate from a
 * pool, and contend for two locks. The board code is in ../unikernel-riscv64.
 */
#include "kernel.h"
#include "kprof.h"

#define MSTATUS_INTERRUPTS 0x8
#define NS_PER_TICK (1000000000 / CLOCK_HZ)
#define ITERATIONS 200
#define NOINLINE __attribute__((noinline))

_Alignas(16) char stacks[HARTS][STACK_SIZE];

/* ---- The port ---- */

void kprof_port_describe(struct kprof_host *host)
{
	host->cpus = HARTS;
	host->clock_hz = CLOCK_HZ;
	host->tick_us = 1000000 / TICK_HZ;
}

unsigned kprof_port_cpu(void)
{
	return (unsigned)KPROF_RISCV_CSR(mhartid);
}

uint64_t kprof_port_clock(void)
{
	return kprof_riscv_clock();
}

void kprof_port_write(const char *bytes, size_t length)
{
	while (length--)
		uart_write_byte(*bytes++);
}

uintptr_t kprof_port_pin(void)
{
	uintptr_t status;

	__asm__ volatile("csrrci %0, mstatus, %1"
			 : "=r"(status)
			 : "i"(MSTATUS_INTERRUPTS)
			 : "memory");
	return status & MSTATUS_INTERRUPTS;
}

void kprof_port_unpin(uintptr_t state)
{
	__asm__ volatile("csrs mstatus, %0" ::"r"(state) : "memory");
}

void kprof_port_this_context(struct kprof_context *context)
{
	context->stack_low = (uintptr_t)stacks[kprof_port_cpu()];
	context->stack_high = context->stack_low + STACK_SIZE;
}

/* ---- The kernel ---- */

enum {
	ALLOCATED,
	LOCK_WAIT,
	EVENT_COUNT
};

static struct kprof_software_event events[EVENT_COUNT] = {
	[ALLOCATED] = {.name = "allocated", .unit = KPROF_BYTES},
	[LOCK_WAIT] = {.name = "lock-wait", .unit = KPROF_NANOSECONDS, .tag = KPROF_BY_ADDRESS},
};

static struct queue {
	unsigned long packets;
	int lock;
} queues[2];

static _Atomic unsigned pool_used, started, finished;

NOINLINE static void pool_allocate(unsigned size)
{
	kprof_report(&events[ALLOCATED], size, 0);
	pool_used += size;
}

NOINLINE static void spin_lock(int *lock)
{
	if (!__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE))
		return;

	uint64_t start_ticks = kprof_riscv_clock();

	while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE))
		continue;
	kprof_report(&events[LOCK_WAIT], (kprof_riscv_clock() - start_ticks) * NS_PER_TICK,
		     (uintptr_t)lock);
}

static inline __attribute__((always_inline)) void enqueue_packet(struct queue *queue, unsigned size,
								 unsigned ticks)
{
	pool_allocate(size);
	spin_lock(&queue->lock);
	for (uint64_t end = kprof_riscv_clock() + ticks; kprof_riscv_clock() < end;)
		continue;
	queue->packets++;
	__atomic_store_n(&queue->lock, 0, __ATOMIC_RELEASE);
}

NOINLINE static void send_ack(void)
{
	enqueue_packet(&queues[0], 40, 10);
}

NOINLINE static void send_data(void)
{
	enqueue_packet(&queues[1], 1500, 5000);
}

void hart_main(unsigned hart)
{
	static const struct kprof_watch_options every_unit = {.period = 1};
	static struct kprof_error error;
	int allocated = 0;

	if (hart == 0) {
		if (kprof_init(&error) < 0 ||
		    kprof_declare_events(events, EVENT_COUNT, &error) < 0 ||
		    (allocated = kprof_watch_open("allocated", &every_unit, &error)) < 0 ||
		    kprof_watch_open("lock-wait", &every_unit, &error) < 0 ||
		    kprof_start(&error) < 0)
			power_off(error.text);
		started = 1;
	}
	while (!started)
		continue;
	for (unsigned iteration = 0; iteration < ITERATIONS; iteration++) {
		send_ack();
		send_data();
	}
	finished++;
	if (hart != 0)
		return;
	while (finished < HARTS)
		continue;
	kprof_stop();
	print_text("counted ");
	print_number((unsigned)kprof_watch_read(allocated));
	print_text(" bytes\n");
	power_off(kprof_dump_console(SIZE_MAX, &error) < 0 ? error.text : 0);
}
