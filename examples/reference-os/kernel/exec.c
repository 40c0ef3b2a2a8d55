/* Loads static ELF programs. A position-independent program relocates itself. */
#include "file.h"

#define USER_STACK_SIZE (8UL << 20)
#define PIE_START (USER_TOP / 4)
#define MAX_SEGMENTS 32
#define EXEC_CANCELLED_STATUS (127 << 8) /* a wait status */

enum {
	ET_EXEC = 2,
	ET_DYN = 3
};
enum {
	PT_LOAD = 1,
	PT_INTERP = 3,
	PT_NOTE = 4,
	PT_TLS = 7
};
enum {
	PF_X = 1,
	PF_W = 2
};
enum {
	NT_GNU_BUILD_ID = 3
};

struct elf_header {
	char ident[16];
	uint16_t type, machine;
	uint32_t version;
	uint64_t entry, segment_table_offset, section_table_offset;
	uint32_t flags;
	uint16_t size, segment_size, segment_count;
};

struct elf_segment {
	uint32_t type, flags;
	uint64_t offset, address, physical, file_size, size, alignment;
};

struct elf_note {
	uint32_t name_size, size, type;
	char name[4];
};

static bool read_exact_size(struct file *file, void *buffer, size_t size, uint64_t offset)
{
	return file_read_at(file, buffer, size, offset) == (long)size;
}

static bool read_elf_header(struct file *file, struct elf_header *header)
{
	return read_exact_size(file, header, sizeof(*header), 0) &&
	       !memcmp(header->ident, "\177ELF\2\1", 6) && header->segment_count <= MAX_SEGMENTS &&
	       header->segment_size == sizeof(struct elf_segment);
}

static bool read_segment(struct file *file, const struct elf_header *header, unsigned index,
			 struct elf_segment *segment)
{
	return read_exact_size(file, segment, sizeof(*segment),
			       header->segment_table_offset + index * sizeof(*segment));
}

static void find_build_id(struct mapping *mapping, struct file *file,
			  const struct elf_segment *notes)
{
	struct elf_note note;

	for (uint64_t offset = 0;
	     offset < MIN(notes->file_size, PAGE_SIZE) &&
	     read_exact_size(file, &note, sizeof(note), notes->offset + offset);
	     offset += 12 + (note.name_size + 3UL) / 4 * 4 + (note.size + 3UL) / 4 * 4) {
		size_t size = MIN(note.size, sizeof(mapping->build_id));

		if (note.type == NT_GNU_BUILD_ID && !memcmp(note.name, "GNU", 4) &&
		    read_exact_size(file, mapping->build_id, size,
				    notes->offset + offset + sizeof(note)))
			mapping->build_id_size = size;
	}
}

void mapping_set_file(struct mapping *mapping, struct file *file)
{
	struct elf_segment segment;
	struct elf_header header;

	memcpy(mapping->path, file->path, PATH_BYTES);
	if (!(mapping->protection & MAPPING_EXECUTE) || !read_elf_header(file, &header))
		return;
	for (unsigned i = 0; i < header.segment_count && read_segment(file, &header, i, &segment);
	     i++)
		if (segment.type == PT_NOTE)
			find_build_id(mapping, file, &segment);
}

static int load_segment(struct space *space, struct file *file, const struct elf_segment *segment,
			uintptr_t base)
{
	uintptr_t address = base + segment->address;
	struct mapping mapping = {
		.start = PAGE_ALIGN_DOWN(address),
		.end = PAGE_ALIGN_UP(address + segment->size),
		.offset = segment->offset - address % PAGE_SIZE,
		.protection = MAPPING_READ | (segment->flags & PF_W ? MAPPING_WRITE : 0) |
			      (segment->flags & PF_X ? MAPPING_EXECUTE : 0),
	};
	long size = file_get_size(file);
	int error;

	if (segment->type == PT_INTERP)
		return set_error(
			ENOEXEC,
			"dynamic linking (PT_INTERP) is not supported; build with scripts/cc");
	if (segment->type == PT_TLS)
		return set_error(ENOEXEC, "thread-local storage is not supported; build it with "
					  "scripts/cc, and without __thread");
	if (segment->type != PT_LOAD || !segment->size)
		return 0;
	if (segment->file_size > segment->size ||
	    (segment->file_size && segment->offset + segment->file_size > (uint64_t)size))
		return set_error(
			ENOEXEC,
			"truncated ELF file: a PT_LOAD segment exceeds the file size or p_memsz");
	mapping_set_file(&mapping, file);
	error = space_add_mapping(space, &mapping);
	if (error == -EINVAL)
		return set_error(
			ENOEXEC,
			"PT_LOAD segment at 0x%lx overlaps a mapped page or is outside user memory",
			address);
	return error ? error
		     : space_load_file(space, address, file, segment->offset, segment->file_size);
}

