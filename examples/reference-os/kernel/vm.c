/*
 * Address spaces. Anonymous memory is populated on demand. File mappings and fork copy their pages
 * eagerly, so no page is shared.
 */
#include "file.h"

#define MIN_MAPPING_ADDRESS 0x10000
#define MMAP_START (USER_TOP / 2)

int space_create(struct space *space)
{
	space->mappings = NULL;
	return page_table_create(&space->pages) ? 0 : -ENOMEM;
}

void space_destroy(struct space *space)
{
	while (space->mappings) {
		struct mapping *mapping = space->mappings;

		space->mappings = mapping->next;
		kfree(mapping);
	}
	if (space->pages.top)
		page_table_destroy(&space->pages);
	space->pages.top = NULL;
}

/* Returns the link to the first mapping that ends above `address`. */
static struct mapping **find_mapping_link(struct space *space, uintptr_t address)
{
	struct mapping **link = &space->mappings;

	while (*link && (*link)->end <= address)
		link = &(*link)->next;
	return link;
}

static bool is_user_range(uintptr_t start, uintptr_t end)
{
	return start % PAGE_SIZE == 0 && start >= MIN_MAPPING_ADDRESS && start < end &&
	       end <= USER_TOP;
}

static int insert_mapping_copy(struct mapping **link, const struct mapping *mapping)
{
	struct mapping *copy = kmalloc(sizeof(*copy));

	if (!copy)
		return -ENOMEM;
	*copy = *mapping;
	copy->next = *link;
	*link = copy;
	return 0;
}

int space_add_mapping(struct space *space, const struct mapping *mapping)
{
	struct mapping **link = find_mapping_link(space, mapping->start);

	if (!is_user_range(mapping->start, mapping->end) ||
	    (*link && (*link)->start < mapping->end))
		return -EINVAL;
	return insert_mapping_copy(link, mapping);
}

int space_copy(struct space *to, const struct space *from)
{
	int error = space_create(to);

	for (struct mapping *mapping = from->mappings; mapping && !error; mapping = mapping->next)
		error = space_add_mapping(to, mapping);
	if (!error && !page_table_copy(&to->pages, &from->pages))
		error = -ENOMEM;
	return error;
}

/* Sets *bytes to the kernel address of `address`. Returns how many of `size` are in that page. */
static long translate_user_address(struct space *space, uintptr_t address, size_t size, int access,
				   char **bytes)
{
	struct mapping *mapping = *find_mapping_link(space, address);
	size_t offset = address % PAGE_SIZE;

	if (!mapping || mapping->start > address || (access & ~mapping->protection))
		return -EFAULT;
	*bytes = page_table_populate(&space->pages, address, mapping->protection);
	if (!*bytes)
		return -ENOMEM;
	*bytes += offset;
	return MIN(size, PAGE_SIZE - offset);
}

/* Copies in the direction of `access`. With `buffer` NULL, only validates and populates pages. */
static int copy_user_memory(struct space *space, uintptr_t address, char *buffer, size_t size,
			    int access)
{
	for (size_t done = 0; done < size;) {
		char *bytes = NULL;
		long length =
			translate_user_address(space, address + done, size - done, access, &bytes);

		if (length < 0 || !bytes)
			return length;
		if (buffer && access == MAPPING_WRITE)
			memcpy(bytes, buffer + done, length);
		else if (buffer)
			memcpy(buffer + done, bytes, length);
		done += length;
	}
	return 0;
}

int space_write(struct space *space, uintptr_t address, const void *bytes, size_t size)
{
	return copy_user_memory(space, address, (char *)bytes, size, MAPPING_WRITE);
}

int space_read(struct space *space, void *bytes, uintptr_t address, size_t size)
{
	return copy_user_memory(space, address, bytes, size, MAPPING_READ);
}

int space_load_file(struct space *space, uintptr_t address, struct file *file, uint64_t offset,
		    size_t size)
{
	const struct mapping *mapping = *find_mapping_link(space, address);

	for (size_t done = 0; done < size;) {
		char *bytes = NULL;
		long length = translate_user_address(space, address + done, size - done, 0, &bytes);

		if (length > 0)
			length = file_read_at(file, bytes, length, offset + done);
		if (length <= 0)
			return length;
		if (mapping->protection & MAPPING_EXECUTE)
			arch_sync_icache(bytes, length);
		done += length;
	}
	return 0;
}

static int copy_current_memory(uintptr_t address, void *buffer, size_t size, int access)
{
	struct process *process = get_current_thread()->process;
	int error;

	mutex_lock(&process->lock);
	error = copy_user_memory(&process->space, address, buffer, size, access);
	mutex_unlock(&process->lock);
	return error;
}

int copy_in(void *to, uintptr_t from, size_t size)
{
	return copy_current_memory(from, to, size, MAPPING_READ);
}

