/*
 * See aggregate.h. This runs for every frame of every sample, so both tables are flat and of a
 * fixed size.
 */
#include "aggregate.h"

constexpr int FRAME_BITS = 16;
constexpr int STACK_BITS = 17;
constexpr int MAX_STACKS = 1 << (STACK_BITS - 1);
constexpr int STORE_WORDS = 1 << 20;
constexpr int MAX_STACK_WORDS = (sizeof(struct k2p_stack) + K2P_MAX_CHAIN * sizeof(u32)) / 8 + 1;

#define HASH_MULTIPLIER 0x9e3779b97f4a7c15

/* A direct-mapped cache entry for frame ids. */
struct cached_frame {
	u64 address;
	const struct k2p_dso *object;
	u32 ids[2]; /* as an interrupted pc, and as a return address */
};

struct k2p_aggregator_tables {
	struct cached_frame frames[1 << FRAME_BITS];
	struct bucket {
		u32 hash, end; /* of its stack in `store`; 0 if the bucket is free */
	} buckets[1 << STACK_BITS];
	u32 used, count;
	u64 store[STORE_WORDS]; /* the stacks, contiguously */
};

static u32 get_stack_words(const struct k2p_stack *stack)
{
	return sizeof(*stack) / 8 + (stack->depth + 1) / 2;
}

static u32 get_cached_frame_id(struct k2p_aggregator *aggregator, struct k2p_location location)
{
	u64 hash = (location.address + (uintptr_t)location.object) * HASH_MULTIPLIER;
	struct cached_frame *cached = &aggregator->totals->frames[hash >> (64 - FRAME_BITS)];

	if (cached->address != location.address || cached->object != location.object)
		*cached = (struct cached_frame){location.address, location.object, {0}};
	if (!cached->ids[location.is_return_address]) {
		struct k2p_location copy = location;

		cached->ids[location.is_return_address] =
			aggregator->get_frame_id(aggregator, &copy);
	}
	return cached->ids[location.is_return_address];
}

/* Returns the stored stack that equals `stack`, or else commits `stack`, at the end of `store`. */
static struct k2p_stack *find_or_insert_stack(struct k2p_aggregator_tables *totals,
					      struct k2p_stack *stack, u32 hash)
{
	const size_t key_offset = offsetof(struct k2p_stack, event);
	u32 words = get_stack_words(stack);

	for (u32 index = hash >> (32 - STACK_BITS);;
	     index = (index + 1) % K2P_ARRAY_SIZE(totals->buckets)) {
		struct bucket *bucket = &totals->buckets[index];

		if (!bucket->end) {
			*bucket = (struct bucket){hash, totals->used += words};
			totals->count++;
			return stack;
		}
		if (bucket->hash == hash && bucket->end >= words &&
		    !memcmp((u8 *)&totals->store[bucket->end - words] + key_offset,
			    (u8 *)stack + key_offset, (size_t)words * 8 - key_offset))
			return (struct k2p_stack *)&totals->store[bucket->end - words];
	}
}

void k2p_aggregate_sample(struct k2p_sink *sink, const struct k2p_sample *sample,
			  const struct k2p_callchain *chain)
{
	struct k2p_aggregator *aggregator = (struct k2p_aggregator *)sink;

	if (!aggregator->totals)
		aggregator->totals =
			k2p_alloc_memory(aggregator->profile->env, sizeof(*aggregator->totals));
	struct k2p_aggregator_tables *totals = aggregator->totals;
	struct k2p_stack *stack = (struct k2p_stack *)&totals->store[totals->used];
	u32 depth = 0;

	*stack = (struct k2p_stack){.event = sample->event,
				    .thread = sample->task->thread,
				    .label = sample->label ? 1 + sample->label->index : 0,
				    .pid = aggregator->by_name ? 0 : sample->record->pid,
				    .tid = aggregator->by_name ? 0 : sample->record->tid};
	u64 hash = (uintptr_t)stack->thread + ((u64)stack->tid << 32) + sample->event->index +
		   ((u64)stack->label << 8);

	for (struct k2p_frame frame = {0}; k2p_read_next_frame(chain, &frame); depth++) {
		stack->frames[depth] = get_cached_frame_id(
			aggregator,
			k2p_locate_frame(&aggregator->profile->dso_table, sample, &frame));
		hash = (hash + stack->frames[depth]) * HASH_MULTIPLIER;
	}
	stack->frames[depth] = 0;
	stack->depth = depth;
	stack = find_or_insert_stack(totals, stack, (hash ^ hash >> 32) * HASH_MULTIPLIER >> 32);
	stack->samples += k2p_get_sample_count(sample);
	stack->weight += sample->weight;
	if (totals->count == MAX_STACKS || totals->used > STORE_WORDS - MAX_STACK_WORDS)
		k2p_flush_aggregator(sink);
}

void k2p_flush_aggregator(struct k2p_sink *sink)
{
	struct k2p_aggregator *aggregator = (struct k2p_aggregator *)sink;
	struct k2p_aggregator_tables *totals = aggregator->totals;

	if (!totals)
		return;
	for (u32 index = 0; index < totals->used;) {
		const struct k2p_stack *stack = (const struct k2p_stack *)&totals->store[index];

		aggregator->write_stack(aggregator, stack);
		index += get_stack_words(stack);
	}
	memset(totals->buckets, 0, sizeof(totals->buckets));
	totals->used = totals->count = 0;
}
