/* Traverses the profiler's page lists, and reads its per-CPU statistics: see pages.h. */
#include "pages.h"

#include "model/model.h"

constexpr int MAX_STATS_SIZE = 1024;
constexpr int U32_SIZE = sizeof(u32);
constexpr int U64_SIZE = sizeof(u64);

/* Pages that were consecutive in the queue when they were read. */
struct page_run {
	u64 last;
};

struct cached_page {
	u64 traversal; /* the last traversal that reached it */
	/* Set if it was read in the queue, and its first block header is unique. */
	struct page_run *page_run;
	u8 first_header[KPROF_HEADER_SIZE];
};

static bool read_bytes(struct kernel_memory *memory, u64 address, void *bytes, size_t size)
{
	return size == (memory->physical ? memory->target->operations->read_physical_memory(
						   memory->target, address + memory->physical_shift,
						   bytes, size)
					 : k2p_read_target(memory->target, address, bytes, size));
}

/* Reads the profiler's static data, and fails if it is unreadable. */
static void read_state(struct kernel_memory *memory, u64 address, void *bytes, size_t size)
{
	if (!read_bytes(memory, address, bytes, size))
		k2p_raise_error(memory->target->env, "cannot read the profiler's state at 0x%llx",
				address);
}

static u64 read_number(struct kernel_memory *memory, u64 address, size_t size)
{
	u8 bytes[U64_SIZE];

	read_state(memory, address, bytes, size);
	return k2p_read_le(bytes, size);
}

static u64 read_pointer(struct kernel_memory *memory, u64 address)
{
	return address ? read_number(memory, address, memory->target->word_size) : 0;
}

bool memory_read_descriptor(struct kernel_memory *memory, u64 address)
{
	const size_t word = memory->target->word_size;
	u8 bytes[KPROF_ROOT_WORDS * U64_SIZE];
	u64 *descriptor = memory->descriptor;

	if (!read_bytes(memory, address, bytes, KPROF_ROOT_WORDS * word))
		return false;
	for (size_t i = 0; i < KPROF_ROOT_WORDS; i++)
		descriptor[i] = k2p_read_le(bytes + i * word, word);
	const u64 stats_size = descriptor[KPROF_ROOT_LEDGER_SIZE];

	return descriptor[KPROF_ROOT_AT_MAGIC] == KPROF_ROOT_MAGIC && descriptor[KPROF_ROOT_LOCK] &&
	       k2p_is_in_bounds(descriptor[KPROF_ROOT_PAGE_USED], U32_SIZE, KPROF_BLOCK_MAX) &&
	       k2p_is_in_bounds(descriptor[KPROF_ROOT_PAGE_NEXT], word,
				descriptor[KPROF_ROOT_PAGE_USED]) &&
	       stats_size <= MAX_STATS_SIZE &&
	       k2p_is_in_bounds(0, KPROF_ROOT_COUNT_KINDS * U64_SIZE, stats_size) &&
	       k2p_is_in_bounds(descriptor[KPROF_ROOT_LEDGER_NEXT_SAMPLE], U64_SIZE, stats_size) &&
	       k2p_is_in_bounds(descriptor[KPROF_ROOT_LEDGER_SKIPS],
				KPROF_ROOT_SKIP_KINDS * U32_SIZE, stats_size) &&
	       k2p_is_in_bounds(descriptor[KPROF_ROOT_LEDGER_RING], word, stats_size);
}

bool memory_is_locked(struct kernel_memory *memory)
{
	return read_number(memory, memory->descriptor[KPROF_ROOT_LOCK], U32_SIZE);
}

static void record_bad_page(struct kernel_memory *memory, u64 address)
{
	const u64 key[] = {address, 0}; /* longer than the key of a cached page */
	bool *is_recorded = k2p_table_get(memory->target->env, &memory->pages, key, sizeof(key),
					  sizeof(*is_recorded));

	if (!*is_recorded && !memory->bad_pages++)
		memory->bad_address = address;
	*is_recorded = true;
}

/* Returns true if the last page read has a valid block at `offset` that ends by `end`. */
static bool find_block(struct kernel_memory *memory, size_t offset, size_t end,
		       struct k2p_block *block)
{
	const u8 *bytes = memory->page + offset;

	if (!k2p_is_in_bounds(offset, KPROF_HEADER_SIZE, end) ||
	    k2p_read_le32(bytes) != KPROF_BLOCK_MAGIC)
		return false;
	*block = k2p_decode_block_header(bytes);
	if (block->length < KPROF_HEADER_SIZE || !k2p_is_in_bounds(offset, block->length, end) ||
	    block->word_size != memory->target->word_size)
		return false;
	if (block->version > KPROF_SPARSE_VERSION)
		k2p_raise_error(memory->target->env,
				"the kernel writes format version %u; use a newer kprof-attach",
				block->version);
	return k2p_read_le32(bytes + KPROF_AT_CHECKSUM) ==
	       (block->is_finalized
			? k2p_compute_crc32c(memory->target->env, &memory->crc,
					     bytes + KPROF_AT_VERSION,
					     block->length - KPROF_AT_VERSION)
			: KPROF_UNSEALED_CHECK(block->session,
					       k2p_read_le32(bytes + KPROF_AT_SEQUENCE)));
}

