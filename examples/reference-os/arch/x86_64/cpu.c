/* Descriptor tables, exceptions, and the architecture-specific state of threads and paging. */
#include "os.h"

#define MSR_STAR 0xc0000081
#define MSR_LSTAR 0xc0000082
#define MSR_SYSCALL_MASK 0xc0000084
#define FLAGS_CLEARED_BY_SYSCALL 0x44700 /* trap, interrupt, direction, nested task, alignment */
#define MAX_REDUNDANT_NMIS 3

enum {
	NO_STACK,
	NMI_STACK,
	DOUBLE_FAULT_STACK
};
enum {
	FAULT_WRITE = 2,
	FAULT_FETCH = 16
};

struct gate {
	uint16_t low, selector;
	uint8_t stack, type;
	uint16_t middle;
	uint64_t high;
};

struct __attribute__((packed)) table_pointer {
	uint16_t limit;
	const void *base;
};

_Static_assert(offsetof(struct cpu, arch.thread) == ARCH_CPU_THREAD, "machine.h");
_Static_assert(offsetof(struct cpu, arch.id) == ARCH_CPU_ID, "machine.h");
_Static_assert(offsetof(struct cpu, arch.user_sp) == ARCH_CPU_USER_SP, "machine.h");
_Static_assert(offsetof(struct cpu, arch.tss.kernel_sp) == ARCH_CPU_KERNEL_SP, "machine.h");

extern const char exception_entry[], interrupt_entry[], spurious_entry[], syscall_entry[];
extern const char nmi_entry[], sample_entry[], thread_entry[];
extern uint64_t kernel_root[];

static struct gate idt[256];
static _Alignas(16) char nmi_stacks[MAX_CPUS][NMI_STACK_SIZE], double_fault_stack[NMI_STACK_SIZE];

static void set_gate(unsigned vector, const char *entry, uint8_t stack)
{
	uintptr_t address = (uintptr_t)entry;

	idt[vector] = (struct gate){address, KERNEL_CS, stack, 0x8e, address >> 16, address >> 32};
}

static void fill_idt(void)
{
	for (unsigned vector = 0; vector < EXCEPTIONS; vector++)
		set_gate(vector, exception_entry + vector * EXCEPTION_STUB_SIZE,
			 vector == VECTOR_DOUBLE_FAULT ? DOUBLE_FAULT_STACK : NO_STACK);
	set_gate(VECTOR_NMI, nmi_entry, NMI_STACK);
	set_gate(VECTOR_KERNEL, interrupt_entry, NO_STACK);
	set_gate(VECTOR_SPURIOUS, spurious_entry, NO_STACK);
	CALL_PROFILER(set_gate(VECTOR_SAMPLE, sample_entry, NO_STACK));
}

static void load_descriptor_tables(struct arch_cpu *cpu)
{
	struct table_pointer gdt_pointer = {sizeof(cpu->gdt) - 1, cpu->gdt};
	struct table_pointer idt_pointer = {sizeof(idt) - 1, idt};
	uintptr_t tss = (uintptr_t)&cpu->tss;

	cpu->tss.interrupt_stacks[NMI_STACK - 1] = (uintptr_t)nmi_stacks[cpu->id] + NMI_STACK_SIZE;
	cpu->tss.interrupt_stacks[DOUBLE_FAULT_STACK - 1] =
		(uintptr_t)double_fault_stack + NMI_STACK_SIZE;
	cpu->tss.io_map = sizeof(cpu->tss);
	cpu->gdt[KERNEL_CS / 8] = 0x00af9b000000ffff;
	cpu->gdt[KERNEL_SS / 8] = 0x00cf93000000ffff;
	cpu->gdt[USER_SS / 8] = 0x00cff3000000ffff;
	cpu->gdt[USER_CS / 8] = 0x00affb000000ffff;
	cpu->gdt[TSS_SELECTOR / 8] = (sizeof(cpu->tss) - 1) | (tss & 0xffffff) << 16 |
				     0x89UL << 40 | (tss >> 24 & 0xff) << 56;
	cpu->gdt[TSS_SELECTOR / 8 + 1] = tss >> 32;
	__asm__ volatile("lgdt %0; lidt %1; ltr %w2"
			 :
			 : "m"(gdt_pointer), "m"(idt_pointer), "r"(TSS_SELECTOR)
			 : "memory");
}

void arch_cpu_init(unsigned id, struct thread *idle)
{
	struct cpu *cpu = &cpus[id];

	cpu->arch.thread = idle;
	cpu->arch.self = cpu;
	cpu->arch.id = id;
	msr_write(MSR_GS_BASE, (uintptr_t)cpu);
	if (id == 0) {
		fill_idt();
		no_user_pages.root_physical = virt_to_phys(kernel_root);
	}
	load_descriptor_tables(&cpu->arch);
	idle->pages = no_user_pages;
	page_table_activate(idle->pages.root_physical);
	msr_write(MSR_STAR, (uint64_t)KERNEL_CS << 32);
	msr_write(MSR_LSTAR, (uintptr_t)syscall_entry);
	msr_write(MSR_SYSCALL_MASK, FLAGS_CLEARED_BY_SYSCALL);
	__asm__ volatile("fninit");
	lapic_init();
}

