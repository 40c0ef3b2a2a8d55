/*
 * usage: contexts SEED fp|dwarf
 *
 * Samples random contexts, and prints the decoded samples. The stacks are at fixed addresses, so
 * every build of the profiler must print the same output.
 */
#include <inttypes.h>
#include <sys/mman.h>

#include <kprof/port.h>

#include "../unit/reader.h"
#include "../unit/unit.h"

#define SAMPLES 4000
#define WORD sizeof(uintptr_t)
#define KERNEL_STACKS 0x30000000u
#define USER_STACK 0x7000000u
#define STACK_BYTES (3 * KPROF_PAGE_SIZE)
#define MAX_CONTEXTS 4
#define CODE 0x400000u
#define CODE_BYTES 0x100000u

static uint64_t seed, now;
/* The user stack's pages are discontiguous and out of order, as physical pages are. */
static uintptr_t user_pages[3][2][KPROF_PAGE_SIZE / WORD];
static struct kprof_context contexts[MAX_CONTEXTS];
static size_t context_count;

void kprof_port_describe(struct kprof_host *host)
{
	*host = (struct kprof_host){.cpus = 1, .clock_hz = 1000000, .tick_us = 1000};
	host->kernel_start = CODE;
	host->kernel_size = CODE_BYTES;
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
	fwrite(bytes, 1, length, stderr);
}

static uintptr_t *get_user_word(uintptr_t address)
{
	uintptr_t *page = user_pages[2 - (address - USER_STACK) / KPROF_PAGE_SIZE][0];

	return &page[address % KPROF_PAGE_SIZE / WORD];
}

struct kprof_span kprof_port_user_span(const struct kprof_context *context, uintptr_t address)
{
	(void)context;
	if (address - USER_STACK >= STACK_BYTES)
		return (struct kprof_span){NULL, 0};
	return (struct kprof_span){get_user_word(address),
				   KPROF_PAGE_SIZE - address % KPROF_PAGE_SIZE};
}

/* A chain ends in 0, as docs/porting.md requires, or in a trap marker: the frame pointer 1. */
bool kprof_port_outer_context(struct kprof_context *context)
{
	size_t next = (context->stack_low - KERNEL_STACKS) / STACK_BYTES + 1;

	if (context->fp > 1 || next >= context_count)
		return false;
	*context = contexts[next];
	return true;
}

static bool choose_one_in(size_t chances)
{
	return generate_random_below(&seed, chances) == 0;
}

/*
 * Usually one of 300 addresses, for dictionary hits; sometimes from a range that causes evictions.
 */
static uintptr_t generate_code_address(void)
{
	return CODE + 4 * generate_random_below(&seed, choose_one_in(10) ? CODE_BYTES / 4 : 300);
}

static void put_word(uintptr_t low, uintptr_t address, uintptr_t value)
{
	if (address - low < STACK_BYTES)
		*(low == USER_STACK ? get_user_word(address) : (uintptr_t *)address) = value;
}

static uintptr_t generate_chain_terminator(uintptr_t low, uintptr_t first, uintptr_t last)
{
	const uintptr_t bad[] = {first,
				 last,
				 last + WORD,
				 last + 2 * WORD + 1,
				 low + STACK_BYTES - WORD,
				 low + STACK_BYTES,
				 low - WORD,
				 UINTPTR_MAX - 7,
				 12345};

	return choose_one_in(4) ? bad[generate_random_below(&seed, ARRAY_SIZE(bad))]
				: choose_one_in(2);
}

/* Leaves the words of earlier chains on the stack, as real code does. */
static struct kprof_context generate_context(uintptr_t low)
{
	size_t frames = generate_random_below(&seed, choose_one_in(20) ? 300 : 24);
	uintptr_t sp =
		low + WORD * generate_random_below(&seed, (STACK_BYTES / WORD) -
								  (choose_one_in(9) ? 0 : 700));
	uintptr_t first = sp + WORD * generate_random_below(&seed, 12), fp = first;

