/* QEMU's PC. The timer's interrupt has a stack of its own, since the work has a red zone. */
#include "kernel.h"
#include "kprof_x86_timer.h"

#ifdef X2APIC
#define APIC 0
#define APIC_ID_SHIFT 0
#else
#define APIC 0xfee00000
#define APIC_ID_SHIFT 24
#endif
#define APIC_HZ 1000000000
#define TIMER_VECTOR 0xf0
#define SEND_INIT 0xc4500
#define SEND_START 0xc4608 /* at 0x8000 */
#define FIRST_TSS 4

extern uint64_t gdt[];
extern const char trampoline[], trampoline_end[];

static void write_io_port(uint16_t port, char byte)
{
	__asm__ volatile("outb %0, %1" : : "a"(byte), "d"(port));
}

void put_byte(char byte)
{
	write_io_port(0x3f8, byte);
}

void power_off(void)
{
	write_io_port(0xcf9, 6); /* a reset, which ends QEMU under -no-reboot */
}

unsigned kprof_port_cpu(void)
{
	return kprof_apic_read(APIC, KPROF_APIC_ID) >> APIC_ID_SHIFT;
}

uint64_t kprof_port_clock(void)
{
	return kprof_x86_clock();
}

uint64_t get_clock_hz(void)
{
	return kprof_x86_clock_hz(APIC_HZ);
}

void kprof_x86_host_describe(struct kprof_context *context)
{
	kprof_thread_describe(context);
	__asm__ volatile(".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11; mov $-1, %%\\r; .endr"
			 :
			 :
			 : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11");
}

bool start_cpu(unsigned cpu)
{
	static _Alignas(16) uint64_t gates[2 * (TIMER_VECTOR + 1)],
		interrupt_stacks[CPU_COUNT][512];
	static uint32_t task_states[CPU_COUNT][26];
	struct __attribute__((packed)) {
		uint16_t limit;
		void *gates;
	} table = {sizeof gates - 1, gates};

	task_states[cpu][9] = (uint32_t)(uintptr_t)(interrupt_stacks[cpu] + 512);
	gdt[FIRST_TSS + 2 * cpu] = 0x890000000067 | (uintptr_t)task_states[cpu] << 16;
	write_io_port(0x21, -1); /* silences the BIOS's tick */
	__asm__ volatile("lidt %0; ltr %w1; sti"
			 :
			 : "m"(table), "r"(8 * (FIRST_TSS + 2 * cpu))
			 : "memory");
	if (kprof_x86_timer_start(APIC, TIMER_VECTOR + 1, 1) || /* the table has no such vector */
	    !kprof_x86_timer_start(APIC, TIMER_VECTOR, 1))
		return false;
	if (!cpu) {
		__builtin_memcpy((void *)0x8000, trampoline, trampoline_end - trampoline);
		kprof_apic_write(APIC, KPROF_APIC_COMMAND, SEND_INIT);
		kprof_apic_write(APIC, KPROF_APIC_COMMAND, SEND_START);
	}
	return true;
}

void wait_for_interrupt(void)
{
	__asm__ volatile("hlt");
}
