/*
 * Selects the sessions and events to convert, aligns the sessions on one timeline, and sums their
 * totals. It runs once, between the index pass and the sample iterator.
 */
#include "model.h"

#include <strings.h>

/* A time without samples is significant if it exceeds this many mean sample intervals. */
enum {
	MIN_GAP_INTERVALS = 4
};

static void set_clock(struct k2p_session *session)
{
	u64 rate = session->info.rate && session->info.rate < 1ULL << 63 ? session->info.rate
									 : K2P_NS_PER_SECOND;
	u64 remainder = K2P_NS_PER_SECOND % rate;

	session->clock.whole_ns = K2P_NS_PER_SECOND / rate;
	for (unsigned bit = 0; bit < 64; bit++) {
		remainder *= 2;
		session->clock.fraction_ns = session->clock.fraction_ns * 2 + (remainder >= rate);
		remainder -= remainder >= rate ? rate : 0;
	}
	session->clock.fraction_ns +=
		remainder != 0; /* round up, so that a second of ticks is exact */
}

/* Readers need monotonic time, so a session of a later boot is shifted after the earlier ones. */
static void align_session_time(struct k2p_profile *profile, struct k2p_session *session)
{
	set_clock(session);
	if (session->stats.earliest == K2P_U64_MAX)
		return;
	u64 earliest = k2p_convert_ticks(session, session->stats.earliest);

	if (profile->latest && earliest <= profile->latest)
		session->clock.shift = profile->latest + 1 - earliest;
	u64 start =
		session->has_session_record && session->info.start_time < session->stats.earliest
			? session->info.start_time
			: session->stats.earliest;

	session->recorded = (struct k2p_interval){
		k2p_convert_ticks(session, start),
		k2p_convert_ticks(session, k2p_max(session->end.time, session->stats.latest))};
	if (!profile->latest)
		profile->earliest = earliest;
	profile->latest = k2p_convert_ticks(session, session->stats.latest);
}

/*
 * Returns the ticks from the first to the last sample of the CPUs that ran out of memory, or of all
 * CPUs if the losses are not known by CPU. A bound is 0 if no sample is missing on that side.
 */
static struct k2p_interval find_retained_range(const struct k2p_session *session)
{
	struct k2p_interval range = {0};

	for (size_t i = 0; i < session->cpus.entries.count; i++) {
		const struct k2p_cpu *cpu = k2p_get_nth_cpu(session, i);
		const u64 *lost = k2p_sum_lost_samples(&session->losses) ? session->losses.lost
									 : cpu->counts.lost;
		bool was_consumed = session->omitted && cpu->samples < cpu->counts.kept;

		if (!cpu->samples)
			continue;
		if (lost[KPROF_LOST_OVERWRITTEN] || was_consumed)
			range.start = k2p_min(range.start ? range.start : K2P_U64_MAX,
					      cpu->sampled.start);
		if (lost[KPROF_LOST_RING_FULL] || lost[KPROF_LOST_QUEUE_FULL])
			range.end = k2p_max(range.end, cpu->sampled.end);
	}
	return range;
}

/* Excludes the start of a session if it was overwritten, and the end if memory was full. */
static void set_sampled_range(struct k2p_profile *profile, struct k2p_session *session)
{
	struct k2p_interval retained = find_retained_range(session), *sampled = &session->sampled;
	u64 start = k2p_convert_ticks(session, retained.start),
	    end = k2p_convert_ticks(session, retained.end);

	if (!session->stats.samples)
		return;
	u64 min_gap = (k2p_convert_ticks(session, session->stats.latest) -
		       k2p_convert_ticks(session, session->stats.earliest)) /
		      session->stats.samples * session->cpus.entries.count * MIN_GAP_INTERVALS;

	*sampled = session->recorded;
	if (retained.start && start > sampled->start + min_gap)
		sampled->start = k2p_min(start, sampled->end);
	if (retained.end && end + min_gap < sampled->end)
		sampled->end = k2p_max(end, sampled->start);
	profile->duration += sampled->end - sampled->start;
}

