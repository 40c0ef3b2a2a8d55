/*
 * The libFuzzer target for the unwinder: it converts arbitrary stacks with arbitrary code and CFI.
 *
 * An input is: a kernel index; a patch count; for each patch, a two-byte offset into that kernel's
 * code and CFI, and a byte to XOR there; a sample count; and the body of one block. stack_seeds.py
 * writes the kernels, and the metadata blocks of their dumps, to the program's directory.
 */
#include "dump/dump.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

constexpr int KERNEL_COUNT = 8;
constexpr int MAX_FILE_SIZE = 1 << 20;

struct file {
	u8 *bytes;
	size_t size;
};

static struct kernel {
	struct file elf, head;
	K2P_ARRAY(u32) patch_offsets; /* the offsets in the file that may be patched */
} kernels[KERNEL_COUNT];

static struct k2p_env env;
static struct k2p_crc crc;
static int dump_fd, elf_fd;
static char *dump_path, *elf_path;
static FILE *null_stream;

static struct file read_file(const char *path)
{
	struct file file = {k2p_alloc_memory(&env, MAX_FILE_SIZE), 0};
	FILE *stream = fopen(path, "r");

	if (!stream)
		abort();
	file.size = fread(file.bytes, 1, MAX_FILE_SIZE, stream);
	fclose(stream);
	return file;
}

static void list_patch_offsets(struct kernel *kernel)
{
	Elf *elf = elf_memory((char *)kernel->elf.bytes, kernel->elf.size);
	size_t names = 0;
	GElf_Shdr header;

	elf_getshdrstrndx(elf, &names);
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(elf, scn)) && gelf_getshdr(scn, &header);) {
		const char *name = elf_strptr(elf, names, header.sh_name);

		if (strcmp(name, ".text") != 0 && strcmp(name, ".eh_frame") != 0 &&
		    strcmp(name, ".debug_frame") != 0)
			continue;
		for (u32 i = 0; i < header.sh_size; i++)
			*K2P_ARRAY_PUSH(&env, kernel->patch_offsets) = header.sh_offset + i;
	}
	elf_end(elf);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc;
	elf_version(EV_CURRENT);
	for (unsigned i = 0; i < KERNEL_COUNT; i++) {
		kernels[i].elf = read_file(k2p_format_string(&env, "%s.files/%u.elf", **argv, i));
		kernels[i].head = read_file(k2p_format_string(&env, "%s.files/%u.head", **argv, i));
		list_patch_offsets(&kernels[i]);
	}
	dump_path = k2p_format_string(&env, "/proc/self/fd/%d", dump_fd = memfd_create("dump", 0));
	elf_path = k2p_format_string(&env, "/proc/self/fd/%d", elf_fd = memfd_create("kernel", 0));
	null_stream = fopen("/dev/null", "w");
	return 0;
}

static void write_at_offset(int fd, const void *bytes, size_t size, size_t offset)
{
	if (pwrite(fd, bytes, size, offset) != (ssize_t)size)
		abort();
}

static void write_kernel(const struct kernel *kernel, struct k2p_cursor *input)
{
	if (ftruncate(elf_fd, 0))
		abort();
	write_at_offset(elf_fd, kernel->elf.bytes, kernel->elf.size, 0);
	for (u32 patches = k2p_read_byte(input); patches--;) {
		u32 offset = k2p_read_byte(input);

		offset = kernel->patch_offsets.items[(offset << 8 | k2p_read_byte(input)) %
						     kernel->patch_offsets.count];
		write_at_offset(elf_fd, &(u8){kernel->elf.bytes[offset] ^ k2p_read_byte(input)}, 1,
				offset);
	}
}

static void set_field(u8 *at, u32 value, unsigned size)
{
	for (unsigned i = 0; i < size; i++)
		at[i] = value >> 8 * i;
}

static void write_dump(const struct kernel *kernel, struct k2p_cursor *input)
{
	u8 block[KPROF_BLOCK_MAX];
	u32 samples = k2p_read_byte(input);
	size_t size = k2p_min(input->end - input->position, sizeof(block) - KPROF_HEADER_SIZE);

	memcpy(block, kernel->head.bytes, KPROF_HEADER_SIZE);
	memcpy(block + KPROF_HEADER_SIZE, input->position, size);
	size += KPROF_HEADER_SIZE;
	block[KPROF_AT_VERSION] = KPROF_SPARSE_VERSION;
	set_field(block + KPROF_AT_CORE, 0, 2);
	set_field(block + KPROF_AT_LENGTH, size, 2);
	set_field(block + KPROF_AT_SAMPLES, samples, 2);
	set_field(block + KPROF_AT_CHECKSUM,
		  k2p_compute_crc32c(&env, &crc, block + KPROF_AT_VERSION, size - KPROF_AT_VERSION),
		  4);
	if (ftruncate(dump_fd, 0))
		abort();
	write_at_offset(dump_fd, kernel->head.bytes, kernel->head.size, 0);
	write_at_offset(dump_fd, block, size, kernel->head.size);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct k2p_cursor input = {data, data + size, false};
	u32 selector = k2p_read_byte(&input);
	const struct kprof2perf_options options = {
		.input = dump_path,
		.output = "/dev/null",
		.format = selector & KERNEL_COUNT ? KPROF2PERF_PERF : KPROF2PERF_FOLDED,
		.kernel = elf_path,
		.no_cache = true,
		.summary = null_stream,
	};

	write_kernel(&kernels[selector % KERNEL_COUNT], &input);
	write_dump(&kernels[selector % KERNEL_COUNT], &input);
	kprof2perf_convert(&options, NULL);
	return 0;
}
