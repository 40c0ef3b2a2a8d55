/* The local APIC timer, for a kernel that has no other use for it: see kprof_x86_timer.h. */
#include "kprof_x86_timer.h"

#define MSR_APIC_BASE 0x1b
#define APIC_IS_X2 0x400       /* in MSR_APIC_BASE */
#define APIC_IS_ENABLED 0x800  /* in MSR_APIC_BASE */
#define APIC_SOFTWARE_ON 0x100 /* in KPROF_APIC_SPURIOUS */
#define APIC_MASKED 0x10000
#define APIC_SENDING 0x1000
#define CALIBRATION_COUNTS 1000000 /* 1 ms in QEMU and KVM, and 40 ms of a 25 MHz crystal */
#define INTERRUPT_GATE 0x8e

#define LOAD_SEQ_CST(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define STORE_SEQ_CST(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_SEQ_CST)

static struct {
	uintptr_t apic;
	uint64_t rate;
	uint32_t vector;
	struct {
		uint32_t apic_id;
		/* Each writer then reads the other's flag, so at least one fires the timer. */
		bool started, requested;
	} cpus[CONFIG_KPROF_MAX_CPUS];
} local_timer;

struct gate {
	uint16_t low, segment;
	uint8_t ist, type;
	uint16_t middle;
	uint32_t high, reserved;
};

static bool set_gate(unsigned vector, unsigned ist)
{
	struct __attribute__((packed)) {
		uint16_t limit;
		struct gate *gates;
	} table;
	uintptr_t entry = (uintptr_t)kprof_x86_entry;
	uint16_t segment;

	__asm__("sidt %0; mov %%cs, %1" : "=m"(table), "=r"(segment));
	if ((vector + 1) * sizeof(struct gate) - 1 > table.limit)
		return false;
	table.gates[vector] = (struct gate){
		.low = (uint16_t)entry,
		.segment = segment,
		.ist = (uint8_t)ist,
		.type = INTERRUPT_GATE,
		.middle = (uint16_t)(entry >> 16),
		.high = (uint32_t)(entry >> 32),
	};
	return true;
}

/* Rounds up, since a timer that fires early must fire again. Returns 0 if the timer is unusable. */
static uint64_t measure_rate(uintptr_t apic)
{
	struct kprof_apic_time elapsed = kprof_apic_measure(apic, CALIBRATION_COUNTS);

	if (elapsed.counts < CALIBRATION_COUNTS || elapsed.counts >= 2 * elapsed.ticks)
		return 0;
	return ((elapsed.counts << 32) + elapsed.ticks - 1) / elapsed.ticks;
}

bool kprof_x86_timer_start(uintptr_t mapped_apic, unsigned vector, unsigned ist)
{
	unsigned cpu = kprof_port_cpu();
	uint32_t mode;

	__asm__ volatile("rdmsr" : "=a"(mode) : "c"(MSR_APIC_BASE) : "rdx");
	if (cpu >= CONFIG_KPROF_MAX_CPUS || !(mode & APIC_IS_ENABLED) ||
	    (ist != KPROF_X86_OWN_GATE && !set_gate(vector, ist)))
		return false;

	uintptr_t apic = mode & APIC_IS_X2 ? 0 : mapped_apic;
	uint32_t id = kprof_apic_read(apic, KPROF_APIC_ID);

	kprof_apic_write(apic, KPROF_APIC_SPURIOUS,
			 kprof_apic_read(apic, KPROF_APIC_SPURIOUS) | APIC_SOFTWARE_ON);
	kprof_apic_write(apic, KPROF_APIC_TIMER, APIC_MASKED | vector);
	kprof_apic_write(apic, KPROF_APIC_TIMER_DIVIDE, KPROF_APIC_UNDIVIDED);
	if (!LOAD_SEQ_CST(local_timer.rate)) {
		local_timer.apic = apic;
		local_timer.vector = vector;
		STORE_SEQ_CST(local_timer.rate, measure_rate(apic));
	}
	kprof_apic_write(apic, KPROF_APIC_TIMER_START, 0);
	if (!LOAD_SEQ_CST(local_timer.rate))
		return false;
	kprof_apic_write(apic, KPROF_APIC_TIMER, vector);
	local_timer.cpus[cpu].apic_id = id;
	STORE_SEQ_CST(local_timer.cpus[cpu].started, true);
	if (LOAD_SEQ_CST(local_timer.cpus[cpu].requested))
		kprof_apic_arm(apic, local_timer.rate, 0);
	return true;
}

uint64_t kprof_x86_clock_hz(uint32_t timer_hz)
{
	return local_timer.rate ? ((uint64_t)timer_hz << 32) / local_timer.rate : 0;
}

/* `apic_id` is the raw ID register, which is also the format of the destination register. */
static void send_timer_ipi(uint32_t apic_id)
{
	uintptr_t apic = local_timer.apic, flags;

	if (!apic) {
		/* wrmsr to the x2APIC is not ordered after earlier stores. */
		__asm__ volatile("mfence; lfence; wrmsr"
				 :
				 : "c"(KPROF_X2APIC_MSR(KPROF_APIC_COMMAND)),
				   "a"(local_timer.vector), "d"(apic_id)
				 : "memory");
		return;
	}
	/* No interrupt may separate the two writes. The push skips the caller's red zone. */
	__asm__ volatile("lea -128(%%rsp), %%rsp; pushfq; popq %0; lea 128(%%rsp), %%rsp; cli"
			 : "=r"(flags)
			 :
			 : "memory");
	while (kprof_apic_read(apic, KPROF_APIC_COMMAND) & APIC_SENDING)
		__builtin_ia32_pause();
	kprof_apic_write(apic, KPROF_APIC_DESTINATION, apic_id);
	kprof_apic_write(apic, KPROF_APIC_COMMAND, local_timer.vector);
	if (flags & 0x200)
		__asm__ volatile("sti" ::: "memory");
}

/* A disabled timer fires once more, and is then not rearmed. */
void kprof_port_timer(unsigned cpu, enum kprof_timer_source source)
{
	STORE_SEQ_CST(local_timer.cpus[cpu].requested, source != KPROF_TIMER_OFF);
	if (source != KPROF_TIMER_OFF && LOAD_SEQ_CST(local_timer.cpus[cpu].started))
		send_timer_ipi(local_timer.cpus[cpu].apic_id);
}

void kprof_x86_timer_serve(struct kprof_context *context)
{
	uint64_t next = kprof_timer_interrupt(context), now = kprof_x86_clock();
	uint64_t delay = next > now ? next - now : 0;

	if (next)
		kprof_apic_arm(local_timer.apic, local_timer.rate,
			       delay < KPROF_APIC_MOST_DELAY ? delay : KPROF_APIC_MOST_DELAY);
	kprof_apic_write(local_timer.apic, KPROF_APIC_EOI, 0);
}

void kprof_x86_trap(const struct kprof_x86_frame *frame, uintptr_t fp)
{
	struct kprof_context context = {
		.pc = frame->pc,
		.fp = fp,
		.sp = frame->sp,
		.flags = frame->cs & 3 ? KPROF_USER : 0,
	};

	kprof_x86_host_describe(&context);
	kprof_x86_timer_serve(&context);
}
