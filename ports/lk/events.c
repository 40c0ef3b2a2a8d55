/* kprof in LK: software events for allocations and mutex contention. */
#include <kernel/mutex.h>
#include <malloc.h>

#include "kprof_arm_timer.h"
#include "port.h"

static struct kprof_software_event allocated = {.name = "malloc", .unit = KPROF_BYTES};
static struct kprof_software_event lock_wait = {
	.name = "lock-wait", .unit = KPROF_NANOSECONDS, .tag = KPROF_BY_ADDRESS};

int kprof_lk_declare_events(struct kprof_error *error)
{
	return kprof_declare_events(&allocated, 1, error) ||
	       kprof_declare_events(&lock_wait, 1, error);
}

#define DEFINE_ALLOCATOR_WRAPPER(function, bytes, arguments, ...)                                  \
	DECLARE_WRAPPER(function);                                                                 \
	void *__wrap_##function(__VA_ARGS__)                                                       \
	{                                                                                          \
		kprof_report(&allocated, bytes, 0);                                                \
		return __real_##function arguments;                                                \
	}
DEFINE_ALLOCATOR_WRAPPER(malloc, size, (size), size_t size)
DEFINE_ALLOCATOR_WRAPPER(calloc, (count * size), (count, size), size_t count, size_t size)
DEFINE_ALLOCATOR_WRAPPER(realloc, size, (old, size), void *old, size_t size)
DEFINE_ALLOCATOR_WRAPPER(memalign, size, (align, size), size_t align, size_t size)

DECLARE_WRAPPER(mutex_acquire_timeout);
status_t __wrap_mutex_acquire_timeout(mutex_t *mutex, lk_time_t timeout)
{
	if (!kprof_is_watched(&lock_wait) || !mutex->count)
		return __real_mutex_acquire_timeout(mutex, timeout);

	uint64_t start = kprof_arm_clock();
	status_t status = __real_mutex_acquire_timeout(mutex, timeout);
	__uint128_t ticks = kprof_arm_clock() - start;

	kprof_report(&lock_wait, ticks * ((1000000000ULL << 32) / kprof_arm_clock_hz()) >> 32,
		     (uintptr_t)mutex);
	return status;
}
