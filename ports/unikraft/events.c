/* kprof in Unikraft: a software event for the default allocator's requests. */
#include <uk/alloc.h>

#include "port.h"

static struct uk_alloc original;
static int depth; /* an allocator function may call another, which must not be counted */

#define DEFINE_ALLOCATOR_WRAPPER(type, function, bytes, arguments, ...)                            \
	static type report_##function(struct uk_alloc *allocator, __VA_ARGS__)                     \
	{                                                                                          \
		if (!depth++)                                                                      \
			kprof_report(&allocated, bytes, 0);                                        \
		type result = original.function arguments;                                         \
		depth--;                                                                           \
		return result;                                                                     \
	}
DEFINE_ALLOCATOR_WRAPPER(void *, malloc, size, (allocator, size), size_t size)
DEFINE_ALLOCATOR_WRAPPER(void *, calloc, (count * size), (allocator, count, size), size_t count,
			 size_t size)
DEFINE_ALLOCATOR_WRAPPER(void *, realloc, size, (allocator, old, size), void *old, size_t size)
DEFINE_ALLOCATOR_WRAPPER(void *, memalign, size, (allocator, align, size), size_t align,
			 size_t size)
DEFINE_ALLOCATOR_WRAPPER(int, posix_memalign, size, (allocator, to, align, size), void **to,
			 size_t align, size_t size)

/* Restores the allocator's own functions while the event is closed, so that it has no overhead. */
static void select_allocator_functions(void)
{
	if (!original.malloc)
		original = *_uk_alloc_head;
#define SELECT_FUNCTION(name)                                                                      \
	_uk_alloc_head->name = kprof_is_watched(&allocated) ? report_##name : original.name
	SELECT_FUNCTION(malloc), SELECT_FUNCTION(calloc), SELECT_FUNCTION(realloc),
		SELECT_FUNCTION(memalign), SELECT_FUNCTION(posix_memalign);
}

struct kprof_software_event allocated = {"malloc", KPROF_BYTES,
					 .changed = select_allocator_functions};
