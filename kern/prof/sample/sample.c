/*
 * Records one sample: enters the CPU's sampler, writes the sample header and a callchain segment
 * for each execution context, and commits it. The unwinders and the encoder are inlined here.
 */
#include "sample.h"

#include "../core/settings.h"
#include "../core/text_checksum.h"
#include "sampler.h"
#include "unwind_fp.h"

/*
 * Without a heap, blocks may be as small as 512 bytes. A block then ends only when a sample header
 * may not fit, and the space for the first segment is checked after the header is written.
 */
#define HAS_NO_HEAP (!KPROF_IS_ENABLED(HEAP))
#define HAS_AUXILIARY_RECORDS                                                                      \
	(KPROF_IS_ENABLED(TIMER) || KPROF_IS_ENABLED(TASKS) || KPROF_IS_ENABLED(EVENTS))

uint32_t kprof_selection;

/* Returns the context that trapped into the kernel context `inner`, or NULL. */
static KPROF_NOINLINE const struct kprof_context *
find_outer_context(struct kprof_sampler *sampler, const struct kprof_context *inner,
		   uintptr_t chain_terminator, bool sparse)
{
	struct kprof_context *outer =
		sampler->outer + (KPROF_IS_ENABLED(DWARF) && inner == sampler->outer);

	if (outer != inner)
		kprof_memcpy(outer, inner, sizeof *outer);
	outer->fp = chain_terminator;
	outer->flags = (outer->flags & ~KPROF_OWN_FRAME) | (sparse ? KPROF_SPARSE : 0);
	return KPROF_IS_ENABLED(TRAPS) && kprof_port_outer_context(outer) ? outer : NULL;
}

/* For speed the unwinder is specialized for each mode, so the other mode's code is eliminated. */
static KPROF_NOINLINE uint8_t *put_user_chain(struct kprof_sampler *sampler,
					      const struct kprof_context *context, uint8_t *out)
{
	return kprof_put_chain(&sampler->encoder, &sampler->unwind_state, context, true, false,
			       out);
}

static KPROF_NOINLINE uint8_t *put_user_chain_at_call(struct kprof_sampler *sampler,
						      const struct kprof_context *context,
						      uint8_t *out)
{
	return kprof_put_chain(&sampler->encoder, &sampler->unwind_state, context, true, true, out);
}

/* `flags` has KPROF_USER, and KPROF_AT_CALL to exclude such contexts. */
KPROF_HOT bool can_use_user_fast_path(const struct kprof_sampler *sampler,
				      const struct kprof_context *context, uint32_t flags)
{
	return KPROF_FOR_SPEED && KPROF_IS_ENABLED(USER) &&
	       (context->flags & flags) == KPROF_USER &&
	       !(KPROF_IS_ENABLED(DWARF) && KPROF_UNLIKELY(sampler->uses_sparse_stacks) &&
		 kprof_can_scan_stack(context));
}

/*
 * Writes the segment of `context` at *out, and advances *out. Returns the outer context, or NULL.
 */
