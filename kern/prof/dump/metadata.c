/* Serializes the session state as the records of docs/format.md: see metadata.h. */
#include "metadata.h"

#include "../../lib/crc32c.h"
#include "../../lib/varint.h"
#include "../buffer/queue.h"
#include "../buffer/stats.h"
#include "../core/arch.h"
#include "../core/events.h"
#include "../core/settings.h"
#include "../core/state.h"
#include "../core/text_checksum.h"
#include "tag_names.h"

#define KERNEL_NAME_MAX_BYTES 63
/* Without these features the header is never removed from the queue. */
#define HAS_HEADER_COPY (KPROF_IS_ENABLED(COMMANDS) || KPROF_IS_ENABLED(STREAM))

/* The maximum size of each record. COUNTS_BOUND assumes counts of at most 42 bits. */
#define ADDRESS_BOUND (KPROF_WORD_SIZE == 8 ? 10 : 5)
#define SESSION_BOUND (40 + 3 * ADDRESS_BOUND) /* without its strings */
#define EVENT_BOUND (KPROF_DEFINES_EVENTS ? 37 + KPROF_EVENT_NAME_MAX : 26)
#define CODE_BOUND (2 + 3 * ADDRESS_BOUND)
#define TEXT_CHECKSUM_BOUND (9 + ADDRESS_BOUND)
#define COUNTS_BOUND (15 + 8 * 6)
#define END_BOUND 18
#define LOSSES_BOUND (2 + 6 * KPROF_VARINT_MAX)

uint32_t kprof_sideband_lost;

uint8_t kprof_header_for_image[KPROF_HEADER_SIZE + SESSION_BOUND + KPROF_BUILD_ID_MAX +
			       KERNEL_NAME_MAX_BYTES + KPROF_EVENT_TABLE_SIZE * EVENT_BOUND +
			       KPROF_CODE_MAX * CODE_BOUND];
static uint8_t losses_for_image[KPROF_HEADER_SIZE + LOSSES_BOUND];

_Static_assert(sizeof kprof_header_for_image <= KPROF_BLOCK_MAX,
	       "the session header must fit in KPROF_BLOCK_MAX bytes");

static void get_kernel_strings(struct kprof_string *strings)
{
	const char *name = kprof_host.name ? kprof_host.name : "";

	strings[0].bytes = kprof_host.build_id;
	strings[0].length = kprof_min(kprof_host.build_id_size, KPROF_BUILD_ID_MAX);
	strings[1].bytes = name;
	strings[1].length = kprof_min(kprof_strlen(name), KERNEL_NAME_MAX_BYTES);
}

/* `companion`, if not NULL, goes into the same block. */
static void write_session_record(struct kprof_writer *writer, const struct kprof_record *companion)
{
	uint64_t numbers[] = {
		kprof_session.number,
		KPROF_IS_ENABLED(HOTPLUG) ? kprof_session.cpu_count : kprof_host.cpus,
		kprof_host.clock_hz,
		kprof_session.start,
		(kprof_is_overwrite_mode() ? KPROF_SESSION_OVERWRITE : 0) |
			(kprof_get_setting(KPROF_JITTER) ? KPROF_SESSION_JITTER : 0) |
			(KPROF_FRAME_HAS_CHAIN ? 0 : KPROF_SESSION_NO_CHAIN) |
			(kprof_uses_sparse_stacks() ? KPROF_SESSION_SPARSE : 0) |
			(KPROF_IS_ENABLED(NMI) && KPROF_IS_ENABLED(COMMANDS) ? KPROF_SESSION_HAS_NMI
									     : 0) |
			(KPROF_IS_CORTEX_M ? KPROF_SESSION_CORTEX_M : 0) |
			(kprof_has_secure_fp() ? KPROF_SESSION_SECURE_FP : 0),
		kprof_get_setting(KPROF_DEPTH),
		kprof_relocation_address,
		kprof_host.kernel_start,
		kprof_host.kernel_size,
		KPROF_FRAME_REGISTER,
		kprof_encode_zigzag((uintptr_t)KPROF_FRAME_RECORD_OFFSET),
		kprof_encode_zigzag((uintptr_t)KPROF_FRAME_RECORD_OFFSET + 1),
	};
	struct kprof_string strings[2];
	struct kprof_record record = {
		KPROF_RECORD_SESSION, KPROF_ARRAY_SIZE(numbers), 2, numbers, strings,
		kprof_host.boot_id,
	};

	get_kernel_strings(strings);
	if (companion) {
		size_t length =
			kprof_get_record_length(companion) + kprof_get_record_length(&record);

		if (kprof_writer_reserve(writer, length))
			writer->out -= length;
		kprof_write_record(writer, companion);
	}
	kprof_write_record(writer, &record);
}

