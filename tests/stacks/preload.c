/*
 * A library for LD_PRELOAD that profiles any program's first thread through the POSIX port, and at
 * each sample also asks libgcc for the stack. It writes three files in the current directory:
 * `dump`, a copy of the process's `maps`, and `reference`, with a line of addresses for each
 * interrupt. A sample's tid is the number of its line.
 *
 * Link it with --wrap=kprof_timer_interrupt.
 */
#include <err.h>
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../examples/posix/posix_port.h"

#define MAX_INTERRUPTS 20000
#define MAX_FRAMES 256

static struct {
	void *frames[MAX_FRAMES];
	int first, count;
} references[MAX_INTERRUPTS];
static unsigned interrupts;

uint64_t __real_kprof_timer_interrupt(struct kprof_context *context);

uint64_t __wrap_kprof_timer_interrupt(struct kprof_context *context)
{
	if (interrupts == MAX_INTERRUPTS)
		return 0;

	__auto_type reference = &references[interrupts++];

	/* The signal's handler comes before the interrupted code. */
	reference->count = backtrace(reference->frames, MAX_FRAMES);
	while (reference->first < reference->count &&
	       reference->frames[reference->first] != (void *)context->pc)
		reference->first++;
	context->pid = 1;
	context->tid = interrupts;
	return __real_kprof_timer_interrupt(context);
}

static __attribute__((constructor)) void start_profiling(void)
{
	static const char commands[] = "timer period 200; depth 256; prof_cpubufsz 1024; start";
	struct kprof_error error;

	/* The first call loads libgcc, which a signal's handler must not do. */
	backtrace(references[0].frames, 1);
	if (posix_port_init(1, &error) != KPROF_OK ||
	    kprof_command(commands, strlen(commands), &error) < 0)
		errx(1, "%s", error.text);
	if (posix_port_register_thread(0))
		errx(1, "posix_port_register_thread(0) failed");
}

static void copy_maps(void)
{
	FILE *input = fopen("/proc/self/maps", "r"), *output = fopen("maps", "w");

	for (int byte; input && output && (byte = fgetc(input)) != EOF;)
		fputc(byte, output);
	if (!input || !output || fclose(input) || fclose(output))
		err(1, "cannot copy /proc/self/maps");
}

static __attribute__((destructor)) void save_profile(void)
{
	posix_port_unregister_thread();
	kprof_stop();
	copy_maps();

	FILE *dump = fopen("dump", "wb"), *reference = fopen("reference", "w");
	char bytes[4096];

	if (!dump || !reference)
		err(1, "cannot save the profile");
	for (long count; (count = kprof_read(bytes, sizeof(bytes), NULL)) > 0;)
		fwrite(bytes, 1, (size_t)count, dump);
	for (unsigned i = 0; i < interrupts; i++) {
		for (int frame = references[i].first; frame < references[i].count; frame++)
			fprintf(reference, "%p ", references[i].frames[frame]);
		fputc('\n', reference);
	}
	if (fclose(dump) || fclose(reference))
		err(1, "cannot save the profile");
}
