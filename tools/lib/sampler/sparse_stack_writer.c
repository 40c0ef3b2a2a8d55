/* Encodes samples as the sparse stacks of docs/format.md: see sparse_stack_writer.h. */
#include "sparse_stack_writer.h"

#include "prof/sample/encode.h"

/* One step with its value, and the end step. */
constexpr int MAX_STEP_SIZE = 3 * KPROF_VARINT_MAX + 2;
/* A sample header, and the flags and registers of its stack. */
constexpr int MAX_PREFIX_SIZE = KPROF_SAMPLE_HEADER_MAX + 2 + 4 * KPROF_VARINT_MAX + MAX_STEP_SIZE;

struct k2p_sample_writer {
	struct k2p_block_buffer *output;
	struct k2p_block_origin origin;
	unsigned cpu, samples;
	u32 sequence;
	u64 first;
	u8 bytes[KPROF_BLOCK_MAX];
	uintptr_t sp[2];
	struct k2p_stack_memory stored[2]; /* the words that a decoder of the block has, by mode */
	struct kprof_encoder *encoder;
};

/* The sparse stack that is being encoded. */
struct stack_encoder {
	struct k2p_sample_writer *block;
	struct k2p_stack_memory *stored;
	u8 *out;
	u64 address;	      /* the decoder's address after the last step */
	u64 synchronized_end; /* below this address, the decoder has exactly this stack's words */
};

struct k2p_sample_writer *k2p_create_sample_writer(struct k2p_block_buffer *output,
						   const struct k2p_block_origin *origin,
						   unsigned cpu)
{
	struct k2p_sample_writer *block = k2p_alloc_memory(output->env, sizeof(*block));

	block->output = output;
	block->origin = *origin;
	block->cpu = cpu;
	block->encoder = k2p_alloc_memory(
		output->env, sizeof(*block->encoder) + KPROF_GET_DICTIONARY_SIZE(KPROF_SLOTS));
	block->encoder->index_bits = __builtin_ctz(KPROF_SLOTS);
	return block;
}

static void open_block(struct k2p_sample_writer *block, u64 time)
{
	u8 *header = block->bytes;

	k2p_init_block_header(header, &block->origin, block->cpu);
	header[KPROF_AT_VERSION] = KPROF_SPARSE_VERSION;
	k2p_write_le(header + KPROF_AT_SEQUENCE, block->sequence++, sizeof(u32));
	k2p_write_le(header + KPROF_AT_TIME, time, sizeof(u64));
	k2p_write_le(header + KPROF_AT_FIRST, block->first, sizeof(u64));
	kprof_encoder_restart(block->encoder, header + KPROF_HEADER_SIZE, header + KPROF_BLOCK_MAX,
			      time);
	block->sp[0] = block->sp[1] = block->stored[0].count = block->stored[1].count = 0;
}

void k2p_flush_sample_writer(struct k2p_sample_writer *block)
{

	if (!block->samples)
		return;
	k2p_write_le(block->bytes + KPROF_AT_LENGTH, block->encoder->out - block->bytes,
		     sizeof(u16));
	k2p_write_le(block->bytes + KPROF_AT_SAMPLES, block->samples, sizeof(u16));
	k2p_append_block(block->output, block->bytes, 0);
	block->first += block->samples;
	block->samples = 0;
}

static void put_value(struct stack_encoder *stack_encoder, u64 value)
{
	struct kprof_encoder *encoder = stack_encoder->block->encoder;

	encoder->deltas = stack_encoder->out + 1;
	kprof_put_address_out_of_line(encoder, stack_encoder->out, value);
	stack_encoder->out = encoder->deltas;
}

static void put_step(struct stack_encoder *stack_encoder, u64 address, enum kprof_step step)
{
	unsigned word = stack_encoder->block->origin.word_size;

	stack_encoder->out = kprof_put_varint(
		stack_encoder->out,
		(address - stack_encoder->address) / word << KPROF_STEP_BITS | step);
	stack_encoder->address = stack_encoder->synchronized_end = address + word;
}