static void write_numbers(struct kprof_writer *writer, enum kprof_record_type type,
			  const uint64_t *numbers, size_t count)
{
	kprof_write_record(writer,
			   &(struct kprof_record){type, (uint8_t)count, 0, numbers, NULL, 0});
}

static void write_event_record(struct kprof_writer *writer, unsigned number)
{
	struct kprof_event_entry *entry = &kprof_event_table[number];
	const struct kprof_event *event = &entry->event;
	uint64_t numbers[] = {
		number,
		event->flags,
		number == KPROF_EVENT_TIMER
			? kprof_get_period_ns(kprof_get_setting(KPROF_PERIOD_US))
			: event->period,
		KPROF_DEFINES_EVENTS ? event->frequency : 0,
		event->perf_type,
		event->perf_config,
		KPROF_DEFINES_EVENTS ? kprof_load_relaxed(&entry->throttle_count) : 0,
	};
	struct kprof_string name = {event->name, kprof_strlen(event->name)};
	const struct kprof_software_event *declared = kprof_get_event_declaration(event);
	uint32_t unit_and_tag =
		declared ? declared->unit | declared->tag << KPROF_TAG_KIND_SHIFT : 0;

	kprof_write_record(writer,
			   &(struct kprof_record){KPROF_RECORD_EVENT, KPROF_ARRAY_SIZE(numbers), 1,
						  numbers, &name, unit_and_tag});
}

void kprof_write_header(struct kprof_writer *writer)
{
	write_session_record(writer, NULL);
	for (unsigned number = 0; number < KPROF_EVENT_TABLE_SIZE; number++)
		if (kprof_event_table[number].in_session)
			write_event_record(writer, number);
	for (size_t i = 0; i < kprof_host.code_count; i++) {
		const struct kprof_code *code = &kprof_host.code[i];
		uint64_t numbers[] = {code->start, code->size, code->linked_at};

		write_numbers(writer, KPROF_RECORD_CODE, numbers, KPROF_ARRAY_SIZE(numbers));
	}
	/* Last, since the copy for memory images may not fit them all. */
	if (KPROF_IS_ENABLED(EVENTS))
		kprof_write_tag_names(writer);
}

void kprof_write_counts(struct kprof_writer *writer, uint64_t now)
{
	for (unsigned cpu = 0; cpu < kprof_count_seen_cpus(); cpu++) {
		uint64_t numbers[4 + KPROF_COUNT_KINDS], *counts = numbers + 4;

		kprof_sum_counts(counts, cpu, cpu + 1, false);
		numbers[0] = cpu;
		numbers[1] = now;
		numbers[2] = (kprof_per_cpu_stats[cpu].timer_ran ? KPROF_COUNTS_TIMER : 0) |
			     (KPROF_IS_ENABLED(HOTPLUG) && kprof_per_cpu_stats[cpu].was_offline
				      ? KPROF_COUNTS_OFFLINE
				      : 0);
		numbers[3] = counts[KPROF_KEPT] + kprof_sum_losses(counts);
		write_numbers(writer, KPROF_RECORD_COUNTS, numbers, KPROF_ARRAY_SIZE(numbers));
	}
}

/* Writes the checksum of the aligned chunk at `pc`, clipped to the kernel's range. */
static void write_text_checksum(struct kprof_writer *writer, uintptr_t pc, uintptr_t chunk_size)
{
	uintptr_t start = kprof_max(pc & -chunk_size, kprof_host.kernel_start);
	uintptr_t size = kprof_min(chunk_size - (start & (chunk_size - 1)),
				   kprof_checksummed_size - (start - kprof_host.kernel_start));
	uint64_t numbers[] = {start, size, kprof_compute_crc32c((const void *)start, size)};

	write_numbers(writer, KPROF_RECORD_TEXT_CHECKSUM, numbers, KPROF_ARRAY_SIZE(numbers));
}

