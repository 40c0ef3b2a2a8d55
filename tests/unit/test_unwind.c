/* The frame pointer unwinder: what it reads, where it stops, and that the encoding is lossless. */
#include "fixture.h"

#define GET_USER_ADDRESS(word) (FAKE_USER_BASE + (word) * sizeof(uintptr_t))
#define PAGE_WORDS (KPROF_PAGE_SIZE / sizeof(uintptr_t))

static void set_user_word(uintptr_t address, uintptr_t value)
{
	memcpy(fake.user_pages[(address - FAKE_USER_BASE) / KPROF_PAGE_SIZE] +
		       address % KPROF_PAGE_SIZE,
	       &value, sizeof value);
}

/* Frames at `addresses` return to 0x1001, 0x1002 and so on. The last saves `end` as its fp. */
static struct kprof_context build_user_chain(const uintptr_t *addresses, size_t count,
					     uintptr_t end)
{
	for (size_t i = 0; i < count; i++) {
		set_user_word(addresses[i], i + 1 < count ? addresses[i + 1] : end);
		set_user_word(addresses[i] + sizeof(uintptr_t), 0x1001 + i);
	}
	return (struct kprof_context){.pc = 0x1000, .fp = addresses[0], .flags = KPROF_USER};
}

static struct dump record_single_sample(struct kprof_context context)
{
	run_kpctl_commands("clear; start");
	kprof_tick(&context);
	run_kpctl_commands("stop");

	struct dump dump = read_dump("kpdata");

	assert_or_abort(dump.sample_count == 1);
	return dump;
}

static void expect_segment(const struct segment *segment, size_t depth, unsigned flags,
			   unsigned candidate_flags)
{
	assert_int_equal(segment->depth, depth);
	assert_int_equal(segment->flags & ~(KPROF_PART_USER | candidate_flags), flags);
	for (size_t i = 0; i < depth; i++)
		assert_int_equal(segment->frames[i], 0x1000 + i);
}

/* The fast paths need a stack pointer, and differ once the addresses are in the dictionary. */
static void expect_chain(struct kprof_context context, size_t depth, unsigned flags)
{
	run_kpctl_commands("clear; start");
	kprof_tick(&context);
	run_kpctl_commands("stop; start");
	context.sp = context.flags & KPROF_USER ? GET_USER_ADDRESS(0) : context.stack_low;
	kprof_tick(&context);
	kprof_tick(&context);
	run_kpctl_commands("stop");

	struct dump dump = read_dump("kpdata");

	assert_int_equal(dump.sample_count, 3);
	expect_segment(
		dump.samples[0].segments, depth,
		flags | (context.stack_high || context.flags & KPROF_USER ? KPROF_PART_WINDOW : 0),
		0);
	for (size_t i = 1; i < dump.sample_count; i++)
		expect_segment(dump.samples[i].segments, depth, flags,
			       KPROF_PART_WINDOW | KPROF_PART_FP_COPY);
	free_dump(&dump);
}

static struct kprof_context build_kernel_chain(uintptr_t *stack, size_t depth)
{
	uint64_t frames[300];

	for (size_t i = 0; i < depth; i++)
		frames[i] = 0x1000 + i;
	return build_chain_context(stack, frames, depth);
}

