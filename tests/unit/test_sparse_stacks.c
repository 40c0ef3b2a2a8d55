/* Sparse stacks: which words they record, where they end, and that their encoding is lossless. */
#include "fixture.h"

#define WORD sizeof(uintptr_t)
#define KERNEL_CODE 0x1000000u
#define USER_CODE 0x400000u
#define CODE_BYTES 0x10000u
#define STACK_WORDS 6000

static uintptr_t stack[STACK_WORDS];

static struct kprof_context make_stack_context(size_t words)
{
	return (struct kprof_context){
		.pc = KERNEL_CODE,
		.sp = (uintptr_t)(stack + STACK_WORDS - words),
		.stack_low = (uintptr_t)stack,
		.stack_high = (uintptr_t)(stack + STACK_WORDS),
	};
}

static void restart_dwarf_session(void)
{
	memset(stack, 0, sizeof stack);
	run_kpctl_commands("stop; clear; unwind dwarf; start");
}

static void sample_context(struct kprof_context context)
{
	kprof_tick(&context);
}

static void expect_scan_end(const struct segment *segment, unsigned flags, uint64_t bytes)
{
	assert_int_equal(segment->flags & ~KPROF_PART_USER, KPROF_PART_SPARSE | flags);
	assert_int_equal(segment->end - segment->sp, bytes);
}

/* The rule of docs/format.md, for the kernel's stack. */
static bool should_record_word(const uintptr_t *word)
{
	return *word - KERNEL_CODE <= CODE_BYTES ||
	       (*word >= (uintptr_t)word && *word <= (uintptr_t)(stack + STACK_WORDS) &&
		*word % WORD == 0);
}

static uintptr_t generate_stack_word(uint64_t *seed)
{
	switch (generate_random_below(seed, 16)) {
	case 0:
		return KERNEL_CODE + generate_random_below(seed, CODE_BYTES);
	case 1:
		return (uintptr_t)(stack + STACK_WORDS - generate_random_below(seed, 900)) +
		       generate_random_below(seed, 2);
	default:
		return generate_random_below(seed, 2) ? generate_random_below(seed, 9)
						      : generate_random_word(seed);
	}
}

TEST(test_sparse_stack_has_exactly_code_addresses_and_stack_pointers)
{
	constexpr size_t SAMPLES = 1500;
	static struct bytes expected[SAMPLES];
	uint64_t seed = 3;

	restart_dwarf_session();
	for (size_t i = 0; i < SAMPLES; i++) {
		/* Some stacks are larger than the sampler's chunk cache. */
		size_t words = 1 + generate_random_below(&seed, i % 10 ? 300 : 1500);
		struct kprof_context context = make_stack_context(words);

		for (size_t changes = generate_random_below(&seed, 60); changes--;)
			stack[STACK_WORDS - 1 - generate_random_below(&seed, words)] =
				generate_stack_word(&seed);
		for (uintptr_t *word = (uintptr_t *)context.sp; word < stack + STACK_WORDS; word++)
			if (should_record_word(word))
				append_bytes(&expected[i],
					     &(struct stack_word){(uintptr_t)word, *word},
					     sizeof(struct stack_word));
		context.fp = i % 2 ? context.stack_high : 77;
		sample_context(context);
	}

	struct dump dump = read_dump("kpdata");

	assert_true(dump.has_version_2);
	assert_int_equal(dump.sample_count, SAMPLES);
	for (size_t i = 0; i < SAMPLES; i++) {
		const struct segment *segment = dump.samples[i].segments;

		expect_scan_end(segment, 0, (uintptr_t)(stack + STACK_WORDS) - segment->sp);
		assert_int_equal(segment->fp, i % 2 ? segment->end : 0);
		assert_int_equal(segment->word_count * sizeof *segment->words, expected[i].length);
		assert_true(!expected[i].length ||
			    !memcmp(segment->words, expected[i].data, expected[i].length));
		free(expected[i].data);
	}
	free_dump(&dump);
}

TEST(test_unchanged_stack_encodes_compactly_and_fp_keeps_version_1)
{
	restart_dwarf_session();
	for (size_t i = 1; i <= 400; i += 5)
		stack[STACK_WORDS - i] = KERNEL_CODE + 16 * i;
	for (int i = 0; i < 1000; i++)
		sample_context(make_stack_context(400));

	struct dump dump = read_dump("kpdata");

	assert_int_equal(dump.samples[999].segments[0].word_count, 80);
	assert_in_range(dump.size / 1000, 1, 16);
	free_dump(&dump);
	run_kpctl_commands("stop; clear; unwind fp; start");
	sample_context(make_stack_context(400));
	dump = read_dump("kpdata");
	assert_false(dump.has_version_2);
	free_dump(&dump);
}

