/* Opens ELF files of any class and byte order, through libdwfl, which also relocates modules. */
#include "files.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

constexpr int MODULE_BASE = 0x10000;

/* The default search of libdwfl would use the host's /usr/lib/debug, and the network. */
static int open_debug_file(Dwfl_Module *, void **user, const char *, Dwarf_Addr, const char *,
			   const char *, GElf_Word, char **)
{
	struct k2p_elf *elf = *user;

	if (!elf->debug || elf->is_debug_opened)
		return -1;
	elf->is_debug_opened = true;
	return fcntl(elf->debug->fd, F_DUPFD_CLOEXEC, 0);
}

static const char *load_module(struct k2p_elf *elf)
{
	static const Dwfl_Callbacks callbacks = {
		.find_debuginfo = open_debug_file,
		.section_address = dwfl_offline_section_address,
	};
	u8 start[EI_NIDENT + 2];
	void **user;
	GElf_Addr bias;

	if (pread(elf->fd, start, sizeof(start), 0) != sizeof(start) ||
	    memcmp(start, ELFMAG, SELFMAG) != 0)
		return "it is not an ELF file";
	int fd = fcntl(elf->fd, F_DUPFD_CLOEXEC, 0); /* owned by libdwfl */

	if (fd < 0)
		return strerror(errno);
	bool relocatable = start[EI_NIDENT + (start[EI_DATA] == ELFDATA2MSB)] == ET_REL;

	elf->session = dwfl_begin(&callbacks);
	elf->module = dwfl_report_elf(elf->session, elf->path, elf->path, fd,
				      relocatable ? MODULE_BASE : 0, true);
	if (!elf->module) {
		close(fd);
		return "it is a truncated or corrupt ELF file";
	}
	dwfl_report_end(elf->session, nullptr, nullptr);
	dwfl_module_info(elf->module, &user, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
	*user = elf;
	elf->elf = dwfl_module_getelf(elf->module, &bias);
	if (!elf->elf || !gelf_getehdr(elf->elf, &elf->header) ||
	    !(elf->bytes = (const u8 *)elf_rawfile(elf->elf, &elf->size)) ||
	    !k2p_is_in_bounds(elf->header.e_shoff,
			      k2p_multiply_saturating(elf->header.e_shnum, elf->header.e_shentsize),
			      elf->size))
		return "it is a truncated or corrupt ELF file";
	return elf->header.e_type == ET_CORE ? "it is a memory image" : nullptr;
}

static void read_sections(struct k2p_elf *elf)
{
	size_t names = 0;
	GElf_Shdr section;

	elf_getshdrstrndx(elf->elf, &names);
	for (Elf_Scn *handle = nullptr;
	     (handle = elf_nextscn(elf->elf, handle)) && gelf_getshdr(handle, &section);) {
		const char *name = elf_strptr(elf->elf, names, section.sh_name);
		struct k2p_segment bytes = {section.sh_addr, section.sh_size, section.sh_offset};

		elf->has_symtab |= section.sh_type == SHT_SYMTAB;
		if (!(section.sh_flags & SHF_EXECINSTR))
			continue;
		if (name && !strcmp(name, ".text"))
			elf->text_address = section.sh_addr;
		if (elf->header.e_type == ET_REL && bytes.size)
			*K2P_ARRAY_PUSH(elf->env, elf->segments) = bytes;
		if (section.sh_type == SHT_PROGBITS && (section.sh_flags & SHF_ALLOC) &&
		    bytes.size && k2p_is_in_bounds(bytes.offset, bytes.size, elf->size))
			*K2P_ARRAY_PUSH(elf->env, elf->sections) = bytes;
	}
}

static int compare_offsets(const void *left, const void *right)
{
	return k2p_compare_u64(((const struct k2p_segment *)left)->offset,
			       ((const struct k2p_segment *)right)->offset);
}

static int compare_addresses(const void *left, const void *right)
{
	return k2p_compare_u64(((const struct k2p_segment *)left)->address,
			       ((const struct k2p_segment *)right)->address);
}

static void read_segments(struct k2p_elf *elf)
{
	u64 start = K2P_U64_MAX;
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
			*K2P_ARRAY_PUSH(elf->env, elf->segments) = (struct k2p_segment){
				segment.p_vaddr, segment.p_memsz, segment.p_offset};
	for (size_t i = 0; i < elf->segments.count; i++) {
		start = k2p_min(start, elf->segments.items[i].address);
		elf->end = k2p_max(elf->end, k2p_add_saturating(elf->segments.items[i].address,
								elf->segments.items[i].size));
	}
	elf->start = k2p_min(start, elf->end);
	if (elf->segments.count)
		qsort(elf->segments.items, elf->segments.count, sizeof(struct k2p_segment),
		      elf->header.e_type == ET_REL ? compare_offsets : compare_addresses);
	if (elf->sections.count)
		qsort(elf->sections.items, elf->sections.count, sizeof(struct k2p_segment),
		      compare_addresses);
}

/* The address alone does not say which of several overlays ran, so none of them is used. */
static void separate_overlays(struct k2p_elf *elf)
{
	struct k2p_segment *sections = elf->sections.items;
	size_t kept = 0;

	for (size_t first = 0, next; first < elf->sections.count; first = next) {
		u64 end = k2p_add_saturating(sections[first].address, sections[first].size);

		for (next = first + 1; next < elf->sections.count && sections[next].address < end;
		     next++)
			end = k2p_max(end, k2p_add_saturating(sections[next].address,
							      sections[next].size));
		if (next == first + 1)
			sections[kept++] = sections[first];
		else
			k2p_add_interval(elf->env, &elf->overlays, sections[first].address, end);
	}
	elf->sections.count = kept;
}

static void close_elf(void *elf)
{
	dwfl_end(((struct k2p_elf *)elf)->session);
}

struct k2p_elf *k2p_elf_open(struct k2p_files *files, const char *path, const char **reason)
{
	struct k2p_elf *elf = k2p_alloc_memory(files->env, sizeof(*elf));
	struct stat status;
	const void *id;

	k2p_defer_cleanup(files->env, close_elf, elf);
	elf->env = files->env;
	elf->files = files;
	elf->path = path;
	elf->name = k2p_get_basename(path);
	elf->fd = -1;
	*reason = stat(path, &status)	     ? strerror(errno)
		  : !S_ISREG(status.st_mode) ? "it is not a regular file"
					     : nullptr;
	if (!*reason &&
	    (elf->fd = k2p_close_on_exit(files->env, open(path, O_RDONLY | O_CLOEXEC))) < 0)
		*reason = strerror(errno);
	if (!*reason) {
		elf->fd = k2p_restore_original_elf(files->env, elf->fd, path);
		*reason = load_module(elf);
	}
	if (*reason) {
		k2p_elf_close(elf);
		return nullptr;
	}
	k2p_check_output_differs(files->env, files->options, &status, path);
	ssize_t id_size = dwelf_elf_gnu_build_id(elf->elf, &id);

	if (id_size > 0)
		elf->id = k2p_make_build_id(id, id_size);
	read_sections(elf);
	read_segments(elf);
	if (elf->header.e_type != ET_REL)
		separate_overlays(elf);
	return elf;
}

void k2p_elf_close(struct k2p_elf *elf)
{
	k2p_run_cleanup(elf->env, close_elf, elf);
	if (elf->fd >= 0)
		k2p_close_fd(elf->env, elf->fd);
}

/* Reads the symbols. This is expensive, so call it only after the file has been verified. */
void k2p_elf_prepare(struct k2p_files *files, struct k2p_elf *elf)
{
	GElf_Shdr section;

	if (elf->prepared)
		return;
	elf->prepared = true;
	k2p_find_debug_file(files, elf);
	k2p_read_symbols(elf);
	k2p_log_message(files->env, KPROF2PERF_DEBUG, "%s: %zu symbols%s%s", elf->path,
			elf->symbols.count, elf->debug ? ", from " : "",
			elf->debug ? elf->debug->path : "");
	elf->stripped = !elf->has_symtab && !elf->debug &&
			!k2p_find_section(elf->elf, ".gnu_debugdata", &section);
	if (elf->stripped)
		k2p_log_message(
			files->env, KPROF2PERF_WARNING,
			"%s is stripped; use the unstripped file, or put its debug file in the "
			"same directory",
			elf->path);
}

/* Derives an id from the contents of a file with no build id, so that a rebuild changes it. */
static struct k2p_build_id hash_contents(struct k2p_files *files, const struct k2p_elf *elf)
{
	struct k2p_input file = {0};
	k2p_bytes checksums = {0};
	size_t available;

	k2p_input_open(&file, files->env, elf->fd, elf->path, K2P_BUFFER_SIZE);
	for (u64 offset = 0; offset < file.size; offset += available) {
		const u8 *bytes = k2p_input_peek(&file, offset, 1, &available);
		u32 sum = k2p_compute_crc32c(files->env, &files->crc, bytes, available);

		k2p_append_bytes(files->env, &checksums, &sum, sizeof(sum));
	}
	k2p_append_bytes(files->env, &checksums, &file.size, sizeof(file.size));
	k2p_free_memory(file.window);
	return k2p_synthesize_build_id(checksums.items, checksums.count);
}

/* perf's cache has one symbol table per build id, so files with one id share the first one's. */
void k2p_elf_attach(struct k2p_files *files, struct k2p_elf *elf, struct k2p_dso *dso)
{
	dso->id = elf->id.size ? elf->id : hash_contents(files, elf);
	struct k2p_elf **first = k2p_table_get(files->env, &files->in_use, &dso->id,
					       sizeof(dso->id), sizeof(struct k2p_elf *));

	if (!*first) {
		*first = elf;
		elf->name = dso->reference ? "kernel" : k2p_get_basename(dso->path);
	}
	dso->elf = elf = *first;
	k2p_elf_prepare(files, elf);
	dso->segments = elf->segments.items;
	dso->segment_count = elf->segments.count;
	dso->relocatable = elf->header.e_type == ET_REL;
	dso->perf_code = (struct k2p_interval){elf->start, elf->end};
}

enum kprof_arch k2p_elf_get_arch(const struct k2p_elf *elf)
{
	switch (elf->header.e_machine) {
	case EM_X86_64:
		return KPROF_ARCH_X86_64;
	case EM_386:
		return KPROF_ARCH_I386;
	case EM_AARCH64:
		return KPROF_ARCH_AARCH64;
	case EM_ARM:
		return KPROF_ARCH_ARM;
	case EM_RISCV:
		return elf->header.e_ident[EI_CLASS] == ELFCLASS64 ? KPROF_ARCH_RISCV64
								   : KPROF_ARCH_RISCV32;
	default:
		return KPROF_ARCH_OTHER;
	}
}

/* Unless `exactly` is set, a 64-bit kernel may run 32-bit programs of its family. */
bool k2p_elf_matches_arch(const struct k2p_elf *elf, unsigned arch, bool exactly)
{
	static const u16 machines[][2] = {
		[KPROF_ARCH_X86_64] = {EM_X86_64, EM_386},
		[KPROF_ARCH_AARCH64] = {EM_AARCH64, EM_ARM},
		[KPROF_ARCH_I386] = {EM_386, EM_386},
		[KPROF_ARCH_ARM] = {EM_ARM, EM_ARM},
		[KPROF_ARCH_RISCV32] = {EM_RISCV, EM_RISCV},
		[KPROF_ARCH_RISCV64] = {EM_RISCV, EM_RISCV},
	};

	return arch == KPROF_ARCH_OTHER || arch >= K2P_ARRAY_SIZE(machines) ||
	       elf->header.e_machine == machines[arch][0] ||
	       (!exactly && elf->header.e_machine == machines[arch][1]);
}

const struct k2p_segment *k2p_find_code_section(const struct k2p_elf *elf, u64 address)
{
	size_t count = K2P_FIND_UPPER_BOUND(elf->sections, address);
	const struct k2p_segment *section = count ? &elf->sections.items[count - 1] : nullptr;

	return section && address - section->address < section->size ? section : nullptr;
}

const u8 *k2p_elf_get_bytes(const struct k2p_elf *elf, u64 address, size_t size)
{
	const struct k2p_segment *section = k2p_find_code_section(elf, address);

	return section && k2p_is_in_bounds(address - section->address, size, section->size)
		       ? elf->bytes + section->offset + (address - section->address)
		       : nullptr;
}

Elf_Scn *k2p_find_section(Elf *elf, const char *name, GElf_Shdr *header)
{
	size_t names = 0;

	elf_getshdrstrndx(elf, &names);
	for (Elf_Scn *handle = nullptr;
	     (handle = elf_nextscn(elf, handle)) && gelf_getshdr(handle, header);) {
		const char *found = elf_strptr(elf, names, header->sh_name);

		if (found && !strcmp(found, name))
			return handle;
	}
	return nullptr;
}

const char *k2p_format_build_id(struct k2p_env *env, const struct k2p_build_id *id)
{
	char *text = k2p_alloc_memory(env, 2 * sizeof(id->bytes) + 1);

	for (size_t i = 0; i < id->size; i++)
		snprintf(text + 2 * i, 3, "%02x", id->bytes[i]);
	return text;
}
