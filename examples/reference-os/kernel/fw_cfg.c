/* QEMU's fw_cfg device, through which scripts/run passes settings and files to the kernel. */
#include "os.h"

enum {
	KEY_CPUS = 0x05,
	KEY_DIRECTORY = 0x19
};
enum {
	DMA_ERROR = 1,
	DMA_READ = 2,
	DMA_SELECT = 8
};

/* The integers in both structures are big-endian. */
struct request {
	uint32_t control, length;
	uint64_t address;
};

struct directory_entry {
	uint32_t size;
	uint16_t key, reserved;
	char name[56];
};

static void run_dma_transfer(uint32_t control, void *buffer, size_t size)
{
	volatile struct request request = {__builtin_bswap32(control), __builtin_bswap32(size),
					   __builtin_bswap64(virt_to_phys(buffer))};

	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	fw_cfg_start_dma(virt_to_phys((const void *)&request));
	while (request.control & ~__builtin_bswap32(DMA_ERROR))
		cpu_relax();
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}

static void select_key(uint32_t key)
{
	run_dma_transfer(key << 16 | DMA_SELECT, NULL, 0);
}

void fw_cfg_read(void *buffer, size_t size)
{
	run_dma_transfer(DMA_READ, buffer, size);
}

unsigned fw_cfg_get_cpu_count(void)
{
	uint16_t count = 1;

	select_key(KEY_CPUS);
	fw_cfg_read(&count, sizeof(count));
	return count;
}

size_t fw_cfg_open(const char *name)
{
	struct directory_entry entry = {0};
	uint32_t count = 0;

	select_key(KEY_DIRECTORY);
	fw_cfg_read(&count, sizeof(count));
	for (count = __builtin_bswap32(count); count; count--) {
		const char *suffix;

		fw_cfg_read(&entry, sizeof(entry));
		suffix = skip_prefix(entry.name, "opt/kprof/");
		if (suffix && is_string_equal(suffix, name)) {
			select_key(__builtin_bswap16(entry.key));
			return __builtin_bswap32(entry.size);
		}
	}
	return 0;
}
