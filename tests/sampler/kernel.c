/*
 * usage: kernel MISSED_TICKS [loose|patch]
 *
 * A simulated kernel with no build id. It gets TICKS timer interrupts in parse_request(), and then
 * one in flush_cache(), which has disabled interrupts for MISSED_TICKS more periods.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "kprof.h"

#define TICKS 197
#define PERIOD_US 1000
#define NOINLINE __attribute__((noinline))

extern char __executable_start[], etext[];
static uint64_t now, deadline;
static uintptr_t stack_top;
static const char *mode = "";
static volatile int sink;

void kprof_port_describe(struct kprof_host *host)
{
	*host = (struct kprof_host){.cpus = 1, .clock_hz = 1000000};
	host->kernel_start = (uintptr_t)__executable_start;
	host->kernel_size = (uintptr_t)(etext - __executable_start);
	if (!strcmp(mode, "loose")) {
		host->kernel_start = 0;
		host->kernel_size = 1 << 30;
	}
}

unsigned kprof_port_cpu(void)
{
	return 0;
}

uint64_t kprof_port_clock(void)
{
	return now;
}

void kprof_port_write(const char *bytes, size_t length)
{
	fwrite(bytes, 1, length, stdout);
}

void kprof_port_timer(unsigned cpu, enum kprof_timer_source source)
{
	(void)cpu, (void)source;
}

bool kprof_port_timer_nmi(struct kprof_context *context)
{
	(void)context;
	return false;
}

static NOINLINE void raise_timer_interrupt(uint64_t delay)
{
	struct kprof_context context = {.stack_low = (uintptr_t)&context, .stack_high = stack_top};

	kprof_context_from_frame(&context, __builtin_frame_address(0));
	now = deadline + delay;
	deadline = kprof_timer_interrupt(&context);
}

#define DEFINE_WORK(name, value)                                                                   \
	NOINLINE void name(uint64_t delay)                                                         \
	{                                                                                          \
		raise_timer_interrupt(delay);                                                      \
		sink = value;                                                                      \
	}

/* The functions have the same size, so exchanging them moves no other. */
#ifdef EXCHANGED
DEFINE_WORK(flush_cache, 2)
DEFINE_WORK(parse_request, 1)
#else
DEFINE_WORK(parse_request, 1)
DEFINE_WORK(flush_cache, 2)
#endif

static void patch_code(void)
{
	uint8_t *code = (uint8_t *)(uintptr_t)parse_request;

	/* NOLINTNEXTLINE(clang-analyzer-security.MmapWriteExec): it patches its own code */
	if (mprotect(code - (uintptr_t)code % 4096, 4096, PROT_READ | PROT_WRITE | PROT_EXEC))
		abort();
	*code = 0xcc;
}

int main(int argc, char **argv)
{
	static const char command[] = "jitter off; start";

	mode = argc > 2 ? argv[2] : "";
	stack_top = (uintptr_t)__builtin_frame_address(0);
	if (argc < 2 || kprof_init(NULL) < 0 || kprof_command(command, strlen(command), NULL) < 0)
		return 1;
	raise_timer_interrupt(0); /* only sets the first deadline */
	for (int i = 0; i < TICKS; i++)
		parse_request(0);
	flush_cache(strtoull(argv[1], NULL, 10) * PERIOD_US);
	if (!strcmp(mode, "patch"))
		patch_code();
	kprof_stop();
	return kprof_dump_console(SIZE_MAX, NULL);
}
