/*
 * A function that ends in a jump leaves no return address. If a direct call's target is not the
 * next inner frame, but reaches it by direct jumps, the target is inserted. So is each further
 * function while no other path can exist. An inserted frame's address is the last byte of its jump;
 * of several jumps that fit, the first is used.
 */
#include "tail_calls.h"

#include "edge_cache.h"

/* Limits the functions in a search, and the parts and jump targets of one function. */
constexpr int MAX_FUNCTIONS = 64;
constexpr int MAX_PATH_LENGTH = 16;

struct jump {
	const struct k2p_function *target;
	u64 last_byte;
};

/* A function together with its cold parts. */
struct node {
	K2P_ARRAY(const struct k2p_function *) parts;
	K2P_ARRAY(struct jump) jumps; /* the first one to each other function */
	bool has_unknown_exit, is_thunk;
};

/* The frames between a call and `callee`, outermost first. */
struct path {
	struct k2p_interval callee;
	u32 length;
	u64 frames[MAX_PATH_LENGTH];
};

/* A direct call whose target may leave by a jump. */
struct call_site {
	struct k2p_interval target_bounds;
	const struct k2p_function *target;
	const struct path *recent_path;
};

struct k2p_tail_call_cache {
	struct k2p_table nodes, paths;
	K2P_ARRAY(struct call_site) sites;
};

enum reachability {
	UNREACHABLE,
	POSSIBLE, /* through an exit whose target is unknown */
	PROVEN,
};

static bool contains_function(const struct node *node, const struct k2p_function *function)
{
	for (size_t i = 0; i < node->parts.count; i++)
		if (node->parts.items[i]->start < function->end &&
		    function->start < node->parts.items[i]->end)
			return true;
	return false;
}

/* One symbol may have several FDEs. */
static bool has_same_symbol(const struct k2p_function *a, const struct k2p_function *b)
{
	const struct k2p_symbol *symbol = k2p_find_symbol(a->code->elf, a->start);

	return symbol && symbol->sized && symbol == k2p_find_symbol(a->code->elf, b->start);
}

static void add_jump(struct node *node, struct jump jump)
{
	const struct k2p_function *function = node->parts.items[0];

	for (size_t i = 0; i < node->jumps.count; i++)
		if (node->jumps.items[i].target == jump.target)
			return;
	if (!jump.target || node->jumps.count + node->parts.count == MAX_FUNCTIONS)
		node->has_unknown_exit = true;
	else if (contains_function(node, jump.target))
		return;
	else if (jump.target->is_cold_part || has_same_symbol(function, jump.target))
		*K2P_ARRAY_PUSH(function->code->env, node->parts) = jump.target;
	else
		*K2P_ARRAY_PUSH(function->code->env, node->jumps) = jump;
}

static void add_exits(struct node *node, const struct k2p_function *part)
{
	size_t jump_count = 0;

	for (size_t i = 0; i < part->instructions.count; i++) {
		const struct k2p_analyzed_instruction *instruction = &part->instructions.items[i];
		u64 last_byte = part->start + instruction->offset + instruction->length - 1;

		if (instruction->flow != K2P_FLOW_JUMP) {
			node->has_unknown_exit |= instruction->flow == K2P_FLOW_EXCEPTION_RETURN;
		} else if (!instruction->direct) {
			node->has_unknown_exit |= !instruction->is_switch;
		} else if (instruction->target - part->start >= part->end - part->start) {
			add_jump(node,
				 (struct jump){k2p_find_function(part->code, instruction->target),
					       last_byte});
			jump_count++;
		}
	}
	/* An exit that is no jump is a fallthrough. */
	node->has_unknown_exit |= !part->instructions.count || part->has_unknown_instruction ||
				  part->returns_as_jump || part->exits.count > jump_count;
}

static const struct node *get_node(const struct k2p_function *function)
{
	struct k2p_code *code = function->code;
	const uintptr_t key = (uintptr_t)function;
	struct node *node = k2p_table_get(code->env, &code->tail_calls->nodes, &key, sizeof(key),
					  sizeof(*node));

	if (node->parts.count)
		return node;
	*K2P_ARRAY_PUSH(code->env, node->parts) = function;
	node->is_thunk = k2p_is_thunk(function);
	/* A long thunk jumps through a register. */
	const struct k2p_function *target = node->is_thunk && function->has_unresolved_jumps
						    ? k2p_find_thunk_target(function)
						    : NULL;

	if (target)
		add_jump(node, (struct jump){.target = target});
	else if (function->is_plt)
		node->has_unknown_exit = true;
	else
		for (size_t i = 0; i < node->parts.count; i++)
			add_exits(node, node->parts.items[i]);
	return node;
}