KPROF_HOT const struct kprof_context *
put_segment(struct kprof_sampler *sampler, const struct kprof_context *context, uint8_t **out)
{
	struct kprof_encoder *encoder = &sampler->encoder;
	const struct kprof_context *outer = NULL;
	bool user = kprof_is_user_context(context);

	if (KPROF_IS_ENABLED(DWARF) && KPROF_UNLIKELY(sampler->uses_sparse_stacks) &&
	    kprof_can_scan_stack(context)) {
		/* First, since the sparse stack ends where the outer context's stack begins. */
		if (KPROF_IS_ENABLED(TRAPS) && !user)
			outer = find_outer_context(sampler, context,
						   kprof_find_chain_terminator(context), true);
		encoder->segment.flags = *out;
		*out = kprof_put_sparse_stack(sampler->sparse, encoder, *out, context, outer);
		return outer;
	}
	/* When optimizing for speed, put_segments() handles every user context. */
	user = user && !(KPROF_FOR_SPEED && KPROF_IS_ENABLED(USER));
	*out = kprof_put_chain(encoder, &sampler->unwind_state, context, user,
			       context->flags & KPROF_AT_CALL, *out);
	if (user || (*encoder->segment.flags & (KPROF_PART_CUT | KPROF_PART_BROKEN)))
		return NULL;
	if (KPROF_IS_ENABLED(TRAPS)) {
		encoder->frames_left -= kprof_count_segment_frames(encoder);
		outer = find_outer_context(sampler, context, sampler->unwind_state.fp, false);
	}
	/* The frame pointer referred to neither a frame nor a trap. */
	if (!outer && sampler->unwind_state.fp && !sampler->unwind_state.previous)
		*encoder->segment.flags |= KPROF_PART_BROKEN;
	return outer;
}

/* Decides whether an outer segment follows the one that ends at `out`, and sets its flags. */
static bool continue_callchain(struct kprof_sampler *sampler, const uint8_t *out, int segment_count)
{
	struct kprof_encoder *encoder = &sampler->encoder;
	uint8_t *flags = encoder->segment.flags;
	/*
	 * A block's first sample is not retried, so it needs the worst-case space to begin a
	 * segment.
	 */
	size_t required_space = kprof_ring_block_is_empty(&sampler->ring)
					? KPROF_WORST_SEGMENT_SPACE
					: KPROF_SEGMENT_SPACE;

	if (*flags & (KPROF_PART_CUT | KPROF_PART_BROKEN))
		return false;

	bool has_more = encoder->frames_left && segment_count < KPROF_MAX_PARTS &&
			kprof_encoder_has_space(encoder, out, required_space);

	*flags |= has_more ? KPROF_PART_MORE : KPROF_PART_CUT;
	return has_more;
}

/* Writes the segments at `out`, and returns their end. A user segment is always the last. */
static KPROF_OUTLINED uint8_t *put_segments(struct kprof_sampler *sampler,
					    const struct kprof_context *context, uint8_t *out)
{
	for (int segment_count = 1; !can_use_user_fast_path(sampler, context, KPROF_USER);
	     segment_count++) {
		context = put_segment(sampler, context, &out);
		if (!KPROF_IS_ENABLED(TRAPS) || !context ||
		    !continue_callchain(sampler, out, segment_count))
			return out;
	}
	if (KPROF_UNLIKELY(context->flags & KPROF_AT_CALL))
		return put_user_chain_at_call(sampler, context, out);
	return put_user_chain(sampler, context, out);
}

static KPROF_OUTLINED uint8_t *
put_unwound_callchain(struct kprof_encoder *encoder,
		      const struct kprof_unwound_callchain *callchain, bool user, uint8_t *out)
{
	*out = user ? KPROF_PART_USER : 0;
	encoder->segment.flags = out;
	kprof_begin_indices(encoder, out + 1, user, callchain->addresses[0], 0);
	for (size_t i = 1; i < callchain->count && callchain->addresses[i]; i++)
		if (!kprof_put_frame(encoder, callchain->addresses[i]))
			break;
	return kprof_end_indices(encoder, user);
}

KPROF_HOT uint64_t leave_sampler(struct kprof_cpu *cpu)
{
	/*
	 * The caller must not have migrated, unless `cpu` is the proxy of
	 * kprof_add_manual_sample().
	 */
	KPROF_ASSERT(cpu == kprof_get_this_cpu() ||
		     (uintptr_t)cpu - (uintptr_t)kprof_cpus >= sizeof kprof_cpus);
	/* Release: pairs with swap_sampler(), whose caller may then free the sampler. */
	kprof_store_release(&cpu->busy, 0);
	return kprof_get_next_deadline(cpu);
}