TEST(test_invalid_user_fp_ends_callchain_and_keeps_sample)
{
	uintptr_t secret[2] = {0, 0x5ec2e7};
	const uintptr_t addresses[] = {GET_USER_ADDRESS(10), GET_USER_ADDRESS(20),
				       GET_USER_ADDRESS(30), GET_USER_ADDRESS(40),
				       GET_USER_ADDRESS(50), GET_USER_ADDRESS(60)};
	const uintptr_t bad[] = {GET_USER_ADDRESS(70) + 1,
				 GET_USER_ADDRESS(70) + 4,
				 GET_USER_ADDRESS(3 * PAGE_WORDS),
				 8,
				 UINTPTR_MAX - 7,
				 GET_USER_ADDRESS(3 * PAGE_WORDS - 1),
				 (uintptr_t)1 << 63,
				 (uintptr_t)secret};

	for (size_t count = 1; count <= ARRAY_SIZE(addresses); count++) {
		expect_chain(build_user_chain(addresses, count, 0), count + 1, 0);
		for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
			expect_chain(build_user_chain(addresses, count, bad[i]), count + 1,
				     KPROF_PART_BROKEN);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		expect_chain(
			(struct kprof_context){.pc = 0x1000, .fp = bad[i], .flags = KPROF_USER}, 1,
			KPROF_PART_BROKEN);
}

TEST(test_cyclic_chain_records_each_frame_once)
{
	const uintptr_t addresses[] = {GET_USER_ADDRESS(600),  GET_USER_ADDRESS(610),
				       GET_USER_ADDRESS(20),   GET_USER_ADDRESS(30),
				       GET_USER_ADDRESS(1100), GET_USER_ADDRESS(1110)};

	for (size_t count = 1; count <= ARRAY_SIZE(addresses); count++)
		for (size_t back = 0; back < count; back++)
			expect_chain(build_user_chain(addresses, count, addresses[back]), count + 1,
				     KPROF_PART_BROKEN);
}

TEST(test_user_chain_crosses_pages_and_stacks)
{
	const uintptr_t addresses[] = {GET_USER_ADDRESS(PAGE_WORDS + 8),
				       GET_USER_ADDRESS(2 * PAGE_WORDS - 1),
				       GET_USER_ADDRESS(2 * PAGE_WORDS + 4),
				       GET_USER_ADDRESS(16),
				       GET_USER_ADDRESS(32),
				       GET_USER_ADDRESS(2 * PAGE_WORDS + 100)};

	expect_chain(build_user_chain(addresses, ARRAY_SIZE(addresses), 0),
		     ARRAY_SIZE(addresses) + 1, 0);
}

TEST(test_zero_return_address_ends_callchain)
{
	const uintptr_t addresses[] = {GET_USER_ADDRESS(10), GET_USER_ADDRESS(20),
				       GET_USER_ADDRESS(30)};
	struct kprof_context context = build_user_chain(addresses, 3, 12345);

	set_user_word(GET_USER_ADDRESS(31), 0);
	expect_chain(context, 3, 0);
	run_kpctl_commands("depth 3");
	expect_chain(context, 3, 0);
}

TEST(test_kernel_chain_stays_within_stack_bounds)
{
	uintptr_t stack[20];
	struct kprof_context context = build_kernel_chain(stack, 10);

	context.stack_high = (uintptr_t)&stack[7];
	expect_chain(context, 4, 0);
	stack[2] = (uintptr_t)stack;
	expect_chain(context, 3, 0);
	context.stack_low = (uintptr_t)&stack[1];
	expect_chain(context, 1, KPROF_PART_BROKEN);
	context.stack_low = context.stack_high = 0;
	expect_chain(context, 1, KPROF_PART_BROKEN);
}

TEST(test_callchain_is_marked_truncated_only_if_frames_are_missing)
{
	static const size_t limits[] = {1, 2, 4, 5, 6, 9, 128, 256};
	uintptr_t stack[600];
	char command[20];

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		sprintf(command, "depth %zu", limits[i]);
		run_kpctl_commands(command);
		expect_chain(build_kernel_chain(stack, limits[i]), limits[i], 0);
		expect_chain(build_kernel_chain(stack, limits[i] + 1), limits[i], KPROF_PART_CUT);
	}
}

TEST(test_callchain_crosses_interrupt_and_system_call)
{
	uintptr_t handler[6], call[8];
	const uintptr_t addresses[] = {GET_USER_ADDRESS(10), GET_USER_ADDRESS(20)};
	struct kprof_context inner = build_kernel_chain(handler, 3);
	struct kprof_context outer[] = {build_kernel_chain(call, 4),
					build_user_chain(addresses, 2, 0)};

	handler[2] = 1;
	call[4] = 3;
	fake.outer = outer;
	fake.outer_count = 2;
	for (size_t limit = 11; limit; limit--) {
		char command[20];
		size_t frames = 0;

		sprintf(command, "depth %zu", limit);
		run_kpctl_commands(command);

		struct dump dump = record_single_sample(inner);
		const struct sample *sample = dump.samples;

		for (size_t i = 0; i < sample->segment_count; i++) {
			frames += sample->segments[i].depth;
			assert_int_equal(sample->segments[i].flags & KPROF_PART_USER, i == 2);
		}
		assert_int_equal(frames, limit < 10 ? limit : 10);
		assert_int_equal(
			!!(sample->segments[sample->segment_count - 1].flags & KPROF_PART_CUT),
			limit < 10);
		free_dump(&dump);
	}
}