static int load_program(struct space *space, struct file *file, uintptr_t *entry)
{
	static unsigned load_count;
	struct elf_segment segment;
	struct elf_header header;
	uintptr_t base = 0;
	int error = 0;

	if (!file_has_type(file, FILE_REGULAR))
		return -EACCES;
	if (!read_elf_header(file, &header) || header.machine != ELF_MACHINE ||
	    (header.type != ET_EXEC && header.type != ET_DYN))
		return set_error(ENOEXEC, "not an ELF program for " ARCH_NAME);
	/* A different base for each load, as with address space randomization. */
	if (header.type == ET_DYN)
		base = PIE_START + ATOMIC_ADD(load_count, 1) % 1024 * 0x210000UL;
	*entry = base + header.entry;
	if (!*entry || *entry >= USER_TOP)
		return -ENOEXEC;
	for (unsigned i = 0; i < header.segment_count && !error; i++)
		error = read_segment(file, &header, i, &segment)
				? load_segment(space, file, &segment, base)
				: -ENOEXEC;
	return error;
}

/* Maps the stack, and copies the argument and environment strings to its top. */
static int build_stack(struct space *space, uintptr_t strings, size_t size, bool from_kernel)
{
	struct mapping stack = {.start = USER_TOP - USER_STACK_SIZE,
				.end = USER_TOP,
				.protection = MAPPING_READ | MAPPING_WRITE};
	int error = space_add_mapping(space, &stack);
	char chunk[256];

	if (from_kernel && !error)
		return space_write(space, USER_TOP - size, (const void *)strings, size);
	for (size_t done = 0; done < size && !error; done += sizeof(chunk)) {
		size_t length = MIN(size - done, sizeof(chunk));

		error = copy_in(chunk, strings + done, length);
		if (!error)
			error = space_write(space, USER_TOP - size + done, chunk, length);
	}
	return error;
}

/*
 * Swaps *space with the process's address space. A sample must not combine one program's registers
 * with the other's mappings, so frame->pc is 0 until the new sideband records are emitted.
 */
static void commit_exec(struct space *space, const char *name, uintptr_t entry, size_t size,
			size_t argc)
{
	struct process *process = get_current_thread()->process;
	struct trap_frame *frame = get_user_frame(get_current_thread());
	struct space old;

	mutex_lock(&process->lock);
	STORE_RELEASE(frame->pc, 0);
	old = process->space;
	process->space = *space;
	*space = old;
	thread_set_page_table(process->space.pages);
	memcpy(process->name, name, PATH_BYTES);
	CALL_PROFILER(port_emit_process_records(process));
	get_current_thread()->user_stack_top = (USER_TOP - size) & ~15UL;
	frame_init(frame, get_current_thread()->user_stack_top, USER_TOP - size, size, argc);
	STORE_RELEASE(frame->pc, entry);
	mutex_unlock(&process->lock);
	STORE_RELEASE(process->catches_ctrl_c, false);
	descriptors_close(process, process->close_on_exec);
}

struct file *exec_swap_barrier(struct process *process, struct file *barrier)
{
	struct file *old;

	mutex_lock(&process->lock);
	old = process->exec_barrier;
	process->exec_barrier = barrier;
	mutex_unlock(&process->lock);
	return old;
}

/*
 * The exec barrier blocks a loaded program before its first instruction, so that a profile can
 * start exactly there. If the writer closes the pipe without writing, the program exits.
 */
static void wait_on_exec_barrier(void)
{
	struct file *barrier = exec_swap_barrier(get_current_thread()->process, NULL);
	char byte;
	bool may_run = !barrier || file_read_at(barrier, &byte, 1, 0) == 1;

	file_release(barrier);
	if (!may_run)
		process_exit(EXEC_CANCELLED_STATUS);
}

int exec_program(const char *path, uintptr_t strings, size_t size, size_t argc, bool from_kernel)
{
	uintptr_t entry = 0;
	struct space space;
	struct file *file;
	int error;

	if (size > EXEC_BYTES_MAX || argc > size)
		return -E2BIG;
	if (LOAD_ACQUIRE(get_current_thread()->process->users) > 1)
		return set_error(
			EBUSY,
			"exec requires a single-threaded process; join the other threads first");
	error = path_open(&file, path, 0);
	if (error)
		return error;
	error = space_create(&space);
	if (!error)
		error = load_program(&space, file, &entry);
	if (!error)
		error = build_stack(&space, strings, size, from_kernel);
	if (!error)
		commit_exec(&space, file->path, entry, size, argc);
	space_destroy(&space);
	file_release(file);
	if (!error)
		wait_on_exec_barrier();
	return error;
}
