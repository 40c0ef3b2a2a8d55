/*
 * The port of kprof that emulator.c runs. It samples the emulated program as user process 1.
 * Build it with CONFIG_KPROF_USER and CONFIG_KPROF_PROCESSES, and enter it at enter_profiler().
 */
#include <unistd.h>

#include "emulated.h"
#include "kprof.h"

#define PID 1

static uint64_t ticks;

void kprof_port_describe(struct kprof_host *host)
{
	host->cpus = 1;
	host->clock_hz = 1000;
	host->tick_us = 1000;
}

unsigned kprof_port_cpu(void)
{
	return 0;
}

uint64_t kprof_port_clock(void)
{
	return ticks;
}

void kprof_port_write(const char *bytes, size_t length)
{
	write(STDOUT_FILENO, bytes, length);
}

bool kprof_port_outer_context(struct kprof_context *context)
{
	(void)context;
	return false;
}

struct kprof_span kprof_port_user_span(const struct kprof_context *context, uintptr_t address)
{
	size_t rest_of_page = KPROF_PAGE_SIZE - address % KPROF_PAGE_SIZE;

	(void)context;
	return (struct kprof_span){(const void *)address,
				   address >= HEAP && address < MEMORY_END ? rest_of_page : 0};
}

void kprof_port_announce_all(void)
{
	kprof_announce_process(PID, "program");
}

_Noreturn void enter_profiler(uintptr_t pc, uintptr_t fp, uintptr_t sp, uintptr_t lr)
{
	struct kprof_context context = {.pc = pc,
					.fp = fp,
					.sp = sp,
					.lr = lr,
					.pid = PID,
					.tid = PID,
					.flags = KPROF_USER};

	ticks++;
	if (pc == BEGIN_SESSION)
		_exit(kprof_init(NULL) < 0 || kprof_start(NULL) < 0);
	if (pc == END_SESSION) {
		kprof_stop();
		_exit(kprof_dump_console((size_t)-1, NULL) < 0);
	}
	kprof_tick(&context);
	kprof_poll();
	_exit(0);
}