int copy_out(uintptr_t to, const void *from, size_t size)
{
	return copy_current_memory(to, (void *)from, size, MAPPING_WRITE);
}

int user_populate(uintptr_t address, size_t size, int access)
{
	return copy_current_memory(address, NULL, size, access);
}

int copy_in_string(char *to, uintptr_t from, size_t size)
{
	for (size_t done = 0; done < size;) {
		size_t end = MIN(size, PAGE_ALIGN_UP(from + done + 1) - from);
		int error = copy_in(to + done, from + done, end - done);

		if (error)
			return error;
		while (done < end)
			if (!to[done++])
				return 0;
	}
	return -ENAMETOOLONG;
}

/* Makes `address` a boundary between mappings. */
static int split_mapping(struct space *space, uintptr_t address)
{
	struct mapping *mapping = *find_mapping_link(space, address);

	if (!mapping || mapping->start >= address)
		return 0;
	if (insert_mapping_copy(&mapping->next, mapping))
		return -ENOMEM;
	mapping->end = mapping->next->start = address;
	mapping->next->offset += address - mapping->start;
	return 0;
}

static void flush_local_tlb(void *unused)
{
	(void)unused;
	tlb_flush();
}

/*
 * On return, no TLB or sampler can access an invalidated page. A CPU that handles the IPI has
 * finished its current sample, and off-CPU stacks are read under scheduler_lock. The pages of a
 * single-threaded process are in no other CPU's TLB.
 */
static void synchronize_unmap(const struct process *process)
{
	if (LOAD_ACQUIRE(process->users) > 1)
		smp_call_all(flush_local_tlb, NULL);
	else
		tlb_flush();
	scheduler_synchronize();
}

static int unmap_range(struct process *process, uintptr_t start, uintptr_t end)
{
	struct space *space = &process->space;
	struct mapping **link;

	if (split_mapping(space, start) || split_mapping(space, end))
		return -ENOMEM;
	page_table_invalidate_range(&space->pages, start, end);
	synchronize_unmap(process);
	page_table_free_range(&space->pages, start, end);
	for (link = find_mapping_link(space, start); *link && (*link)->start < end;) {
		struct mapping *mapping = *link;

		*link = mapping->next;
		mapping->path[0] = '\0';
		mapping->build_id_size = 0;
		CALL_PROFILER(port_emit_mapping_record(process, mapping));
		kfree(mapping);
	}
	return 0;
}

int user_unmap(uintptr_t address, size_t size)
{
	struct process *process = get_current_thread()->process;
	int error;

	if (!is_user_range(address, address + PAGE_ALIGN_UP(size)))
		return -EINVAL;
	mutex_lock(&process->lock);
	error = unmap_range(process, address, address + PAGE_ALIGN_UP(size));
	mutex_unlock(&process->lock);
	return error;
}

static uintptr_t find_gap(struct space *space, size_t size)
{
	uintptr_t start = MMAP_START;

	for (struct mapping *next = *find_mapping_link(space, start);
	     next && next->start < start + size; next = next->next)
		start = next->end;
	return start;
}

static int map_range(struct process *process, const struct mapping *mapping, struct file *file)
{
	int error = space_add_mapping(&process->space, mapping);

	if (error)
		return -ENOMEM;
	CALL_PROFILER(port_emit_mapping_record(process, mapping));
	if (file && mapping->protection)
		error = space_load_file(&process->space, mapping->start, file, mapping->offset,
					mapping->end - mapping->start);
	if (error)
		unmap_range(process, mapping->start, mapping->end);
	return error;
}

long user_map(uintptr_t address, size_t size, int protection, int flags, struct file *file,
	      uint64_t offset)
{
	struct mapping mapping = {.protection = protection ? protection | MAPPING_READ : 0};
	struct process *process = get_current_thread()->process;
	int error = 0;

	size = PAGE_ALIGN_UP(size);
	if (!size || size > USER_TOP || offset % PAGE_SIZE || (long)offset < 0 ||
	    ((flags & MAPPING_FIXED) && !is_user_range(address, address + size)))
		return -EINVAL;
	if ((flags & MAPPING_SHARED) && (protection & MAPPING_WRITE))
		return set_error(ENOTSUP, "a shared mapping cannot be writable");
	if (file && (!file_has_type(file, FILE_REGULAR) || !file_is_readable(file)))
		return -EACCES;
	if (file) {
		mapping.offset = offset;
		mapping_set_file(&mapping, file);
	}

	mutex_lock(&process->lock);
	if (flags & MAPPING_FIXED)
		error = unmap_range(process, address, address + size);
	else
		address = find_gap(&process->space, size);
	mapping.start = address;
	mapping.end = address + size;
	if (!error)
		error = map_range(process, &mapping, file);
	mutex_unlock(&process->lock);
	return error ? error : (long)address;
}
