/* Starts and stops each layer in order: see session.h. tests/models/lifetime.pml is the model. */
#include "session.h"

#include "../../lib/printf.h"
#include "../../pmu/hooks.h"
#include "../buffer/queue.h"
#include "../core/events.h"
#include "../core/lock.h"
#include "../core/state.h"
#include "../dump/metadata.h"
#include "../dump/poll.h"
#include "../dump/sideband.h"
#include "../dump/stream.h"
#include "../sample/ranges.h"
#include "../sample/sampler.h"
#include "../source/swevent.h"
#include "../source/tasks.h"
#include "../source/timer.h"
#include "memory_limits.h"

const void *kprof_session_owner;
/* The owner has closed kpctl, and the queue still holds its session for kppipe's reader. */
static bool has_orphaned_reader;

void kprof_publish_settings(void)
{
	kprof_store_relaxed(&kprof_period_us, kprof_get_setting(KPROF_PERIOD_US));
	kprof_store_relaxed(&kprof_jitter_on, kprof_get_setting(KPROF_JITTER));
	kprof_store_relaxed(&kprof_jitter_seed, kprof_get_setting(KPROF_SEED));
}

/* Appends the queue's blocks to the saved queue. */
static void save_queue(void)
{
	struct kprof_writer writer = {.queue = &kprof_queue.blocks, .forced = true};

	if (kprof_queue.blocks.pages)
		kprof_write_omitted_count(&writer);
	kprof_qio_splice(&kprof_queue.saved, &kprof_queue.blocks);
	kprof_queue.delivered = 0;
}

static void restore_saved_queue(void)
{
	if (KPROF_IS_ENABLED(COMMANDS) && kprof_queue.saved.pages) {
		save_queue();
		kprof_qio_splice(&kprof_queue.blocks, &kprof_queue.saved);
	}
}

/* Counts the pages that `clear` would free: those that no snapshot shares. */
static size_t count_unshared_pages(const struct kprof_qio *queue)
{
	size_t count = 0;

	for (struct kprof_page *page = queue->first; page; page = page->next)
		count += !kprof_kref_is_shared(&page->kref);
	return count;
}

static int check_start_memory(const struct kprof_settings *settings, bool has_own_queue,
			      bool after_clear, struct kprof_error *error)
{
	size_t limit = KPROF_HAS_LIMITS
			       ? kprof_convert_kb_to_pages(settings->value[KPROF_QLIMIT_KB])
					 << has_own_queue
			       : 0;
	size_t required_pages = kprof_count_start_pages(settings),
	       queued_pages = kprof_count_queued_pages();

	if (KPROF_IS_ENABLED(COMMANDS) && after_clear) {
		queued_pages = 0;
		required_pages -=
			kprof_min(required_pages,
				  count_unshared_pages(&kprof_queue.blocks) +
					  count_unshared_pages(&kprof_queue.saved) +
					  (kprof_session.running ? kprof_count_ring_pages() : 0));
	} else if (KPROF_IS_ENABLED(COMMANDS) && kprof_session.running) {
		/* The preceding `stop` adds to the data. */
		queued_pages += kprof_count_ring_pages() + kprof_session.stop_pages;
		required_pages += kprof_session.stop_pages;
	}
	bool is_queue_full = KPROF_HAS_LIMITS && queued_pages >= limit;

	if (!is_queue_full &&
	    (kprof_count_free_pages() >= required_pages || kprof_is_heap_active()) &&
	    kprof_reserve_pages(required_pages))
		return KPROF_OK;
	if (is_queue_full || (queued_pages && !kprof_is_heap_active()))
		return kprof_set_error(error, KPROF_NO_MEMORY,
				       "queue full of earlier sessions: save kpdata, then clear");
	return kprof_set_error(error, KPROF_NO_MEMORY,
			       KPROF_IS_ENABLED(HEAP)
				       ? "not enough memory for the per-CPU rings: clear, or lower "
					 "prof_cpubufsz (16 to 1024)"
				       : "not enough memory: a dump is still being read");
}

int kprof_session_check_start(const struct kprof_settings *settings, const void *owner,
			      bool after_clear, struct kprof_error *error)
{
	bool overwrites = KPROF_IS_ENABLED(COMMANDS) && settings->value[KPROF_OVERWRITE];
	int status = kprof_require_initialization(error);

	if (status < 0)
		return status;
	if (KPROF_IS_ENABLED(FILES) && kprof_session_check_owner(owner, error) < 0)
		return KPROF_BUSY;
	if (KPROF_IS_ENABLED(FILES) && overwrites && kprof_stream_is_open())
		return kprof_set_error(error, KPROF_BUSY,
				       "cannot start in overwrite mode while kppipe is open");
	status = check_start_memory(settings, owner || overwrites, after_clear, error);
	if (KPROF_IS_ENABLED(TASKS) && status == KPROF_OK)
		status = kprof_apply_task_filter(&settings->task_filter, false, error);
	return status;
}