/*
 * Reads a page of the current traversal. Returns NULL if it is unreadable, or the list has a cycle.
 */
static struct cached_page *read_page(struct kernel_memory *memory, u64 address)
{
	struct cached_page *cached = k2p_table_get(memory->target->env, &memory->pages, &address,
						   sizeof(address), sizeof(*cached));

	if (cached->traversal == memory->traversal_count ||
	    !read_bytes(memory, address, memory->page,
			memory->descriptor[KPROF_ROOT_PAGE_USED] + U32_SIZE)) {
		record_bad_page(memory, address);
		return nullptr;
	}
	cached->traversal = memory->traversal_count;
	return cached;
}

static u64 get_next_page(const struct kernel_memory *memory)
{
	return k2p_read_le(memory->page + memory->descriptor[KPROF_ROOT_PAGE_NEXT],
			   memory->target->word_size);
}

/* Returns false if the page has no valid block, so that its link cannot be trusted. */
static bool merge_queued_blocks(struct kernel_memory *memory, u64 address)
{
	u64 used = k2p_read_le32(memory->page + memory->descriptor[KPROF_ROOT_PAGE_USED]);
	size_t end = k2p_min(used, memory->descriptor[KPROF_ROOT_PAGE_NEXT]), valid_size = 0;
	struct k2p_block block;

	for (size_t offset = 0; offset < end; offset++)
		if (find_block(memory, offset, end, &block)) {
			merge_block(memory->merger, &block);
			valid_size += block.length;
			offset += block.length - 1;
		}
	if (valid_size != used)
		record_bad_page(memory, address);
	return valid_size;
}

/*
 * Pages leave a queue only at its head. So if a page from an earlier poll is still queued, the rest
 * of its run is too, and only the last of them can have grown.
 */
static void traverse_queue(struct kernel_memory *memory, u64 address)
{
	struct cached_page *cached;
	struct page_run *page_run = nullptr;

	for (memory->traversal_count++; address && (cached = read_page(memory, address));) {
		bool is_old = cached->page_run &&
			      !memcmp(cached->first_header, memory->page, KPROF_HEADER_SIZE);

		if (is_old && cached->page_run->last != address) {
			page_run = cached->page_run;
			address = page_run->last;
			continue;
		}
		if (!merge_queued_blocks(memory, address))
			return;
		if (is_old)
			page_run = cached->page_run;
		else if (!page_run)
			page_run = k2p_alloc_memory(memory->target->env, sizeof(*page_run));
		page_run->last = address;
		cached->page_run =
			k2p_read_le16(memory->page + KPROF_AT_SAMPLES) ? page_run : nullptr;
		memcpy(cached->first_header, memory->page, KPROF_HEADER_SIZE);
		address = get_next_page(memory);
	}
}

/* For a ring buffer or the sideband log. Returns the number after that of the last sample, or 0. */
static u64 traverse_open_blocks(struct kernel_memory *memory, u64 address, unsigned cpu)
{
	struct k2p_block block;
	u64 end = 0;

	for (memory->traversal_count++; address && read_page(memory, address);
	     address = get_next_page(memory)) {
		if (!find_block(memory, 0, memory->descriptor[KPROF_ROOT_PAGE_NEXT], &block)) {
			/*
			 * A CPU that overwrites its only page may be halted with a partial header.
			 */
			if (get_next_page(memory))
				record_bad_page(memory, address);
			break;
		}
		if (block.cpu != cpu || block.session != memory->session_id)
			break;
		/* A reader in the kernel may have consumed the samples that were copied out. */
		block.skip = 0;
		merge_block(memory->merger, &block);
		end = block.first + block.samples;
	}
	return end;
}

static void merge_header(struct kernel_memory *memory)
{
	const u64 address = memory->descriptor[KPROF_ROOT_HEADER];
	struct k2p_block block;

	if (!address)
		return;
	size_t length = k2p_min(read_number(memory, address + KPROF_AT_LENGTH, sizeof(u16)),
				KPROF_BLOCK_MAX);

	read_state(memory, address, memory->page, length);
	if (find_block(memory, 0, length, &block))
		merge_block(memory->merger, &block);
}

/* Returns the counts in `stats`, plus the drops that have not been added to them yet. */
static struct k2p_counts_record read_counts(struct kernel_memory *memory, const u8 *stats, u32 cpu)
{
	const u64 *descriptor = memory->descriptor;
	u8 drops[KPROF_ROOT_SKIP_KINDS * U32_SIZE];
	struct k2p_counts_record counts = {.kept = k2p_read_le64(stats)};
	u64 *const totals[KPROF_ROOT_COUNT_KINDS - 1] = {&counts.lost[0], &counts.lost[1],
							 &counts.lost[2], &counts.lost[3],
							 &counts.missed,  &counts.filtered};
	u64 *const drop_totals[KPROF_ROOT_SKIP_KINDS] = {totals[0], totals[1], totals[2], totals[4],
							 totals[5]};

