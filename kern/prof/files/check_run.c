/*
 * kprof_check_run(): profiles the self-test workload with each source that the port has, and
 * records the results that `kprof2perf --check` validates. Process context; it uses the public API.
 */
#include "../../lib/bytes.h"
#include "../../lib/crc32c.h"
#include "../../lib/printf.h"
#include "../buffer/queue.h"
#include "../core/lock.h"
#include "../core/state.h"
#include "../dump/record.h"
#include "../session/session.h"
#include "../source/selftest_workload.h"
#include "../source/timer.h"

#define CHECK_EVENT_NAME "kprof-check"

static struct kprof_software_event check_event = {.name = CHECK_EVENT_NAME, .unit = KPROF_TIMES};

/* The counters that a check session has open. */
struct check_sources {
	int software_counter; /* negative if not open */
	struct kprof_file *counters;
};

static void set_all_timers(bool on)
{
	kprof_lock();
	for (unsigned cpu = 0; KPROF_IS_ENABLED(TIMER) && cpu < kprof_host.cpus; cpu++)
		kprof_set_timer(cpu, on);
	kprof_unlock();
}

static void apply_check_settings(const struct kprof_settings *settings)
{
	kprof_lock();
	if (KPROF_IS_ENABLED(COMMANDS))
		kprof_session_configure(settings);
	kprof_unlock();
}

/* Keeps the user's period and unwinding method, and resets every setting that filters samples. */
static void configure_check_session(const struct kprof_settings *user_settings, bool by_nmi,
				    bool with_offcpu)
{
	struct kprof_settings settings;

	kprof_memcpy(&settings, user_settings, sizeof settings);
	settings.value[KPROF_SOURCE_IS_NMI] = by_nmi;
	settings.value[KPROF_OFFCPU] = with_offcpu;
	settings.value[KPROF_DEPTH] = kprof_default_settings[KPROF_DEPTH];
	settings.value[KPROF_SCOPE] = KPROF_SCOPE_ALL;
	settings.value[KPROF_PID] = settings.value[KPROF_MIN_WAIT_US] = 0;
	settings.value[KPROF_OVERWRITE] = 0;
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++)
		settings.timers[cpu / 32] |= 1u << cpu % 32;
	apply_check_settings(&settings);
}

/* Returns the flags of the sources that opened. A CPU without a PMU does not fail the check. */
static uint32_t open_check_sources(struct check_sources *sources)
{
	static const struct kprof_watch_options sample_every_event = {.period = 1};
	static const char cycles[] = "open cycles frequency 1000 owned";
	static bool is_declared;
	uint32_t flags = 0;

	if (KPROF_IS_ENABLED(EVENTS)) {
		is_declared =
			is_declared || kprof_declare_events(&check_event, 1, NULL) == KPROF_OK;
		sources->software_counter =
			kprof_watch_open(CHECK_EVENT_NAME, &sample_every_event, NULL);
		flags |= sources->software_counter >= 0 ? KPROF_CHECK_HAS_EVENT : 0;
	}
	if (KPROF_IS_ENABLED(PMU) &&
	    kprof_file_open(&sources->counters, "counters", KPROF_WRITE | KPROF_PRIVILEGED, NULL) ==
		    KPROF_OK &&
	    kprof_file_write(sources->counters, cycles, sizeof cycles - 1, NULL) > 0)
		flags |= KPROF_CHECK_HAS_COUNTER;
	return flags;
}

/* Returns 0 with a build id, or if the port's range may extend beyond the kernel's image. */
static uint32_t compute_text_checksum(void)
{
	return kprof_checksummed_size != kprof_host.kernel_size
		       ? 0
		       : kprof_compute_crc32c((const void *)kprof_host.kernel_start,
					      kprof_host.kernel_size);
}

static int write_check_record(const uint64_t *results, struct kprof_error *error)
{
	struct kprof_writer writer = {.queue = &kprof_queue.blocks};
	struct kprof_record record = {KPROF_RECORD_CHECK, KPROF_CHECK_FIELDS, 0, results, NULL, 0};

	kprof_lock();
	kprof_write_record(&writer, &record);

	bool written = kprof_writer_close(&writer);

	kprof_unlock();
	return written ? KPROF_OK
		       : kprof_set_error(
				 error, KPROF_NO_MEMORY,
				 "not enough buffer memory for the port check; call kprof_clear()");
}

/* The NMI needs a separate session, since a session's timer has one source. */
static int profile_selftest_workload(struct kprof_selftest_workload *work,
				     const struct kprof_settings *user_settings, uint64_t *results,
				     bool by_nmi, struct kprof_error *error)
{
	bool with_offcpu = KPROF_IS_ENABLED(TASKS) && work->yield && !by_nmi;
	struct check_sources sources = {-1, NULL};
	uint64_t dry_run_flags = results[KPROF_CHECK_FLAGS];

	configure_check_session(user_settings, by_nmi, with_offcpu);
	results[KPROF_CHECK_FLAGS] |= by_nmi ? KPROF_CHECK_BY_NMI : open_check_sources(&sources);
	results[KPROF_CHECK_FLAGS] |= with_offcpu ? KPROF_CHECK_HAS_WAITS : 0;

	int status = kprof_start(error);

	if (status == KPROF_OK)
		status = write_check_record(results, error);
	if (status == KPROF_OK)
		kprof_known_run(work);
	kprof_stop();
	if (KPROF_IS_ENABLED(EVENTS) && sources.software_counter >= 0)
		kprof_watch_close(sources.software_counter);
	if (KPROF_IS_ENABLED(PMU) && sources.counters)
		kprof_file_close(sources.counters);
	results[KPROF_CHECK_FLAGS] = dry_run_flags;
	return status;
}

KPROF_NOINLINE int kprof_check_run(void (*yield)(void), struct kprof_error *error)
{
	struct kprof_selftest_workload work = {yield, &check_event, 0};
	uint64_t results[KPROF_CHECK_FIELDS];
	struct kprof_settings user_settings;
	int status = kprof_require_initialization(error);

	if (status < 0)
		return status;
	kprof_lock();
	kprof_memcpy(&user_settings, &kprof_settings, sizeof user_settings);
	if (kprof_session.running)
		status = kprof_set_error(error, KPROF_BUSY,
					 "cannot run the port check while a session is running");
	kprof_unlock();
	if (status < 0)
		return status;

	uint64_t start_time = kprof_read_clock();

	results[KPROF_CHECK_PORT_FAULTS] = (uint64_t)kprof_port_check();
	set_all_timers(true);
	kprof_dry_run_selftest(&work, start_time, results);
	set_all_timers(false);
	results[KPROF_CHECK_FLAGS] |= (yield ? KPROF_CHECK_HAS_YIELD : 0) |
				      (KPROF_IS_ENABLED(USER) ? KPROF_CHECK_HAS_USER : 0);
	results[KPROF_CHECK_CLOCK_BITS] = kprof_host.clock_bits;
	results[KPROF_CHECK_CODE_SUM] = compute_text_checksum();

	status = profile_selftest_workload(&work, &user_settings, results, false, error);
	if (KPROF_IS_ENABLED(NMI) && KPROF_IS_ENABLED(COMMANDS) && status == KPROF_OK)
		status = profile_selftest_workload(&work, &user_settings, results, true, error);
	apply_check_settings(&user_settings);
	return status;
}