static enum reachability search_jumps(const struct k2p_function *from,
				      const struct k2p_function *callee)
{
	const struct k2p_function *visited[MAX_FUNCTIONS] = {from};
	enum reachability result = UNREACHABLE;
	size_t count = 1;

	for (size_t done = 0; done < count; done++) {
		const struct node *node = get_node(visited[done]);

		if (contains_function(node, callee))
			return PROVEN;
		if (node->has_unknown_exit)
			result = POSSIBLE;
		for (size_t i = 0; i < node->jumps.count; i++) {
			size_t index = 0;

			while (index < count && visited[index] != node->jumps.items[i].target)
				index++;
			if (index == MAX_FUNCTIONS)
				result = POSSIBLE;
			else if (index == count)
				visited[count++] = node->jumps.items[i].target;
		}
	}
	return result;
}

/* Returns a jump of `node` that leads to `callee`, or NULL. `is_unique` if no other exit can. */
static const struct jump *select_jump(const struct node *node, const struct k2p_function *callee,
				      bool *is_unique)
{
	const struct jump *selected = NULL;
	size_t candidate_count = node->has_unknown_exit;

	*is_unique = false;
	for (size_t i = 0; i < node->jumps.count; i++)
		if (node->jumps.items[i].target == callee)
			return &node->jumps.items[i];
	for (size_t i = 0; i < node->jumps.count; i++) {
		enum reachability result = search_jumps(node->jumps.items[i].target, callee);

		candidate_count += result != UNREACHABLE;
		if (result == PROVEN && !selected)
			selected = &node->jumps.items[i];
	}
	*is_unique = candidate_count == 1;
	return selected;
}

static const struct path *get_path(const struct k2p_function *target,
				   const struct k2p_function *callee)
{
	struct k2p_code *code = target->code;
	const void *key[] = {target, callee};
	struct path *path =
		k2p_table_get(code->env, &code->tail_calls->paths, key, sizeof(key), sizeof(*path));
	bool is_unique = true;

	if (path->callee.end)
		return path;
	path->callee = (struct k2p_interval){callee->start, callee->end};
	for (int i = 0; is_unique && i < MAX_PATH_LENGTH; i++) {
		const struct node *node = get_node(target);
		const struct jump *jump = contains_function(node, callee)
						  ? NULL
						  : select_jump(node, callee, &is_unique);

		if (!jump)
			break;
		if (!node->is_thunk)
			path->frames[path->length++] = jump->last_byte;
		target = jump->target;
	}
	return path;
}

/* Returns the target of the direct call before return address `address`, if it may jump out. */
static const struct k2p_function *find_call_target(struct k2p_code *code, u64 address)
{
	const struct k2p_function *caller = k2p_find_function(code, address - 1);
	const struct k2p_analyzed_instruction *call =
		caller ? k2p_find_instruction(caller, address - 1) : NULL;

	if (!call || call->flow != K2P_FLOW_CALL || !call->direct)
		return NULL;
	u64 end = caller->start + call->offset + call->length;
	const struct k2p_function *target = k2p_find_function(code, call->target);

	/* See k2p_get_display_address(). A call into its own function's body is a retpoline. */
	if (address != end - (end == caller->end) || !target ||
	    (target == caller && call->target != caller->start))
		return NULL;
	return target->exits.count || k2p_is_thunk(target) ? target : NULL;
}

/* Returns the site before return address `address`, or NULL after it sets `plain_calls`. */
static struct call_site *get_call_site(struct k2p_code *code, struct k2p_region *region,
				       u64 address)
{
	u64 offset = address - 1 - region->start;

	if (!code->tail_calls)
		code->tail_calls = k2p_alloc_memory(code->env, sizeof(*code->tail_calls));
	if (!region->plain_calls) {
		region->plain_calls =
			k2p_alloc_memory(code->env, (region->size / 64 + 1) * sizeof(u64));
		region->tail_call_indices = k2p_alloc_memory(code->env, region->size * sizeof(u32));
	}
	if (!region->tail_call_indices[offset]) {
		const struct k2p_function *target = find_call_target(code, address);

		if (!target) {
			region->plain_calls[offset / 64] |= 1ULL << offset % 64;
			return NULL;
		}
		*K2P_ARRAY_PUSH(code->env, code->tail_calls->sites) =
			(struct call_site){{target->start, target->end}, target, NULL};
		region->tail_call_indices[offset] = code->tail_calls->sites.count;
	}
	return &code->tail_calls->sites.items[region->tail_call_indices[offset] - 1];
}

