/* The public functions that control a session. Each takes the lock. */
#include "../buffer/drain.h"
#include "../core/lock.h"
#include "../core/state.h"
#include "../dump/poll.h"
#include "memory_limits.h"
#include "session.h"

int kprof_start(struct kprof_error *error)
{
	kprof_lock();

	int status = kprof_session_start(true, NULL, error);

	kprof_unlock();
	return status;
}

void kprof_stop(void)
{
	kprof_lock();
	kprof_session_stop();
	kprof_unlock();
}

void kprof_flush(void)
{
	kprof_lock();
	kprof_update_queue(true);
	kprof_unlock();
}

void kprof_clear(void)
{
	kprof_lock();
	if (!KPROF_IS_ENABLED(FILES) || !kprof_session_owner)
		kprof_session_clear();
	kprof_unlock();
}

void kprof_poll(void)
{
	if (kprof_try_lock()) {
		kprof_update_queue(false);
		kprof_unlock();
	}
}

#ifdef CONFIG_KPROF_COMMANDS
bool kprof_is_running(void)
{
	kprof_lock();

	bool running = kprof_session.running;

	kprof_unlock();
	return running;
}
#endif

void kprof_get_stats(struct kprof_stats *stats)
{
	uint64_t counts[KPROF_COUNT_KINDS];

	kprof_lock();
	kprof_update_queue(false);
	kprof_visit_rings(NULL, false);
	kprof_sum_counts(counts, 0, kprof_host.cpus, true);
	stats->kept = counts[KPROF_KEPT];
	stats->lost = kprof_sum_losses(counts);
	stats->taken = stats->kept + stats->lost;
	stats->memory = kprof_get_memory_usage();
	stats->running = kprof_session.running;
	kprof_unlock();
}

#ifdef CONFIG_KPROF_BOOT
void kprof_heap_ready(void)
{
	kprof_lock();
	kprof_pages_use_heap();
	kprof_update_memory_limits();
	kprof_unlock();
}
#endif
