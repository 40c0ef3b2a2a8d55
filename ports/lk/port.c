/* kprof in LK: initialization, and the shell command. */
#include <kernel/mutex.h>
#include <lk/console_cmd.h>
#include <lk/init.h>
#include <stdio.h>

#include "kprof_arm_timer.h"
#include "kprof_shell.h"
#include "port.h"

extern const char __code_start[], __code_end[];
extern const uint8_t kprof_build_id[];
static mutex_t profiler_lock = MUTEX_INITIAL_VALUE(profiler_lock);

void kprof_port_describe(struct kprof_host *host)
{
	host->cpus = SMP_MAX_CPUS;
	host->cpus_come_late = true;
	host->clock_hz = kprof_arm_clock_hz();
	host->name = "LK";
	host->kernel_start = (uintptr_t)__code_start;
	host->kernel_size = (uintptr_t)__code_end - host->kernel_start;
	host->build_id = kprof_build_id;
	host->build_id_size = 20;
}

unsigned kprof_port_cpu(void)
{
	return arch_curr_cpu_num();
}

uint64_t kprof_port_clock(void)
{
	return kprof_arm_clock();
}

void kprof_port_write(const char *bytes, size_t length)
{
	fwrite(bytes, 1, length, stdout);
}

void kprof_port_lock(void)
{
	mutex_acquire(&profiler_lock);
}

void kprof_port_unlock(void)
{
	mutex_release(&profiler_lock);
}

bool kprof_port_sleep(unsigned milliseconds)
{
	thread_sleep(milliseconds);
	return true;
}

/* CPU 0 runs this before it starts the other CPUs. */
static void init_profiler_on_cpu(uint level)
{
	struct kprof_error error;

	kprof_lk_register_interrupts();
	if (kprof_port_cpu() ? kprof_cpu_set_online(kprof_port_cpu(), true, &error)
			     : kprof_init(&error) || kprof_lk_declare_events(&error) ||
				       kprof_shell_line("set unwind fp"))
		printf("kprof: %s\n", error.text);
}
LK_INIT_HOOK_FLAGS(kprof, init_profiler_on_cpu, LK_INIT_LEVEL_THREADING, LK_INIT_FLAG_ALL_CPUS);

static int run_prof(int count, const console_cmd_args *arguments)
{
	const char *words[count];

	for (int i = 0; i < count; i++)
		words[i] = arguments[i].str;
	return kprof_shell(count, words);
}
STATIC_COMMAND_START
STATIC_COMMAND("prof", "the sampling profiler", run_prof)
STATIC_COMMAND_END(kprof);
