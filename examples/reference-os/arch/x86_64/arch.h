/* x86-64 on QEMU's q35 machine. */
#ifndef ARCH_H
#define ARCH_H

#include "base.h"

#define KERNEL_CS 0x08
#define KERNEL_SS 0x10
#define USER_SS 0x1b
#define USER_CS 0x23
#define TSS_SELECTOR 0x28

#define EXCEPTIONS 32
#define VECTOR_NMI 2
#define VECTOR_DOUBLE_FAULT 8
#define VECTOR_PAGE_FAULT 14
#define VECTOR_KERNEL 0x40 /* the scheduler's timer, and IPIs */
#define VECTOR_SAMPLE 0x50
#define VECTOR_SPURIOUS 0xff
#define EXCEPTION_STUB_SIZE 16

#define MSR_EFER 0xc0000080
#define MSR_GS_BASE 0xc0000101
#define TRAMPOLINE 0x8000

#ifndef __ASSEMBLER__

#define ARCH_NAME "x86_64"
#define ELF_MACHINE 62
#define USER_TOP (1UL << 39)
#define RAM_MAX (2044UL << 20)
#define IRQ_ON 0x200UL
#define SYSCALL_INSTRUCTION 0x0f, 0x05
#define NMI_STACK_SIZE 8192

/* The caller-saved registers and fp. C code and context_switch() preserve the rest. */
struct trap_frame {
	uintptr_t fp, r11, r10, r9, r8, rax, rcx, rdx, rdi, rsi;
	uintptr_t pc, cs, flags, sp, ss;
};

struct switch_frame {
	uintptr_t r15, r14, r13, r12, rbx, fp, pc;
};

struct fpu_state {
	_Alignas(16) uint8_t bytes[512];
};

struct __attribute__((packed)) tss {
	uint32_t reserved;
	uint64_t kernel_sp, unused[3], interrupt_stacks[7], reserved2;
	uint16_t reserved3, io_map;
};

struct arch_cpu {
	struct thread *thread;
	struct cpu *self;
	uint64_t id, user_sp;
	struct tss tss;
	uint64_t gdt[7];
	uint64_t next_sample; /* 0: only the scheduler uses the local APIC timer */
	unsigned redundant_nmis;
};

ALWAYS_INLINE struct thread *get_current_thread(void)
{
	struct thread *thread;

	__asm__("movq %%gs:%c1, %0" : "=r"(thread) : "i"(ARCH_CPU_THREAD));
	return thread;
}

/* ---- Interrupts. Trap entry and exit mask them, which here equals disabling them. ---- */

ALWAYS_INLINE void unmask_interrupts(void)
{
	__asm__ volatile("sti" ::: "memory");
}

ALWAYS_INLINE void mask_interrupts(void)
{
	__asm__ volatile("cli" ::: "memory");
}

ALWAYS_INLINE unsigned long irq_save(void)
{
	unsigned long flags = __builtin_ia32_readeflags_u64();

	mask_interrupts();
	return flags;
}

ALWAYS_INLINE void irq_restore(unsigned long flags)
{
	if (flags & IRQ_ON)
		unmask_interrupts();
}

ALWAYS_INLINE void cpu_relax(void)
{
	__asm__ volatile("pause" ::: "memory");
}

ALWAYS_INLINE void cpu_halt(void)
{
	__asm__ volatile("hlt" ::: "memory");
}

/* ---- Trap frames ---- */

ALWAYS_INLINE bool frame_is_user(const struct trap_frame *frame)
{
	return frame->cs & 3;
}

ALWAYS_INLINE uintptr_t frame_get_lr(const struct trap_frame *frame)
{
	(void)frame;
	return 0;
}

ALWAYS_INLINE unsigned long frame_get_syscall_number(const struct trap_frame *frame)
{
	return frame->rax;
}

ALWAYS_INLINE unsigned long frame_get_argument(const struct trap_frame *frame, unsigned index)
{
	return (unsigned long[]){frame->rdi, frame->rsi, frame->rdx,
				 frame->r10, frame->r8,	 frame->r9}[index];
}

ALWAYS_INLINE void frame_set_result(struct trap_frame *frame, long result)
{
	frame->rax = result;
}