TEST(test_scan_ends_at_top_limit_or_unreadable_word)
{
	struct kprof_context user = {.pc = USER_CODE, .sp = FAKE_USER_BASE, .flags = KPROF_USER};
	struct kprof_context outside = make_stack_context(10);

	restart_dwarf_session();
	sample_context(make_stack_context(32768 / WORD));
	sample_context(make_stack_context(32768 / WORD + 1));
	outside.stack_low = outside.sp + WORD;
	sample_context(outside);
	user.stack_high = FAKE_USER_BASE + 64; /* ignored without KPROF_BOUNDED */
	sample_context(user);
	user.sp += 2 * KPROF_PAGE_SIZE;
	sample_context(user);
	user.flags |= KPROF_BOUNDED;
	user.stack_high = user.sp + 64;
	sample_context(user);
	run_kpctl_commands("stop; stack 40; start");
	sample_context(make_stack_context(STACK_WORDS));

	struct dump dump = read_dump("kpdata");

	expect_scan_end(dump.samples[0].segments, 0, 32768);
	expect_scan_end(dump.samples[1].segments, KPROF_PART_CUT, 32768);
	expect_scan_end(dump.samples[2].segments, KPROF_PART_BROKEN, 0);
	expect_scan_end(dump.samples[3].segments, KPROF_PART_CUT, 8192);
	expect_scan_end(dump.samples[4].segments, KPROF_PART_BROKEN, KPROF_PAGE_SIZE);
	expect_scan_end(dump.samples[5].segments, 0, 64);
	expect_scan_end(dump.samples[6].segments, KPROF_PART_CUT, 40 * 1024);
	free_dump(&dump);
}

TEST(test_oversized_sparse_stack_keeps_innermost_words)
{
	restart_dwarf_session();
	for (size_t i = 0; i < STACK_WORDS; i++)
		stack[i] = KERNEL_CODE + i * 7919 % CODE_BYTES;
	sample_context(make_stack_context(3));
	sample_context(make_stack_context(4000));
	sample_context(make_stack_context(3));

	struct dump dump = read_dump("kpdata");
	const struct segment *segment = dump.samples[1].segments;

	assert_int_equal(dump.sample_count, 3);
	assert_in_range(segment->word_count, 500, 3000);
	expect_scan_end(segment, KPROF_PART_CUT, segment->word_count * WORD);
	for (size_t i = 0; i < segment->word_count; i++)
		assert_int_equal(segment->words[i].value, stack[STACK_WORDS - 4000 + i]);
	assert_int_equal(dump.samples[2].segments[0].word_count, 3);
	free_dump(&dump);
}

TEST(test_scan_continues_after_page_that_is_not_resident)
{
	constexpr size_t PAGE_WORDS = KPROF_PAGE_SIZE / WORD;
	uintptr_t *words = (uintptr_t *)fake.user_pages[0];
	const struct kprof_context user = {.pc = USER_CODE,
					   .sp = FAKE_USER_BASE + KPROF_PAGE_SIZE - 3 * WORD,
					   .stack_high = FAKE_USER_BASE + 3 * KPROF_PAGE_SIZE,
					   .flags = KPROF_USER | KPROF_BOUNDED};

	restart_dwarf_session();
	for (size_t page = 0; page < 3; page++)
		words[(page + 1) * PAGE_WORDS - 1] = USER_CODE + page;
	sample_context(user);
	fake.user_pages[1] = NULL;
	sample_context(user);
	words[3 * PAGE_WORDS - 1] = 0; /* so the absent page may hold the outermost callers */
	sample_context(user);
	fake.user_pages[1] = (uint8_t *)(words + PAGE_WORDS);
	sample_context(user);
	memset(words, 0, 3 * KPROF_PAGE_SIZE);

	struct dump dump = read_dump("kpdata");

	for (size_t i = 0; i < 4; i++) {
		const struct segment *segment = dump.samples[i].segments;

		expect_scan_end(segment, i == 2 ? KPROF_PART_BROKEN : 0, user.stack_high - user.sp);
		assert_int_equal(segment->word_count, ((size_t[]){3, 2, 1, 2})[i]);
		assert_int_equal(segment->words[segment->word_count - 1].value - USER_CODE,
				 ((size_t[]){2, 2, 0, 1})[i]);
	}
	free_dump(&dump);
}