size_t arch_format_cpuinfo(char *buffer, size_t size)
{
	return format_string(buffer, size, "cpu MHz\t\t: %lu\n\n", clock_hz / 1000000);
}

bool arch_get_nmi_stack(uintptr_t address, uintptr_t *low, uintptr_t *high)
{
	uintptr_t start = (uintptr_t)nmi_stacks[machine_get_cpu_id()];

	if (address - start >= NMI_STACK_SIZE)
		return false;
	*low = start;
	*high = start + NMI_STACK_SIZE;
	return true;
}

/* The PML4 has two entries: one for the user's three levels, and one for the kernel's. */
bool arch_page_table_init(struct page_table *table)
{
	uint64_t *root = page_alloc();

	if (!root)
		return false;
	root[0] = virt_to_phys(table->top) | PTE_TABLE;
	root[511] = kernel_root[511];
	table->root_physical = virt_to_phys(root);
	return true;
}

void arch_page_table_free(struct page_table *table)
{
	page_free(phys_to_virt(table->root_physical));
}

static void fpu_save(struct fpu_state *state)
{
	__asm__ volatile("fxsave64 %0" : "=m"(*state));
}

void arch_thread_init(struct thread *thread)
{
	struct trap_frame *frame = get_user_frame(thread);

	thread->saved = (struct switch_frame *)frame - 1;
	*thread->saved = (struct switch_frame){.fp = thread->start ? 0 : (uintptr_t)frame + 1,
					       .pc = (uintptr_t)thread_entry + 1};
	fpu_save(&thread->fpu);
}

void arch_switch_state(struct thread *previous, struct thread *next)
{
	get_this_cpu()->arch.tss.kernel_sp = next->stack_high;
	if (previous->process)
		fpu_save(&previous->fpu);
	if (next->process)
		__asm__ volatile("fxrstor64 %0" : : "m"(next->fpu));
}

static int get_exception_signal(unsigned vector)
{
	enum {
		DIVIDE = 0,
		DEBUG = 1,
		INVALID_OPCODE = 6,
		X87 = 16,
		SIMD = 19
	};

	if (vector == DIVIDE || vector == X87 || vector == SIMD)
		return SIGFPE;
	return vector == DEBUG ? SIGTRAP : vector == INVALID_OPCODE ? SIGILL : SIGSEGV;
}

void arch_handle_exception(unsigned vector, unsigned long code, struct trap_frame *frame)
{
	uintptr_t address = 0;
	int access = 0;

	if (vector == VECTOR_PAGE_FAULT) {
		__asm__ volatile("movq %%cr2, %0" : "=r"(address));
		access = code & FAULT_WRITE   ? MAPPING_WRITE
			 : code & FAULT_FETCH ? MAPPING_EXECUTE
					      : MAPPING_READ;
	}
	if (frame_is_user(frame))
		trap_handlers.handle_fault(frame, get_exception_signal(vector), address, access);
	else
		handle_kernel_fault(frame, vector, address);
}

void arch_handle_interrupt(struct trap_frame *frame)
{
	LAPIC(LAPIC_EOI) = 0;
	CALL_IF_ENABLED(CONFIG_KPROF_PMU, pmu_port_handle_interrupt(frame));
	trap_handlers.handle_interrupt(frame);
}

/* NMIs can coalesce and few can be pending at once, so the count is capped. */
void expect_redundant_nmi(unsigned cpu)
{
	if (LOAD_ACQUIRE(cpus[cpu].arch.redundant_nmis) < MAX_REDUNDANT_NMIS)
		ATOMIC_ADD(cpus[cpu].arch.redundant_nmis, 1);
}

/*
 * An NMI does not identify its source, so every source is polled. If one NMI handles two sources,
 * the second source's NMI may still be pending.
 */
void arch_handle_nmi(struct trap_frame *frame)
{
	struct cpu *cpu = get_this_cpu();
	int handled_count = IS_ENABLED(CONFIG_KPROF) && port_handle_nmi(frame);

	handled_count += smp_handle_nmi_call();
	if (handled_count > 1)
		expect_redundant_nmi(machine_get_cpu_id());
	else if (!handled_count && LOAD_ACQUIRE(cpu->arch.redundant_nmis))
		ATOMIC_ADD(cpu->arch.redundant_nmis, -1);
	else if (!handled_count)
		cpu->unclaimed_nmis++;
}

#define ADD_FAULT_FIXUP(instruction)                                                               \
	"1: " instruction "; movb $1, %0; 2:\n"                                                    \
	".pushsection .fixups, \"a\"; .quad 1b, 2b; .popsection"

bool msr_read_safe(uint32_t msr, uint64_t *value)
{
	uint32_t low = 0, high = 0;
	bool succeeded = false;

	__asm__ volatile(ADD_FAULT_FIXUP("rdmsr")
			 : "+q"(succeeded), "+a"(low), "+d"(high)
			 : "c"(msr));
	*value = (uint64_t)high << 32 | low;
	return succeeded;
}

bool msr_write_safe(uint32_t msr, uint64_t value)
{
	bool succeeded = false;

	__asm__ volatile(ADD_FAULT_FIXUP("wrmsr")
			 : "+q"(succeeded)
			 : "c"(msr), "a"((uint32_t)value), "d"(value >> 32)
			 : "memory");
	return succeeded;
}
