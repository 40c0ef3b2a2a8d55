/*
 * Reports the samples that a profile lacks, and why. It covers the selected sessions, so it runs
 * after k2p_select_sessions().
 */
#include "model.h"

enum {
	MAX_LISTED_SESSIONS = 10,
	MAX_SILENT_MISSED_PERCENT = 1,
};

/* Returns true if the per-CPU counts are from the session's end, not from an earlier snapshot. */
static bool has_final_counts(const struct k2p_profile *profile, const struct k2p_session *session)
{
	if (profile->dump->kind != K2P_IMAGE)
		return session->ended || profile->dump->kind == K2P_AKAROS;
	for (size_t i = 0; i < session->cpus.entries.count; i++)
		if (k2p_get_nth_cpu(session, i)->counts.time != session->end.time)
			return false;
	return session->stopped;
}

/* Each CPU numbers its samples consecutively, so a gap in the numbers is missing samples. */
static u64 count_absent_samples(const struct k2p_session *session)
{
	u64 absent = 0;

	for (size_t i = 0; i < session->cpus.entries.count; i++) {
		const k2p_intervals *seen = &k2p_get_nth_cpu(session, i)->seen;

		for (size_t j = 0; j < seen->count; j++)
			absent += seen->items[j].start - (j ? seen->items[j - 1].end : 0);
	}
	return absent;
}

/* A memory image of a running session has at most the totals that the profiler last recorded. */
static void estimate_losses(struct k2p_session *session)
{
	struct k2p_counts_record *losses = &session->losses;
	bool has_totals = losses->time && losses->time >= session->info.start_time;

	if (!has_totals)
		*losses = (struct k2p_counts_record){0};
	for (size_t i = 0; i < session->cpus.entries.count; i++)
		k2p_get_nth_cpu(session, i)->counts = (struct k2p_counts_record){0};
	/* In overwrite mode no reader consumes samples, so absent ones were overwritten. */
	if (!has_totals && (session->info.flags & KPROF_SESSION_OVERWRITE) && !session->cleared &&
	    !session->stats.cleared)
		losses->lost[KPROF_LOST_OVERWRITTEN] = count_absent_samples(session);
	losses->taken = session->stats.samples + k2p_sum_lost_samples(losses);
}

void k2p_count_losses(struct k2p_profile *profile, struct k2p_session *session)
{
	bool final = has_final_counts(profile, session);

	profile->is_lost_lower_bound |= !final;
	if (!final && profile->dump->kind == K2P_IMAGE)
		estimate_losses(session);
	else
		session->losses = (struct k2p_counts_record){0};
	profile->lost += k2p_sum_lost_samples(&session->losses);
	for (size_t i = 0; i < session->cpus.entries.count; i++)
		profile->lost += k2p_sum_lost_samples(&k2p_get_nth_cpu(session, i)->counts);
}

static u64 count_kept_samples(const struct k2p_session *session)
{
	u64 kept = 0;

	for (size_t i = 0; i < session->cpus.entries.count; i++)
		kept += k2p_get_nth_cpu(session, i)->counts.kept;
	return kept;
}

static u64 count_expected_samples(const struct k2p_session *session)
{
	return count_kept_samples(session) - k2p_min(count_kept_samples(session), session->omitted);
}

/* Samples that an earlier reader consumed are not omitted if its stream is part of the input. */
static u64 count_omitted_samples(const struct k2p_session *session)
{
	u64 kept = count_kept_samples(session);

	return kept ? k2p_min(session->omitted, kept - k2p_min(kept, session->stats.samples))
		    : session->omitted;
}

static bool is_incomplete(const struct k2p_session *session)
{
	return !session->ended || !session->has_session_record ||
	       count_expected_samples(session) > session->stats.samples;
}

