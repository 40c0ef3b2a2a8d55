/* kprof in Unikraft: the session start at boot, and the dump at shutdown. */
#include <string.h>
#include <uk/console.h>
#include <uk/init.h>
#include <uk/libparam.h>
#include <uk/sched.h>

#include "kprof_shell.h"
#include "port.h"

extern const char _text[], _etext[];
extern const uint8_t kprof_build_id[];

static const char *prof = CONFIG_LIBKPROF_PROF;
UK_LIBPARAM_PARAM(prof, charp, "The prof command to run at boot");

void kprof_port_describe(struct kprof_host *host)
{
	host->cpus = 1; /* the scheduler uses no other */
	host->clock_hz = get_clock_hz();
	host->name = "Unikraft";
	host->kernel_start = (uintptr_t)_text;
	host->kernel_size = (uintptr_t)_etext - host->kernel_start;
	host->build_id = kprof_build_id;
	host->build_id_size = 20;
}

unsigned kprof_port_cpu(void)
{
	return 0;
}

void kprof_port_write(const char *bytes, size_t length)
{
	uk_console_out(bytes, length);
}

bool kprof_port_sleep(unsigned milliseconds)
{
	uk_sched_thread_sleep(ukarch_time_msec_to_nsec(milliseconds));
	return true;
}

static __noreturn void run_boot_command(void *unused __unused)
{
	kprof_shell_line(prof);
	uk_sched_thread_exit();
}

/* Boot continues once the command returns or sleeps. `check` must finish before the application. */
static int start_profiler(struct uk_init_ctx *unused __unused)
{
	struct kprof_error error = {"cannot start the sampling timer"};

	if (!start_timer() || kprof_init(&error) || kprof_declare_events(&allocated, 1, &error))
		uk_pr_err("kprof: %s\n", error.text);
	else if (!strcmp(prof, "check"))
		(void)(kprof_shell_line(prof) || kprof_shell_line("dump"));
	else if (*prof &&
		 uk_sched_thread_create(uk_sched_current(), run_boot_command, NULL, "prof"))
		uk_sched_yield();
	return 0;
}
uk_early_initcall(start_profiler, 0);

/* Every shutdown passes here: a return from main(), exit(), a failed assertion and a trap. */
void __real_ukplat_terminate(enum ukplat_gstate request) __noreturn;
void __wrap_ukplat_terminate(enum ukplat_gstate request)
{
	static int crash_count; /* the dump itself may crash */
	bool is_abnormal = request == UKPLAT_CRASH || ukplat_lcpu_irqs_disabled();

	ukplat_lcpu_disable_irq();
	if (is_abnormal && !crash_count++)
		kprof_dump_panic();
	if (!is_abnormal && kprof_is_running() && !kprof_shell_line("stop"))
		kprof_shell_line("dump");
	__real_ukplat_terminate(request);
}