static bool has_enabled_source(void)
{
	for (size_t i = 0; i < KPROF_ARRAY_SIZE(kprof_settings.timers); i++)
		if (kprof_settings.timers[i])
			return true;
	return (KPROF_IS_ENABLED(PMU) && kprof_pmu_has_sampling_events()) ||
	       (KPROF_IS_ENABLED(EVENTS) && kprof_swevent_has_sampling_counters());
}

static bool should_enable_timer(unsigned cpu)
{
	return !KPROF_IS_ENABLED(COMMANDS) || kprof_settings.timers_implied ||
	       kprof_is_timer_selected(&kprof_settings, cpu);
}

/* Applies the depth and timer settings to each CPU. `restart_timers` restarts running timers. */
static void apply_cpu_settings(bool restart_timers)
{
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		bool on = should_enable_timer(cpu) && kprof_is_cpu_online(cpu);

		if (KPROF_IS_ENABLED(COMMANDS))
			kprof_store_relaxed(&kprof_cpus[cpu].sampler->depth,
					    kprof_get_setting(KPROF_DEPTH));
		if (on) {
			kprof_per_cpu_stats[cpu].timer_ran = true;
			kprof_add_builtin_event(KPROF_EVENT_TIMER);
		}
		if ((KPROF_IS_ENABLED(TIMER) && restart_timers) ||
		    on != (kprof_cpus[cpu].timer.generation != 0))
			kprof_set_timer(cpu, on);
	}
}

void kprof_session_update_cpus(void)
{
	KPROF_ASSERT_LOCKED();
	if (kprof_session.running)
		apply_cpu_settings(false);
}

static void begin_new_session(bool imply_timers, const void *owner)
{
	struct kprof_session *session = &kprof_session;

	kprof_reset_cpu_stats(kprof_count_queued_pages() != 0);
	if (KPROF_IS_ENABLED(FILES)) {
		has_orphaned_reader = false;
		restore_saved_queue();
	}
	if (KPROF_IS_ENABLED(COMMANDS) && (owner || kprof_is_overwrite_mode()))
		save_queue();
	if (KPROF_IS_ENABLED(STREAM) && !kprof_queue.blocks.pages)
		kprof_queue.delivered = 0;
	session->running = session->has_run = true;
	session->start = kprof_read_clock();
	/* An odd increment, so that ids repeat rarely; the time and boot_id distinguish boots. */
	session->id += ((uint32_t)session->start ^ kprof_host.boot_id) * 0x9e3779b2u + 1;
	session->number++;
	if (KPROF_IS_ENABLED(HOTPLUG))
		session->cpu_count = kprof_count_seen_cpus();
	if (KPROF_IS_ENABLED(FILES))
		kprof_session_owner = owner;
	if (KPROF_IS_ENABLED(COMMANDS))
		kprof_settings.timers_implied = imply_timers && !has_enabled_source();
	if (KPROF_IS_ENABLED(STREAM))
		kprof_is_streaming = false;
	if (KPROF_IS_ENABLED(NAMES))
		kprof_store_relaxed(&kprof_sideband_lost, 0);
	kprof_events_reset();
	kprof_update_memory_limits();
}

int kprof_session_start(bool imply_timers, const void *owner, struct kprof_error *error)
{
	KPROF_ASSERT_LOCKED();
	if (kprof_session.running)
		return KPROF_OK;

	int status = kprof_session_check_start(&kprof_settings, owner, false, error);

	if (KPROF_IS_ENABLED(TASKS) && status == KPROF_OK)
		status = kprof_apply_task_filter(&kprof_settings.task_filter, true, error);
	if (status < 0)
		return status;
	begin_new_session(imply_timers, owner);
	if (KPROF_IS_ENABLED(NAMES))
		kprof_ranges_reset();
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		kprof_sampler_install(cpu, kprof_get_ring_limit());
		if (should_enable_timer(cpu))
			kprof_add_builtin_event(KPROF_EVENT_TIMER);
	}
	kprof_sideband_open_log();
	/* Allocate the header's page before the free list takes all others. */
	kprof_enqueue_header();
	kprof_refill_freelist();
	if (KPROF_IS_ENABLED(PROCESSES))
		kprof_port_announce_all();
	if (KPROF_IS_ENABLED(TASKS) && kprof_get_setting(KPROF_OFFCPU))
		kprof_start_offcpu_sampling();
	if (KPROF_IS_ENABLED(NAMES))
		kprof_update_queue(false);

	/* Last, so that the profile includes as little as possible of its own start. */
	apply_cpu_settings(false);
	if (KPROF_IS_ENABLED(PMU))
		kprof_pmu_set_session_running(true);
	if (KPROF_IS_ENABLED(EVENTS))
		kprof_swevent_set_session_running(true);
	if (KPROF_IS_ENABLED(THREADS))
		kprof_port_session(true);
	return KPROF_OK;
}

