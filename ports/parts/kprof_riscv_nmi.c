/*
 * Machine mode as the NMI of a supervisor-mode kernel: see kprof_riscv_timer.h. The interrupted
 * registers are untrusted, since they may be a user program's, so each hart has its own NMI stack.
 */
#include "kprof_riscv_timer.h"

#define MPP_SUPERVISOR 0x800u
#define MSTATUS_MPRV 0x20000u /* loads and stores are translated, as for the mode in MPP */
/* A hart that is stuck in machine mode never responds, and must not block the dump. */
#define HALT_SPIN_LIMIT 100000000

/* mscratch points to `gp`, where the stack ends. The entry code loads gp and tp from there. */
static struct nmi_hart {
	_Alignas(16) char stack[KPROF_RISCV_NMI_STACK];
	uintptr_t gp, tp, satp;
	volatile bool has_trap_vector, is_ready, must_halt, has_halted;
} harts[CONFIG_KPROF_MAX_CPUS];

_Static_assert(KPROF_RISCV_NMI_STACK % 16 == 0, "KPROF_RISCV_NMI_STACK must be a multiple of 16");

static void save_gp_and_tp(struct nmi_hart *hart)
{
	__asm__ volatile("mv %0, gp; mv %1, tp" : "=r"(hart->gp), "=r"(hart->tp));
}

void kprof_riscv_nmi_take_traps(uint64_t tick_period)
{
	struct nmi_hart *hart = &harts[KPROF_RISCV_CSR(mhartid)];

	save_gp_and_tp(hart);
	__asm__ volatile("csrw mscratch, %0; csrw mtvec, %1" ::"r"(&hart->gp),
			 "r"(kprof_riscv_nmi_entry)
			 : "memory");
	hart->has_trap_vector = true;
	kprof_riscv_timer_start(tick_period);
}

void kprof_riscv_nmi_ready(unsigned hart)
{
	save_gp_and_tp(&harts[hart]);
	harts[hart].satp = KPROF_RISCV_CSR(satp);
	/* this hart's NMI reads them once is_ready is set */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	harts[hart].is_ready = true;
	kprof_riscv_wake(hart); /* a session may already be running */
}

void kprof_riscv_nmi_halt_others(unsigned hart)
{
	for (unsigned other = 0; other < CONFIG_KPROF_MAX_CPUS; other++) {
		if (other == hart || !harts[other].has_trap_vector)
			continue;
		harts[other].must_halt = true;
		kprof_riscv_wake(other);
		for (unsigned spins = 0; !harts[other].has_halted && spins < HALT_SPIN_LIMIT;
		     spins++)
			continue;
	}
	/* Pairs with the release in halt_hart(), so that their last samples are visible. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
}

static void halt_hart(struct nmi_hart *hart)
{
	__atomic_thread_fence(__ATOMIC_RELEASE);
	hart->has_halted = true;
	for (;;)
		__asm__ volatile("csrw mie, zero; wfi");
}

static void set_page_table(uintptr_t satp)
{
	if (KPROF_RISCV_CSR(satp) != satp)
		__asm__ volatile("sfence.vma; csrw satp, %0; sfence.vma" ::"r"(satp) : "memory");
}

/* Samples with the kernel's page table, which maps its stacks. */
static void sample_as_supervisor(const struct nmi_hart *hart, const struct kprof_riscv_frame *frame)
{
	uintptr_t interrupted_satp = KPROF_RISCV_CSR(satp), status = frame->status;
	uintptr_t translated =
		(status & ~(uintptr_t)KPROF_RISCV_MPP) | MPP_SUPERVISOR | MSTATUS_MPRV;

	set_page_table(hart->satp);
	__asm__ volatile("csrw mstatus, %0" ::"r"(translated) : "memory");
	kprof_riscv_sample_frame(frame);
	__asm__ volatile("csrw mstatus, %0" ::"r"(status) : "memory");
	set_page_table(interrupted_satp);
}

void kprof_riscv_nmi(struct kprof_riscv_frame *frame)
{
	struct nmi_hart *hart = &harts[KPROF_RISCV_CSR(mhartid)];

	if (KPROF_RISCV_CSR(mcause) != KPROF_RISCV_TIMER_CAUSE) {
		kprof_riscv_host_trap(frame);
		return;
	}

	/* Called first, so that it cannot clear a wake-up whose must_halt flag was not yet read. */
	bool sample_is_due = kprof_riscv_sample_is_due();

	if (hart->must_halt)
		halt_hart(hart);
	if (sample_is_due && hart->is_ready)
		sample_as_supervisor(hart, frame);
	if (kprof_riscv_timer_rearm())
		kprof_riscv_host_tick();
}
