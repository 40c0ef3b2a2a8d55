/* The text ranges: see ranges.h. A mapping's range only grows, so its bounds update separately. */
#include "ranges.h"

#include "../../lib/bytes.h"
#include "../core/port_info.h"

/* A default range is a region of 1 MiB, and this many bytes on each side of it. */
#define REGION_SIZE ((uintptr_t)1 << 20)
#define DEFAULT_RANGE_MARGIN (KPROF_IS_CORTEX_M ? REGION_SIZE : 16 * REGION_SIZE)
/* Smaller words are integers, unless the code is in region 0 or in a microcontroller's flash. */
#define MIN_DEFAULT_ADDRESS 0x10000

#define KPROF_RANGES (KPROF_IS_ENABLED(NAMES) ? 8 : 0)

/* [low, high], inclusive because a call may be the last instruction. Empty if `high` is 0. */
struct kprof_range {
	uintptr_t low, high;
};

/* The mappings of kernel mode and, where there are user stacks, of user mode. */
static struct kprof_range text_ranges[1 + KPROF_IS_ENABLED(USER)][KPROF_RANGES ? KPROF_RANGES : 1];
uint32_t kprof_ranges_generation = 1;

#ifdef CONFIG_KPROF_NAMES
static bool widen_range(struct kprof_range *range, uintptr_t low, uintptr_t high)
{
	uintptr_t old;
	bool widened = false;

	while ((old = kprof_load_relaxed(&range->low)) > low)
		widened |= kprof_compare_swap_word(&range->low, old, low);
	while ((old = kprof_load_relaxed(&range->high)) < high)
		widened |= kprof_compare_swap_word(&range->high, old, high);
	return widened;
}

/* Returns a range that touches [low, high], or else an empty one, or else the nearest. */
static struct kprof_range *find_range_to_widen(struct kprof_range *ranges, uintptr_t low,
					       uintptr_t high)
{
	struct kprof_range *nearest = ranges;
	uintptr_t min_gap = UINTPTR_MAX;

	for (struct kprof_range *range = ranges; range < ranges + KPROF_RANGES; range++) {
		uintptr_t range_low = kprof_load_relaxed(&range->low);
		uintptr_t range_high = kprof_load_relaxed(&range->high);
		uintptr_t gap = low > range_high   ? low - range_high
				: range_low > high ? range_low - high
						   : 0;

		if (!range_high || !gap)
			return range;
		if (gap < min_gap) {
			min_gap = gap;
			nearest = range;
		}
	}
	return nearest;
}

void kprof_ranges_add(uintptr_t start, uintptr_t size, bool is_process)
{
	uintptr_t high = start + kprof_min(size, ~start);
	struct kprof_range *ranges = text_ranges[KPROF_IS_ENABLED(USER) && is_process];

	if (size && widen_range(find_range_to_widen(ranges, start, high), start, high))
		kprof_atomic_add(&kprof_ranges_generation, 1);
}

void kprof_ranges_reset(void)
{
	for (size_t mode = 0; mode < KPROF_ARRAY_SIZE(text_ranges); mode++)
		for (int i = 0; i < KPROF_RANGES; i++)
			text_ranges[mode][i] = (struct kprof_range){UINTPTR_MAX, 0};
	kprof_ranges_generation = 1;
}
#endif

static bool has_user_ranges(const struct kprof_context *context)
{
	return KPROF_IS_ENABLED(USER) && (context->flags & KPROF_USER);
}

static inline struct kprof_range load_range(const struct kprof_range *range)
{
	return (struct kprof_range){kprof_load_relaxed(&range->low),
				    kprof_load_relaxed(&range->high)};
}

static inline bool is_in_range(struct kprof_range range, uintptr_t address)
{
	return address >= range.low && address <= range.high;
}

static inline struct kprof_range get_default_range(uintptr_t center)
{
	uintptr_t region = center & -REGION_SIZE;
	uintptr_t min_address = region && !KPROF_IS_CORTEX_M ? MIN_DEFAULT_ADDRESS : 0;

	return (struct kprof_range){
		region > DEFAULT_RANGE_MARGIN ? region - DEFAULT_RANGE_MARGIN : min_address,
		region + kprof_min(REGION_SIZE + DEFAULT_RANGE_MARGIN, ~region)};
}