/* Sets the attributes that `number` implies, which are all there is if the event record is lost. */
static void complete_event(struct k2p_profile *profile, struct k2p_event *event, unsigned number)
{
	static const struct k2p_event fixed[] = {
		{.name = "cpu-clock", .config = PERF_SOFTWARE_CPU_CLOCK},
		{.name = "offcpu-time", .config = PERF_SOFTWARE_BPF_OUTPUT},
		{.name = "manual", .config = PERF_SOFTWARE_DUMMY},
	};

	if (profile->dump->kind == K2P_AKAROS)
		return;
	event->is_timer = number == KPROF_EVENT_TIMER;
	event->is_offcpu = number == KPROF_EVENT_OFFCPU;
	/* `perf script` prints no stacks for a file that has only dummy events. */
	if ((event->is_offcpu || event->unit) && event->config == PERF_SOFTWARE_DUMMY)
		event->config = PERF_SOFTWARE_BPF_OUTPUT;
	if (event->name && *event->name)
		return;
	if (number < K2P_ARRAY_SIZE(fixed)) {
		event->name = fixed[number].name;
		event->type = PERF_TYPE_SOFTWARE;
		event->config = fixed[number].config;
	} else {
		event->name = k2p_format_string(profile->env, "event-%u", number);
	}
}

static bool has_same_period(const struct k2p_event *a, const struct k2p_event *b)
{
	return a->is_timer ? a->timer_period == b->timer_period
			   : a->period == b->period && a->frequency == b->frequency;
}

static void merge_event(struct k2p_profile *profile, struct k2p_event_entry *event_entry)
{
	const struct k2p_event *declared = &event_entry->declared;
	struct k2p_event *event = k2p_table_get(profile->env, &profile->events, declared->name,
						strlen(declared->name), sizeof(*event));

	if (profile->events.entries.count > K2P_MAX_EVENTS)
		k2p_raise_error(
			profile->env,
			"%s has more than %d events, the limit; convert one session at a time",
			profile->dump->input.name, K2P_MAX_EVENTS);
	u64 throttled = event->throttled + declared->throttled;

	if (event->samples) {
		event->samples += declared->samples;
		event->has_mixed_periods |=
			declared->has_mixed_periods ||
			(declared->samples && !has_same_period(event, declared));
	} else if (!event->name || declared->samples) {
		*event = *declared;
	}
	event->throttled = throttled;
	event_entry->event = event;
}

static void add_session(struct k2p_profile *profile, struct k2p_session *session)
{
	session->is_selected = true;
	if (profile->dump->kind == K2P_IMAGE)
		k2p_recount_samples(profile, session);
	if (!profile->first || (!profile->first->has_session_record && session->has_session_record))
		profile->first = session;
	align_session_time(profile, session);
	profile->cpu_count = k2p_max(profile->cpu_count, session->info.cpu_count);
	for (size_t i = 0; i < session->cpus.entries.count; i++) {
		const struct k2p_cpu *cpu = k2p_get_nth_cpu(session, i);

		session->stats.samples += cpu->samples;
		profile->cpu_count = k2p_max(profile->cpu_count, cpu->number + 1);
	}
	k2p_count_losses(profile, session);
	set_sampled_range(profile, session);
	if (session->stats.missed_ticks)
		profile->dso_table.markers[K2P_MISSED_TICKS] = k2p_get_dso(
			&profile->dso_table, "[missed ticks]", &(struct k2p_build_id){0}, false);
	for (unsigned number = 0; number < KPROF_MAX_EVENTS; number++) {
		struct k2p_event_entry *event_entry = session->event_entries[number];

		if (!event_entry)
			continue;
		complete_event(profile, &event_entry->declared, number);
		/* Otherwise two counters with one name would be summed. */
		for (unsigned other = 0; other < number; other++)
			if (session->event_entries[other] &&
			    !strcmp(session->event_entries[other]->declared.name,
				    event_entry->declared.name))
				event_entry->declared.name = k2p_format_string(
					profile->env, "%s#%u", event_entry->declared.name, number);
		merge_event(profile, event_entry);
	}
}

