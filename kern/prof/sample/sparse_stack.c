/* Scans a stack, and encodes its changes as in docs/format.md: see sparse_stack.h. */
#include "sparse_stack.h"

#include "stack_diff.h"

/* If a stack's top is unknown, the scan's limit is max_bytes >> UNBOUNDED_SHIFT. */
#define UNBOUNDED_SHIFT 2
/* The size of one operation with its value, and of the final KPROF_STEP_END. */
#define OPERATION_MAX_SIZE (4 + 1 + KPROF_DELTA_SPACE + 4)
/* The bits of a stacked xPSR that give the size of its frame, and the Thumb bit. */
#define XPSR_FRAME_BITS 0x01100200

struct stack_scan {
	struct kprof_encoder *encoder;
	const struct kprof_text_filter *filter;
	const struct kprof_context *context;
	bool user;
	uint8_t *out;
	uintptr_t address; /* the decoder's stack address after the last operation */
};

static void invalidate_chunks(struct kprof_sparse_stack *sparse)
{
	for (size_t i = 0; i <= sparse->chunk_mask; i++)
		sparse->chunks[i].tag = 0;
}

void kprof_reset_sparse_stack(struct kprof_sparse_stack *sparse)
{
	sparse->sp[0] = sparse->sp[1] = 0;
	invalidate_chunks(sparse);
}

KPROF_HOT void put_operation(struct stack_scan *scan, uintptr_t address, enum kprof_step operation)
{
	uintptr_t value =
		(address - scan->address) >> KPROF_WORD_SHIFT << KPROF_STEP_BITS | operation;

	scan->out = kprof_put_small_varint(scan->out, value);
	scan->address = address + (operation == KPROF_STEP_FORGET ? 0 : KPROF_WORD_SIZE);
}

KPROF_HOT void put_stack_value(struct stack_scan *scan, uintptr_t word)
{
	scan->encoder->deltas = scan->out + 1;
	kprof_put_single_address(scan->encoder, scan->out, word);
	scan->out = scan->encoder->deltas;
}

/*
 * Encodes the change to `word` at `address`, if it is relevant. Returns false if the block is full.
 */
KPROF_HOT bool put_change(struct stack_scan *scan, struct kprof_stack_chunk *chunk, uint32_t bit,
			  uintptr_t address, uintptr_t word, bool is_xpsr)
{
	uintptr_t code = kprof_strip_pac(word);
	bool is_code = kprof_matches_text_filter(scan->filter, scan->context, code);
	bool is_stack_pointer = !is_code && word - address <= chunk->top - address &&
				!(word & (KPROF_WORD_SIZE - 1));

	if (is_xpsr && !is_code && !is_stack_pointer) {
		code &= XPSR_FRAME_BITS;
		is_code = true;
	}
	if (!is_code && !is_stack_pointer && !(chunk->recorded_mask & bit))
		return true;
	if (!kprof_encoder_has_space(scan->encoder, scan->out, OPERATION_MAX_SIZE))
		return false;
	chunk->recorded_mask |= bit;
	if (is_code) {
		put_operation(scan, address, KPROF_STEP_CODE);
		put_stack_value(scan, code);
	} else if (is_stack_pointer) {
		put_operation(scan, address, KPROF_STEP_POINTER);
		scan->out = kprof_put_small_varint(scan->out, (word - address) >> KPROF_WORD_SHIFT);
	} else {
		put_operation(scan, address, KPROF_STEP_ERASE);
		chunk->recorded_mask &= ~bit;
	}
	return true;
}

/* Updates word `i` of the chunk at `start`. Returns false if the block is full. */
KPROF_HOT bool scan_word(struct stack_scan *scan, struct kprof_stack_chunk *chunk,
			 const struct kprof_chunk_diff *diff, uintptr_t start, size_t i)
{
	uintptr_t word = kprof_load_stack_word(diff->words + i);
	bool is_xpsr = is_stacked_xpsr(diff, i, word);
	uintptr_t copy = make_cached_word(word, is_xpsr);

	/* With diff_chunk(), only changed words get here. */
	if (!KPROF_FOR_SPEED && copy == diff->copies[i])
		return true;
	diff->copies[i] = copy;
	return put_change(scan, chunk, 1u << i, start + i * KPROF_WORD_SIZE, word, is_xpsr);
}