static bool is_in_interval(u64 address, struct k2p_interval interval)
{
	return address >= interval.start && address < interval.end;
}

/* Returns the number of interrupted pcs before `entry`. */
static u32 count_interrupted_frames(const struct k2p_callchain *chain, const u64 *entry)
{
	u32 count = chain->interrupted_count;

	while (count && chain->entries + chain->interrupted[count - 1] >= entry)
		count--;
	return count;
}

static bool is_interrupted(const struct k2p_callchain *chain, const u64 *entry)
{
	return count_interrupted_frames(chain, entry + 1) > count_interrupted_frames(chain, entry);
}

/* Inserts the frames between `entry` and the one before it, and returns their number. */
static u32 insert_frames(const struct k2p_unwind_space *unwind_space,
			 struct k2p_callchain_builder *builder, u64 *entry,
			 const struct k2p_text_range *text_range)
{
	struct k2p_callchain *chain = builder->chain;
	u64 bias = text_range->region_start - text_range->region->start;
	struct k2p_code *code = k2p_lookup_range(unwind_space->space, *entry - 1)->elf->code;
	struct call_site *site =
		code->machine.arch ? get_call_site(code, text_range->region, *entry - bias) : NULL;

	if (!site)
		return 0;
	u64 inner = entry[-1] - bias - !is_interrupted(chain, entry - 1);

	if (is_in_interval(inner, site->target_bounds) || is_interrupted(chain, entry) ||
	    entry[-1] >= K2P_CONTEXT_MIN)
		return 0;
	if (!site->recent_path || !is_in_interval(inner, site->recent_path->callee)) {
		const struct k2p_function *callee = k2p_find_function(code, inner);

		if (!callee)
			return 0;
		site->recent_path = get_path(site->target, callee);
	}
	const struct path *path = site->recent_path;

	memmove(entry + path->length, entry, (builder->next - entry) * sizeof(*entry));
	builder->next += path->length;
	for (u32 i = count_interrupted_frames(chain, entry); i < chain->interrupted_count; i++)
		chain->interrupted[i] += path->length;
	for (u32 i = 0; i < path->length; i++)
		entry[i] = k2p_min(path->frames[path->length - 1 - i] + bias, K2P_CONTEXT_MIN - 1);
	return path->length;
}

/* Skips the entries in `text_range` that are known to follow no call with a tail call. */
K2P_INLINE u64 *skip_non_tail_calls(const struct k2p_text_range *text_range, u64 *entry,
				    const u64 *end)
{
	const u64 *plain_calls = text_range->region->plain_calls;
	const u64 first = text_range->start + 1, size = plain_calls ? text_range->size : 0,
		  skipped = text_range->start - text_range->region_start;

	while (entry < end && *entry - first < size &&
	       k2p_test_bit(plain_calls, *entry - first + skipped))
		entry++;
	return entry;
}

void k2p_insert_tail_calls(const struct k2p_unwind_space *unwind_space,
			   struct k2p_callchain_builder *builder, u64 *first,
			   u32 later_segment_count)
{
	const u64 *limit = builder->chain->entries + K2P_MAX_CHAIN - MAX_PATH_LENGTH -
			   K2P_MAX_CHAIN / KPROF_MAX_PARTS * later_segment_count;

	/* The segment starts with a context entry and the leaf. */
	for (u64 *entry = first + 2; entry < builder->next;) {
		const struct k2p_text_range text_range =
			k2p_find_text_range(unwind_space->space, *entry - 1);

		entry += !text_range.size;
		while (text_range.size &&
		       (entry = skip_non_tail_calls(&text_range, entry, builder->next)) <
			       builder->next &&
		       *entry - 1 - text_range.start < text_range.size) {
			if (builder->next > limit)
				return;
			entry += insert_frames(unwind_space, builder, entry, &text_range) + 1;
		}
	}
}
