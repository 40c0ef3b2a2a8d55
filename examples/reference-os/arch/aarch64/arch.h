/*
 * AArch64 on QEMU's virt machine. Interrupts are disabled by the GICv3 priority mask, so a
 * higher-priority interrupt acts as an NMI. DAIF is masked only during trap entry and exit.
 */
#ifndef ARCH_H
#define ARCH_H

#include "base.h"

#define IRQ_KERNEL 0 /* inter-processor interrupt */
#define IRQ_NMI_CALL 1
#define IRQ_PMU 23
#define IRQ_SAMPLE_TIMER 27 /* the virtual timer */
#define IRQ_KERNEL_TIMER 30 /* the physical timer */
#define IRQ_SPURIOUS 1023

#define CLASS_SYSCALL 0x15 /* exception class: bits 31 to 26 of ESR_EL1 */

#define FRAME_SIZE 192
#define FRAME_FP 152
#define FRAME_LR 160
#define FRAME_PC 176

#ifndef __ASSEMBLER__

#define ARCH_NAME "aarch64"
#define ELF_MACHINE 183
#define USER_TOP (1UL << 39)
#define RAM_MAX (2048UL << 20)

/* A lower value is a higher priority. */
#define PRIORITY_NMI 0x20
#define IRQ_OFF 0x60UL
#define PRIORITY_NORMAL 0xa0
#define IRQ_ON 0xf0UL
#define SYSCALL_INSTRUCTION 0x01, 0x00, 0x00, 0xd4

/* The caller-saved registers and fp. C code and context_switch() preserve the rest. */
struct trap_frame {
	uintptr_t x[19], fp, lr, sp, pc, state;
};

struct switch_frame {
	uintptr_t fp, pc, x19_to_x28[10];
};

struct fpu_state {
	_Alignas(16) uint8_t vectors[512];
	uint64_t status, control;
};

struct arch_cpu {
	uintptr_t redistributor;
};

