/*
 * Runs as init of a Linux guest, and measures the sampling overhead with the attributes of `perf
 * record -a`.
 * usage: init timer|pmu|waits|faults fp|dwarf PROGRAM ROUNDS [ARGUMENT]...
 */
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/reboot.h>
#include <sys/syscall.h>

#include "timing.h"

#define PAGE 4096
/* Large enough for an entire run, so that the measurement excludes the cost of a reader. */
#define RING (512 << 20)
#define DWARF_STACK_BYTES 8192

/* The register mask of perf record --call-graph dwarf. */
#ifdef __x86_64__
#define DWARF_REGISTERS 0xff0fff
#else
#define DWARF_REGISTERS 0x1ffffffff
#endif

static struct perf_event_attr build_event_attributes(const char *source, const char *unwind)
{
	struct perf_event_attr event = {
		.size = sizeof(event),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.disabled = 1,
		.sample_period = PERIOD_NS,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN,
	};

	if (!strcmp(source, "pmu")) {
		event.type = PERF_TYPE_HARDWARE;
		event.config = PERF_COUNT_HW_CPU_CYCLES;
	}
	if (!strcmp(source, "waits") || !strcmp(source, "faults")) {
		event.config =
			*source == 'w' ? PERF_COUNT_SW_CONTEXT_SWITCHES : PERF_COUNT_SW_PAGE_FAULTS;
		event.sample_period = 1;
	}
	if (!strcmp(unwind, "dwarf")) {
		event.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		event.exclude_callchain_user = 1;
		event.sample_regs_user = DWARF_REGISTERS;
		event.sample_stack_user = DWARF_STACK_BYTES;
	}
	return event;
}

static uint64_t count_frames(const struct perf_event_header *sample)
{
	/* The callchain length follows the header, ip, pid and tid, time, CPU and period. */
	const uint64_t *chain = (const uint64_t *)sample + 6;
	uint64_t frames = 0;

	for (uint64_t i = 1; i <= chain[0]; i++)
		frames += chain[i] < PERF_CONTEXT_MAX;
	return frames;
}

static void print_result(const struct perf_event_mmap_page *ring, uint64_t first,
			 int64_t instructions)
{
	uint64_t samples = 0, frames = 0;

	for (uint64_t offset = first; offset < ring->data_head;) {
		const struct perf_event_header *record = (void *)((char *)ring + PAGE + offset);

		if (record->type == PERF_RECORD_SAMPLE) {
			samples++;
			frames += count_frames(record);
		}
		offset += record->size;
	}
	if (ring->data_head > RING - 2 * DWARF_STACK_BYTES)
		printf("the perf ring buffer overflowed\n");
	else
		printf("result samples=%lu frames=%lu instructions=%ld bytes=%llu\n", samples,
		       frames, instructions, ring->data_head - first);
}

static void measure_overhead(const char *source, const char *unwind, char **command)
{
	struct perf_event_attr event = build_event_attributes(source, unwind);
	int fd = syscall(SYS_perf_event_open, &event, -1, 0, -1, 0);
	struct perf_event_mmap_page *ring =
		mmap(0, PAGE + RING, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (ring == MAP_FAILED || madvise(ring, PAGE + RING, MADV_DONTFORK)) {
		perror("perf_event_open");
		return;
	}

	/* A run of one round pays the one-time costs, and the sleep lets background work end. */
	char *rounds = command[1];

	command[1] = "1";
	ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
	measure_program_time(source, command);
	ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
	command[1] = rounds;
	sleep(30);

	uint64_t first = ring->data_head, off = measure_program_time(source, command);

	ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);

	uint64_t on = measure_program_time(source, command);

	ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
	print_result(ring, first, (int64_t)(on - off));
}

int main(int argc, char **argv)
{
	if (argc >= 5)
		measure_overhead(argv[1], argv[2], &argv[3]);
	fflush(stdout);
	reboot(RB_POWER_OFF);
}