/*
 * Scans words [first, end) of the chunk at `start`, which are within `span`. Returns the index of
 * the first word not scanned. `top` is the upper bound of a stack pointer value.
 */
KPROF_HOT size_t scan_chunk(struct kprof_sparse_stack *sparse, struct stack_scan *scan,
			    const struct kprof_stack_span *span, uintptr_t start, size_t first,
			    size_t end, uintptr_t top)
{
	size_t index = start / KPROF_CHUNK_SIZE & sparse->chunk_mask;
	struct kprof_stack_chunk *chunk = &sparse->chunks[index];
	uintptr_t *copies = sparse->words + index * KPROF_LINE_WORDS, tag = start | 2 | scan->user;

	if (KPROF_UNLIKELY(chunk->tag != tag || chunk->top != top)) {
		if (!kprof_encoder_has_space(scan->encoder, scan->out, OPERATION_MAX_SIZE))
			return first;
		put_operation(scan, start + first * KPROF_WORD_SIZE, KPROF_STEP_FORGET);
		kprof_memset(copies, 0, KPROF_CHUNK_SIZE);
		chunk->tag = tag;
		chunk->top = top;
		chunk->recorded_mask = 0;
	}

	struct kprof_chunk_diff diff = {
		.words = (const void *)(start + span->shift),
		.span_start = (const void *)(span->low + span->shift),
		.context = scan->context,
		.copies = copies,
		.text = scan->filter->outer,
		.stack = kprof_make_bounds(start, top),
		.recorded_mask = chunk->recorded_mask,
	};

	/* A separate comparison pass is faster only when it is unrolled. */
	if (!KPROF_FOR_SPEED) {
		while (first < end && scan_word(scan, chunk, &diff, start, first))
			first++;
		return first;
	}
	for (uint32_t changed_mask = diff_chunk(diff, first, end); changed_mask;
	     changed_mask &= changed_mask - 1)
		if (!scan_word(scan, chunk, &diff, start, kprof_find_first_bit(changed_mask)))
			return kprof_find_first_bit(changed_mask);
	return end;
}

/* Scans `size` bytes of `span`. Returns the first address not scanned. `top` is 0 if unknown. */
KPROF_HOT uintptr_t scan_span(struct kprof_sparse_stack *sparse, struct stack_scan *scan,
			      const struct kprof_stack_span *span, uintptr_t size, uintptr_t top)
{
	uintptr_t start = span->low & ~(KPROF_CHUNK_SIZE - 1);
	uintptr_t words = (span->low - start + size) >> KPROF_WORD_SHIFT;

	for (size_t first = (span->low - start) >> KPROF_WORD_SHIFT;; first = 0) {
		size_t end = kprof_min(words, KPROF_LINE_WORDS);
		size_t scanned_end = scan_chunk(sparse, scan, span, start, first, end,
						top ? top : start + sparse->max_bytes);

		if (scanned_end != KPROF_LINE_WORDS || !(words -= KPROF_LINE_WORDS))
			return start + scanned_end * KPROF_WORD_SIZE;
		start += KPROF_CHUNK_SIZE;
	}
}

/* Returns a span of zeros from `address` to the end of its chunk. */
static struct kprof_stack_span get_zero_span(uintptr_t address)
{
	static const uintptr_t zeros[KPROF_LINE_WORDS];
	uintptr_t offset = address & (KPROF_CHUNK_SIZE - 1);

	return (struct kprof_stack_span){address, KPROF_CHUNK_SIZE - offset,
					 (uintptr_t)zeros + offset - address};
}

static KPROF_NOINLINE bool has_text_address(const struct kprof_text_filter *filter,
					    const struct kprof_context *context, uintptr_t words,
					    uintptr_t size)
{
	for (; size; size -= KPROF_WORD_SIZE, words += KPROF_WORD_SIZE)
		if (kprof_matches_text_filter(
			    filter, context,
			    kprof_strip_pac(kprof_load_stack_word((const void *)words))))
			return true;
	return false;
}

