/* Runs the unwinder on target memory, and records the words that it reads: see stack_capture.h. */
#include "stack_capture.h"

constexpr int READ_AHEAD = 512;
constexpr int PREFETCH_BELOW = 128;
constexpr int PREFETCH_ALIGNMENT = 64;

struct reader {
	struct k2p_stack_source source;
	struct k2p_stack_capture *capture;
	struct k2p_stack_memory *words;
	u64 sp;
	bool has_read_error;
};

/* The range stays within the pages of the last stack, because another page may be a device. */
static void predict_next_range(struct k2p_stack_capture *capture,
			       const struct k2p_sparse_stack *stack)
{
	u64 start = stack->sp - k2p_min(stack->sp % K2P_TARGET_PAGE_SIZE, PREFETCH_BELOW);
	u64 size = stack->end - start + -stack->end % PREFETCH_ALIGNMENT;

	size = k2p_min(size, k2p_min(K2P_STACK_BUFFER_SIZE, capture->target->max_prefetch_size));
	if (stack->count)
		capture->snapshot->prefetch = (struct k2p_interval){start, start + size};
}

static bool is_buffered(const struct k2p_stack_buffer *buffer, u64 address, size_t size)
{
	return k2p_is_in_bounds(address - buffer->start, size, buffer->size);
}

static void fill_buffer(struct k2p_stack_capture *capture, u64 address)
{
	struct k2p_stack_buffer *buffer = &capture->snapshot->stack;
	struct k2p_target *target = capture->target;

	buffer->start = address;
	buffer->size = k2p_read_target(
		target, address, buffer->bytes,
		k2p_min(READ_AHEAD, K2P_TARGET_PAGE_SIZE - address % K2P_TARGET_PAGE_SIZE));
	/* The RAM of a microcontroller may end at any address. */
	if (buffer->size < target->word_size)
		buffer->size = k2p_read_target(target, address, buffer->bytes, target->word_size);
}

static enum k2p_read_status read_word(struct k2p_stack_source *source, u64 address, u64 *word)
{
	struct reader *reader = (struct reader *)source;
	const struct k2p_stack_buffer *buffer = &reader->capture->snapshot->stack;
	const struct k2p_target *target = reader->capture->target;

	if (address < reader->sp || address % target->word_size)
		return K2P_WORD_IS_DATA;
	/* The end address of a sparse stack, above its last word, must be representable. */
	if (k2p_wrap_address(target, address + target->word_size) <= address ||
	    reader->words->count == K2P_MAX_WORDS)
		return K2P_WORD_ABOVE_TOP;
	if (!is_buffered(buffer, address, target->word_size))
		fill_buffer(reader->capture, address);
	if (!is_buffered(buffer, address, target->word_size)) {
		reader->has_read_error = true;
		reader->capture->last_unreadable = address;
		return K2P_WORD_ABOVE_TOP;
	}
	*word = k2p_read_le(buffer->bytes + (address - buffer->start), target->word_size);
	k2p_store_word(reader->words, address, *word);
	return K2P_WORD_READ;
}

/* Returns true if the function has been seen with a return address at which no code exists. */
static bool is_jump_target(struct k2p_stack_capture *capture,
			   const struct k2p_unwind_cursor *cursor)
{
	const uintptr_t key = (uintptr_t)cursor->frame.info.function;
	struct k2p_target *target = capture->target;
	bool *is_entry = k2p_table_get(target->env, &capture->entry_functions, &key, sizeof(key),
				       sizeof(*is_entry));
	u32 code = 0; /* unmapped memory may read as all zeros or all ones */

	if (!*is_entry)
		(void)k2p_read_target(target, cursor->return_address, &code, sizeof(code));
	return *is_entry = !code || code == UINT32_MAX;
}

/*
 * Returns true if a function whose return address was rejected is the entry of a thread or a trap.
 * A debugger does not know the top of the stack, unlike the profiler. So this accepts an evidently
 * fake return address, or a function that has no callers and cannot return to that address.
 */
static bool is_stack_entry(struct k2p_stack_capture *capture,
			   const struct k2p_unwind_cursor *cursor, enum k2p_step_result result)
{
	const struct k2p_function *function = cursor->frame.info.function;
	struct k2p_resolved_address fake_caller;

	if (cursor->return_address == K2P_U64_MAX)
		return false;
	k2p_resolve_address(&cursor->unwind_space, cursor->return_address, true, &fake_caller);
	if (result == K2P_NO_CALLER && (!cursor->return_address || fake_caller.code))
		return true;
	if (!function || k2p_is_called(cursor->frame.code, function->start))
		return false;
	/* User pages may be unmapped at any time, so an unreadable one is no evidence. */
	return !function->may_return ||
	       (!cursor->unwind_space.user && !fake_caller.code && is_jump_target(capture, cursor));
}

/* Returns true if the stack is complete. One step beyond the maximum depth detects truncation. */
static bool unwind_to_end(struct k2p_stack_capture *capture, struct k2p_unwind_cursor *cursor)
{
	enum k2p_step_result result = K2P_STEPPED;

	for (unsigned steps = 0; result == K2P_STEPPED && steps <= KPROF_MAX_DEPTH; steps++) {
		cursor->return_address = K2P_U64_MAX;
		result = k2p_unwind_step(cursor);
	}
	return result == K2P_OUTERMOST ||
	       (result != K2P_STEPPED && is_stack_entry(capture, cursor, result));
}

void k2p_capture_stack(struct k2p_stack_capture *capture, const struct k2p_unwind_space *space,
		       struct k2p_stack_memory *words, struct k2p_stack_sample *sample)
{
	const struct k2p_registers *registers = &capture->snapshot->registers;
	const struct k2p_target *target = capture->target;
	const u64 sp = k2p_wrap_address(target, registers->sp) & -(u64)target->word_size;
	const u64 fp = k2p_wrap_address(target, registers->fp);
	struct reader reader = {{read_word}, capture, words, sp, false};
	struct k2p_sparse_stack *stack = &sample->stack;

	/*
	 * Use only the registers that a sparse stack stores, so that the converter unwinds
	 * identically.
	 */
	*stack = (struct k2p_sparse_stack){.sp = sp, .words = words->words};
	stack->fp = fp >= stack->sp && fp % target->word_size == 0 ? fp : 0;
	stack->link = k2p_wrap_address(target, registers->link);
	sample->pc = k2p_wrap_address(target, registers->pc);

	struct k2p_unwind_cursor cursor = {
		.unwind_space = *space,
		.source = &reader.source,
		.sp = sp,
		.fp = stack->fp,
		.link = stack->link,
		.has_fp = stack->fp,
		.has_link = true,
	};

	words->count = 0;
	k2p_resolve_address(space, sample->pc, false, &cursor.frame);
	bool is_complete = unwind_to_end(capture, &cursor);

	capture->depends_on_fpccr = cursor.depends_on_fpccr;
	capture->unreadable_count += reader.has_read_error && !is_complete;
	sample->flags = (space->user ? KPROF_PART_USER : 0) | (is_complete ? 0 : KPROF_PART_BROKEN);
	stack->count = words->count;
	stack->end = words->count ? words->words[words->count - 1].address + target->word_size
				  : stack->sp;
	predict_next_range(capture, stack);
}
