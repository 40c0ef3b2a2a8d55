/* Reports an input that has the wrong file type, and the corrupt ranges of a dump. */
#include "dump.h"

void k2p_record_corruption(struct k2p_dump *dump, u64 start, u64 end)
{
	struct k2p_corruption *damage = &dump->corruption;

	if (start == end)
		return;
	if (!damage->range_count || start != damage->last_end) {
		if (damage->range_count < K2P_MAX_LISTED_RANGES)
			damage->listed[damage->range_count].start = start;
		damage->range_count++;
	}
	if (damage->range_count <= K2P_MAX_LISTED_RANGES)
		damage->listed[damage->range_count - 1].end = end;
	damage->bytes += end - start;
	damage->last_end = end;
}

bool k2p_is_resent_block(struct k2p_dump *dump, u64 start, u64 end, struct k2p_block *block)
{
	/* The next reader restarts at the page that contained the block. */
	const size_t lookahead = (size_t)2 * KPROF_BLOCK_MAX, size = end - start;
	size_t available;

	if (start == end || end - start >= KPROF_BLOCK_MAX || dump->kind == K2P_IMAGE)
		return false;
	const u8 *partial = k2p_input_peek(&dump->input, start, size + lookahead, &available);

	block->bytes = partial + size;
	available = k2p_min(available, size + lookahead);
	for (size_t offset = size, length; offset + KPROF_HEADER_SIZE <= available;
	     offset += length) {
		length = k2p_read_le16(partial + offset + KPROF_AT_LENGTH);
		if (k2p_read_le32(partial + offset) != KPROF_BLOCK_MAGIC ||
		    length < KPROF_HEADER_SIZE)
			break;
		if (size < length && offset + size <= available &&
		    !memcmp(partial, partial + offset, size))
			return true;
	}
	return false;
}

void k2p_reject_other_formats(struct k2p_dump *dump)
{
	static const struct {
		const char *magic, *description;
	} signatures[] = {
		{"PERFILE2", "is a perf.data already; read it with `perf report -i`"},
		{"2ELIFREP", "is a perf.data already; read it with `perf report -i`"},
		{"\177ELF",
		 "is an ELF program, not a dump; pass the kernel with -k, the dump with -i"},
		{"\3757zXZ", "is compressed with xz; pass it through `xz -dc`"},
		{"\050\265\057\375", "is compressed with zstd; pass it through `zstd -dc`"},
		{"BZh", "is compressed with bzip2; pass it through `bzip2 -dc`"},
		{"PK\3\4", "is a zip archive; unpack it first"},
		{"makedumpfile", "is a compressed memory image; save one in ELF or raw form"},
		{"KDUMP   ", "is a compressed memory image; save one in ELF or raw form"},
	};
	enum {
		ELF_BYTE_ORDER_OFFSET = 5,
		ELF_TYPE_OFFSET = 16,
		ELF_LITTLE_ENDIAN = 1,
		ELF_TYPE_CORE = 4
	};
	size_t available;
	const u8 *bytes = k2p_input_peek(&dump->input, 0, 32, &available);

	if (!available)
		k2p_raise_error(
			dump->env,
			"%s is empty; start the profiler, stop it, and copy /prof/kpdata again",
			dump->input.name);
	if (available >= 32 && !memcmp(bytes, "\177ELF", 4) &&
	    bytes[ELF_TYPE_OFFSET + (bytes[ELF_BYTE_ORDER_OFFSET] != ELF_LITTLE_ENDIAN)] ==
		    ELF_TYPE_CORE) {
		dump->kind = K2P_IMAGE;
		return;
	}
	for (size_t i = 0; i < K2P_ARRAY_SIZE(signatures); i++)
		if (available >= strlen(signatures[i].magic) &&
		    !memcmp(bytes, signatures[i].magic, strlen(signatures[i].magic)))
			k2p_raise_error(dump->env, "%s %s", dump->input.name,
					signatures[i].description);
}

void k2p_reject_unknown_format(struct k2p_dump *dump)
{
	size_t available;
	const u8 *bytes = k2p_input_peek(&dump->input, 0, 4, &available);

	if (dump->kind == K2P_IMAGE)
		k2p_raise_error(
			dump->env,
			"the memory image %s contains no profile; start the profiler before it is "
			"saved",
			dump->input.name);
	if (available >= 4 && k2p_read_le32(bytes) == KPROF_BLOCK_MAGIC)
		k2p_raise_error(
			dump->env,
			"%s has the dump magic number, but no block passes its checksum; copy it "
			"again in binary mode",
			dump->input.name);
	k2p_raise_error(
		dump->env,
		"%s contains no profile: expected a copy of /prof/kpdata, a console log with "
		"`dump console` lines, a memory image or an Akaros dump",
		dump->input.name);
}

void k2p_report_corruption(const struct k2p_dump *dump)
{
	const struct k2p_corruption *damage = &dump->corruption;

	for (u64 i = 0; i < k2p_min(damage->range_count, K2P_MAX_LISTED_RANGES); i++) {
		const struct k2p_interval *range = &damage->listed[i];

		k2p_log_message(dump->env, KPROF2PERF_DAMAGE,
				"%llu byte%s at offset %llu of the dump %s",
				range->end - range->start,
				k2p_get_plural_suffix(range->end - range->start), range->start,
				range->end == dump->input.size
					? "cannot be read: its end is truncated or corrupt"
					: "cannot be read");
	}
	if (damage->range_count > 1)
		k2p_log_message(dump->env, KPROF2PERF_DAMAGE,
				"in total, %llu of %llu bytes are corrupt, in %llu ranges",
				damage->bytes, dump->input.size, damage->range_count);
}