	for (uintptr_t address = sp; address < first; address += WORD)
		put_word(low, address,
			 choose_one_in(3)   ? generate_code_address()
			 : choose_one_in(5) ? first
					    : generate_random_below(&seed, 3));
	for (size_t i = 0; i < frames; i++) {
		uintptr_t next =
			fp + WORD * (2 + generate_random_below(&seed, choose_one_in(30) ? 200 : 4));

		if (choose_one_in(150)) /* to another stack, above or below */
			next = low + WORD * generate_random_below(&seed, STACK_BYTES / WORD);
		put_word(low, fp,
			 i + 1 < frames ? next : generate_chain_terminator(low, first, fp));
		put_word(low, fp + WORD, choose_one_in(300) ? 0 : generate_code_address());
		fp = next;
	}
	return (struct kprof_context){
		.pc = generate_code_address(),
		.fp = frames ? first : generate_chain_terminator(low, first, first),
		.sp = choose_one_in(8) ? 0 : sp + choose_one_in(50),
		.lr = choose_one_in(8) ? 0 : generate_code_address(),
		.stack_low = low,
		.stack_high = choose_one_in(40) ? 0 : low + STACK_BYTES,
		.pid = 1 + choose_one_in(20),
		.flags = (low == USER_STACK ? KPROF_USER : 0) |
			 (choose_one_in(10) ? KPROF_AT_CALL : 0) |
			 (choose_one_in(2) ? KPROF_BOUNDED : 0),
	};
}

static void run_command(const char *text)
{
	assert_or_abort(kprof_command(text, strlen(text), NULL) == KPROF_OK);
}

static void print_segment(const struct segment *segment)
{
	printf(" [%x gap %u window %x copies %x", segment->flags, segment->gap, segment->window,
	       segment->copies);
	for (size_t i = 0; i < ARRAY_SIZE(segment->hints) && segment->hints[i]; i++)
		printf(" ?%" PRIx64, segment->hints[i]);
	for (size_t i = 0; i < segment->depth; i++)
		printf(" %" PRIx64, segment->frames[i]);
	if (is_sparse_stack(segment))
		printf(" sp %" PRIx64 " fp %" PRIx64 " lr %" PRIx64 " end %" PRIx64, segment->sp,
		       segment->fp, segment->lr, segment->end);
	for (size_t i = 0; i < segment->word_count; i++)
		printf(" %" PRIx64 "=%" PRIx64, segment->words[i].address, segment->words[i].value);
	putchar(']');
}

static void record_random_sample(void)
{
	static const char *const depths[] = {"depth 1", "depth 7", "depth 128", "depth 256"};
	size_t kernel_contexts = generate_random_below(&seed, choose_one_in(2) ? 2 : MAX_CONTEXTS);

	if (choose_one_in(40))
		run_command(depths[generate_random_below(&seed, ARRAY_SIZE(depths))]);
	/* Often the same stack again, or nearly, which is what the encoder shortens. */
	if (!context_count || choose_one_in(2)) {
		for (context_count = 0; context_count < kernel_contexts; context_count++)
			contexts[context_count] =
				generate_context(KERNEL_STACKS + context_count * STACK_BYTES);
		if (!context_count || !choose_one_in(4))
			contexts[context_count++] = generate_context(USER_STACK);
	}
	contexts[0].pc = generate_code_address();
	now += generate_random_word(&seed) >> (30 + generate_random_below(&seed, 34));
	kprof_tick(contexts);
}

int main(int argc, char **argv)
{
	struct bytes bytes = {0};
	char buffer[4096];

	assert_or_abort(argc == 3 && kprof_init(NULL) == KPROF_OK);
	assert_or_abort(
		mmap((void *)KERNEL_STACKS, MAX_CONTEXTS * STACK_BYTES, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED);
	seed = strtoull(argv[1], NULL, 10);
	/*
	 * Sparse stacks of 1 KiB always fit in a block. Builds may truncate larger ones
	 * differently.
	 */
	run_command(strcmp(argv[2], "fp") ? "unwind dwarf; stack 1; start" : "unwind fp; start");
	kprof_announce_mapping(
		&(struct kprof_mapping){1, CODE, CODE_BYTES, 0, "/program", NULL, 0});
	for (int i = 0; i < SAMPLES; i++)
		record_random_sample();
	kprof_stop();
	for (long length; (length = kprof_read(buffer, sizeof buffer, NULL)) > 0;)
		append_bytes(&bytes, buffer, (size_t)length);

	struct dump dump = decode_dump(bytes);

	assert_or_abort(dump.sample_count == SAMPLES);
	for (const struct sample *sample = dump.samples; sample < dump.samples + SAMPLES;
	     sample++) {
		printf("%" PRIu64 " %u", sample->time, sample->pid);
		for (size_t i = 0; i < sample->segment_count; i++)
			print_segment(&sample->segments[i]);
		putchar('\n');
	}
	free_dump(&dump);
	return 0;
}
