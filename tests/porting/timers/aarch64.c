/* QEMU's virt board with a GICv2. Software-generated interrupt 0 runs a cross-CPU call. */
#include "kernel.h"
#include "kprof_arm_timer.h"

#define DEVICE(address) (*(volatile uint32_t *)(address))
#define UART DEVICE(0x09000000)
#define DISTRIBUTOR_ON DEVICE(0x08000000)
#define ENABLE_INTERRUPTS DEVICE(0x08000100)
#define SEND_INTERRUPT DEVICE(0x08000f00)
#define INTERFACE_ON DEVICE(0x08010000)
#define PRIORITY_MASK DEVICE(0x08010004)
#define ACKNOWLEDGE DEVICE(0x0801000c)
#define END_INTERRUPT DEVICE(0x08010010)
#define PSCI_CPU_ON 0xc4000003
#define PSCI_SYSTEM_OFF 0x84000008

void _start(void);
void psci(uint64_t function, uint64_t cpu, void (*entry)(void));
void handle_kernel_interrupt(void);

static void (*volatile call_function)(void *argument);
static void *volatile call_argument;

void put_byte(char byte)
{
	UART = (uint8_t)byte;
}

void power_off(void)
{
	psci(PSCI_SYSTEM_OFF, 0, NULL);
}

unsigned kprof_port_cpu(void)
{
	uint64_t id;

	KPROF_ARM_READ(mpidr_el1, id);
	return id & 0xff;
}

uint64_t kprof_port_clock(void)
{
	return kprof_arm_clock();
}

uint64_t get_clock_hz(void)
{
	return kprof_arm_clock_hz();
}

void kprof_arm_host_describe(struct kprof_context *context)
{
	kprof_thread_describe(context);
	__asm__ volatile(
		".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18; mov x\\n, -1; .endr"
		:
		:
		: "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12",
		  "x13", "x14", "x15", "x16", "x17", "x18");
}

void handle_kernel_interrupt(void)
{
	uint32_t interrupt = ACKNOWLEDGE;

	if (!(interrupt & 0x3ff)) {
		call_function(call_argument);
		__atomic_store_n(&call_function, NULL, __ATOMIC_RELEASE);
	}
	END_INTERRUPT = interrupt;
}

void kprof_port_pmu_call(unsigned cpu, void (*function)(void *argument), void *argument)
{
	call_argument = argument;
	call_function = function;
	__asm__ volatile("dsb ishst" ::: "memory");
	SEND_INTERRUPT = 0x10000u << cpu;
	while (__atomic_load_n(&call_function, __ATOMIC_ACQUIRE))
		__asm__ volatile("yield");
}

/* The counters only count, and not for long enough to overflow. */
void kprof_port_pmu_route(enum kprof_pmu_route route)
{
	(void)route;
}

static void set_timer_enabled(void *on)
{
	kprof_arm_timer_turn(on);
}

void kprof_port_timer(unsigned cpu, enum kprof_timer_source source)
{
	kprof_port_pmu_call(cpu, set_timer_enabled, (void *)source);
}

bool start_cpu(unsigned cpu)
{
	DISTRIBUTOR_ON = INTERFACE_ON = 1;
	PRIORITY_MASK = 0xff;
	ENABLE_INTERRUPTS = 1 | 1u << KPROF_ARM_TIMER_IRQ;
	__asm__ volatile("msr daifclr, 2");
	if (!cpu)
		psci(PSCI_CPU_ON, 1, _start);
	return true;
}

void wait_for_interrupt(void)
{
	__asm__ volatile("wfi");
}
