/* Writes the headers of blocks: see block.h. */
#include "block.h"

#include "../../lib/crc32c.h"
#include "../core/arch.h"
#include "../core/state.h"

void kprof_block_begin(struct kprof_block *block, unsigned cpu, uint32_t sequence)
{
	kprof_memset(block, 0, sizeof *block);
	block->magic = kprof_convert_le32(KPROF_BLOCK_MAGIC);
	block->checksum = kprof_convert_le32(KPROF_UNSEALED_CHECK(kprof_session.id, sequence));
	block->version = KPROF_FORMAT_VERSION;
	block->cpu = kprof_convert_le16((uint16_t)cpu);
	block->session = kprof_convert_le32(kprof_session.id);
	block->sequence = kprof_convert_le32(sequence);
	block->length = kprof_convert_le16(KPROF_HEADER_SIZE);
	block->arch = KPROF_THIS_ARCH;
	block->word_size = KPROF_WORD_SIZE;
}

static void finalize_header(struct kprof_block *header, const uint8_t *records, size_t length)
{
	header->length = kprof_convert_le16((uint16_t)length);
	header->flags = KPROF_BLOCK_SEALED;

	uint32_t checksum = kprof_compute_crc32c((uint8_t *)header + KPROF_AT_VERSION,
						 KPROF_HEADER_SIZE - KPROF_AT_VERSION);

	header->checksum = kprof_convert_le32(
		kprof_crc32c_update(checksum, records, length - KPROF_HEADER_SIZE));
}

void kprof_block_finalize(struct kprof_block *block, size_t length)
{
	finalize_header(block, block->records, length);
}

struct kprof_block_range kprof_get_block_range(struct kprof_page *page)
{
	/* Acquire: pairs with kprof_ring_commit(), which stores this word after the records. */
	uint32_t commit = kprof_convert_le32(kprof_load_acquire(kprof_get_commit_word(page)));

	return (struct kprof_block_range){page, (uint16_t)commit, (uint16_t)(commit >> 16), 0};
}

void kprof_finalize_block_range(const struct kprof_block_range *range, struct kprof_block *header)
{
	const uint8_t *bytes = range->page->bytes;

	/* The writer may be storing the commit word, so the copy skips it. */
	if (header != kprof_get_page_block(range->page)) {
		kprof_memcpy(header, bytes, KPROF_AT_LENGTH);
		kprof_memcpy((uint8_t *)header + KPROF_AT_TIME, bytes + KPROF_AT_TIME,
			     KPROF_HEADER_SIZE - KPROF_AT_TIME);
	}
	header->samples = kprof_convert_le16(range->samples);
	header->skip = kprof_convert_le16(range->skip);
	finalize_header(header, bytes + KPROF_HEADER_SIZE, range->length);
}
