/* Stores the port's description, and extends a narrow counter to 64 bits: see port_info.h. */
#include "port_info.h"

#include "../../lib/math64.h"
#include "../../lib/printf.h"

struct kprof_host kprof_host;
struct kprof_hotplug kprof_hotplug;
uintptr_t kprof_relocation_address, kprof_checksummed_size;
uint32_t kprof_initialised;

/* The number of quarter wraps of the counter when it was last read. */
static uint32_t clock_quarters;

int kprof_require_initialization(struct kprof_error *error)
{
	if (kprof_initialised)
		return KPROF_OK;
	return kprof_set_error(error, KPROF_INVALID, "kprof_init() has not succeeded");
}

uint64_t kprof_read_extended_clock(void)
{
	unsigned shift = kprof_host.clock_bits - 2;
	uint32_t before, count, quarters;

	/*
	 * Acquire: pairs with this swap, which fails if an interrupt or another CPU updated the
	 * count.
	 */
	do {
		before = kprof_load_acquire(&clock_quarters);
		count = (uint32_t)kprof_port_clock();
		quarters = before + (((count >> shift) - before) & 3);
	} while (!kprof_compare_swap(&clock_quarters, before, quarters));
	/* In 32-bit halves, since a 32-bit CPU would call a helper for a 64-bit shift. */
	return (uint64_t)(quarters >> (32 - shift)) << 32 | quarters << shift |
	       (count & ((1u << shift) - 1));
}
