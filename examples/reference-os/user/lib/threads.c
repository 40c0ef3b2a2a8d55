/* A subset of pthreads. malloc() is locked; stdio and errno are shared and are not. */
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/mman.h>

#include "syscall.h"

#define STACK_SIZE (1024 * 1024UL)
#define MAX_THREADS 256
#define FREE_MUTEX _PTHREAD_MUTEX_INITIALIZER

enum {
	HELD = 1,
	CONTENDED
};

/* A pthread_t is an index into these. */
static struct thread {
	void *(*function)(void *);
	void *value; /* its argument, then its result */
	char *stack;
	uint32_t running;
	bool used;
} threads[MAX_THREADS];

static bool threaded;
static pthread_mutex_t heap_mutex = FREE_MUTEX;
static long heap_owner, heap_depth;

void _start_thread(void);

void start_thread(struct thread *thread)
{
	thread->value = thread->function(thread->value);
	RAW_SYSCALL(SYS_THREAD_EXIT, &thread->running);
}

static void release_thread(struct thread *thread)
{
	munmap(thread->stack, STACK_SIZE);
	__atomic_store_n(&thread->used, false, __ATOMIC_RELEASE);
}

int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*function)(void *),
		   void *argument)
{
	struct thread *thread = threads;

	(void)attributes;
	while (__atomic_exchange_n(&thread->used, true, __ATOMIC_ACQUIRE))
		if (++thread == threads + MAX_THREADS)
			return EAGAIN;
	thread->function = function;
	thread->value = argument;
	thread->running = 1;
	thread->stack =
		mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	threaded = true;
	*id = thread - threads;
	if (thread->stack != MAP_FAILED &&
	    SYSCALL(SYS_THREAD_CREATE, _start_thread, thread->stack + STACK_SIZE, thread) > 0)
		return 0;
	release_thread(thread);
	return EAGAIN;
}

int pthread_join(pthread_t id, void **result)
{
	if (id >= MAX_THREADS || !threads[id].used)
		return ESRCH;
	while (__atomic_load_n(&threads[id].running, __ATOMIC_ACQUIRE))
		RAW_SYSCALL(SYS_WORD_WAIT, &threads[id].running, 1);
	if (result)
		*result = threads[id].value;
	release_thread(&threads[id]);
	return 0;
}

int pthread_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *attributes)
{
	(void)attributes;
	*mutex = FREE_MUTEX;
	return 0;
}

int pthread_mutex_destroy(pthread_mutex_t *mutex)
{
	return *mutex == FREE_MUTEX ? 0 : EBUSY;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	if (!__sync_bool_compare_and_swap(mutex, FREE_MUTEX, HELD))
		while (__atomic_exchange_n(mutex, CONTENDED, __ATOMIC_ACQUIRE) != FREE_MUTEX)
			RAW_SYSCALL(SYS_WORD_WAIT, mutex, CONTENDED);
	return 0;
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	if (__atomic_exchange_n(mutex, FREE_MUTEX, __ATOMIC_RELEASE) == CONTENDED)
		RAW_SYSCALL(SYS_WORD_WAKE, mutex);
	return 0;
}

/* The lock must be recursive for newlib. */
void __malloc_lock(struct _reent *unused)
{
	long self = threaded ? RAW_SYSCALL(SYS_GETTID) : 0;

	(void)unused;
	if (self && __atomic_load_n(&heap_owner, __ATOMIC_RELAXED) != self) {
		pthread_mutex_lock(&heap_mutex);
		__atomic_store_n(&heap_owner, self, __ATOMIC_RELAXED);
	}
	heap_depth++;
}

void __malloc_unlock(struct _reent *unused)
{
	(void)unused;
	if (--heap_depth == 0 && threaded) {
		__atomic_store_n(&heap_owner, 0, __ATOMIC_RELAXED);
		pthread_mutex_unlock(&heap_mutex);
	}
}