TEST(test_text_filter_uses_mappings_even_if_pc_is_outside_them)
{
	struct kprof_context context = make_stack_context(40);

	restart_dwarf_session();
	/* More modules than the table has ranges. */
	for (uintptr_t i = 0; i < 20; i++)
		stack[STACK_WORDS - 1 - i] = (i + 2) << 28;
	stack[STACK_WORDS - 30] = 0x5000;
	sample_context(context);
	for (uintptr_t i = 0; i < 20; i++)
		kprof_announce_mapping(&(struct kprof_mapping){KPROF_MODULE, (i + 2) << 28, 4096, 0,
							       "module.ko", NULL, 0});
	sample_context(context);
	context.pc = 0x6000;
	sample_context(context);
	sample_context(make_stack_context(40));

	struct dump dump = read_dump("kpdata");

	for (size_t i = 0; i < 4; i++)
		assert_int_equal(dump.samples[i].segments[0].word_count,
				 ((size_t[]){0, 20, 20, 20})[i]);
	free_dump(&dump);
}

TEST(test_scan_ends_at_trap_and_falls_back_to_fp_without_sp)
{
	struct kprof_context inner = make_stack_context(100);
	struct kprof_context outer[] = {make_stack_context(60),
					{.pc = USER_CODE, .flags = KPROF_USER}};

	restart_dwarf_session();
	inner.fp = inner.sp;
	stack[STACK_WORDS - 100] = 1;
	outer[0].fp = 3;
	fake.outer = outer;
	fake.outer_count = 2;
	sample_context(inner);

	struct dump dump = read_dump("kpdata");
	const struct segment *parts = dump.samples[0].segments;

	assert_int_equal(dump.samples[0].segment_count, 3);
	expect_scan_end(&parts[0], KPROF_PART_MORE, 40 * WORD);
	expect_scan_end(&parts[1], KPROF_PART_MORE, 60 * WORD);
	assert_int_equal(parts[2].flags, KPROF_PART_USER | KPROF_PART_WINDOW);
	free_dump(&dump);
}

static __attribute__((noinline)) void *switch_tasks(void)
{
	kprof_task_switched(&fake.tasks[1].task, &fake.tasks[0].task);
	return __builtin_return_address(0);
}

TEST(test_offcpu_sparse_stack_begins_in_switch_hook)
{
	bool has_caller = false;

	kprof_task_init(&fake.tasks[0].task, NULL, 5, 5);
	run_kpctl_commands("unwind dwarf; offcpu on; start collect");
	kprof_announce_mapping(&(struct kprof_mapping){KPROF_MODULE,
						       (uintptr_t)switch_tasks - CODE_BYTES,
						       2 * CODE_BYTES, 0, "test", NULL, 0});
	fake.clock += 100;

	void *caller = switch_tasks();
	struct dump dump = read_dump("kpdata");
	const struct segment *segment = dump.samples[0].segments;

	assert_true(is_sparse_stack(segment) && (segment->flags & KPROF_PART_OWN));
	assert_in_range(segment->frames[0] - (uintptr_t)kprof_task_switched_slow, 1, 4096);
	for (size_t i = 0; i < segment->word_count; i++)
		has_caller |= segment->words[i].value == (uintptr_t)caller;
	assert_true(has_caller);
	free_dump(&dump);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_sparse_stack_has_exactly_code_addresses_and_stack_pointers),
		CASE(test_unchanged_stack_encodes_compactly_and_fp_keeps_version_1),
		CASE(test_scan_ends_at_top_limit_or_unreadable_word),
		CASE(test_oversized_sparse_stack_keeps_innermost_words),
		CASE(test_scan_continues_after_page_that_is_not_resident),
		CASE(test_text_filter_uses_mappings_even_if_pc_is_outside_them),
		CASE(test_scan_ends_at_trap_and_falls_back_to_fp_without_sp),
		CASE(test_offcpu_sparse_stack_begins_in_switch_hook),
	};

	fake.host.kernel_start = KERNEL_CODE;
	fake.host.kernel_size = CODE_BYTES;
	for (int page = 0; page < 3; page++)
		fake.user_pages[page] = (uint8_t *)map_guarded_pages(3) + page * KPROF_PAGE_SIZE;
	return cmocka_run_group_tests(tests, start_profiler, NULL);
}
