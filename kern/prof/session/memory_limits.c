/*
 * Divides the memory: see memory_limits.h.
 *
 * A static pool holds the samplers first, and the rest becomes pages. A few pages are reserved, so
 * that a session can always be stopped and read. The others go to the free list, for samples and
 * sideband records. With a heap, the free list holds each CPU's quota (`prof_cpubufsz`) and
 * `reserve`, and each poll refills it.
 */
#include "memory_limits.h"

#include "../../lib/printf.h"
#include "../buffer/queue.h"
#include "../buffer/stats.h"
#include "../core/state.h"
#include "../dump/metadata.h"
#include "../dump/sideband.h"
#include "../dump/snapshot.h"
#include "../dump/tag_names.h"
#include "../sample/sampler.h"

#define MIN_MEMORY_KB 2048
#define MAX_MEMORY_KB 0x80000000u
#define HEAP_SIDEBAND_RESERVE 8

#define MIN_SAMPLER_SIZE KPROF_GET_SAMPLER_SIZE(KPROF_MIN_DICTIONARY_ENTRIES, 1)
#define MAX_SAMPLER_SIZE KPROF_GET_SAMPLER_SIZE(KPROF_SLOTS, KPROF_MAX_CHUNKS)
/* Samplers of different CPUs are in different cache lines. */
#define SAMPLER_ALIGNMENT (CONFIG_KPROF_MAX_CPUS > 1 ? 64 : 8)
#define ALIGN_SAMPLER_SIZE(bytes)                                                                  \
	(((bytes) + SAMPLER_ALIGNMENT - 1) & ~(size_t)(SAMPLER_ALIGNMENT - 1))

/*
 * The samplers get 1/16 of the pool, but at least this; smaller dictionaries make samples too long.
 */
#define MIN_SAMPLER_POOL_BYTES (KPROF_IS_ENABLED(DWARF) ? 1024 : 512)

/* The reserved pages, the header, the sideband log, and two blocks for one CPU. */
#define MIN_POOL_PAGES (2 + KPROF_IS_ENABLED(FILES) + 1 + KPROF_IS_ENABLED(NAMES) + 2)

_Static_assert(KPROF_IS_ENABLED(HEAP) ||
		       (CONFIG_KPROF_STATIC_KB >= 4 &&
			KPROF_POOL_BYTES >=
				MIN_SAMPLER_POOL_BYTES + MIN_POOL_PAGES * KPROF_PAGE_SPAN),
	       "CONFIG_KPROF_STATIC_KB is too small for one CPU with the enabled features");
_Static_assert(CONFIG_KPROF_STATIC_KB <= 1048576, "CONFIG_KPROF_STATIC_KB is at most 1048576");

/* The pages of the pool. */
static size_t pool_pages;

static size_t multiply_by_cpus(size_t per_cpu)
{
	return per_cpu * kprof_host.cpus;
}

/* Returns the pages for `bytes` of records, allowing for block headers and fragmentation. */
static size_t count_record_pages(size_t bytes)
{
	if (bytes + 3 * KPROF_HEADER_SIZE <= KPROF_PAGE_BYTES)
		return 1;
	return 1 + (size_t)kprof_divide_u64(bytes, KPROF_PAGE_BYTES - 192, NULL);
}

static uint32_t get_max_sideband_pages(void)
{
	size_t configured =
		(CONFIG_KPROF_NAME_SLOTS - 1) /
			((KPROF_PAGE_BYTES - KPROF_HEADER_SIZE) / KPROF_SIDEBAND_RECORD_MAX) +
		1;

	return (uint32_t)kprof_max(
		kprof_is_heap_active() ? configured : kprof_min(configured, pool_pages >> 2), 2);
}

static size_t count_stop_pages(void)
{
	return count_record_pages(kprof_get_max_metadata_size());
}

/* A reader needs a snapshot's segment list, and with /prof an open file. */
static size_t count_reserved_pages(void)
{
	size_t segment_count =
		3 + kprof_host.cpus + (KPROF_IS_ENABLED(NAMES) ? get_max_sideband_pages() + 2 : 0);

	return count_stop_pages() + KPROF_IS_ENABLED(FILES) +
	       count_record_pages(kprof_get_max_metadata_size() +
				  segment_count * KPROF_RANGE_ENTRY_SIZE);
}

static uint32_t get_sideband_reserve(void)
{
	if (!KPROF_IS_ENABLED(NAMES))
		return 0;
	return kprof_is_heap_active() ? HEAP_SIDEBAND_RESERVE : (uint32_t)(pool_pages >> 6);
}

size_t kprof_count_quota_pages(const struct kprof_settings *settings)
{
	return kprof_is_heap_active()
		       ? multiply_by_cpus(
				 kprof_convert_kb_to_pages(settings->value[KPROF_CPUBUF_KB]) - 1)
		       : 0;
}

size_t kprof_count_start_pages(const struct kprof_settings *settings)
{
	bool uses_sparse_stacks = KPROF_IS_ENABLED(DWARF) && settings->value[KPROF_UNWIND_DWARF];

	/* The last two are for the header, and for one CPU's next block. */
	return count_reserved_pages() +
	       multiply_by_cpus(1 + KPROF_COUNT_SAMPLER_PAGES(uses_sparse_stacks)) +
	       kprof_count_quota_pages(settings) + KPROF_IS_ENABLED(NAMES) +
	       get_sideband_reserve() + 2;
}

