/* The GICv3, the scheduler's timer, the serial port and PSCI. */
#include "os.h"

#define GIC_DISTRIBUTOR 0x08000000
#define GIC_REDISTRIBUTORS 0x080a0000
#define GIC_REDISTRIBUTOR_SIZE 0x20000
#define UART 0x09000000
#define FW_CFG_DMA 0x09020010
#define PSCI_CPU_ON 0xc4000003

enum {
	GIC_ROUTE_GROUP_1 = 0x12,
	GIC_ASLEEP = 4
};
enum {
	GICR_WAKER = 0x14,
	GICR_GROUP = 0x10080,
	GICR_ENABLE = 0x10100,
	GICR_PRIORITY = 0x10400
};
enum {
	UART_FLAGS = 0x18,
	UART_EMPTY = 0x10,
	UART_FULL = 0x20
};

#define REDISTRIBUTOR(type, offset) ACCESS_MMIO(type, get_this_cpu()->arch.redistributor + (offset))

extern const char boot_entry[];

void gic_enable(unsigned irq)
{
	REDISTRIBUTOR(uint32_t, GICR_ENABLE) = 1U << irq;
}

void gic_set_nmi(unsigned irq, bool is_nmi)
{
	REDISTRIBUTOR(uint8_t, GICR_PRIORITY + irq) = is_nmi ? PRIORITY_NMI : PRIORITY_NORMAL;
}

void gic_cpu_init(void)
{
	get_this_cpu()->arch.redistributor =
		GIC_REDISTRIBUTORS + machine_get_cpu_id() * GIC_REDISTRIBUTOR_SIZE;
	ACCESS_MMIO(uint32_t, GIC_DISTRIBUTOR) = GIC_ROUTE_GROUP_1;
	REDISTRIBUTOR(uint32_t, GICR_WAKER) = 0;
	while (REDISTRIBUTOR(uint32_t, GICR_WAKER) & GIC_ASLEEP)
		cpu_relax();
	REDISTRIBUTOR(uint32_t, GICR_GROUP) = ~0U;
	for (unsigned irq = 0; irq < 32; irq++)
		gic_set_nmi(irq, irq == IRQ_NMI_CALL);
	gic_enable(IRQ_KERNEL);
	gic_enable(IRQ_NMI_CALL);
	gic_enable(IRQ_KERNEL_TIMER);
	SYSREG_WRITE(icc_sre_el1, 1);
	__asm__ volatile("isb");
	irq_restore(IRQ_OFF);
	SYSREG_WRITE(icc_igrpen1_el1, 1);
	SYSREG_WRITE(cntp_ctl_el0, 1);
}

void arch_init(void)
{
	clock_init(SYSREG_READ(cntfrq_el0));
}

void arch_start_cpu(unsigned cpu)
{
	register uint64_t function __asm__("x0") = PSCI_CPU_ON;
	register uint64_t target __asm__("x1") = cpu;
	register uint64_t entry __asm__("x2") = virt_to_phys(boot_entry);

	__asm__ volatile("dsb sy; hvc 0"
			 : "+r"(function), "+r"(target), "+r"(entry)
			 :
			 : "x3", "memory");
	if (function)
		panic("PSCI CPU_ON failed for CPU %u: error %ld", cpu, (long)function);
}

static void send_sgi(unsigned cpu, uint64_t irq)
{
	__asm__ volatile("dsb ishst" ::: "memory");
	SYSREG_WRITE(icc_sgi1r_el1, irq << 24 | 1U << cpu);
}

void arch_send_ipi(unsigned cpu)
{
	send_sgi(cpu, IRQ_KERNEL);
}

void arch_send_nmi(unsigned cpu)
{
	send_sgi(cpu, IRQ_NMI_CALL);
}

void arch_timer_update(void)
{
	SYSREG_WRITE(cntp_cval_el0, get_this_cpu()->next_wake);
}

void uart_write_byte(char byte)
{
	while (ACCESS_MMIO(uint32_t, UART + UART_FLAGS) & UART_FULL)
		cpu_relax();
	ACCESS_MMIO(uint32_t, UART) = (uint8_t)byte;
}

int uart_read_byte(void)
{
	if (ACCESS_MMIO(uint32_t, UART + UART_FLAGS) & UART_EMPTY)
		return -1;
	return ACCESS_MMIO(uint32_t, UART) & 0xff;
}

void fw_cfg_start_dma(uintptr_t request)
{
	ACCESS_MMIO(uint64_t, FW_CFG_DMA) = __builtin_bswap64(request);
}