static void report_missing_samples(struct k2p_profile *profile, const struct k2p_session *session,
				   size_t position)
{
	u64 expected = count_expected_samples(session);

	if (expected > session->stats.samples)
		k2p_log_message(profile->env, KPROF2PERF_DAMAGE,
				"session %llu: %llu of its %llu samples are missing", (u64)position,
				expected - session->stats.samples, expected);
	if (!session->ended)
		k2p_log_message(
			profile->env, KPROF2PERF_DAMAGE,
			"session %llu has no end record: the dump is truncated after %llu of its "
			"samples, and the total is unknown",
			(u64)position, session->stats.samples);
	if (!session->has_session_record)
		k2p_log_message(
			profile->env, KPROF2PERF_DAMAGE,
			"session %llu has no session record: times are clock ticks, and the kernel "
			"is assumed to run at its link address",
			(u64)position);
}

static void report_corruption(struct k2p_profile *profile)
{
	u64 incomplete = 0;

	k2p_report_corruption(profile->dump);
	for (size_t i = 0; profile->dump->kind == K2P_DUMP && i < profile->sessions.entries.count;
	     i++) {
		const struct k2p_session *session = k2p_get_nth_session(profile, i);

		if (session->is_selected && is_incomplete(session) &&
		    incomplete++ < MAX_LISTED_SESSIONS)
			report_missing_samples(profile, session, i + 1);
		if (session->is_selected && session->stats.duplicates &&
		    !session->is_concatenated && !session->omitted &&
		    !(session->end.flags & KPROF_END_RUNNING) && !profile->dump->may_repeat &&
		    incomplete++ < MAX_LISTED_SESSIONS)
			k2p_log_message(
				profile->env, KPROF2PERF_DAMAGE,
				"session %llu: blocks are repeated, first at offset %llu; their "
				"%llu samples count once",
				(u64)i + 1, session->stats.first_duplicate,
				session->stats.duplicates);
	}
	if (incomplete > MAX_LISTED_SESSIONS)
		k2p_log_message(profile->env, KPROF2PERF_DAMAGE,
				"%u more corrupt sessions are not listed",
				(unsigned)(incomplete - MAX_LISTED_SESSIONS));
}

struct totals {
	u64 taken, lost[KPROF_LOSS_REASONS], missed, names_lost, unverified, omitted;
	u64 missed_in_samples;
	double timer_ticks;
	u64 unsampled_cpu_count, first_unsampled_cpu;
	bool lacks_frame_pointers, shifted, has_nmi, has_clock_fault;
};

static void add_counts(struct totals *totals, const struct k2p_counts_record *counts)
{
	totals->taken += counts->taken;
	totals->missed += counts->missed;
	for (unsigned reason = 0; reason < KPROF_LOSS_REASONS; reason++)
		totals->lost[reason] += counts->lost[reason];
}

/* The counts do not give the event of an absent sample, so the dump's proportion is assumed. */
static double estimate_timer_ticks(const struct k2p_cpu *cpu)
{
	double total = (double)k2p_max(cpu->counts.taken, cpu->samples) + cpu->counts.filtered;

	return cpu->samples ? total * cpu->timer_samples / cpu->samples : total;
}

/*
 * Returns true if the clock stalled for longer than its resolution explains, or if the session ends
 * earlier than skew between CPUs explains.
 */
static bool has_clock_fault(const struct k2p_session *session)
{
	u64 latest = k2p_max(session->info.start_time, session->stats.latest);

	return session->stats.stalled_ns / 2 > session->clock.whole_ns ||
	       (session->stopped && session->end.time < latest - latest / 16);
}

static void add_totals(struct totals *totals, const struct k2p_session *session)
{
	const struct k2p_event_entry *timer = session->event_entries[KPROF_EVENT_TIMER];

	totals->names_lost += session->end.names_lost;
	totals->unverified += session->stats.unverified;
	totals->omitted += count_omitted_samples(session);
	totals->missed_in_samples += session->stats.missed_ticks;
	totals->has_nmi |= (session->info.flags & KPROF_SESSION_HAS_NMI) != 0;
	add_counts(totals, &session->losses);
	totals->lacks_frame_pointers |= (session->info.flags & KPROF_SESSION_NO_CHAIN) &&
					!(session->info.flags & KPROF_SESSION_SPARSE);
	totals->shifted |= session->clock.shift;
	totals->has_clock_fault |= has_clock_fault(session);
	for (size_t i = 0; i < session->cpus.entries.count; i++) {
		const struct k2p_cpu *cpu = k2p_get_nth_cpu(session, i);

		add_counts(totals, &cpu->counts);
		totals->timer_ticks += estimate_timer_ticks(cpu);
		if ((cpu->counts.flags & KPROF_COUNTS_TIMER) &&
		    !(cpu->counts.flags & KPROF_COUNTS_OFFLINE) && !cpu->timer_samples &&
		    !cpu->counts.filtered && cpu->counts.taken <= cpu->samples && timer &&
		    timer->declared.samples && !totals->unsampled_cpu_count++)
			totals->first_unsampled_cpu = cpu->number;
	}
}