static KPROF_NOINLINE bool is_in_default_range(uintptr_t center, uintptr_t address)
{
	return is_in_range(get_default_range(center), address);
}

/* Returns true if the default range around the pc of `context` applies. */
static inline bool uses_range_at_pc(const struct kprof_context *context)
{
	if (has_user_ranges(context))
		return !kprof_load_relaxed(&text_ranges[KPROF_IS_ENABLED(USER)][0].high);
	return !kprof_host.kernel_size &&
	       !is_in_default_range(kprof_relocation_address, context->pc);
}

static inline bool is_kernel_text_address(uintptr_t word)
{
	for (size_t i = kprof_host.code_count; i--;)
		if (word - kprof_host.code[i].start <= kprof_host.code[i].size)
			return true;
	return kprof_host.kernel_size ? word - kprof_host.kernel_start <= kprof_host.kernel_size
				      : is_in_default_range(kprof_relocation_address, word);
}

bool kprof_is_text_address(const struct kprof_context *context, uintptr_t word)
{
	bool user = has_user_ranges(context);

	if (!word)
		return false;
	/* EXC_RETURN and FNC_RETURN are return addresses too. */
	if (KPROF_IS_CORTEX_M && (word >> 7 == 0x1ffffff || kprof_is_fnc_return(word)))
		return true;
	for (int i = 0; i < KPROF_RANGES; i++) {
		struct kprof_range range = load_range(&text_ranges[user][i]);

		if (!range.high)
			break;
		if (is_in_range(range, word))
			return true;
	}
	return (!user && is_kernel_text_address(word)) ||
	       (uses_range_at_pc(context) && is_in_default_range(context->pc, word));
}

#if KPROF_FOR_SPEED || defined(CONFIG_KPROF_DWARF)
static struct kprof_range merge_ranges(struct kprof_range a, struct kprof_range b)
{
	return (struct kprof_range){kprof_min(a.low, b.low), kprof_max(a.high, b.high)};
}

static struct kprof_range make_range(uintptr_t start, uintptr_t size)
{
	return (struct kprof_range){start, start + kprof_min(size, ~start)};
}

static void set_filter_bounds(struct kprof_text_filter *filter, bool user, uintptr_t pc)
{
	struct kprof_range inner =
		user ? load_range(text_ranges[user])
		: kprof_host.kernel_size
			? make_range(kprof_host.kernel_start, kprof_host.kernel_size)
			: get_default_range(kprof_relocation_address);

	/* The first mapping may be absent, or only half stored. */
	if (inner.low > inner.high)
		inner = get_default_range(pc);

	struct kprof_range outer = filter->pc_region ? make_range(0, UINTPTR_MAX) : inner;

	for (int i = 0; i < KPROF_RANGES; i++)
		outer = merge_ranges(outer, load_range(&text_ranges[user][i]));
	for (size_t i = 0; !user && i < kprof_host.code_count; i++)
		outer = merge_ranges(outer,
				     make_range(kprof_host.code[i].start, kprof_host.code[i].size));
	filter->inner = kprof_make_bounds(kprof_max(inner.low, 1), inner.high);
	filter->outer = kprof_make_bounds(kprof_max(outer.low, 1), outer.high);
	filter->valid_pcs = filter->pc_region		     ? kprof_make_bounds(pc, pc)
			    : user || kprof_host.kernel_size ? kprof_make_bounds(0, UINTPTR_MAX)
							     : filter->inner;
	filter->any_pc_generation =
		filter->valid_pcs.last_offset == UINTPTR_MAX ? filter->generation : 0;
	filter->has_gaps = outer.low != inner.low || outer.high != inner.high;
}

bool kprof_update_text_filter(struct kprof_text_filter *filter, const struct kprof_context *context)
{
	/* Acquire: pairs with kprof_ranges_add(), so the ranges are at least this new. */
	uint32_t generation = KPROF_RANGES ? kprof_load_acquire(&kprof_ranges_generation) : 1;
	uintptr_t pc_region = uses_range_at_pc(context) ? context->pc | (REGION_SIZE - 1) : 0;

	if (generation == filter->generation && pc_region == filter->pc_region)
		return false;
	filter->generation = generation;
	filter->pc_region = pc_region;
	if (KPROF_FOR_SPEED)
		set_filter_bounds(filter, has_user_ranges(context), context->pc);
	return true;
}
#endif