void kprof_session_stop(void)
{
	struct kprof_writer writer = {.queue = &kprof_queue.blocks, .forced = true};

	KPROF_ASSERT_LOCKED();
	if (!kprof_session.running)
		return;
	if (KPROF_IS_ENABLED(PMU))
		kprof_pmu_set_session_running(false);
	if (KPROF_IS_ENABLED(EVENTS))
		kprof_swevent_set_session_running(false);
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++)
		kprof_set_timer(cpu, false);
	if (KPROF_IS_ENABLED(TASKS) && kprof_get_setting(KPROF_OFFCPU))
		kprof_stop_offcpu_sampling();

	/* These move pages without allocating, and the trailer's are reserved, so none can fail. */
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++)
		kprof_sampler_remove(cpu);
	kprof_count_drops();
	kprof_sideband_close_log();
	kprof_session.running = kprof_settings.timers_implied = false;
	kprof_update_memory_limits();
	kprof_save_header_for_image();
	kprof_write_header(&writer);
	kprof_write_trailer(&writer, kprof_read_clock());
	kprof_writer_close(&writer);
	kprof_save_losses_for_image();
	if (!KPROF_IS_ENABLED(FILES) || !kprof_session_owner)
		restore_saved_queue();
	if (KPROF_IS_ENABLED(THREADS))
		kprof_port_session(false);
}

void kprof_session_clear(void)
{
	KPROF_ASSERT_LOCKED();
	if (kprof_session.running) {
		kprof_drain_full_blocks();
		kprof_discard_open_blocks();
	}
	kprof_qio_clear(&kprof_queue.blocks);
	if (KPROF_IS_ENABLED(COMMANDS))
		kprof_qio_clear(&kprof_queue.saved);
	if (KPROF_IS_ENABLED(STREAM)) {
		kprof_queue.delivered = 0;
		kprof_stream_handle_clear();
	}
	kprof_reset_cpu_stats(false);
	kprof_clear_image_copies();
	kprof_session.has_run = kprof_session.running;
	if (kprof_session.running) {
		kprof_session.start = kprof_read_clock();
		kprof_enqueue_header();
	} else {
		if (KPROF_IS_ENABLED(NAMES))
			kprof_store_relaxed(&kprof_sideband_lost, 0);
		kprof_events_reset();
	}
}

#ifdef CONFIG_KPROF_COMMANDS
int kprof_session_check_settings(const struct kprof_settings *settings, struct kprof_error *error)
{
	size_t current_pages = kprof_count_quota_pages(&kprof_settings),
	       requested_pages = kprof_count_quota_pages(settings);

	if (requested_pages <= current_pages ||
	    kprof_reserve_pages(kprof_session.reserved_pages + requested_pages - current_pages))
		return KPROF_OK;
	return kprof_set_error(error, KPROF_NO_MEMORY, "not enough memory for %u rings of %u KB",
			       kprof_host.cpus, (unsigned)settings->value[KPROF_CPUBUF_KB]);
}

void kprof_session_configure(const struct kprof_settings *settings)
{
	bool restart_timers =
		settings->value[KPROF_PERIOD_US] != kprof_get_setting(KPROF_PERIOD_US) ||
		settings->value[KPROF_JITTER] != kprof_get_setting(KPROF_JITTER);

	KPROF_ASSERT_LOCKED();
	kprof_memcpy(&kprof_settings, settings, sizeof *settings);
	kprof_publish_settings();
	kprof_update_memory_limits();
	if (kprof_session.running)
		apply_cpu_settings(restart_timers);
}

#endif

#ifdef CONFIG_KPROF_FILES
int kprof_session_check_owner(const void *controller, struct kprof_error *error)
{
	if (!kprof_session_owner || kprof_session_owner == controller)
		return KPROF_OK;
	return kprof_set_error(error, KPROF_BUSY, "the last session's owner still has kpctl open");
}

void kprof_session_release_reader(void)
{
	if (!has_orphaned_reader)
		return;
	/* The unread samples of a killed recorder would use the next session's queue space. */
	has_orphaned_reader = false;
	kprof_qio_clear(&kprof_queue.blocks);
	kprof_queue.delivered = 0;
	restore_saved_queue();
}

void kprof_session_release_owner(void)
{
	bool was_interrupted = kprof_session.running && kprof_is_streaming;

	kprof_session_stop();
	kprof_session_owner = NULL;
	has_orphaned_reader = was_interrupted || kprof_stream_is_open();
	if (!has_orphaned_reader)
		restore_saved_queue();
	else if (!kprof_stream_is_open())
		kprof_session_release_reader();
}
#endif
