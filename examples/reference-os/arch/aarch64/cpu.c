/* Exceptions, and the architecture-specific state of threads and address spaces. */
#include "os.h"

enum exception_class {
	CLASS_FETCH_ABORT = 0x20,
	CLASS_DATA_ABORT = 0x24,
	CLASS_BREAKPOINT = 0x3c,
};

enum {
	ABORT_WRITE = 1 << 6,
	ABORT_STATUS_MASK = 0x3c,
	ABORT_TRANSLATION = 4,
	CNTKCTL_EL0VCTEN = 2
};

_Static_assert(sizeof(struct trap_frame) == FRAME_SIZE, "arch.h");
_Static_assert(offsetof(struct trap_frame, fp) == FRAME_FP, "arch.h");
_Static_assert(offsetof(struct trap_frame, pc) == FRAME_PC, "arch.h");

extern const char kernel_vectors[], thread_entry[];

void arch_cpu_init(unsigned id, struct thread *idle)
{
	SYSREG_WRITE(tpidrro_el0, id);
	SYSREG_WRITE(tpidr_el1, idle);
	SYSREG_WRITE(vbar_el1, kernel_vectors);
	SYSREG_WRITE(cntkctl_el1, CNTKCTL_EL0VCTEN);
	arch_page_table_init(&no_user_pages);
	idle->pages = no_user_pages;
	page_table_activate(idle->pages.root_physical);
	gic_cpu_init();
	unmask_interrupts();
}

/* The fields that libpfm4 reads. */
size_t arch_format_cpuinfo(char *buffer, size_t size)
{
	uint64_t id = SYSREG_READ(midr_el1);

	return format_string(buffer, size,
			     "CPU implementer\t: 0x%lx\nCPU architecture: 8\nCPU part\t: 0x%lx\n\n",
			     id >> 24 & 0xff, id >> 4 & 0xfff);
}

bool arch_page_table_init(struct page_table *table)
{
	table->root_physical = virt_to_phys(table->top);
	return true;
}

void arch_page_table_free(struct page_table *table)
{
	(void)table;
}

/*
 * The data cache is cleaned by kernel address. The instruction cache may be indexed by user
 * address, so all of it is invalidated. Other CPUs synchronize on their return to user mode.
 */
void arch_sync_icache(const void *bytes, size_t size)
{
	uintptr_t line_size = 4UL << (SYSREG_READ(ctr_el0) >> 16 & 0xf);

	for (uintptr_t address = (uintptr_t)bytes & -line_size; address < (uintptr_t)bytes + size;
	     address += line_size)
		__asm__ volatile("dc cvau, %0" : : "r"(address) : "memory");
	__asm__ volatile("dsb ish; ic ialluis; dsb ish" ::: "memory");
}

void arch_thread_init(struct thread *thread)
{
	struct trap_frame *frame = get_user_frame(thread);

	thread->saved = (struct switch_frame *)frame - 1;
	*thread->saved = (struct switch_frame){.fp = thread->start ? 0 : (uintptr_t)frame + 1,
					       .pc = (uintptr_t)thread_entry + 4};
	fpu_save(&thread->fpu);
}

void arch_switch_state(struct thread *previous, struct thread *next)
{
	if (previous->process)
		fpu_save(&previous->fpu);
	if (next->process)
		fpu_restore(&next->fpu);
}

static void handle_user_exception(struct trap_frame *frame, uint64_t syndrome)
{
	enum exception_class class = syndrome >> 26 & 0x3f;
	int access = class == CLASS_FETCH_ABORT ? MAPPING_EXECUTE
		     : syndrome & ABORT_WRITE	? MAPPING_WRITE
						: MAPPING_READ;

	if (class == CLASS_FETCH_ABORT || class == CLASS_DATA_ABORT)
		trap_handlers.handle_fault(
			frame, SIGSEGV, SYSREG_READ(far_el1),
			(syndrome & ABORT_STATUS_MASK) == ABORT_TRANSLATION ? access : 0);
	else
		trap_handlers.handle_fault(frame, class == CLASS_BREAKPOINT ? SIGTRAP : SIGILL, 0,
					   0);
}

void arch_handle_exception(struct trap_frame *frame)
{
	uint64_t syndrome = SYSREG_READ(esr_el1);

	if (!frame_is_user(frame))
		handle_kernel_fault(frame, syndrome, SYSREG_READ(far_el1));
	else
		handle_user_exception(frame, syndrome);
}

void arch_handle_interrupt(struct trap_frame *frame, unsigned irq)
{
	if (irq == IRQ_SPURIOUS)
		return;
	SYSREG_WRITE(icc_eoir1_el1, irq);
	if (irq == IRQ_NMI_CALL) {
		smp_handle_nmi_call();
	} else if (irq == IRQ_KERNEL || irq == IRQ_KERNEL_TIMER) {
		irq_restore(IRQ_OFF);
		unmask_interrupts();
		trap_handlers.handle_interrupt(frame);
		mask_interrupts();
		irq_restore(IRQ_ON);
	} else {
		get_this_cpu()->unclaimed_nmis++;
	}
}
