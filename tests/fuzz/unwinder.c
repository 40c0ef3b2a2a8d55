/* Samples arbitrary stacks and registers. The sample must decode to words of that stack only. */
#include "../unit/fake_port.h"
#include "../unit/helpers.h"

#define PAGES 2
#define WORDS (PAGES * KPROF_PAGE_SIZE / sizeof(uintptr_t))
#define REGISTERS 4

/* Expands two bytes to a word, so that the fuzzer can find pointers into the stack and past it. */
static uintptr_t decode_fuzz_word(const uint8_t *bytes, uintptr_t stack)
{
	uintptr_t value = bytes[0] | (bytes[1] & 0x3f) << 8;

	switch (bytes[1] >> 6) {
	case 0:
		return value;
	case 1:
		return stack + value - 64;
	case 2:
		return stack + (value % (WORDS + 16) - 8) * sizeof(uintptr_t);
	default:
		return value * 0x9e3779b97f4a7c15u;
	}
}

static bool is_word_on_stack(const uintptr_t *stack, uint64_t word)
{
	for (size_t i = 0; i < WORDS; i++)
		if (stack[i] == word)
			return true;
	return false;
}

/* The first sparse stack is encoded in full, and the others as deltas while its words change. */
static void check_sparse_stacks(struct kprof_context *context, uintptr_t *stack, uintptr_t base)
{
	static uintptr_t before[WORDS];

	memcpy(before, stack, sizeof before);
	run_kpctl_commands("clear; unwind dwarf; start");
	for (int i = 0; i < 3; i++) {
		kprof_tick(context);
		for (size_t word = 0; word < WORDS; word++)
			stack[word] = before[i ? word : word / 2];
	}
	run_kpctl_commands("stop");

	struct dump dump = read_dump("kpdata");

	assert_or_abort(dump.sample_count == 3);
	for (int i = 0; i < 3; i++) {
		const struct segment *segment = dump.samples[i].segments;

		assert_or_abort(segment->frames[0] == context->pc);
		for (size_t word = 0; word < segment->word_count; word++) {
			size_t index = (segment->words[word].address - base) / sizeof *stack;

			assert_or_abort(index < WORDS &&
					segment->words[word].value ==
						before[i == 1 ? index / 2 : index]);
		}
	}

	const struct segment *first = dump.samples[0].segments, *last = dump.samples[2].segments;

	assert_or_abort(first->end != last->end || first->word_count == last->word_count);
	free_dump(&dump);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2 * REGISTERS)
		return 0;
	assert_or_abort(kprof_init(NULL) == KPROF_OK);
	kprof_heap_ready();

	/* Between guard pages, since the unwinder's reads are not sanitized. */
	uintptr_t *stack = map_guarded_pages(PAGES);
	bool user = data[0] & 1;
	uintptr_t base = user ? FAKE_USER_BASE : (uintptr_t)stack;
	unsigned depth = 1 + data[1];
	struct kprof_context context = {
		.pc = decode_fuzz_word(data + 2, base),
		.fp = decode_fuzz_word(data + 4, base),
		.sp = decode_fuzz_word(data + 6, base),
		.stack_low = (uintptr_t)stack,
		.stack_high = base + WORDS * sizeof *stack,
		.flags = data[0] & (KPROF_USER | KPROF_AT_CALL | KPROF_BOUNDED),
	};
	char commands[60];

	for (size_t i = 0; i < WORDS; i++)
		stack[i] = 2 * (REGISTERS + i) + 1 < size
				   ? decode_fuzz_word(data + 2 * (REGISTERS + i), base)
				   : 0;
	for (int page = 0; page < PAGES; page++)
		fake.user_pages[page] = (uint8_t *)stack + page * KPROF_PAGE_SIZE;
	sprintf(commands, "clear; unwind fp; depth %u; start", depth);
	run_kpctl_commands(commands);
	for (int i = 0; i < 3; i++)
		kprof_tick(&context);

	struct dump dump = read_dump("kpdata");

	assert_or_abort(dump.sample_count == 3);

	const struct segment *first = dump.samples[0].segments;

	assert_or_abort(first->depth <= depth && first->frames[0] == context.pc);
	/* 1 replaces a word that does not point into code. */
	for (size_t i = 1; i < first->depth; i++)
		assert_or_abort(first->frames[i] == 1 || is_word_on_stack(stack, first->frames[i]));
	/*
	 * The first sample has literals, and the others have dictionary hits and a shared suffix.
	 */
	for (int i = 1; i < 3; i++) {
		const struct segment *segment = dump.samples[i].segments;

		assert_or_abort(segment->flags == first->flags && segment->depth == first->depth);
		assert_or_abort(!memcmp(segment->frames, first->frames,
					first->depth * sizeof *first->frames));
	}
	free_dump(&dump);
	run_kpctl_commands("stop");
	check_sparse_stacks(&context, stack, base);
	return 0;
}