TEST(test_endless_outer_contexts_are_truncated)
{
	uintptr_t stack[2] = {1, 0x1001};
	struct kprof_context context = {.pc = 0x1000,
					.fp = (uintptr_t)stack,
					.stack_low = (uintptr_t)stack,
					.stack_high = (uintptr_t)&stack[2]};

	fake.outer = &context;
	fake.outer_count = 1;

	struct dump dump = record_single_sample(context);

	assert_int_equal(dump.samples[0].segment_count, KPROF_MAX_PARTS);
	assert_true(dump.samples[0].segments[KPROF_MAX_PARTS - 1].flags & KPROF_PART_CUT);
	free_dump(&dump);
}

TEST(test_top_of_stack_scan_keeps_only_return_address_candidates)
{
	const uintptr_t addresses[] = {GET_USER_ADDRESS(PAGE_WORDS + 40)};
	const uintptr_t top[] = {0x7f0000001234, addresses[0], 0,   0x2222, 0x7f0000005678,
				 0x3333,	 ~0u,	       ~0u, 0x4444};
	struct kprof_context context = build_user_chain(addresses, 1, 0);

	context.sp = GET_USER_ADDRESS(PAGE_WORDS - 4);
	for (size_t i = 0; i < ARRAY_SIZE(top); i++)
		set_user_word(context.sp + i * sizeof(uintptr_t), top[i]);

	struct dump dump = record_single_sample(context);
	const struct segment *segment = dump.samples[0].segments;

	assert_int_equal(segment->window, 0x28);
	assert_int_equal(segment->copies, 0x02);
	assert_memory_equal(segment->hints, ((uint64_t[]){0x2222, 0x3333}), 16);
	assert_int_equal(segment->depth, 2);
	free_dump(&dump);
}

TEST(test_words_between_mappings_are_not_recorded)
{
	const uintptr_t addresses[] = {GET_USER_ADDRESS(10), GET_USER_ADDRESS(20),
				       GET_USER_ADDRESS(30)};
	const uintptr_t library = 0x7f0000000000, data = 0x5ec2e7;
	const uintptr_t top[] = {library + 4, data, 0x1008, data};
	struct kprof_context context = build_user_chain(addresses, 3, 0);

	context.sp = GET_USER_ADDRESS(6);
	for (size_t i = 0; i < ARRAY_SIZE(top); i++)
		set_user_word(GET_USER_ADDRESS(6 + i), top[i]);
	set_user_word(GET_USER_ADDRESS(11), library + 8);
	set_user_word(GET_USER_ADDRESS(21), data);
	run_kpctl_commands("start");
	kprof_announce_mapping(&(struct kprof_mapping){1, 0x1000, 4096, 0, "program", NULL, 0});
	kprof_announce_mapping(&(struct kprof_mapping){1, library, 4096, 0, "library", NULL, 0});
	kprof_tick(&context);

	struct dump dump = read_dump("kpdata");
	const struct segment *segment = dump.samples[0].segments;

	assert_int_equal(segment->window, 0x05);
	assert_memory_equal(segment->hints, ((uint64_t[]){library + 4, 0x1008}), 16);
	assert_int_equal(segment->depth, 4);
	assert_memory_equal(segment->frames, ((uint64_t[]){0x1000, library + 8, 1, 0x1003}), 32);
	free_dump(&dump);
}

