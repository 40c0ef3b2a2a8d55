/* The physical page allocator, and a slab allocator for small objects. */
#include "os.h"

#define MIN_OBJECT_SIZE 64
#define SIZE_CLASSES 6

struct link {
	struct link *next;
};

/* The header of a page of equally sized objects. */
struct slab {
	struct slab *next; /* the list of slabs with a free object */
	struct link *free;
	unsigned used, size_class;
};

extern char kernel_end[];

size_t total_pages, free_pages;
static struct spinlock page_lock, slab_lock;
static struct link *free_list;
static char
	*first_unused_page; /* the first page that was never used, so the host has not backed it */
static struct slab *slabs[SIZE_CLASSES];

void page_init(void)
{
	char *end = phys_to_virt(RAM_START + MIN(total_pages * PAGE_SIZE, RAM_MAX));

	first_unused_page = (char *)PAGE_ALIGN_UP((uintptr_t)kernel_end);
	free_pages = (end - first_unused_page) / PAGE_SIZE;
}

void *page_alloc_uninitialized(void)
{
	unsigned long irq_state = spin_lock(&page_lock);
	void *page = free_list;

	if (page) {
		free_list = free_list->next;
	} else if (free_pages) {
		page = first_unused_page;
		first_unused_page += PAGE_SIZE;
	}
	if (page)
		free_pages--;
	spin_unlock(&page_lock, irq_state);
	return page;
}

void *page_alloc(void)
{
	void *page = page_alloc_uninitialized();

	return page ? memset(page, 0, PAGE_SIZE) : NULL;
}

void page_free(void *page)
{
	unsigned long irq_state = spin_lock(&page_lock);
	struct link *link = page;

	link->next = free_list;
	free_list = link;
	free_pages++;
	spin_unlock(&page_lock, irq_state);
}

static struct slab *slab_create(unsigned size_class)
{
	size_t size = MIN_OBJECT_SIZE << size_class;
	struct slab *slab = page_alloc_uninitialized();

	if (!slab)
		return NULL;
	*slab = (struct slab){.size_class = size_class};
	for (size_t offset = size; offset < PAGE_SIZE; offset += size) {
		struct link *object = (struct link *)((char *)slab + offset);

		object->next = slab->free;
		slab->free = object;
	}
	return slab;
}

void *kmalloc(size_t size)
{
	struct link *object = NULL;
	unsigned long irq_state;
	unsigned size_class = 0;
	struct slab *slab;

	while ((size_t)MIN_OBJECT_SIZE << size_class < size)
		size_class++;
	if (size_class >= SIZE_CLASSES)
		panic("kmalloc size %lu exceeds the maximum of %d bytes", size,
		      MIN_OBJECT_SIZE << (SIZE_CLASSES - 1));
	EMIT_EVENT(EVENT_KMALLOC, size, 0);
	irq_state = spin_lock(&slab_lock);
	slab = slabs[size_class] ? slabs[size_class] : slab_create(size_class);
	if (slab && slab->free) {
		object = slab->free;
		slab->free = object->next;
		slab->used++;
		slabs[size_class] = slab->free ? slab : slab->next;
	}
	spin_unlock(&slab_lock, irq_state);
	return object ? memset(object, 0, size) : NULL;
}

/* An empty slab is freed immediately, so that a leak shows in free_pages. */
void kfree(void *object)
{
	struct slab *slab = (struct slab *)PAGE_ALIGN_DOWN((uintptr_t)object);
	unsigned long irq_state = spin_lock(&slab_lock);
	struct slab **list = &slabs[slab->size_class];
	struct link *link = object;

	if (!slab->free) {
		slab->next = *list;
		*list = slab;
	}
	link->next = slab->free;
	slab->free = link;
	if (--slab->used == 0) {
		while (*list != slab)
			list = &(*list)->next;
		*list = slab->next;
		page_free(slab);
	}
	spin_unlock(&slab_lock, irq_state);
}
