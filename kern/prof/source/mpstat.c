/* Accumulates each CPU's time by state: see mpstat.h. */
#include "mpstat.h"

#include "../../lib/bytes.h"
#include "../core/port_info.h"

/* A CPU that halts during an update must not hang the reader. */
#define MPSTAT_READ_TRIES 1000000

/* A 64-bit value in two words, each of which every architecture reads atomically. */
struct split_count {
	uint32_t low, high;
};

#define HAS_USER_TIME (__SIZEOF_POINTER__ == 8)

/* Written only by its CPU. `sequence` is odd while the next three fields change. */
static struct cpu_time {
	uint32_t sequence, state;
	struct split_count since, ticks[KPROF_CPU_STATES];
#if HAS_USER_TIME
	struct kprof_user_time user; /* the time after `since` that is user mode, not `state` */
#endif
} KPROF_CACHE_ALIGNED cpu_times[CONFIG_KPROF_MAX_CPUS];

/* Under the lock. Per-CPU counts are never reset, so a time is `accumulated` + count - `base`. */
static struct {
	uint64_t base[CONFIG_KPROF_MAX_CPUS][KPROF_CPU_STATES];
	uint64_t accumulated[CONFIG_KPROF_MAX_CPUS][KPROF_CPU_STATES];
	bool on;
} mpstat;

/* Acquire: pairs with store_split_count(). A reader that sees a new word sees the odd sequence. */
static uint64_t load_split_count(const struct split_count *count)
{
	return kprof_load_acquire(&count->low) | (uint64_t)kprof_load_acquire(&count->high) << 32;
}

static void store_split_count(struct split_count *count, uint64_t value)
{
	kprof_store_release(&count->low, (uint32_t)value);
	kprof_store_release(&count->high, (uint32_t)(value >> 32));
}

#if HAS_USER_TIME
struct kprof_user_time *kprof_user_time_of(unsigned cpu)
{
	return cpu < CONFIG_KPROF_MAX_CPUS && !kprof_host.clock_bits ? &cpu_times[cpu].user : NULL;
}

#define load_user_sum(time) kprof_load_acquire(&(time)->user.sum)
#define store_user_sum(time, value) kprof_store_release(&(time)->user.sum, value)
#else
#define load_user_sum(time) 0
#define store_user_sum(time, value) ((void)0)
#endif

/* Converts the `sum` of a struct kprof_user_time to ticks, limited to `elapsed`. */
static uint64_t get_user_ticks(uint64_t sum, uint64_t now, uint64_t elapsed)
{
	uint64_t doubled_ticks = sum & 1 ? sum + 2 * now : sum;

	/* The reader's clock may be slightly behind that of the CPU. */
	if ((int64_t)doubled_ticks < 0)
		return 0;
	return doubled_ticks >> 1 < elapsed ? doubled_ticks >> 1 : elapsed;
}

static void add_split_count(struct split_count *count, uint64_t ticks)
{
	store_split_count(count, load_split_count(count) + ticks);
}

enum kprof_cpu_state kprof_cpu_enter(enum kprof_cpu_state state)
{
	unsigned cpu = kprof_port_cpu();

	if (cpu >= CONFIG_KPROF_MAX_CPUS || (unsigned)state >= KPROF_CPU_STATES)
		return KPROF_CPU_KERNEL;

	struct cpu_time *time = &cpu_times[cpu];
	uint32_t previous = time->state;
	uint64_t now = kprof_read_clock(), elapsed = now - load_split_count(&time->since);
	uint64_t user_sum = load_user_sum(time), user = get_user_ticks(user_sum, now, elapsed);
	/* Enter user mode as kprof_user_begins() does, so that either function can end it. */
	bool begins_user = HAS_USER_TIME && state == KPROF_CPU_USER;

	kprof_add_relaxed(&time->sequence, 1);
	add_split_count(&time->ticks[previous], elapsed - user);
	if (user)
		add_split_count(&time->ticks[KPROF_CPU_USER], user);
	store_split_count(&time->since, now);
	store_user_sum(time, begins_user ? 1 - 2 * now : 0);
	/* Release: these pair with the acquire loads in read_cpu_time(). */
	kprof_store_release(&time->state, begins_user ? KPROF_CPU_KERNEL : state);
	kprof_store_release(&time->sequence, time->sequence + 1);
	return user_sum & 1 ? KPROF_CPU_USER : (enum kprof_cpu_state)previous;
}

static void read_cpu_time(unsigned cpu, bool with_current, uint64_t *ticks)
{
	struct cpu_time *time = &cpu_times[cpu];

	for (int tries = 0; tries < MPSTAT_READ_TRIES; tries++) {
		uint32_t sequence = kprof_load_acquire(&time->sequence);
		uint64_t since = load_split_count(&time->since), user_sum = load_user_sum(time);
		uint64_t now = kprof_read_clock();

		for (int state = 0; state < KPROF_CPU_STATES; state++)
			ticks[state] = load_split_count(&time->ticks[state]);
		if (with_current && now > since) {
			uint64_t user = get_user_ticks(user_sum, now, now - since);

			ticks[kprof_load_acquire(&time->state)] += now - since - user;
			ticks[KPROF_CPU_USER] += user;
		}
		if (user_sum == load_user_sum(time) && !(sequence & 1) &&
		    sequence == kprof_load_relaxed(&time->sequence))
			return;
	}
}

void kprof_mpstat_read(unsigned cpu, bool with_current, uint64_t *times)
{
	read_cpu_time(cpu, with_current, times);
	for (int state = 0; state < KPROF_CPU_STATES; state++) {
		uint64_t base = mpstat.base[cpu][state];

		times[state] = mpstat.accumulated[cpu][state] +
			       (mpstat.on && times[state] > base ? times[state] - base : 0);
	}
}

static void rebase_cpu_times(void)
{
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++)
		read_cpu_time(cpu, true, mpstat.base[cpu]);
}

void kprof_mpstat_set_enabled(bool on)
{
	if (on == mpstat.on)
		return;
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++) {
		uint64_t times[KPROF_CPU_STATES];

		kprof_mpstat_read(cpu, true, times);
		kprof_memcpy(mpstat.accumulated[cpu], times, sizeof times);
	}
	kprof_port_mpstat(on);
	mpstat.on = on;
	rebase_cpu_times();
}

void kprof_mpstat_init(void)
{
	/* A CPU that has not started is idle. */
	for (unsigned cpu = 0; cpu < kprof_host.cpus; cpu++)
		cpu_times[cpu].state = KPROF_CPU_IDLE;
	kprof_mpstat_set_enabled(true);
}

void kprof_mpstat_reset(void)
{
	kprof_memset(mpstat.accumulated, 0, sizeof mpstat.accumulated);
	rebase_cpu_times();
}