/*
 * Scans from sp to `end`, and ends the sparse stack. Returns flags for the segment.
 *
 * Below a known `top`, a page that is not resident reads as zeros. It may have been paged out with
 * return addresses in it, which a reader notices only if a code address follows. If none does, the
 * segment is marked as broken.
 */
static unsigned scan_stack(struct kprof_sparse_stack *sparse, struct stack_scan *scan,
			   const struct kprof_context *context, uintptr_t end, uintptr_t top)
{
	uintptr_t address = scan->address = kprof_get_sparse_sp(context);
	unsigned flags = 0;

	while (address != end) {
		struct kprof_stack_span span = kprof_get_stack_span(context, scan->user, address);

		if (KPROF_UNLIKELY(!span.size)) {
			flags = KPROF_PART_BROKEN;
			if (!KPROF_IS_ENABLED(USER) || !scan->user || !top)
				break;
			span = get_zero_span(address);
		}

		uintptr_t size = kprof_min(span.size, end - address);

		if (KPROF_IS_ENABLED(USER) && KPROF_UNLIKELY(flags) &&
		    span.shift != get_zero_span(address).shift &&
		    has_text_address(scan->filter, context, address + span.shift, size))
			flags = 0;
		address = scan_span(sparse, scan, &span, size, top);
		if (address != span.low + size) {
			flags = KPROF_PART_CUT;
			break;
		}
	}
	put_operation(scan, address, KPROF_STEP_END);
	return flags;
}

uint8_t *kprof_put_sparse_stack(struct kprof_sparse_stack *sparse, struct kprof_encoder *encoder,
				uint8_t *out, const struct kprof_context *context,
				const struct kprof_context *outer)
{
	bool user = kprof_is_user_context(context);
	uintptr_t sp = kprof_get_sparse_sp(context),
		  top = context->stack_high & ~(KPROF_WORD_SIZE - 1);
	bool has_top = (!user || (context->flags & KPROF_BOUNDED)) && top >= sp;
	uintptr_t max_size = sparse->max_bytes >> (has_top ? 0 : UNBOUNDED_SHIFT);
	uintptr_t size = has_top ? top - sp : sparse->max_bytes;
	struct stack_scan scan = {.encoder = encoder,
				  .filter = &sparse->filters[user],
				  .context = context,
				  .user = user};
	unsigned flags = KPROF_PART_SPARSE | (user ? KPROF_PART_USER : 0) |
			 (context->flags & KPROF_AT_CALL ? KPROF_PART_AT_CALL : 0) |
			 (context->flags & KPROF_OWN_FRAME ? KPROF_PART_OWN : 0);
	uintptr_t frame = kprof_rotate_to_words(context->fp - sp);

	if (kprof_is_text_filter_stale(scan.filter, context->pc) &&
	    kprof_update_text_filter(&sparse->filters[user], context))
		invalidate_chunks(sparse);
	scan.out = kprof_put_delta(out + 1, &encoder->history[user].pc, context->pc);
	scan.out = kprof_put_delta(scan.out, &sparse->sp[user], sp);
	scan.out =
		kprof_put_small_varint(scan.out, frame <= size >> KPROF_WORD_SHIFT ? frame + 1 : 0);
	if (KPROF_FRAME_HAS_LINK)
		put_stack_value(&scan,
				kprof_filter_return_address(scan.filter, context, context->lr));

	/* The trap did not switch stacks. */
	if (outer && !kprof_is_user_context(outer) && kprof_can_scan_stack(outer) &&
	    outer->sp - sp <= size)
		size = kprof_get_sparse_sp(outer) - sp;

	unsigned end_flags = scan_stack(sparse, &scan, context, sp + kprof_min(size, max_size),
					has_top ? top : 0);

	*out = (uint8_t)(flags | (end_flags || size <= max_size ? end_flags : KPROF_PART_CUT));
	return scan.out;
}