static KPROF_OUTLINED uint64_t drop_sample(struct kprof_cpu *cpu, enum kprof_drop_reason reason)
{
	kprof_add_relaxed(&cpu->drop_counts[reason], 1);
	return leave_sampler(cpu);
}

KPROF_HOT uint8_t *put_auxiliary_record(uint8_t *first,
					const struct kprof_sample_attributes *attributes)
{
	const uint64_t *field = attributes->aux_fields, *end = field + attributes->aux_field_count;
	uint8_t *out = first + 2;

	do {
		if (*field < 0x80)
			*out++ = (uint8_t)*field;
		else
			out = kprof_put_varint_fast(out, *field);
	} while (++field != end);
	first[0] = attributes->aux_type;
	first[1] = (uint8_t)(out - first - 2);
	KPROF_ASSERT(out - first <= KPROF_AUX_RECORD_MAX);
	return out;
}

KPROF_HOT bool has_auxiliary_record(const struct kprof_sample_attributes *attributes)
{
	return HAS_AUXILIARY_RECORDS && attributes && attributes->aux_field_count;
}

#define REQUEST_PARAMETERS                                                                         \
	const struct kprof_context *context, uint64_t weight, uint64_t time, unsigned event,       \
		const struct kprof_sample_attributes *attributes

/* Writes the sample in the open block, which has space for its header. Returns its end. */
KPROF_HOT uint8_t *put_sample(struct kprof_sampler *sampler, REQUEST_PARAMETERS)
{
	struct kprof_encoder *encoder = &sampler->encoder;

	if (has_auxiliary_record(attributes))
		encoder->out = put_auxiliary_record(encoder->out, attributes);

	uint8_t *out = kprof_put_sample_header(encoder, context, weight, time, event);

	encoder->frames_left = kprof_load_relaxed(&sampler->depth);
	if (HAS_NO_HEAP && !kprof_encoder_has_space(encoder, out, KPROF_SEGMENT_SPACE))
		return out;

	bool is_unwound = attributes && attributes->callchain.count;

	if (!is_unwound &&
	    KPROF_LIKELY(can_use_user_fast_path(sampler, context, KPROF_USER | KPROF_AT_CALL)))
		return put_user_chain(sampler, context, out);
	if (!kprof_is_user_context(context))
		kprof_save_sampled_pc(sampler->cpu, context->pc);
	if (is_unwound)
		return put_unwound_callchain(encoder, &attributes->callchain,
					     kprof_is_user_context(context), out);
	return put_segments(sampler, context, out);
}

KPROF_HOT uint64_t commit_sample(struct kprof_sampler *sampler, uint8_t *end)
{
	kprof_ring_commit(&sampler->ring, end);
	sampler->encoder.out = end;
	kprof_encoder_has_space(&sampler->encoder, end,
				KPROF_SAMPLE_HEADER_MAX + (HAS_NO_HEAP ? 0 : KPROF_SEGMENT_SPACE));
	return leave_sampler(sampler->cpu);
}

/* A sample that overflows even an empty block is kept, and marked as truncated. */
static KPROF_NOINLINE uint64_t record_in_next_block(struct kprof_sampler *sampler,
						    REQUEST_PARAMETERS)
{
	if (!kprof_ring_advance(&sampler->ring, time))
		return drop_sample(sampler->cpu, kprof_ring_get_drop_reason(&sampler->ring));
	kprof_sampler_restart(sampler, time);
	return commit_sample(sampler,
			     put_sample(sampler, context, weight, time, event, attributes));
}

KPROF_HOT bool is_filtered_out(const struct kprof_sampler *sampler,
			       const struct kprof_context *context, unsigned event)
{
	if (event == KPROF_EVENT_MANUAL)
		return false;
	if (event == KPROF_EVENT_TIMER && sampler->scope != KPROF_SCOPE_ALL &&
	    kprof_is_user_context(context) != (sampler->scope == KPROF_SCOPE_USER))
		return true;
	return KPROF_IS_ENABLED(TASKS) && !kprof_is_task_selected(context->task);
}