static bool is_timer_nmi(const struct k2p_profile *profile)
{
	for (size_t i = 0; i < profile->events.entries.count; i++)
		if (k2p_get_nth_event(profile, i)->is_timer)
			return k2p_get_nth_event(profile, i)->flags & KPROF_EVENT_NMI;
	return false;
}

static void report_missed_ticks(struct k2p_profile *profile, const struct totals *totals)
{
	u64 missed = k2p_max(totals->missed, totals->missed_in_samples);
	double ticks = totals->timer_ticks + missed;

	if (100.0 * missed <= MAX_SILENT_MISSED_PERCENT * ticks)
		return;
	k2p_log_message(profile->env, KPROF2PERF_WARNING,
			"%llu timer tick%s missed (%llu%% of the time), %s: %s, or the machine was "
			"paused, as an emulator is on a busy host",
			missed, k2p_get_plural_suffix(missed), (u64)(100.0 * missed / ticks + 0.5),
			totals->missed_in_samples ? "shown as [missed ticks]"
						  : "so that time is in no sample",
			is_timer_nmi(profile) ? "even NMIs were blocked"
			: totals->has_nmi     ? "interrupts were disabled (try `timer source nmi`)"
					      : "interrupts were disabled");
}

static void report_losses(struct k2p_profile *profile, const struct totals *totals)
{
	static const char *const reasons[KPROF_LOSS_REASONS] = {
		"a CPU's ring buffer was full; raise prof_cpubufsz, or drain it more often",
		("the queue was full; raise prof_qlimit (with no heap, CONFIG_KPROF_STATIC_KB), or "
		 "read kppipe while sampling"),
		"they interrupted another sample",
		"newer ones overwrote them",
	};

	for (unsigned reason = 0; reason < KPROF_LOSS_REASONS; reason++)
		if (totals->lost[reason])
			k2p_log_message(profile->env,
					reason == KPROF_LOST_OVERWRITTEN ? KPROF2PERF_NOTE
									 : KPROF2PERF_WARNING,
					"the profiler lost %llu of %llu samples: %s",
					totals->lost[reason], totals->taken, reasons[reason]);
	report_missed_ticks(profile, totals);
	if (totals->names_lost)
		k2p_log_message(
			profile->env, KPROF2PERF_WARNING,
			"the profiler's sideband log overflowed and lost %llu records, so some "
			"samples lack their process or symbols",
			totals->names_lost);
	if (totals->omitted)
		k2p_log_message(
			profile->env, KPROF2PERF_NOTE,
			"%llu samples were consumed by an earlier reader of kppipe, and are not in "
			"this dump",
			totals->omitted);
}

