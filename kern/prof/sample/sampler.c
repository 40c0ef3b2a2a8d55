/* Installs and removes the per-CPU samplers: see sampler.h. */
#include "sampler.h"

#include "../buffer/drain.h"
#include "../core/lock.h"
#include "../core/settings.h"
#include "../core/state.h"

_Static_assert(sizeof(struct kprof_sampler) + KPROF_GET_DICTIONARY_SIZE(KPROF_SLOTS) +
			       KPROF_MAX_CHUNKS * sizeof(struct kprof_stack_chunk) <=
		       KPROF_PAGE_SIZE - 16,
	       "a sampler with its dictionary and chunk tags must fit in one page");
_Static_assert(offsetof(struct kprof_sampler, encoder) + sizeof(struct kprof_encoder) ==
		       sizeof(struct kprof_sampler),
	       "`encoder` must be the last member of kprof_sampler");
_Static_assert(KPROF_HEADER_SIZE + KPROF_SAMPLE_HEADER_MAX + KPROF_WORST_SEGMENT_SPACE <=
		       KPROF_PAGE_BYTES,
	       "KPROF_PAGE_BYTES must fit a block header and the start of any sample");

static struct {
	uint8_t *memory;
	size_t size;
} static_samplers;

void kprof_set_sampler_memory(void *memory, size_t size)
{
	static_samplers.memory = memory;
	static_samplers.size = size;
}

void kprof_sampler_restart(struct kprof_sampler *sampler, uint64_t now)
{
	uint8_t *bytes = sampler->ring.newest->bytes;

	kprof_encoder_restart(&sampler->encoder, bytes + KPROF_HEADER_SIZE,
			      bytes + KPROF_PAGE_BYTES, now);
	if (KPROF_IS_ENABLED(DWARF) && sampler->uses_sparse_stacks)
		kprof_reset_sparse_stack(sampler->sparse);
}

/* Returns a zeroed sampler with the largest dictionary and chunk cache that fit its memory. */
static struct kprof_sampler *create_sampler(unsigned cpu)
{
	struct kprof_sampler *sampler =
		KPROF_IS_ENABLED(HEAP) ? (void *)kprof_page_create()
				       : static_samplers.memory + cpu * static_samplers.size;
	size_t size = KPROF_IS_ENABLED(HEAP) ? SIZE_MAX : static_samplers.size;
	size_t entry_count = KPROF_MIN_DICTIONARY_ENTRIES, chunk_count = kprof_uses_sparse_stacks();

	kprof_memset(sampler, 0, sizeof *sampler);
	sampler->encoder.index_bits = (uint8_t)__builtin_ctz(KPROF_MIN_DICTIONARY_ENTRIES);

	/*
	 * Chunks have priority, because a stack larger than their cache is rewritten in each
	 * sample.
	 */
	for (int doublings = 0; doublings < 5; doublings++) {
		if (chunk_count < KPROF_MAX_CHUNKS &&
		    KPROF_GET_SAMPLER_SIZE(entry_count, 2 * chunk_count) <= size)
			chunk_count *= 2;
		if (entry_count < KPROF_SLOTS &&
		    KPROF_GET_SAMPLER_SIZE(2 * entry_count, chunk_count) <= size) {
			entry_count *= 2;
			sampler->encoder.index_bits++;
		}
	}
	/* NOLINTNEXTLINE(misc-redundant-expression): the constant removes the branch at -O0 */
	if (KPROF_IS_ENABLED(DWARF) && kprof_uses_sparse_stacks()) {
		struct kprof_sparse_stack *sparse = sampler->sparse;

		sampler->uses_sparse_stacks = true;
		sparse->chunks =
			(void *)((uint8_t *)(sampler + 1) + KPROF_GET_DICTIONARY_SIZE(entry_count));
		sparse->words = KPROF_IS_ENABLED(HEAP) ? (void *)kprof_page_create()
						       : (void *)(sparse->chunks + chunk_count);
		sparse->chunk_mask = chunk_count - 1;
		sparse->max_bytes = (uintptr_t)kprof_get_setting(KPROF_STACK_KB) << 10;
	}
	return sampler;
}

