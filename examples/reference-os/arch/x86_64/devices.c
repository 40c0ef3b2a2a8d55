/* The interrupt controllers, the local timer, the serial port and PCI. */
#include "kprof_x86_timer.h"
#include "os.h"

#define LAPIC_HZ 1000000000UL /* QEMU's, undivided */
#define CALIBRATION_NS (4 * NS_PER_MS)
#define IOAPIC ((volatile uint32_t *)0xffffffffffc00000)

enum {
	IPI_INIT = 0x4500,
	IPI_STARTUP = 0x4600
};
enum {
	PIC_FIRST_MASK = 0x21,
	PIC_SECOND_MASK = 0xa1,
	PIT_MODE = 0x43,
	PIT_ONE_SHOT = 0x30
};
enum {
	UART_DATA = 0x3f8,
	UART_STATUS = 0x3fd,
	UART_RX_READY = 1,
	UART_TX_EMPTY = 0x20
};
enum {
	PCI_ADDRESS = 0xcf8,
	PCI_DATA = 0xcfc,
	FW_CFG_DMA = 0x514
};

extern const char trampoline_start[], trampoline_end[];

uint64_t lapic_per_tick;

void lapic_init(void)
{
	LAPIC(LAPIC_SPURIOUS) = 0x100 | VECTOR_SPURIOUS;
	LAPIC(LAPIC_LINT0) = APIC_MASKED;
	LAPIC(LAPIC_LINT1) = APIC_NMI;
	LAPIC(LAPIC_TIMER_DIVIDE) = KPROF_APIC_UNDIVIDED;
	LAPIC(LAPIC_TIMER) = VECTOR_KERNEL;
}

/* Rounds to 100 kHz, which gives exactly one tick per instruction under -icount. */
static uint64_t measure_clock_hz(void)
{
	struct kprof_apic_time elapsed = kprof_apic_measure(LAPIC_BASE, CALIBRATION_NS);

	return (elapsed.ticks * 20000 / elapsed.counts + 1) / 2 * 100000;
}

void arch_init(void)
{
	io_write8(PIC_FIRST_MASK, 0xff);
	io_write8(PIC_SECOND_MASK, 0xff);
	io_write8(PIT_MODE, PIT_ONE_SHOT);
	clock_init(measure_clock_hz());
	lapic_per_tick = ((LAPIC_HZ << 32) + clock_hz - 1) / clock_hz;
	memcpy(phys_to_virt(TRAMPOLINE), trampoline_start, trampoline_end - trampoline_start);
}

/* An NMI handler may send an IPI between the writes, so each sender restores the destination. */
static void send_ipi(unsigned cpu, uint32_t command)
{
	unsigned long irq_state = irq_save();
	uint32_t destination = LAPIC(LAPIC_DESTINATION);

	LAPIC(LAPIC_DESTINATION) = cpu << 24;
	LAPIC(LAPIC_COMMAND) = command;
	LAPIC(LAPIC_DESTINATION) = destination;
	irq_restore(irq_state);
}

void arch_start_cpu(unsigned cpu)
{
	send_ipi(cpu, IPI_INIT);
	send_ipi(cpu, IPI_STARTUP | TRAMPOLINE / PAGE_SIZE);
}

void arch_send_ipi(unsigned cpu)
{
	send_ipi(cpu, VECTOR_KERNEL);
}

void arch_send_nmi(unsigned cpu)
{
	send_ipi(cpu, APIC_NMI);
}

/* The scheduler and the sampler share the local timer, which is set to the earlier deadline. */
void arch_timer_update(void)
{
	struct cpu *cpu = get_this_cpu();
	uint64_t now = machine_read_clock(), next = cpu->next_wake;

	if (IS_ENABLED(CONFIG_KPROF) && cpu->arch.next_sample - 1 < next)
		next = cpu->arch.next_sample;
	kprof_apic_arm(LAPIC_BASE, lapic_per_tick,
		       next > now ? MIN(next - now, KPROF_APIC_MOST_DELAY) : 0);
}

void ioapic_route(unsigned pin, uint32_t redirection, unsigned cpu)
{
	IOAPIC[0] = 0x11 + 2 * pin;
	IOAPIC[4] = cpu << 24;
	IOAPIC[0] = 0x10 + 2 * pin;
	IOAPIC[4] = redirection;
}

void uart_write_byte(char byte)
{
	while (!(io_read8(UART_STATUS) & UART_TX_EMPTY))
		cpu_relax();
	io_write8(UART_DATA, byte);
}

int uart_read_byte(void)
{
	return io_read8(UART_STATUS) & UART_RX_READY ? io_read8(UART_DATA) : -1;
}

void fw_cfg_start_dma(uintptr_t request)
{
	io_write32(FW_CFG_DMA + 4, __builtin_bswap32(request));
}

static void pci_select(unsigned slot, unsigned offset)
{
	io_write32(PCI_ADDRESS, 1U << 31 | slot << 11 | offset);
}

uint32_t pci_read(unsigned slot, unsigned offset)
{
	uint32_t value;

	pci_select(slot, offset);
	__asm__ volatile("inl %1, %0" : "=a"(value) : "d"((uint16_t)PCI_DATA));
	return value;
}

void pci_write(unsigned slot, unsigned offset, uint32_t value)
{
	pci_select(slot, offset);
	io_write32(PCI_DATA, value);
}