static void report_events(struct k2p_profile *profile, const struct totals *totals)
{
	bool has_warned = false;

	for (size_t i = 0; i < profile->events.entries.count; i++) {
		const struct k2p_event *event = k2p_get_nth_event(profile, i);

		if (!event->samples && event->unselected_samples) {
			/* k2p_report_selection() reports a profile with no selected sample. */
			if (profile->samples)
				k2p_log_message(profile->env, KPROF2PERF_WARNING,
						"none of the %llu samples of %s is selected",
						event->unselected_samples, event->name);
			has_warned = true;
		} else if (!event->samples && strcmp(event->name, "manual") != 0) {
			k2p_log_message(profile->env, KPROF2PERF_WARNING,
					"%s produced no sample: %s", event->name,
					event->is_offcpu ? "no task waited"
					: event->unit
						? "it occurred fewer times than its period"
						: "its interrupt never fired, or the profiler's "
						  "filters dropped every sample");
			has_warned = true;
		}
		if (event->throttled)
			k2p_log_message(
				profile->env, KPROF2PERF_WARNING,
				"%s was throttled %llu time%s, and so has too few samples; choose "
				"a longer period",
				event->name, event->throttled,
				k2p_get_plural_suffix(event->throttled));
	}
	if (!profile->samples && !has_warned)
		k2p_log_message(profile->env, KPROF2PERF_WARNING,
				"the profile has no sample: no timer or counter was enabled");
	if (totals->unsampled_cpu_count)
		k2p_log_message(
			profile->env, KPROF2PERF_WARNING,
			"the timer was enabled but produced no sample on %llu CPU%s, first on CPU "
			"%llu",
			totals->unsampled_cpu_count,
			k2p_get_plural_suffix(totals->unsampled_cpu_count),
			totals->first_unsampled_cpu);
}

void k2p_require_valid_samples(struct k2p_profile *profile)
{
	bool damaged = profile->dump->corruption.range_count;

	for (size_t i = 0; i < profile->sessions.entries.count; i++) {
		const struct k2p_session *session = k2p_get_nth_session(profile, i);

		if (session->stats.samples)
			return;
		damaged |= session->is_selected && profile->dump->kind == K2P_DUMP &&
			   is_incomplete(session);
	}
	if (damaged && profile->dump->kind != K2P_IMAGE)
		k2p_raise_error(
			profile->env,
			"%s is truncated or corrupt, and has no valid sample; copy it again",
			profile->dump->input.name);
}

static void report_image(struct k2p_profile *profile, const struct totals *totals)
{
	const struct k2p_session *session = profile->first;
	u64 absent = count_absent_samples(session), lost = k2p_min(absent, profile->lost);

	k2p_log_message(
		profile->env, KPROF2PERF_NOTE,
		"recovered %llu samples from a memory image; %llu of them are unverified, as their "
		"blocks had no checksum yet",
		session->stats.samples, totals->unverified);
	if (profile->is_lost_lower_bound)
		k2p_log_message(
			profile->env, KPROF2PERF_NOTE,
			"the image has no final counts, so how many %ssamples were lost is unknown",
			profile->lost ? "more " : "");
	if (absent > lost)
		k2p_log_message(
			profile->env, KPROF2PERF_NOTE,
			"%llu samples that the CPUs wrote are not in the image, nor counted as "
			"lost: they were read, cleared or dropped",
			absent - lost);
	if (profile->mixed_boots)
		k2p_log_message(
			profile->env, KPROF2PERF_WARNING,
			"the image also contains blocks of an earlier boot with the same session "
			"id, and their samples cannot be distinguished; configure a boot id in the "
			"profiler");
}

void k2p_report_profile(struct k2p_profile *profile)
{
	struct totals totals = {0};

	for (size_t i = 0; i < profile->sessions.entries.count; i++)
		if (k2p_get_nth_session(profile, i)->is_selected)
			add_totals(&totals, k2p_get_nth_session(profile, i));
	if (profile->dump->kind == K2P_IMAGE)
		report_image(profile, &totals);
	else
		report_corruption(profile);
	report_losses(profile, &totals);
	report_events(profile, &totals);
	if (totals.lacks_frame_pointers)
		k2p_log_message(
			profile->env, KPROF2PERF_WARNING,
			"this code has no frame chain, so a stack is the function and at most its "
			"caller; for complete stacks build with CONFIG_KPROF_DWARF, and record "
			"with --call-graph dwarf");
	if (totals.has_clock_fault)
		k2p_log_message(profile->env, KPROF2PERF_WARNING,
				"the clock stopped or went backwards, so times and durations are "
				"wrong; if it wraps, set clock_bits in kprof_port_describe()");
	if (totals.shifted)
		k2p_log_message(
			profile->env, KPROF2PERF_NOTE,
			"the clock restarts between sessions, so the timestamps of later sessions "
			"are shifted");
}