	read_state(memory, descriptor[KPROF_ROOT_SKIPS] + cpu * descriptor[KPROF_ROOT_SKIPS_APART],
		   drops, sizeof(drops));
	for (size_t i = 0; i < K2P_ARRAY_SIZE(totals); i++)
		*totals[i] = k2p_read_le64(stats + (i + 1) * U64_SIZE);
	for (size_t i = 0; i < K2P_ARRAY_SIZE(drop_totals); i++)
		*drop_totals[i] +=
			k2p_read_le32(drops + i * U32_SIZE) -
			k2p_read_le32(stats + descriptor[KPROF_ROOT_LEDGER_SKIPS] + i * U32_SIZE);
	counts.taken = counts.kept + k2p_sum_lost_samples(&counts);
	return counts;
}

[[noreturn]] static void raise_reset_error(const struct kernel_memory *memory)
{
	k2p_raise_error(memory->target->env, "the target has been reset");
}

static void merge_cpu(struct kernel_memory *memory, struct merged_session *session, u32 number)
{
	const u64 *descriptor = memory->descriptor;
	struct merged_cpu *cpu = get_merged_cpu(memory->merger, session, number);
	u8 stats[MAX_STATS_SIZE];

	read_state(memory,
		   descriptor[KPROF_ROOT_LEDGERS] + number * descriptor[KPROF_ROOT_LEDGER_SIZE],
		   stats, descriptor[KPROF_ROOT_LEDGER_SIZE]);
	struct k2p_counts_record counts = read_counts(memory, stats, number);
	u64 accounted = k2p_read_le64(stats + descriptor[KPROF_ROOT_LEDGER_NEXT_SAMPLE]);
	u64 ring =
		k2p_read_le(stats + descriptor[KPROF_ROOT_LEDGER_RING], memory->target->word_size);

	/*
	 * Samples that left the ring before the first poll, or by a `clear`, are not in kpdata
	 * either.
	 */
	if (!memory->poll_count || session->was_cleared)
		cpu->next_sample = k2p_max(cpu->next_sample, accounted);
	if (ring) {
		u64 oldest = read_pointer(memory, ring + descriptor[KPROF_ROOT_RING_OLDEST]);
		u64 written = traverse_open_blocks(memory, oldest, number);

		if (written && written < cpu->next_sample && !memory_is_locked(memory))
			raise_reset_error(memory);
		counts.taken += k2p_max(written, accounted) - accounted;
	}
	merge_counts(cpu, &counts);
}

/* Returns true if a new session has started since the last poll. */
static bool read_session(struct kernel_memory *memory)
{
	const u64 *descriptor = memory->descriptor;
	u32 id = read_number(memory, descriptor[KPROF_ROOT_SESSION_ID], U32_SIZE);
	u32 number = read_number(memory, descriptor[KPROF_ROOT_SESSION_NUMBER], U32_SIZE);
	bool is_new = memory->poll_count && number > memory->session_number;

	if (number < memory->session_number ||
	    (memory->poll_count && !is_new && id != memory->session_id &&
	     !memory_is_locked(memory)))
		raise_reset_error(memory);
	if (is_new || !memory->poll_count) {
		memory->session_id = id;
		memory->session_number = number;
	}
	memory->running = read_pointer(memory, descriptor[KPROF_ROOT_LEDGERS] +
						       descriptor[KPROF_ROOT_LEDGER_RING]);
	return is_new;
}

void memory_merge_new_blocks(struct kernel_memory *memory)
{
	const u64 *descriptor = memory->descriptor;
	bool is_new = read_session(memory);

	traverse_queue(memory, read_pointer(memory, descriptor[KPROF_ROOT_PARKED]));
	traverse_queue(memory, read_pointer(memory, descriptor[KPROF_ROOT_QUEUE]));
	if (memory->running || is_new || find_merged_session(memory->merger, memory->session_id))
		merge_header(memory);
	traverse_open_blocks(memory, read_pointer(memory, descriptor[KPROF_ROOT_NAMES]),
			     KPROF_METADATA_CORE);

	struct merged_session *session = find_merged_session(memory->merger, memory->session_id);
	u32 cpus = k2p_min(read_number(memory, descriptor[KPROF_ROOT_CORES], U32_SIZE),
			   K2P_MAX_TARGET_CPUS);

	for (u32 number = 0; session && number < cpus; number++)
		merge_cpu(memory, session, number);
	if (session) {
		session->was_cleared = false;
		session->stopped = !memory->running;
		session->names_lost =
			k2p_max(session->names_lost,
				read_number(memory, descriptor[KPROF_ROOT_NAMES_LOST], U32_SIZE));
	}
	memory->poll_count++;
}
