/* Writes records and their blocks: see record.h. */
#include "record.h"

#include "../../lib/varint.h"
#include "../buffer/queue.h"
#include "../core/state.h"

static size_t get_varint_length(uint64_t value)
{
	size_t length = 1;

	while (value >>= 7)
		length++;
	return length;
}

static size_t get_fields_length(const struct kprof_record *record)
{
	size_t length = record->last ? get_varint_length(record->last) : 0;

	for (size_t i = 0; i < record->number_count; i++)
		length += get_varint_length(record->numbers[i]);
	for (size_t i = 0; i < record->string_count; i++)
		length += get_varint_length(record->strings[i].length) + record->strings[i].length;
	return length;
}

size_t kprof_get_record_length(const struct kprof_record *record)
{
	size_t length = get_fields_length(record);

	return 1 + get_varint_length(length) + length;
}

void kprof_encode_record_body(uint8_t *out, const struct kprof_record *record)
{
	out = kprof_put_varint(out + 1, get_fields_length(record));
	for (size_t i = 0; i < record->number_count; i++)
		out = kprof_put_varint(out, record->numbers[i]);
	for (size_t i = 0; i < record->string_count; i++) {
		const struct kprof_string *string = &record->strings[i];

		out = kprof_put_varint(out, string->length);
		if (string->length)
			kprof_memcpy(out, string->bytes, string->length);
		out += string->length;
	}
	if (record->last)
		kprof_put_varint(out, record->last);
}

bool kprof_writer_close(struct kprof_writer *writer)
{
	struct kprof_block *block = (struct kprof_block *)writer->block;

	if (block) {
		size_t length = (size_t)(writer->out - writer->block);

		kprof_block_finalize(block, length);
		if (writer->queue)
			kprof_qio_commit(writer->queue, length);
		else if (KPROF_IS_ENABLED(PANIC) && writer->emit_block)
			writer->emit_block(block);
		else
			writer->size = 0;
		writer->block = NULL;
	}
	return !writer->failed;
}

static bool open_metadata_block(struct kprof_writer *writer, size_t length)
{
	uint8_t *block = length <= writer->size ? writer->buffer : NULL;

	if (writer->queue == &kprof_queue.blocks)
		block = kprof_queue_reserve(length, writer->forced);
	else if (writer->queue)
		block = kprof_reserve_for_reader(writer->queue, length);
	if (!block)
		return false;
	kprof_block_begin((struct kprof_block *)block, KPROF_METADATA_CORE, 0);
	writer->block = block;
	writer->out = block + KPROF_HEADER_SIZE;
	writer->end =
		block + (writer->queue ? kprof_qio_get_free_bytes(writer->queue) : writer->size);
	return true;
}

uint8_t *kprof_writer_reserve(struct kprof_writer *writer, size_t length)
{
	if (!writer->block || length > (size_t)(writer->end - writer->out)) {
		kprof_writer_close(writer);
		if (!open_metadata_block(writer, KPROF_HEADER_SIZE + length)) {
			writer->failed = true;
			return NULL;
		}
	}
	writer->out += length;
	return writer->out - length;
}

void kprof_write_record(struct kprof_writer *writer, const struct kprof_record *record)
{
	uint8_t *out = kprof_writer_reserve(writer, kprof_get_record_length(record));

	if (out) {
		*out = record->type;
		kprof_encode_record_body(out, record);
	}
}