/* Returns the decoder's first word at or above `synchronized_end`, or NULL. */
static const struct k2p_stack_word *find_next_stored_word(const struct stack_encoder *stack_encoder)
{
	const struct k2p_stack_memory *stored = stack_encoder->stored;
	size_t below = stack_encoder->synchronized_end
			       ? k2p_find_upper_bound(stored->words, stored->count,
						      sizeof(stored->words[0]),
						      stack_encoder->synchronized_end - 1)
			       : 0;

	return below < stored->count ? &stored->words[below] : nullptr;
}

static bool has_step_capacity(const struct stack_encoder *stack_encoder)
{
	return kprof_encoder_has_space(stack_encoder->block->encoder, stack_encoder->out,
				       MAX_STEP_SIZE);
}

/* Erases the words of earlier samples below `end`. Returns false if the block is full. */
static bool erase_words_up_to(struct stack_encoder *stack_encoder, u64 end)
{
	for (const struct k2p_stack_word *stale;
	     (stale = find_next_stored_word(stack_encoder)) && stale->address < end;) {
		if (!has_step_capacity(stack_encoder))
			return false;
		put_step(stack_encoder, stale->address, KPROF_STEP_ERASE);
		k2p_erase_words(stack_encoder->stored, stale->address, stack_encoder->address);
	}
	return true;
}

/* Encodes the words that the decoder lacks. Returns false if the block is full. */
static bool put_words(struct stack_encoder *stack_encoder, const struct k2p_sparse_stack *stack)
{
	for (const struct k2p_stack_word *word = stack->words; word < stack->words + stack->count;
	     word++) {
		if (!erase_words_up_to(stack_encoder, word->address) ||
		    !has_step_capacity(stack_encoder))
			return false;
		const struct k2p_stack_word *stored = find_next_stored_word(stack_encoder);

		if (stored && stored->address == word->address && stored->value == word->value) {
			stack_encoder->synchronized_end =
				word->address + stack_encoder->block->origin.word_size;
			continue;
		}
		put_step(stack_encoder, word->address, KPROF_STEP_CODE);
		put_value(stack_encoder, word->value);
		k2p_store_word(stack_encoder->stored, word->address, word->value);
	}
	return erase_words_up_to(stack_encoder, stack->end);
}

/*
 * Returns the end of the encoded sample, or NULL if it does not fit. In an empty block, the stack
 * is truncated to fit.
 */
static u8 *put_sample(struct k2p_sample_writer *block, const struct k2p_stack_sample *sample)
{
	const struct k2p_sparse_stack *stack = &sample->stack;
	const struct kprof_context task = {.pid = sample->pid, .tid = sample->pid};
	struct kprof_encoder *encoder = block->encoder;
	bool user = sample->flags & KPROF_PART_USER;
	struct stack_encoder stack_encoder = {block, &block->stored[user], nullptr, stack->sp,
					      stack->sp};

	if (!kprof_encoder_has_space(encoder, encoder->out, MAX_PREFIX_SIZE))
		return nullptr;
	u8 *flags = kprof_put_sample_header(encoder, &task, sample->weight, sample->time,
					    KPROF_EVENT_TIMER);

	stack_encoder.out = kprof_put_delta(flags + 1, &encoder->history[user].pc, sample->pc);
	stack_encoder.out = kprof_put_delta(stack_encoder.out, &block->sp[user], stack->sp);
	stack_encoder.out = kprof_put_varint(
		stack_encoder.out,
		stack->fp ? 1 + (stack->fp - stack->sp) / block->origin.word_size : 0);
	if (block->origin.arch != KPROF_ARCH_X86_64 && block->origin.arch != KPROF_ARCH_I386)
		put_value(&stack_encoder, stack->link);
	bool is_complete = put_words(&stack_encoder, stack);

	if (!is_complete && block->samples)
		return nullptr;
	put_step(&stack_encoder, is_complete ? stack->end : stack_encoder.synchronized_end,
		 KPROF_STEP_END);
	*flags = KPROF_PART_SPARSE | sample->flags | (is_complete ? 0 : KPROF_PART_CUT);
	return stack_encoder.out;
}

void k2p_write_sample(struct k2p_sample_writer *block, const struct k2p_stack_sample *sample)
{
	u8 *end = block->samples ? put_sample(block, sample) : nullptr;

	if (!end) {
		k2p_flush_sample_writer(block);
		open_block(block, sample->time);
		end = put_sample(block, sample);
	}
	block->encoder->out = end;
	block->samples++;
}
