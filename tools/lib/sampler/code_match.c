/* Compares a window of the target's code with an ELF file: see code_match.h. */
#include "code_match.h"

constexpr int SIMILAR_PERCENT = 75;
constexpr int MIN_SEARCH_MATCHES = 32; /* equal, nonzero bytes */

void k2p_read_window(struct k2p_code_window *window, struct k2p_target *target, u64 address)
{
	u64 page_offset = address % K2P_TARGET_PAGE_SIZE,
	    before = k2p_min(page_offset, K2P_WINDOW_RADIUS);

	window->address = address;
	window->start = address - before;
	window->size = k2p_read_target(
		target, window->start, window->bytes,
		before + k2p_min(K2P_TARGET_PAGE_SIZE - page_offset, K2P_WINDOW_RADIUS));
	if (window->size <= before)
		window->size = 0;
}

/* Sets `*nonzero_matches` to the number of equal, nonzero bytes. */
static enum k2p_code_match compare_bytes(const struct k2p_code_window *window,
					 const struct k2p_elf *elf, u64 bias,
					 size_t *nonzero_matches)
{
	const struct k2p_segment *section = k2p_find_code_section(elf, window->address - bias);
	size_t compared = 0, equal = 0;

	*nonzero_matches = 0;
	for (size_t i = 0; section && i < window->size; i++) {
		u64 offset = window->start + i - bias - section->address;

		if (offset >= section->size)
			continue;
		bool is_equal = window->bytes[i] == elf->bytes[section->offset + offset];

		compared++;
		equal += is_equal;
		*nonzero_matches += is_equal && window->bytes[i];
	}
	if (!compared)
		return CODE_NOT_COMPARED;
	return equal == compared			   ? CODE_IDENTICAL
	       : 100 * equal >= SIMILAR_PERCENT * compared ? CODE_SIMILAR
							   : CODE_DIFFERENT;
}

enum k2p_code_match k2p_compare_window(const struct k2p_code_window *window,
				       const struct k2p_elf *elf, u64 bias)
{
	size_t nonzero_matches;

	return compare_bytes(window, elf, bias, &nonzero_matches);
}

bool k2p_search_window(const struct k2p_code_window *window, const struct k2p_elf *elf,
		       enum k2p_code_match min_match, u64 *page, u64 *bias)
{
	const u64 page_offset = window->address % K2P_TARGET_PAGE_SIZE;

	for (size_t i = 0; i < elf->sections.count; i++) {
		const struct k2p_segment *section = &elf->sections.items[i];
		size_t nonzero_matches;

		*page = k2p_max(*page, section->address / K2P_TARGET_PAGE_SIZE);
		while (*page <= (section->address + section->size - 1) / K2P_TARGET_PAGE_SIZE) {
			*bias = window->address - page_offset - (*page)++ * K2P_TARGET_PAGE_SIZE;
			if (compare_bytes(window, elf, *bias, &nonzero_matches) >= min_match &&
			    nonzero_matches >= MIN_SEARCH_MATCHES)
				return true;
		}
	}
	return false;
}
