/*
 * Logging, error handling, memory and cleanups. All state belongs to the k2p_env of one library
 * call, and only that call's thread may use it.
 */
#include "base.h"

#include <stdarg.h>
#include <stdlib.h>

struct k2p_allocation {
	struct k2p_allocation *next, **link;
	max_align_t memory[];
};

static void log_arguments(struct k2p_env *env, enum kprof2perf_level level, const char *format,
			  va_list arguments)
{
	char line[2048];

	if (level == KPROF2PERF_DAMAGE)
		env->is_corrupt = true;
	if (!env->log)
		return;
	vsnprintf(line, sizeof(line), format, arguments);
	/* A file name must not inject newlines or terminal escape sequences. */
	k2p_replace_controls(line);
	env->log(env->context, level, line);
}

void k2p_log_message(struct k2p_env *env, enum kprof2perf_level level, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_arguments(env, level, format, arguments);
	va_end(arguments);
}

void k2p_raise_error(struct k2p_env *env, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_arguments(env, KPROF2PERF_ERROR, format, arguments);
	va_end(arguments);
	longjmp(env->error_handler, 1);
}

enum kprof2perf_status k2p_try_job(struct k2p_env *env, void (*job)(void *), void *argument)
{
	if (setjmp(env->error_handler))
		return KPROF2PERF_FAILED;
	job(argument);
	return env->is_corrupt ? KPROF2PERF_DAMAGED : KPROF2PERF_CLEAN;
}

static struct k2p_allocation *get_allocation(void *memory)
{
	return (struct k2p_allocation *)((char *)memory - offsetof(struct k2p_allocation, memory));
}

static void *link_allocation(struct k2p_env *env, struct k2p_allocation *allocation, size_t size)
{
	if (!allocation)
		k2p_raise_error(env, "out of memory: cannot allocate %llu bytes", (u64)size);
	if (!allocation->link) {
		allocation->next = env->allocations;
		allocation->link = &env->allocations;
	}
	*allocation->link = allocation;
	if (allocation->next)
		allocation->next->link = &allocation->next;
	return allocation->memory;
}

/* Saturates, so that an overflow becomes an allocation failure. */
static size_t add_header_size(size_t size)
{
	return k2p_min(k2p_add_saturating(size, sizeof(struct k2p_allocation)), PTRDIFF_MAX);
}

void *k2p_alloc_memory(struct k2p_env *env, size_t size)
{
	return link_allocation(env, calloc(1, add_header_size(size)), size);
}

void *k2p_alloc_array(struct k2p_env *env, u64 count, size_t size)
{
	return k2p_alloc_memory(env, k2p_min(k2p_multiply_saturating(count, size), SIZE_MAX));
}

void *k2p_resize_memory(struct k2p_env *env, void *memory, size_t size)
{
	if (!memory)
		return k2p_alloc_memory(env, size);
	return link_allocation(env, realloc(get_allocation(memory), add_header_size(size)), size);
}

void k2p_free_memory(void *memory)
{
	if (!memory)
		return;
	struct k2p_allocation *allocation = get_allocation(memory);

	*allocation->link = allocation->next;
	if (allocation->next)
		allocation->next->link = allocation->link;
	free(allocation);
}

void k2p_defer_cleanup(struct k2p_env *env, void (*release)(void *argument), void *argument)
{
	*K2P_ARRAY_PUSH(env, env->cleanups) = (struct k2p_cleanup){release, argument};
}

void k2p_run_cleanup(struct k2p_env *env, void (*release)(void *argument), void *argument)
{
	for (size_t i = env->cleanups.count; i--;) {
		struct k2p_cleanup *cleanup = &env->cleanups.items[i];

		if (cleanup->release != release || cleanup->argument != argument)
			continue;
		memmove(cleanup, cleanup + 1, (--env->cleanups.count - i) * sizeof(*cleanup));
		release(argument);
		return;
	}
}

void k2p_free_all(struct k2p_env *env)
{
	for (size_t i = env->cleanups.count; i--;)
		env->cleanups.items[i].release(env->cleanups.items[i].argument);
	memset(&env->cleanups, 0, sizeof(env->cleanups));
	while (env->allocations) {
		struct k2p_allocation *first = env->allocations;

		env->allocations = first->next;
		free(first);
	}
}

char *k2p_format_string(struct k2p_env *env, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
	va_end(arguments);
	char *text = k2p_alloc_memory(env, size);

	va_start(arguments, format);
	vsnprintf(text, size, format, arguments);
	va_end(arguments);
	return text;
}