/* Initializes all registers except the pc. */
static inline void frame_init(struct trap_frame *frame, uintptr_t sp, uintptr_t first,
			      uintptr_t second, uintptr_t third)
{
	*frame = (struct trap_frame){.rdi = first,
				     .rsi = second,
				     .rdx = third,
				     .cs = USER_CS,
				     .flags = IRQ_ON,
				     .sp = sp,
				     .ss = USER_SS};
}

/* ---- Paging ---- */

#define PTE_NO_EXECUTE (1UL << 63)

static inline uint64_t get_user_pte_flags(bool writable, bool executable)
{
	return 0x65 | (writable ? 2 : 0) | (executable ? 0 : PTE_NO_EXECUTE);
}

/* The instruction cache is coherent with stores on x86. */
static inline void arch_sync_icache(const void *bytes, size_t size)
{
	(void)bytes, (void)size;
}

static inline void page_table_activate(uintptr_t root_physical)
{
	__asm__ volatile("movq %0, %%cr3" : : "r"(root_physical) : "memory");
}

static inline void tlb_flush(void)
{
	unsigned long flags = irq_save(), root;

	__asm__ volatile("movq %%cr3, %0" : "=r"(root));
	page_table_activate(root);
	irq_restore(flags);
}

/* ---- Registers and devices ---- */

static inline uint64_t msr_read(uint32_t msr)
{
	uint32_t low, high;

	__asm__ volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(msr));
	return (uint64_t)high << 32 | low;
}

static inline void msr_write(uint32_t msr, uint64_t value)
{
	__asm__ volatile("wrmsr" : : "c"(msr), "a"((uint32_t)value), "d"(value >> 32) : "memory");
}

/* Return false on a fault. Not NMI-safe: the fault's iretq would unblock NMIs. */
bool msr_read_safe(uint32_t msr, uint64_t *value);
bool msr_write_safe(uint32_t msr, uint64_t value);

static inline void io_write8(uint16_t port, uint8_t value)
{
	__asm__ volatile("outb %0, %1" : : "a"(value), "Nd"(port) : "memory");
}

static inline void io_write16(uint16_t port, uint16_t value)
{
	__asm__ volatile("outw %0, %1" : : "a"(value), "Nd"(port) : "memory");
}

static inline void io_write32(uint16_t port, uint32_t value)
{
	__asm__ volatile("outl %0, %1" : : "a"(value), "Nd"(port) : "memory");
}

static inline uint8_t io_read8(uint16_t port)
{
	uint8_t value;

	__asm__ volatile("inb %1, %0" : "=a"(value) : "Nd"(port));
	return value;
}

uint32_t pci_read(unsigned slot, unsigned offset);
void pci_write(unsigned slot, unsigned offset, uint32_t value);

enum lapic_register {
	LAPIC_EOI = 0xb0,
	LAPIC_SPURIOUS = 0xf0,
	LAPIC_COMMAND = 0x300,
	LAPIC_DESTINATION = 0x310,
	LAPIC_TIMER = 0x320,
	LAPIC_PERFORMANCE = 0x340,
	LAPIC_LINT0 = 0x350,
	LAPIC_LINT1 = 0x360,
	LAPIC_TIMER_DIVIDE = 0x3e0,
};

#define APIC_NMI 0x400
#define APIC_MASKED 0x10000
#define LAPIC_BASE 0xffffffffffe00000
#define LAPIC(name) (*(volatile uint32_t *)(LAPIC_BASE + (name)))

extern uint64_t lapic_per_tick; /* the `rate` of kprof_apic_arm() */

void lapic_init(void);
/* Records that an NMI whose work is already done may still be pending on `cpu`. */
void expect_redundant_nmi(unsigned cpu);
void ioapic_route(unsigned pin, uint32_t redirection, unsigned cpu);
/* If `address` is in this CPU's NMI stack, stores the stack's bounds and returns true. */
bool arch_get_nmi_stack(uintptr_t address, uintptr_t *low, uintptr_t *high);

/* Called by entry.S. */
void arch_handle_exception(unsigned vector, unsigned long code, struct trap_frame *frame);
void arch_handle_interrupt(struct trap_frame *frame);
void arch_handle_nmi(struct trap_frame *frame);
void port_sample_user(struct trap_frame *frame);
void port_sample_kernel(struct trap_frame *frame);
bool port_handle_nmi(struct trap_frame *frame);
void pmu_port_handle_interrupt(struct trap_frame *frame);

#endif
#endif
