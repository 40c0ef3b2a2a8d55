/*
 * User page tables: three levels of 512 entries. The sampler walks them without a lock, so an entry
 * is stored only after its target is initialized, and no table is freed before
 * page_table_destroy().
 */
#include "os.h"

#define ENTRIES 512
#define TOP_SHIFT 30
#define PAGE_SHIFT 12
#define LEVEL_BITS 9

static uint64_t empty_table[ENTRIES] __attribute__((aligned(PAGE_SIZE)));
struct page_table no_user_pages = {.stack = empty_table, .top = empty_table};

static void *get_entry_target(uint64_t entry)
{
	return phys_to_virt(entry & PTE_ADDRESS);
}

/* Returns the leaf entry for `address`, and allocates any missing intermediate tables. */
static uint64_t *get_or_create_entry(struct page_table *table, uintptr_t address)
{
	uint64_t *level = table->top;

	for (int shift = TOP_SHIFT; shift > PAGE_SHIFT; shift -= LEVEL_BITS) {
		uint64_t *entry = &level[(address >> shift) % ENTRIES];

		if (!*entry) {
			void *page = page_alloc();

			if (!page)
				return NULL;
			STORE_RELEASE(*entry, virt_to_phys(page) | PTE_TABLE);
		}
		level = get_entry_target(*entry);
	}
	return &level[(address >> PAGE_SHIFT) % ENTRIES];
}

/* Returns the first non-zero entry in [*address, end), or NULL. Sets *address to its page. */
static uint64_t *find_next_entry(const struct page_table *table, uintptr_t *address, uintptr_t end)
{
	while (*address < end) {
		int shift = TOP_SHIFT;
		uint64_t *entry = &table->top[*address >> shift];

		while (*entry && shift > PAGE_SHIFT) {
			shift -= LEVEL_BITS;
			entry = (uint64_t *)get_entry_target(*entry) +
				(*address >> shift) % ENTRIES;
		}
		if (*entry)
			return entry;
		*address = ((*address >> shift) + 1) << shift;
	}
	return NULL;
}

static void free_level(uint64_t *level, int shift)
{
	for (int i = 0; shift >= PAGE_SHIFT && i < ENTRIES; i++)
		if (level[i])
			free_level(get_entry_target(level[i]), shift - LEVEL_BITS);
	page_free(level);
}

bool page_table_create(struct page_table *table)
{
	table->top = page_alloc();
	if (!table->top)
		return false;
	table->stack = get_or_create_entry(table, USER_TOP - ENTRIES * PAGE_SIZE);
	if (table->stack && arch_page_table_init(table))
		return true;
	free_level(table->top, TOP_SHIFT);
	table->top = NULL;
	return false;
}

void page_table_destroy(struct page_table *table)
{
	arch_page_table_free(table);
	free_level(table->top, TOP_SHIFT);
}

bool page_table_copy(struct page_table *to, const struct page_table *from)
{
	const uint64_t *source;

	for (uintptr_t address = 0; (source = find_next_entry(from, &address, USER_TOP));
	     address += PAGE_SIZE) {
		uint64_t *entry = get_or_create_entry(to, address);
		void *page = entry ? page_alloc_uninitialized() : NULL;

		if (!page)
			return false;
		memcpy(page, get_entry_target(*source), PAGE_SIZE);
		if (!(*source & PTE_NO_EXECUTE))
			arch_sync_icache(page, PAGE_SIZE);
		*entry = (*source & ~PTE_ADDRESS) | virt_to_phys(page);
	}
	return true;
}

char *page_table_populate(struct page_table *table, uintptr_t address, int protection)
{
	uint64_t *entry = get_or_create_entry(table, address);

	if (!entry)
		return NULL;
	if (!*entry) {
		void *page = page_alloc();

		if (!page)
			return NULL;
		STORE_RELEASE(*entry, virt_to_phys(page) |
					      get_user_pte_flags(protection & MAPPING_WRITE,
								 protection & MAPPING_EXECUTE));
	}
	return get_entry_target(*entry);
}

void page_table_invalidate_range(struct page_table *table, uintptr_t start, uintptr_t end)
{
	for (uint64_t *entry; (entry = find_next_entry(table, &start, end)); start += PAGE_SIZE)
		STORE_RELEASE(*entry, *entry & ~PTE_VALID);
}

void page_table_free_range(struct page_table *table, uintptr_t start, uintptr_t end)
{
	for (uint64_t *entry; (entry = find_next_entry(table, &start, end)); start += PAGE_SIZE) {
		page_free(get_entry_target(*entry));
		STORE_RELEASE(*entry, 0);
	}
}