/* `entered` is true if this call set cpu->busy, and found the sampler borrowed or removed. */
static KPROF_NOINLINE uint64_t count_nested_sample(struct kprof_cpu *cpu, bool entered)
{
	/* Atomic, since another sample can interrupt this too. */
	if (kprof_load_relaxed(&cpu->sampler))
		kprof_atomic_add(&cpu->drop_counts[KPROF_DROP_NESTED], 1);
	return entered ? leave_sampler(cpu) : kprof_get_next_deadline(cpu);
}

_Static_assert(!HAS_AUXILIARY_RECORDS || KPROF_HEADER_SIZE + KPROF_AUX_RECORD_MAX +
							 KPROF_SAMPLE_HEADER_MAX +
							 KPROF_WORST_SEGMENT_SPACE <=
						 KPROF_PAGE_BYTES,
	       "an empty block must fit an auxiliary record and the start of its sample");

/* The slow paths are tail calls, so that their frames do not add to this one. */
KPROF_HOT uint64_t record_sample(struct kprof_cpu *cpu, REQUEST_PARAMETERS)
{
	if (KPROF_UNLIKELY(kprof_load_relaxed(&cpu->busy)))
		return count_nested_sample(cpu, false);
	/* Ordered: pairs with swap_sampler(). It sees `busy`, or this CPU sees its new sampler. */
	kprof_store_ordered(&cpu->busy, 1);

	struct kprof_sampler *sampler = kprof_load_ordered(&cpu->sampler);

	if (KPROF_UNLIKELY((uintptr_t)sampler <= (uintptr_t)KPROF_SAMPLER_BORROWED))
		return count_nested_sample(cpu, true);
	if (KPROF_IS_ENABLED(COMMANDS) && KPROF_UNLIKELY(sampler->filters)) {
		kprof_compiler_barrier(); /* or the compiler evaluates the filter unconditionally */
		if (is_filtered_out(sampler, context, event))
			return drop_sample(cpu, KPROF_DROP_FILTERED);
	}

	struct kprof_encoder *encoder = &sampler->encoder;

	if (KPROF_UNLIKELY(encoder->full) ||
	    (has_auxiliary_record(attributes) &&
	     !kprof_encoder_has_space(encoder, encoder->out,
				      KPROF_AUX_RECORD_MAX + KPROF_SAMPLE_HEADER_MAX +
					      KPROF_SEGMENT_SPACE)))
		return record_in_next_block(sampler, context, weight, time, event, attributes);

	uint8_t *end = put_sample(sampler, context, weight, time, event, attributes);

	/* Reload these three from the encoder, so that they need no registers during unwinding. */
	if (KPROF_UNLIKELY(encoder->full) && !kprof_ring_block_is_empty(&sampler->ring))
		return record_in_next_block(sampler, context, encoder->weight, encoder->time,
					    *encoder->out & KPROF_TAG_EVENT, attributes);
	return commit_sample(sampler, end);
}

KPROF_NOINLINE uint64_t kprof_record_attributed_sample(struct kprof_cpu *cpu, REQUEST_PARAMETERS)
{
	return record_sample(cpu, context, weight, time, event, attributes);
}

#if KPROF_FOR_SPEED
uint64_t kprof_record_plain_sample(struct kprof_cpu *cpu, const struct kprof_context *context,
				   uint64_t weight, uint64_t time, unsigned event)
{
	return record_sample(cpu, context, weight, time, event, NULL);
}
#endif

#ifdef CONFIG_KPROF_TASKS
void kprof_record_sample_now(struct kprof_context *context, unsigned event, uint64_t weight)
{
	struct kprof_sample_request request = {context, weight, kprof_read_clock(), event, NULL};

	kprof_record_sample(kprof_get_this_cpu(), request);
}
#endif
