/* Compares the checksums of a running kernel's code with its ELF file. */
#include "files.h"

#include "../base/checked.h"

constexpr int MAX_CHUNK_SIZE = 4096;
/* A loader copies the bytes between sections from the file, and a flash image has 0 or 0xff. */
constexpr int FILL_FROM_FILE = -1;

static bool overlaps_relocated_code(const struct k2p_session *session,
				    const struct k2p_text_checksum_record *chunk)
{
	for (size_t i = 0; i < session->relocated_code.count; i++) {
		const struct k2p_sideband *code = &session->relocated_code.items[i];

		if (code->bias != session->kernel.bias &&
		    (code->start - chunk->start < chunk->size ||
		     chunk->start - code->start < code->size))
			return true;
	}
	return false;
}

/* Returns the `size` bytes at `address`, or NULL unless one executable segment has them all. */
static const u8 *find_segment_bytes(const struct k2p_elf *elf, u64 address, u64 size)
{
	for (size_t i = 0; i < elf->segments.count; i++) {
		const struct k2p_segment *segment = &elf->segments.items[i];
		u64 offset = k2p_add_saturating(segment->offset, address - segment->address);

		/* `strip` rewrites the file's headers, which the first segment may include. */
		if (k2p_is_in_bounds(address - segment->address, size, segment->size) &&
		    k2p_is_in_bounds(offset, size, elf->size) &&
		    offset >= elf->header.e_phoff +
				      (u64)elf->header.e_phnum * elf->header.e_phentsize)
			return elf->bytes + offset;
	}
	return nullptr;
}

/*
 * Copies the sections' part of the `size` bytes at `address` to `bytes`. Returns false if they have
 * no code, or their run-time contents are unknown: they are writable, or they overlap.
 */
static bool copy_sections(const struct k2p_elf *elf, u64 address, u64 size, u8 *bytes)
{
	bool is_copied[MAX_CHUNK_SIZE] = {}, has_code = false;
	GElf_Shdr section;

	for (Elf_Scn *handle = nullptr;
	     (handle = elf_nextscn(elf->elf, handle)) && gelf_getshdr(handle, &section);) {
		u64 start = k2p_max(address, section.sh_addr);
		u64 end = k2p_min(address + size,
				  k2p_add_saturating(section.sh_addr, section.sh_size));

		if (!(section.sh_flags & SHF_ALLOC) || start >= end)
			continue;
		if (section.sh_type == SHT_NOBITS ||
		    (section.sh_flags & (SHF_WRITE | SHF_EXECINSTR)) == SHF_WRITE ||
		    !k2p_is_in_bounds(section.sh_offset, section.sh_size, elf->size) ||
		    memchr(is_copied + (start - address), true, end - start))
			return false;
		memset(is_copied + (start - address), true, end - start);
		memcpy(bytes + (start - address),
		       elf->bytes + section.sh_offset + (start - section.sh_addr), end - start);
		has_code |= (section.sh_flags & SHF_EXECINSTR) != 0;
	}
	return has_code;
}

static enum k2p_text_match compare_chunk(const struct k2p_elf *elf, u64 address,
					 const struct k2p_text_checksum_record *chunk)
{
	static const int fills[] = {FILL_FROM_FILE, 0, 0xff};
	const u8 *segment_bytes = find_segment_bytes(elf, address, chunk->size);
	u8 bytes[MAX_CHUNK_SIZE];

	if (!segment_bytes || chunk->size > sizeof(bytes))
		return K2P_TEXT_NOT_COMPARED;
	for (size_t i = 0; i < K2P_ARRAY_SIZE(fills); i++) {
		if (fills[i] == FILL_FROM_FILE)
			memcpy(bytes, segment_bytes, chunk->size);
		else
			memset(bytes, fills[i], chunk->size);
		if (!copy_sections(elf, address, chunk->size, bytes))
			return K2P_TEXT_NOT_COMPARED;
		if (k2p_compute_crc32c(elf->env, &elf->files->crc, bytes, chunk->size) ==
		    chunk->checksum)
			return K2P_TEXT_EQUAL;
	}
	return K2P_TEXT_DIFFERENT;
}

enum k2p_text_match k2p_compare_kernel_text(const struct k2p_elf *elf,
					    const struct k2p_session *session, u64 *address)
{
	enum k2p_text_match result = K2P_TEXT_NOT_COMPARED;

	for (size_t i = 0; i < session->text_checksums.count && result != K2P_TEXT_DIFFERENT; i++) {
		const struct k2p_text_checksum_record *chunk = &session->text_checksums.items[i];

		*address = chunk->start - session->kernel.bias;
		if (!overlaps_relocated_code(session, chunk))
			result = k2p_max(result, compare_chunk(elf, *address, chunk));
	}
	return result;
}
