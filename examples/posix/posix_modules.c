/*
 * Emits mapping records for a process's shared libraries as kernel modules, so that their frames
 * can be symbolized and unwound. The file that contains kprof is the kernel. It needs
 * CONFIG_KPROF_PROCESSES.
 */
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "posix_port.h"

static size_t align_note_size(size_t size)
{
	return (size + 3) & ~(size_t)3;
}

static void find_build_id(const struct dl_phdr_info *file, const ElfW(Phdr) * notes,
			  struct kprof_mapping *mapping)
{
	const uint8_t *cursor = (const uint8_t *)(file->dlpi_addr + notes->p_vaddr);

	for (const uint8_t *end = cursor + notes->p_memsz; cursor + sizeof(ElfW(Nhdr)) <= end;) {
		const ElfW(Nhdr) *note = (const void *)cursor;
		const uint8_t *contents =
			(const uint8_t *)(note + 1) + align_note_size(note->n_namesz);

		if (note->n_type == NT_GNU_BUILD_ID && !strcmp((const char *)(note + 1), "GNU")) {
			mapping->build_id = contents;
			mapping->build_id_size = note->n_descsz;
		}
		cursor = contents + align_note_size(note->n_descsz);
	}
}

static int emit_module_mappings(struct dl_phdr_info *file, size_t size, void *unused)
{
	const ElfW(Phdr) *end = file->dlpi_phdr + file->dlpi_phnum;
	/* The program itself has no name here, and the vDSO has a name but no file. */
	char *path = realpath(*file->dlpi_name ? file->dlpi_name : "/proc/self/exe", NULL);
	struct kprof_mapping mapping = {.pid = KPROF_MODULE, .path = path};

	(void)size;
	(void)unused;
	for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < end; segment++)
		if (segment->p_type == PT_NOTE)
			find_build_id(file, segment, &mapping);
	for (const ElfW(Phdr) *segment = file->dlpi_phdr; path && segment < end; segment++) {
		mapping.start = file->dlpi_addr + segment->p_vaddr;
		mapping.size = segment->p_memsz;
		mapping.offset = segment->p_offset;
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    (uintptr_t)emit_module_mappings - mapping.start >= mapping.size)
			kprof_announce_mapping(&mapping);
	}
	free(path);
	return 0;
}

void posix_port_emit_modules(void)
{
	dl_iterate_phdr(emit_module_mappings, NULL);
}

void kprof_port_announce_all(void)
{
	posix_port_emit_modules();
}
