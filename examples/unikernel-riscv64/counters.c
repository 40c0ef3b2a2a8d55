/* The PMU port. It is built only when the kernel samples an EVENT. */
#include "kernel.h"

#ifdef SUPERVISOR
#define STATUS "sstatus"
#define ENABLED "sie"
#define STATUS_INTERRUPTS 0x2
#else
#define STATUS "mstatus"
#define ENABLED "mie"
#define STATUS_INTERRUPTS 0x8
#endif
#define OVERFLOW_INTERRUPT 13

/* A pending cross-CPU call, which the target hart runs at its next tick. */
static struct {
	void (*_Atomic function)(void *argument);
	void *argument;
} calls[HARTS];

void kprof_port_pmu_call(unsigned cpu, void (*function)(void *argument), void *argument)
{
	if (cpu == kprof_port_cpu()) {
		__asm__ volatile("csrc " STATUS ", %0" ::"r"(STATUS_INTERRUPTS) : "memory");
		function(argument);
		__asm__ volatile("csrs " STATUS ", %0" ::"r"(STATUS_INTERRUPTS) : "memory");
		return;
	}
	calls[cpu].argument = argument;
	calls[cpu].function = function;
	while (calls[cpu].function)
		__asm__ volatile("wfi");
}

void counters_handle_tick(void)
{
	unsigned hart = kprof_port_cpu();

	if (calls[hart].function) {
		calls[hart].function(calls[hart].argument);
		calls[hart].function = NULL;
	}
	kprof_pmu_tick();
}

void kprof_port_pmu_route(enum kprof_pmu_route route)
{
	if (route == KPROF_PMU_OFF) /* NOLINT(bugprone-branch-clone): the instructions differ */
		__asm__ volatile("csrc " ENABLED ", %0" ::"r"(1 << OVERFLOW_INTERRUPT));
	else
		__asm__ volatile("csrs " ENABLED ", %0" ::"r"(1 << OVERFLOW_INTERRUPT));
}

bool counters_handle_trap(uintptr_t cause, struct kprof_context *context)
{
	if (cause != INTERRUPT_CAUSE(OVERFLOW_INTERRUPT))
		return false;
	kprof_riscv_host_describe(context);
	kprof_pmu_interrupt(context);
	return true;
}

/* Per-task counting needs these two functions, although this kernel has no tasks. */
void kprof_port_this_context(struct kprof_context *context)
{
	kprof_riscv_host_describe(context);
}

void kprof_port_each_task(kprof_task_visitor *visit, void *argument)
{
	(void)visit, (void)argument;
}

void counters_init(void)
{
#ifdef SUPERVISOR
	kprof_pmu_riscv_supervisor_mode();
#else
	kprof_pmu_riscv_machine_mode(NULL);
#endif
}

int counters_open(struct kprof_error *error)
{
	static const char command[] = "source irq; open " EVENT " period 100000";
	struct kprof_file *file;
	long status = kprof_file_open(&file, "counters", KPROF_WRITE | KPROF_PRIVILEGED, error);

	if (status < 0)
		return (int)status;
	status = kprof_file_write(file, command, sizeof(command) - 1, error);
	kprof_file_close(file);
	return status < 0 ? (int)status : KPROF_OK;
}
