/*
 * usage: stack_data SEED fp|dwarf ranges|none
 *
 * Samples random stacks, and prints the dump. SEED selects only the data words: the code addresses,
 * the stack pointers and their positions are the same in every run.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "kprof.h"

#define SAMPLES 600
#define STACK_WORDS 96
#define STACK_SIZE (STACK_WORDS * sizeof(uintptr_t))
#define STACK_ADDRESS 0x30000000
#define TEXT_SIZE 0x8000
#define LIBRARY_DISTANCE 0x10000000
#define FIRMWARE 0xf0000
#define DEFAULT_RANGE_REACH (18 << 20)
/* Return addresses are odd in Thumb code. */
#ifdef __thumb__
#define THUMB_BIT 1
#else
#define THUMB_BIT 0
#endif

static uintptr_t *stack, text;
static uint64_t now, layout_seed = 1, data_seed;
static bool has_ranges;

void kprof_port_describe(struct kprof_host *host)
{
	static struct kprof_code trampoline;

	*host = (struct kprof_host){.cpus = 1, .clock_hz = 1000, .tick_us = 1000};
	if (!has_ranges)
		return;
	trampoline = (struct kprof_code){text + LIBRARY_DISTANCE, TEXT_SIZE, text};
	host->kernel_start = text;
	host->kernel_size = TEXT_SIZE;
	host->code = &trampoline;
	host->code_count = 1;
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

bool kprof_port_outer_context(struct kprof_context *context)
{
	(void)context;
	return false;
}

struct kprof_span kprof_port_user_span(const struct kprof_context *context, uintptr_t address)
{
	(void)context;
	if (address - (uintptr_t)stack >= STACK_SIZE)
		return (struct kprof_span){NULL, 0};
	return (struct kprof_span){(void *)address, (uintptr_t)(stack + STACK_WORDS) - address};
}

static uint32_t generate_random(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005u + 1442695040888963407u;
	return (uint32_t)(*seed >> 32);
}

static bool is_data(uintptr_t word)
{
	uintptr_t reach = has_ranges ? 0 : DEFAULT_RANGE_REACH;

	/* A Cortex-M has code at low addresses, and the highest ones are EXC_RETURN values. */
	if (!has_ranges && !THUMB_BIT && word && word < 0x10000)
		return true;
	return word + 128 > 128 && word - (uintptr_t)stack > STACK_SIZE &&
	       word - (text - reach) > TEXT_SIZE + 2 * reach &&
	       word - (text + LIBRARY_DISTANCE) > TEXT_SIZE;
}

/* Returns an integer of any magnitude, or a pointer to the memory around the code. */
static uintptr_t generate_data_word(void)
{
	for (;;) {
		uint64_t bits = (uint64_t)generate_random(&data_seed) << 32;
		uintptr_t word = (uintptr_t)((bits | generate_random(&data_seed)) >>
					     generate_random(&data_seed) % 64);

		if (generate_random(&data_seed) % 4 == 0)
			word = text + word % (2 * LIBRARY_DISTANCE);
		if (is_data(word))
			return word;
	}
}

static uintptr_t generate_code_address(void)
{
	return text + generate_random(&layout_seed) % (TEXT_SIZE / 4) * 4;
}

static uintptr_t generate_stack_address(size_t word_count)
{
	return (uintptr_t)(stack + generate_random(&layout_seed) % word_count);
}

static uintptr_t generate_word(void)
{
	switch (generate_random(&layout_seed) % 4) {
	case 0:
		return generate_code_address() | THUMB_BIT;
	case 1:
		return generate_stack_address(STACK_WORDS);
	default:
		return generate_data_word();
	}
}

/* The frame pointer points anywhere in the stack, as in code that uses it for other purposes. */
static void record_sample(void)
{
	struct kprof_context context = {
		.stack_low = (uintptr_t)stack,
		.stack_high = (uintptr_t)(stack + STACK_WORDS),
		.pid = 1,
		.flags = now % 2 ? KPROF_USER | KPROF_BOUNDED : 0,
	};

	context.pc = has_ranges && now % 50 < 2 ? FIRMWARE : generate_code_address();
	context.sp = generate_stack_address(STACK_WORDS / 4);
	context.fp = generate_stack_address(STACK_WORDS / 2);
	context.lr = generate_word();
	for (size_t i = 0; i < STACK_WORDS; i++)
		if (!now || generate_random(&layout_seed) % 4 == 0)
			stack[i] = generate_word();
	kprof_tick(&context);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;

	const char *command = strcmp(argv[2], "fp") ? "unwind dwarf; start" : "unwind fp; start";

	stack = mmap((void *)STACK_ADDRESS, STACK_SIZE, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	data_seed = strtoull(argv[1], NULL, 10);
	has_ranges = !strcmp(argv[3], "ranges");
	/* Near the profiler, so that the default range applies, but not a range that it reads. */
	text = ((uintptr_t)kprof_init & -4096) + 4096;
	if (stack == MAP_FAILED || kprof_init(NULL) < 0 ||
	    kprof_command(command, strlen(command), NULL) < 0)
		return 1;
	for (uintptr_t i = 0; has_ranges && i < 2; i++)
		kprof_announce_mapping(&(struct kprof_mapping){.pid = 1,
							       .start = text + i * LIBRARY_DISTANCE,
							       .size = TEXT_SIZE,
							       .path = "program"});
	for (; now < SAMPLES; now++)
		record_sample();
	kprof_stop();
	return kprof_dump_console(SIZE_MAX, NULL);
}