static struct k2p_session *find_newest_session(struct k2p_profile *profile)
{
	struct k2p_session *newest = NULL;

	for (size_t i = 0; i < profile->sessions.entries.count; i++) {
		struct k2p_session *session = k2p_get_nth_session(profile, i);

		if (session->has_session_record &&
		    (!newest || session->info.number > newest->info.number))
			newest = session;
	}
	if (!newest)
		k2p_raise_error(
			profile->env,
			"the memory image %s has no session, and so contains no profile; start "
			"the profiler before it is saved, and do not clear it",
			profile->dump->input.name);
	return newest;
}

static void select_sessions(struct k2p_profile *profile, unsigned session_number)
{
	size_t count = profile->dump->kind == K2P_IMAGE ? 1 : profile->sessions.entries.count;

	if (session_number > count)
		k2p_raise_error(profile->env, "there is no session %u: %s has %llu", session_number,
				profile->dump->input.name, (u64)count);
	if (profile->dump->kind == K2P_IMAGE) {
		add_session(profile, find_newest_session(profile));
		return;
	}
	for (size_t i = 0; i < count; i++)
		if (!session_number || i + 1 == session_number)
			add_session(profile, k2p_get_nth_session(profile, i));
}

static _Noreturn void reject_event(struct k2p_profile *profile, const char *name)
{
	const char *event_names = "";

	for (size_t i = 0; i < profile->events.entries.count; i++)
		event_names = k2p_format_string(profile->env, "%s%s%.64s", event_names,
						i ? ", " : "", k2p_get_nth_event(profile, i)->name);
	k2p_raise_error(profile->env, "%s has no event '%s'; it has: %s", profile->dump->input.name,
			name, *event_names ? event_names : "none");
}

static void select_event(struct k2p_profile *profile, struct k2p_event *event)
{
	event->is_selected = true;
	event->index = profile->selected_events.count;
	profile->samples += event->samples;
	*K2P_ARRAY_PUSH(profile->env, profile->selected_events) = event;
}

/* Finds the event called `name`, or else the only one called `name` plus modifiers. */
static struct k2p_event *find_event(struct k2p_profile *profile, const char *name)
{
	struct k2p_event *found = NULL;
	size_t length = strlen(name), matches = 0;

	for (size_t i = 0; i < profile->events.entries.count; i++) {
		struct k2p_event *event = k2p_get_nth_event(profile, i);

		if (!strcmp(event->name, name))
			return event;
		if (!strncasecmp(event->name, name, length) &&
		    (event->name[length] == ':' || !event->name[length])) {
			found = event;
			matches++;
		}
	}
	if (matches != 1)
		reject_event(profile, name);
	return found;
}

void k2p_select_sessions(struct k2p_profile *profile, unsigned session, const char *event)
{
	static const char *const machines[] = {
		"unknown", "x86_64", "aarch64",
		"i686",	   "armv7l", "riscv64", /* perf annotate lacks riscv32 */
		"riscv64",
	};

	select_sessions(profile, session);
	if (event)
		select_event(profile, find_event(profile, event));
	for (size_t i = 0; !event && i < profile->events.entries.count; i++)
		if (k2p_get_nth_event(profile, i)->samples)
			select_event(profile, k2p_get_nth_event(profile, i));
	if (!profile->selected_events
		     .count) { /* every format needs an event, even with no sample */
		struct k2p_event *timer = k2p_alloc_memory(profile->env, sizeof(*timer));

		*timer = (struct k2p_event){.name = "cpu-clock", .type = PERF_TYPE_SOFTWARE};
		select_event(profile, timer);
	}
	profile->machine =
		machines[profile->first->arch < K2P_ARRAY_SIZE(machines) ? profile->first->arch
									 : 0];
	k2p_create_fixed_dsos(&profile->dso_table, profile->first);
	for (size_t i = 0; i < profile->sessions.entries.count; i++)
		k2p_map_kernel(&profile->dso_table, k2p_get_nth_session(profile, i));
}