#define SYSREG_READ(name)                                                                          \
	({                                                                                         \
		uint64_t value_;                                                                   \
		__asm__ volatile("mrs %0, " #name : "=r"(value_));                                 \
		value_;                                                                            \
	})
#define SYSREG_WRITE(name, value)                                                                  \
	__asm__ volatile("msr " #name ", %x0" : : "rZ"((uint64_t)(value)) : "memory")

#define ADD_FAULT_FIXUP(instruction)                                                               \
	"1: " instruction "; mov %w0, 1; 2:\n"                                                     \
	".pushsection .fixups, \"a\"; .quad 1b, 2b; .popsection"

/* Evaluates to false if the register is undefined. `pointer` points to a uint64_t. */
#define SYSREG_READ_SAFE(name, pointer)                                                            \
	({                                                                                         \
		bool succeeded_ = false;                                                           \
		__asm__ volatile(ADD_FAULT_FIXUP("mrs %1, " #name)                                 \
				 : "+r"(succeeded_), "=r"(*(pointer)));                            \
		succeeded_;                                                                        \
	})
#define SYSREG_WRITE_SAFE(name, value)                                                             \
	({                                                                                         \
		bool succeeded_ = false;                                                           \
		__asm__ volatile(ADD_FAULT_FIXUP("msr " #name ", %1")                              \
				 : "+r"(succeeded_)                                                \
				 : "r"((uint64_t)(value))                                          \
				 : "memory");                                                      \
		succeeded_;                                                                        \
	})

ALWAYS_INLINE struct thread *get_current_thread(void)
{
	struct thread *thread;

	__asm__("mrs %0, tpidr_el1" : "=r"(thread));
	return thread;
}

/* ---- Interrupts. Trap entry and exit mask all of them, including NMIs. ---- */

ALWAYS_INLINE void unmask_interrupts(void)
{
	__asm__ volatile("msr daifclr, 3" ::: "memory");
}

ALWAYS_INLINE void mask_interrupts(void)
{
	__asm__ volatile("msr daifset, 3" ::: "memory");
}

ALWAYS_INLINE void irq_restore(unsigned long mask)
{
	SYSREG_WRITE(icc_pmr_el1, mask);
}

ALWAYS_INLINE unsigned long irq_save(void)
{
	unsigned long mask = SYSREG_READ(icc_pmr_el1);

	irq_restore(IRQ_OFF);
	return mask;
}

ALWAYS_INLINE void cpu_relax(void)
{
	__asm__ volatile("yield" ::: "memory");
}

ALWAYS_INLINE void cpu_halt(void)
{
	__asm__ volatile("wfi" ::: "memory");
}

/* ---- Trap frames ---- */

ALWAYS_INLINE bool frame_is_user(const struct trap_frame *frame)
{
	return !(frame->state & 0xf);
}

ALWAYS_INLINE uintptr_t frame_get_lr(const struct trap_frame *frame)
{
	return frame->lr;
}

ALWAYS_INLINE unsigned long frame_get_syscall_number(const struct trap_frame *frame)
{
	return frame->x[8];
}

ALWAYS_INLINE unsigned long frame_get_argument(const struct trap_frame *frame, unsigned index)
{
	return frame->x[index];
}

ALWAYS_INLINE void frame_set_result(struct trap_frame *frame, long result)
{
	frame->x[0] = result;
}

/* Initializes all registers except the pc. */
static inline void frame_init(struct trap_frame *frame, uintptr_t sp, uintptr_t first,
			      uintptr_t second, uintptr_t third)
{
	*frame = (struct trap_frame){.x = {first, second, third}, .sp = sp};
}

/* ---- Paging ---- */

#define PTE_NO_EXECUTE (1UL << 54)

static inline uint64_t get_user_pte_flags(bool writable, bool executable)
{
	return 0xf43 | 1UL << 53 | (writable ? 0 : 0x80) | (executable ? 0 : PTE_NO_EXECUTE);
}

/* Makes the `size` bytes stored at `bytes` visible to instruction fetch on every CPU. */
void arch_sync_icache(const void *bytes, size_t size);

static inline void tlb_flush(void)
{
	__asm__ volatile("dsb ishst; tlbi vmalle1; dsb nsh; isb" ::: "memory");
}

static inline void page_table_activate(uintptr_t root_physical)
{
	SYSREG_WRITE(ttbr0_el1, root_physical);
	__asm__ volatile("isb");
	tlb_flush();
}

/* ---- Devices ---- */

/*
 * KVM cannot emulate an MMIO access with register writeback. Hiding the origin of `address` keeps
 * the compiler from folding a loop's increment into the access.
 */
ALWAYS_INLINE volatile void *get_mmio_address(uintptr_t physical)
{
	volatile void *address = phys_to_virt(physical);

	__asm__ volatile("" : "+r"(address));
	return address;
}

#define ACCESS_MMIO(type, address) (*(volatile __typeof__(type) *)get_mmio_address(address))
#define PCI_PORTS 0x3eff0000
#define PCI_CONFIG(slot, offset) ACCESS_MMIO(uint32_t, 0x3f000000 + ((slot) << 15) + (offset))

#define io_write8(port, value) (ACCESS_MMIO(uint8_t, PCI_PORTS + (port)) = (value))
#define io_write16(port, value) (ACCESS_MMIO(uint16_t, PCI_PORTS + (port)) = (value))
#define io_write32(port, value) (ACCESS_MMIO(uint32_t, PCI_PORTS + (port)) = (value))
#define pci_read(slot, offset) PCI_CONFIG(slot, offset)
#define pci_write(slot, offset, value) (PCI_CONFIG(slot, offset) = (value))

/* These configure this CPU's private interrupts, 0 to 31. */
void gic_cpu_init(void);
void gic_enable(unsigned irq);
void gic_set_nmi(unsigned irq, bool is_nmi);

/* An NMI runs on the interrupted stack. */
static inline bool arch_get_nmi_stack(uintptr_t address, uintptr_t *low, uintptr_t *high)
{
	(void)address, (void)low, (void)high;
	return false;
}

/* In entry.S, or called by it. */
void fpu_save(struct fpu_state *state);
void fpu_restore(const struct fpu_state *state);
void arch_handle_exception(struct trap_frame *frame);
void arch_handle_interrupt(struct trap_frame *frame, unsigned irq);
void port_sample_user(struct trap_frame *frame, unsigned irq, uintptr_t last_trap_pc);
void port_sample_kernel(struct trap_frame *frame);
void port_handle_overflow_user(struct trap_frame *frame, unsigned irq, uintptr_t last_trap_pc);
void port_handle_overflow_kernel(struct trap_frame *frame);

#endif
#endif