/* Sets the CPU's sampler, which may be NULL, and waits until the old one is not in use. */
static void swap_sampler(struct kprof_cpu *cpu, struct kprof_sampler *sampler)
{
	KPROF_ASSERT_LOCKED();
	/* Ordered: pairs with record_sample(). */
	kprof_store_ordered(&cpu->sampler, sampler);
	for (uint32_t spins = 0; kprof_load_ordered(&cpu->busy); spins++)
		kprof_relax_cpu(spins);
}

void kprof_sampler_install(unsigned cpu, uint32_t max_pages)
{
	struct kprof_sampler *sampler = create_sampler(cpu);
	struct kprof_ring *ring = &sampler->ring;
	struct kprof_page *page = kprof_page_create();

	KPROF_OPTIMIZER_HIDE_VAR(page); /* it is reserved, but gcc -O3 warns that it may be NULL */
	sampler->cpu = &kprof_cpus[cpu];
	kprof_memset(sampler->cpu->sampled_pcs, 0, sizeof sampler->cpu->sampled_pcs);
	sampler->depth = kprof_get_setting(KPROF_DEPTH);
	if (KPROF_IS_ENABLED(COMMANDS)) {
		sampler->scope = (uint8_t)kprof_get_setting(KPROF_SCOPE);
		sampler->filters = kprof_get_setting(KPROF_PID) || sampler->scope;
		ring->overwrite = kprof_is_overwrite_mode();
	}
	ring->cpu = (uint16_t)cpu;
	if (KPROF_IS_ENABLED(DWARF))
		ring->version =
			kprof_uses_sparse_stacks() ? KPROF_SPARSE_VERSION : KPROF_FORMAT_VERSION;
	if (KPROF_HAS_LIMITS)
		ring->max_pages = max_pages;
	kprof_ring_init(ring, page, kprof_session.start);
	kprof_sampler_restart(sampler, kprof_session.start);
	kprof_per_cpu_stats[cpu].ring = ring;
	kprof_per_cpu_stats[cpu].next_sample = 0;
	swap_sampler(&kprof_cpus[cpu], sampler);
}

void kprof_sampler_remove(unsigned cpu)
{
	struct kprof_sampler *sampler = kprof_cpus[cpu].sampler;

	swap_sampler(&kprof_cpus[cpu], NULL);
	kprof_drain_last_blocks(&kprof_per_cpu_stats[cpu]);
	if (KPROF_IS_ENABLED(HEAP) && KPROF_IS_ENABLED(DWARF) && sampler->uses_sparse_stacks) {
		struct kprof_page *words = (void *)sampler->sparse->words;

		/* The cached words have overwritten the page's reference count. */
		kprof_kref_init(&words->kref);
		kprof_page_put(words);
	}
	if (KPROF_IS_ENABLED(HEAP))
		kprof_page_put((struct kprof_page *)(void *)sampler);
}

#ifdef CONFIG_KPROF_FILES
void kprof_add_manual_sample(uintptr_t address)
{
	static const struct kprof_context empty_context;
	static struct kprof_cpu proxy_cpu;
	struct kprof_sample_attributes attributes = {.callchain = {&address, 1}};
	struct kprof_sample_request request = {&empty_context, 1, kprof_read_clock(),
					       KPROF_EVENT_MANUAL, &attributes};

	/* Process context can migrate, so borrow the sampler of CPU 0 for a proxy CPU. */
	proxy_cpu.sampler = kprof_cpus[0].sampler;
	swap_sampler(&kprof_cpus[0], KPROF_SAMPLER_BORROWED);
	proxy_cpu.sampler->cpu = &proxy_cpu;
	kprof_record_sample(&proxy_cpu, request);
	proxy_cpu.sampler->cpu = &kprof_cpus[0];
	for (int reason = KPROF_DROP_RING_FULL; reason <= KPROF_DROP_NO_MEMORY; reason++) {
		kprof_add_relaxed(&kprof_cpus[0].drop_counts[reason],
				  proxy_cpu.drop_counts[reason]);
		proxy_cpu.drop_counts[reason] = 0;
	}
	swap_sampler(&kprof_cpus[0], proxy_cpu.sampler);
}
#endif