static void write_text_checksums(struct kprof_writer *writer)
{
	for (unsigned index = 0; index < KPROF_SAMPLED_PCS; index++) {
		uintptr_t pc = 0;

		for (unsigned cpu = 0; !pc && cpu < CONFIG_KPROF_MAX_CPUS; cpu++)
			pc = kprof_load_relaxed(&kprof_cpus[cpu].sampled_pcs[index]);
		for (unsigned i = 0; pc && i < KPROF_TEXT_CHUNK_SIZES; i++)
			write_text_checksum(writer, pc,
					    KPROF_MIN_TEXT_CHUNK << KPROF_TEXT_CHUNK_SHIFT * i);
	}
}

void kprof_write_trailer(struct kprof_writer *writer, uint64_t now)
{
	uint64_t numbers[] = {
		now,
		kprof_session.running ? KPROF_END_RUNNING : 0,
		KPROF_IS_ENABLED(NAMES) ? kprof_load_relaxed(&kprof_sideband_lost) : 0,
	};

	write_text_checksums(writer);
	kprof_write_counts(writer, now);
	/*
	 * A kppipe reader may leave only the last block for the next reader, so that block repeats
	 * the session record.
	 */
	write_session_record(writer,
			     &(struct kprof_record){KPROF_RECORD_END, KPROF_ARRAY_SIZE(numbers), 0,
						    numbers, NULL, 0});
}

void kprof_write_omitted_count(struct kprof_writer *writer)
{
	if (!KPROF_IS_ENABLED(STREAM) || !kprof_queue.delivered)
		return;
	/* In a separate block, since it may refer to an earlier session. */
	kprof_writer_close(writer);
	write_numbers(writer, KPROF_RECORD_OMITTED, &kprof_queue.delivered, 1);
	if (writer->block)
		((struct kprof_block *)writer->block)->session =
			kprof_convert_le32(kprof_queue.delivered_session);
	kprof_writer_close(writer);
}

size_t kprof_get_max_metadata_size(void)
{
	struct kprof_string strings[2];

	get_kernel_strings(strings);
	return 2 * (SESSION_BOUND + strings[0].length + strings[1].length) +
	       KPROF_EVENT_TABLE_SIZE * EVENT_BOUND + END_BOUND +
	       (KPROF_IS_ENABLED(EVENTS) && kprof_is_heap_active() ? kprof_get_tag_names_size()
								   : 0) +
	       (kprof_checksummed_size
			? KPROF_SAMPLED_PCS * KPROF_TEXT_CHUNK_SIZES * TEXT_CHECKSUM_BOUND
			: 0) +
	       kprof_host.code_count * CODE_BOUND + kprof_host.cpus * COUNTS_BOUND;
}

void kprof_save_header_for_image(void)
{
	struct kprof_writer writer = {.buffer = kprof_header_for_image,
				      .size = sizeof kprof_header_for_image};

	if (HAS_HEADER_COPY) {
		kprof_write_header(&writer);
		kprof_writer_close(&writer);
	}
}

void kprof_save_losses_for_image(void)
{
	struct kprof_writer writer = {.buffer = losses_for_image, .size = sizeof losses_for_image};
	uint64_t counts[KPROF_COUNT_KINDS];

	kprof_losses_changed = false;
	kprof_sum_counts(counts, 0, kprof_host.cpus, false);
	/* The record is the time, followed by the counts after KPROF_KEPT. */
	counts[KPROF_KEPT] = kprof_read_clock();
	write_numbers(&writer, KPROF_RECORD_LOSSES, counts, KPROF_MISSED + 1);
	kprof_writer_close(&writer);
}

void kprof_clear_image_copies(void)
{
	if (HAS_HEADER_COPY)
		kprof_memset(kprof_header_for_image, 0, sizeof kprof_header_for_image);
	kprof_memset(losses_for_image, 0, sizeof losses_for_image);
}