/* Returns kprof_host.memory in KiB, clamped, or the maximum if it is unknown. */
static uint32_t get_memory_kb(void)
{
	uint64_t kb = kprof_host.memory >> 10;

	if (!kb || kb > MAX_MEMORY_KB)
		return MAX_MEMORY_KB;
	return (uint32_t)(kb < MIN_MEMORY_KB ? MIN_MEMORY_KB : kb);
}

uint32_t kprof_get_max_qlimit_kb(void)
{
	return KPROF_IS_ENABLED(HEAP) ? get_memory_kb() >> 5 : CONFIG_KPROF_STATIC_KB;
}

static uint32_t get_reserve_setting_pages(void)
{
	return kprof_convert_kb_to_pages(
		(uint32_t)kprof_min(kprof_get_setting(KPROF_RESERVE_KB), get_memory_kb() >> 2));
}

uint32_t kprof_get_ring_limit(void)
{
	if (kprof_is_heap_active())
		return kprof_convert_kb_to_pages(kprof_get_setting(KPROF_CPUBUF_KB)) +
		       get_reserve_setting_pages();
	/* In overwrite mode a ring keeps its pages, so the busiest CPU must not take them all. */
	return kprof_is_overwrite_mode()
		       ? (uint32_t)kprof_divide_u64(pool_pages, kprof_host.cpus, NULL)
		       : UINT32_MAX;
}

static void update_configurable_limits(void)
{
	struct kprof_session *session = &kprof_session;
	size_t quota_pages =
		multiply_by_cpus(kprof_convert_kb_to_pages(kprof_get_setting(KPROF_CPUBUF_KB)) - 1);

	kprof_queue.limit = kprof_convert_kb_to_pages(kprof_get_setting(KPROF_QLIMIT_KB));
	if (kprof_is_heap_active()) {
		session->freelist_pages =
			quota_pages + get_reserve_setting_pages() + get_sideband_reserve();
		/* The first poll must not drop the samples that `reserve` has buffered. */
		kprof_queue.limit = kprof_max(kprof_queue.limit, get_reserve_setting_pages());
	} else {
		quota_pages = kprof_min(quota_pages, 1 + (pool_pages >> 4));
	}
	session->low_watermark = session->reserved_pages + get_sideband_reserve() + quota_pages;
	for (unsigned cpu = 0; cpu < kprof_host.cpus && kprof_per_cpu_stats[cpu].ring; cpu++)
		kprof_store_relaxed(&kprof_per_cpu_stats[cpu].ring->max_pages,
				    kprof_get_ring_limit());
}

/* Overwrite mode discards the queued tag names, so `stop` or a snapshot needs pages for a copy. */
#ifdef CONFIG_KPROF_EVENTS
static void reserve_tag_name_pages(struct kprof_session *session)
{
	if (kprof_is_heap_active())
		return;

	size_t size = kprof_is_overwrite_mode() ? kprof_get_tag_names_size() : 0;

	kprof_tag_name_watermark = session->reserved_pages;
	/* An open file and the rest of the header take reserved pages before the names do. */
	if (size)
		session->reserved_pages += kprof_min(
			count_record_pages(size) + session->stop_pages + 1, pool_pages >> 1);
}
#else
#define reserve_tag_name_pages(session) ((void)0)
#endif

void kprof_update_memory_limits(void)
{
	struct kprof_session *session = &kprof_session;

	session->freelist_pages = session->reserved_pages = session->stop_pages = 0;
	if (!session->running)
		return;
	session->stop_pages = count_stop_pages();
	session->reserved_pages = count_reserved_pages();
	reserve_tag_name_pages(session);
	session->freelist_pages = pool_pages;
	if (KPROF_IS_ENABLED(NAMES)) {
		kprof_store_relaxed(&session->max_sideband_pages, get_max_sideband_pages());
		kprof_store_relaxed(&session->sideband_reserve, get_sideband_reserve());
	}
	if (KPROF_HAS_LIMITS)
		update_configurable_limits();
}

int kprof_init_memory_limits(struct kprof_error *error)
{
	size_t sampler_bytes = 0;

	if (!KPROF_IS_ENABLED(HEAP)) {
		sampler_bytes = kprof_min(kprof_max(KPROF_POOL_BYTES / 16, MIN_SAMPLER_POOL_BYTES),
					  multiply_by_cpus(ALIGN_SAMPLER_SIZE(MAX_SAMPLER_SIZE)));
		sampler_bytes =
			kprof_min(kprof_max(sampler_bytes,
					    multiply_by_cpus(ALIGN_SAMPLER_SIZE(MIN_SAMPLER_SIZE))),
				  KPROF_POOL_BYTES);
	}
	kprof_set_sampler_memory(kprof_reserve_pool_bytes(sampler_bytes),
				 (size_t)kprof_divide_u64(sampler_bytes, kprof_host.cpus, NULL) &
					 ~(size_t)(SAMPLER_ALIGNMENT - 1));
	pool_pages = kprof_count_free_pages();
	/* The text checksums must not make a small pool unusable. */
	if (!KPROF_IS_ENABLED(HEAP) && pool_pages < kprof_count_start_pages(&kprof_settings))
		kprof_checksummed_size = 0;
	if (KPROF_IS_ENABLED(HEAP) || pool_pages >= kprof_count_start_pages(&kprof_settings))
		return KPROF_OK;
	return kprof_set_error(error, KPROF_NO_MEMORY,
			       "CONFIG_KPROF_STATIC_KB (%d) is too small for %u CPUs",
			       CONFIG_KPROF_STATIC_KB, kprof_host.cpus);
}
