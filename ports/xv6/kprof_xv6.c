/* kprof in xv6: the machine description, initialization, the command device, and the panic dump. */
#include "kprof_lines.h"
#include "kprof_shell.h"
#include "kprof_xv6_private.h"

#define CLINT_SIZE 0x10000
#define MS_PER_TICK 100
#define MIP_SUPERVISOR_SOFTWARE 2

extern pagetable_t kernel_pagetable;
extern char etext[];

struct kprof_software_event kprof_xv6_lock_wait = {"lock-wait", KPROF_NANOSECONDS,
						   KPROF_BY_ADDRESS};
struct kprof_software_event kprof_xv6_kalloc_event = {"kalloc", KPROF_BYTES};

static struct sleeplock device_lock;

void kprof_port_describe(struct kprof_host *host)
{
	static const struct kprof_code trampoline_mapping = {TRAMPOLINE, PGSIZE,
							     (uintptr_t)trampoline};

	host->name = "xv6";
	host->cpus = NCPU;
	host->cpus_come_late = true;
	host->clock_hz = 1000000000 / KPROF_XV6_NS_PER_TICK;
	host->tick_us = 100;
	host->kernel_start = KERNBASE;
	host->kernel_size = (uintptr_t)etext - KERNBASE;
	host->code = &trampoline_mapping;
	host->code_count = 1;
}

unsigned kprof_port_cpu(void)
{
	return cpuid();
}

uint64_t kprof_port_clock(void)
{
	return kprof_riscv_clock();
}

/* Uses one printf(), so that no other CPU's output interleaves with the line. */
void kprof_port_write(const char *bytes, size_t length)
{
	char line[KPROF_LINE_MAX + 1];

	length = length < KPROF_LINE_MAX ? length : KPROF_LINE_MAX;
	memmove(line, bytes, length);
	line[length] = '\0';
	printf("%s", line);
}

uintptr_t kprof_port_pin(void)
{
	push_off();
	return 0;
}

void kprof_port_unpin(uintptr_t state)
{
	pop_off();
}

bool kprof_port_sleep(unsigned milliseconds)
{
	acquire(&tickslock);
	for (uint start = ticks; (ticks - start) * MS_PER_TICK < milliseconds;)
		sleep(&ticks, &tickslock);
	release(&tickslock);
	return !killed(myproc());
}

/* xv6 receives its tick as a software interrupt from machine mode. */
void kprof_riscv_host_tick(void)
{
	__asm__ volatile("csrs mip, %0" ::"r"(MIP_SUPERVISOR_SOFTWARE));
}

void kprof_riscv_host_trap(struct kprof_riscv_frame *frame)
{
	panic("unexpected machine-mode trap");
}

static int run_line(const char *line, size_t length, struct kprof_error *error)
{
	return kprof_shell_line(line); /* it prints its own errors */
}

static int write_device(int from_user, uint64 source, int count)
{
	static struct kprof_lines lines;
	static struct kprof_error error;
	int status = 0;
	char byte;

	acquiresleep(&device_lock);
	error.text[0] = '\0';
	for (int i = 0; i < count && status >= 0; i++)
		if ((status = either_copyin(&byte, from_user, source + i, 1)) >= 0)
			status = kprof_lines_write(&lines, myproc()->pid, &byte, 1, run_line,
						   &error);
	if (error.text[0])
		printf("prof: %s\n", error.text);
	releasesleep(&device_lock);
	return status < 0 ? -1 : count;
}

void kprof_xv6_init(void)
{
	struct kprof_error error;

	kvmmap(kernel_pagetable, CLINT, CLINT, CLINT_SIZE, PTE_R | PTE_W);
	sfence_vma();
	if (kprof_init(&error) < 0 || kprof_declare_events(&kprof_xv6_lock_wait, 1, &error) < 0 ||
	    kprof_declare_events(&kprof_xv6_kalloc_event, 1, &error) < 0)
		panic(error.text);
	kprof_task_init(&kprof_xv6_tasks[0], NULL, proc[0].pid, proc[0].pid);
	initsleeplock(&device_lock, "prof");
	devsw[KPROF_XV6_DEVICE].write = write_device;
}

void kprof_xv6_hart(void)
{
	uintptr_t *frame_of_main = (uintptr_t *)kprof_saved_fp(__builtin_frame_address(0));

	/* main() has no caller, so its saved return address and fp are stale values from boot. */
	frame_of_main[-1] = frame_of_main[-2] = 0;
	kprof_riscv_nmi_ready(cpuid());
	kprof_cpu_set_online(cpuid(), true, NULL);
}

/* A second CPU that panics spins until it is halted. A panic during the dump aborts the dump. */
void kprof_xv6_panic(void)
{
	static int panic_cpu = -1;

	if (!devsw[KPROF_XV6_DEVICE].write)
		return; /* kprof has not started */
	intr_off();
	if (panic_cpu == cpuid())
		return;
	while (!__sync_bool_compare_and_swap(&panic_cpu, -1, cpuid()))
		continue;
	kprof_riscv_nmi_halt_others(cpuid());
	kprof_dump_panic();
}