TEST(test_random_callchains_round_trip)
{
	constexpr size_t SAMPLES = 6000;
	static uint64_t frames[SAMPLES][KPROF_MAX_DEPTH];
	static size_t depths[SAMPLES];
	uintptr_t stack[2 * KPROF_MAX_DEPTH];
	uint64_t seed = 4, start = fake.clock;

	run_kpctl_commands("depth 256; start");
	for (size_t i = 0; i < SAMPLES; i++) {
		size_t depth = depths[i] =
			1 + generate_random_below(&seed, i % 16 ? 40 : KPROF_MAX_DEPTH);
		size_t kept = i ? generate_random_below(&seed, 1 + depths[i - 1]) : 0;
		/* Few addresses, then more than the dictionary holds, then arbitrary ones. */
		uint64_t address_range = (uint64_t[]){30, 400, UINT64_MAX}[i / 500 % 3];

		for (size_t up = 1; up <= depth; up++)
			frames[i][depth - up] =
				up <= kept && generate_random_below(&seed, 30)
					? frames[i - 1][depths[i - 1] - up]
					: 1 + generate_random_word(&seed) % address_range;

		struct kprof_context context = build_chain_context(stack, frames[i], depth);

		context.sp = i % 5 ? context.fp : 0;
		fake.clock = start + i * i * i;
		if (i % 7)
			kprof_tick(&context);
		else
			kprof_tick_stack(&context, frames[i], depth);
		kprof_poll();
	}

	struct dump dump = read_dump("kpdata");

	assert_int_equal(dump.sample_count, SAMPLES);
	for (size_t i = 0; i < SAMPLES; i++) {
		assert_int_equal(dump.samples[i].time, start + i * i * i);
		assert_int_equal(dump.samples[i].segments[0].depth, depths[i]);
		assert_memory_equal(dump.samples[i].segments[0].frames, frames[i], depths[i] * 8);
	}
	free_dump(&dump);
}

TEST(test_changed_outer_frame_is_recorded)
{
	uintptr_t stack[40];
	struct kprof_context context = build_kernel_chain(stack, 20);

	run_kpctl_commands("start");
	kprof_tick(&context);
	stack[31] = 0x9999;
	kprof_tick(&context);

	struct dump dump = read_dump("kpdata");

	assert_int_equal(dump.samples[0].segments[0].frames[16], 0x1010);
	assert_int_equal(dump.samples[1].segments[0].frames[16], 0x9999);
	free_dump(&dump);
}

static void record_nested_sample(void)
{
	record_serial_sample(1);
}

TEST(test_nested_sample_is_counted_as_lost)
{
	const uintptr_t addresses[] = {GET_USER_ADDRESS(10), GET_USER_ADDRESS(20)};

	fake.on_user_span = record_nested_sample;

	struct dump dump = record_single_sample(build_user_chain(addresses, 2, 0));

	expect_segment(dump.samples[0].segments, 3, KPROF_PART_WINDOW, 0);
	free_dump(&dump);
	assert_int_equal(read_kpstat_value("lost_nested"), 1);
	assert_int_equal(read_kpstat_value("taken"), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_invalid_user_fp_ends_callchain_and_keeps_sample),
		CASE(test_cyclic_chain_records_each_frame_once),
		CASE(test_user_chain_crosses_pages_and_stacks),
		CASE(test_zero_return_address_ends_callchain),
		CASE(test_kernel_chain_stays_within_stack_bounds),
		CASE(test_callchain_is_marked_truncated_only_if_frames_are_missing),
		CASE(test_callchain_crosses_interrupt_and_system_call),
		CASE(test_endless_outer_contexts_are_truncated),
		CASE(test_top_of_stack_scan_keeps_only_return_address_candidates),
		CASE(test_words_between_mappings_are_not_recorded),
		CASE(test_random_callchains_round_trip),
		CASE(test_changed_outer_frame_is_recorded),
		CASE(test_nested_sample_is_counted_as_lost),
	};

	/* Every kernel address is code. The build id keeps the profiler from reading it. */
	fake.host.kernel_size = UINTPTR_MAX;
	fake.host.build_id = (const uint8_t *)"id";
	fake.host.build_id_size = 2;
	for (int page = 0; page < 3; page++)
		fake.user_pages[page] = (uint8_t *)map_guarded_pages(3) + page * KPROF_PAGE_SIZE;
	return cmocka_run_group_tests(tests, start_profiler, NULL);
}
