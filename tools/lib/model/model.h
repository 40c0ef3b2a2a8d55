/*
 * The portable interface of the model layer, which interprets the records of a dump. It builds as
 * C11 on newlib; files.h is the host interface.
 *
 * A dump is read twice. The index pass decodes every record, counts the samples, and collects
 * sessions, events and sideband records in a profile; it stores no sample. k2p_select_sessions()
 * then selects what is converted. The sample iterator returns each selected sample, in input order,
 * with its time, event and task.
 */
#ifndef K2P_MODEL_H
#define K2P_MODEL_H

#include "../dump/dump.h"
#include "sideband.h"

enum {
	K2P_MAX_SESSIONS = 65536,
	K2P_MAX_EVENTS = 256,
	K2P_MAX_TAGS = 65536,
	K2P_MAX_MOVED_CODE = 256,
	K2P_MAX_TEXT_CHECKSUMS = 256, /* in a session; further ones are ignored */
};

/* Events with the same name are merged across sessions. */
struct k2p_event {
	const char *name;
	u64 flags, period, frequency, type, config;
	u64 samples, weight, throttled;
	u64 unselected_samples; /* dropped by the filter, and not in `samples` */
	u64 timer_period;	/* the weight of a timer sample; 0 for other events */
	bool has_mixed_periods; /* its period changed, so its samples are not comparable by count */
	bool is_offcpu, is_timer, is_selected;
	u8 unit, tag_kind; /* set only for software events of the kernel */
	unsigned index;	   /* among the selected events */
};

/* Maps one event number of a session to its event. */
struct k2p_event_entry {
	struct k2p_event declared;
	struct k2p_event *event;
};

/* The name of a tag or of an off-CPU phase: see files.h. Labels are unique by name. */
struct k2p_label {
	const char *name;
	u32 index;
};

enum k2p_fixed_label {
	K2P_SHORT_WAITS,
	K2P_BLOCKED,
	K2P_RUNNABLE,
	K2P_OTHER_TAGS,
	K2P_FIXED_LABELS,
};

/* A tag of one event of a session. */
struct k2p_tag {
	u32 event_number;
	u64 value;
	bool used;	  /* by a sample */
	const char *name; /* from the kernel, or NULL */
	const struct k2p_label *label;
};

struct k2p_cpu {
	u32 number;
	struct k2p_counts_record counts; /* the profiler's latest */
	u64 samples, timer_samples;	 /* found in the dump */
	u64 stalled_samples;		 /* timer samples since the timestamp last changed */
	struct k2p_interval sampled;	 /* the ticks of its first and last samples */
	k2p_intervals seen;		 /* the sample numbers seen in this pass */
};

/* A range of the input with samples of one session. */
struct k2p_extent {
	u64 start, end;
	u64 earliest; /* its earliest sample time; in the iterator, including later extents */
};

/* A tick lasts whole_ns + fraction_ns / 2^64 nanoseconds. */
struct k2p_clock {
	u64 whole_ns, fraction_ns;
	u64 shift; /* places a session of a later boot after the others */
};

/* What the index pass found of a session's samples. Times are ticks. */
struct k2p_sample_stats {
	u64 samples, earliest, latest;
	u64 missed_ticks; /* that the samples carry */
	u64 unverified;	  /* in blocks with no checksum */
	u64 cleared;	  /* from before the session's start */
	u64 stalled_ns;	  /* the largest sum of timer periods with one timestamp on one CPU */
	u64 duplicates,
		first_duplicate; /* duplicate samples, and the offset of the first such block */
};

struct k2p_session {
	u32 id, boot; /* `boot` numbers the sessions with this `id`, from 0 */
	u8 arch, word_size;
	bool has_session_record, is_selected;
	bool ended, stopped;  /* a snapshot has an end record, but its session continues */
	bool is_concatenated; /* concatenated from the streams of several readers */
	bool has_conflict;    /* two of its records cannot belong to one session */
	bool cleared;	      /* its session records have several start times */
	struct k2p_session_record info;	 /* zeros without a session record */
	struct k2p_end_record end;	 /* zeros without an end record */
	struct k2p_counts_record losses; /* of all CPUs, for a memory image */
	const char *kernel_name;
	u64 omitted;
	/* In nanoseconds: from its start to its stop, and the part whose samples were kept. */
	struct k2p_interval recorded, sampled;
	struct k2p_sample_stats stats;
	struct k2p_clock clock;
	struct k2p_event_entry *event_entries[KPROF_MAX_EVENTS];
	struct k2p_table cpus, sideband_ids, tags;
	bool has_offcpu_records, has_check;
	u64 check[KPROF_CHECK_FIELDS]; /* zeros unless it is a session of the port check */
	K2P_ARRAY(struct k2p_sideband) sideband;
	K2P_ARRAY(struct k2p_process_image) images;
	K2P_ARRAY(struct k2p_image_start) image_starts; /* one per process image */
	K2P_ARRAY(struct k2p_task_entry) task_index;	/* sorted by image, task and time */
	K2P_ARRAY(struct k2p_sideband) relocated_code;	/* kernel code away from its link address */
	K2P_ARRAY(struct k2p_text_checksum_record) text_checksums;
	k2p_bytes command; /* NUL-terminated arguments */
	K2P_ARRAY(struct k2p_extent) extents;
	struct k2p_sideband kernel; /* as a mapping */
};

/* The first kernel addresses of a dump that has no other identification of its kernel. */
struct k2p_probes {
	u64 addresses[32];
	unsigned count;
};

/* Everything about a dump except its samples. */
struct k2p_profile {
	struct k2p_env *env;
	struct k2p_dump *dump;
	struct k2p_akaros *akaros; /* the dump's reader, if it has the Akaros format */
	struct k2p_dso_table dso_table;
	struct k2p_table sessions, events;
	struct k2p_table boots; /* by session id, if several sessions share an id */
	bool mixed_boots;	/* a memory image has such sessions, which cannot be separated */
	struct k2p_probes kernel_probes;
	u64 tag_count;
	bool has_short_waits, has_trace_log;
	struct k2p_table labels;
	struct k2p_dso *label_dso; /* the synthetic DSO for perf; NULL if no label is used */

	/* Of the selected sessions and events. Times are nanoseconds. */
	K2P_ARRAY(struct k2p_event *) selected_events;
	struct k2p_session *first;
	const char *machine; /* as uname reports it */
	u64 samples, lost, cpu_count, earliest, latest, duration;
	bool is_lost_lower_bound;   /* a session has no final counts, so `lost` is a lower bound */
	bool has_unselected_losses; /* the loss counts also cover what the filter excludes */
};

/* A resolved sample, valid until the next one is read. */
struct k2p_sample {
	const struct k2p_sample_record *record;
	struct k2p_session *session;
	u64 time, weight;
	/* If not 0, this is the extra sample for the ticks missed before `record`, and weighs them.
	 */
	u64 missed_ticks;
	struct k2p_event *event;
	struct k2p_task *task;
	struct k2p_maps *modules;
	/* Set by the filter. */
	const struct k2p_label *label; /* may be NULL */
	u64 runnable_ns;	       /* the runnable time within an off-CPU `weight` */
};

/* The filter between the sample iterator and the outputs: see files.h. */
struct k2p_sample_filter {
	/* Writes what remains of `sample` to `results`, and returns their count, from 0 to 2. */
	unsigned (*filter_sample)(struct k2p_sample_filter *filter, const struct k2p_sample *sample,
				  struct k2p_sample results[2]);
	bool filters_all; /* if false, samples with no auxiliary record bypass the filter */
};

/* Returns a mask of enum kprof_wait_flag. */
static inline unsigned k2p_get_offcpu_flags(const struct k2p_sample *sample)
{
	return sample->record->aux_type == KPROF_RECORD_WAIT && sample->event->is_offcpu
		       ? sample->record->offcpu.flags
		       : 0;
}

/*
 * Returns the CPU that `sample` belongs to. Any CPU may record an unfinished off-CPU interval or a
 * sum of short ones, so these belong to the CPU on which the thread last ran, if that is known.
 */
static inline u32 k2p_get_sample_cpu(const struct k2p_sample *sample)
{
	const struct k2p_offcpu_record *offcpu = &sample->record->offcpu;

	return (k2p_get_offcpu_flags(sample) & KPROF_WAIT_LAST_CPU) &&
			       offcpu->last_cpu < sample->session->info.cpu_count
		       ? offcpu->last_cpu
		       : sample->record->cpu;
}

/* Returns the number that `sample` adds to a count of ticks or occurrences. */
static inline u64 k2p_get_sample_count(const struct k2p_sample *sample)
{
	return sample->missed_ticks ? sample->missed_ticks : 1;
}

static inline struct k2p_label *k2p_get_label(const struct k2p_profile *profile, size_t index)
{
	return (struct k2p_label *)profile->labels.entries.items[index]->value;
}

static inline struct k2p_maps *k2p_get_sample_maps(const struct k2p_sample *sample, bool user)
{
	/* A table lookup, because a branch on `user` is unpredictable. */
	return (struct k2p_maps *[]){sample->modules, &sample->task->maps}[user];
}

static inline struct k2p_session *k2p_get_nth_session(const struct k2p_profile *profile,
						      size_t index)
{
	return (struct k2p_session *)profile->sessions.entries.items[index]->value;
}

static inline struct k2p_event *k2p_get_nth_event(const struct k2p_profile *profile, size_t index)
{
	return (struct k2p_event *)profile->events.entries.items[index]->value;
}

static inline struct k2p_cpu *k2p_get_nth_cpu(const struct k2p_session *session, size_t index)
{
	return (struct k2p_cpu *)session->cpus.entries.items[index]->value;
}

/* Converts `ticks` without division or integers wider than 64 bits. */
static inline u64 k2p_convert_ticks(const struct k2p_session *session, u64 ticks)
{
	u64 high = session->clock.fraction_ns >> 32, low = (u32)session->clock.fraction_ns;
	u64 middle = (ticks >> 32) * low + ((u32)ticks * low >> 32);
	u64 other = (u32)ticks * high + (u32)middle;

	return ticks * session->clock.whole_ns + (ticks >> 32) * high + (middle >> 32) +
	       (other >> 32) + session->clock.shift;
}

/* session.c: accumulates metadata. Each lookup creates its object if it is absent. */
struct k2p_profile *k2p_create_profile(struct k2p_dump *dump);
struct k2p_session *k2p_get_session(struct k2p_profile *profile, u32 id, u32 boot);
struct k2p_cpu *k2p_get_cpu(struct k2p_env *env, struct k2p_session *session, u32 number);
struct k2p_event_entry *k2p_get_event_entry(struct k2p_env *env, struct k2p_session *session,
					    u32 number);
void k2p_add_extent(struct k2p_env *env, struct k2p_session *session, struct k2p_extent extent);
void k2p_add_metadata(struct k2p_profile *profile, struct k2p_session *session,
		      const struct k2p_metadata *metadata);
/* Returns the recorded command of the first selected session, with spaces between arguments. */
const char *k2p_format_command_line(const struct k2p_profile *profile);
void k2p_add_aux_record(struct k2p_profile *profile, struct k2p_session *session,
			const struct k2p_sample_record *sample);
u64 k2p_sum_lost_samples(const struct k2p_counts_record *counts);

static inline void k2p_count_sample(struct k2p_env *env, struct k2p_session *session,
				    struct k2p_cpu *cpu, const struct k2p_sample_record *sample)
{
	struct k2p_event_entry *event_entry = session->event_entries[sample->event_number];

	if (!event_entry)
		event_entry = k2p_get_event_entry(env, session, sample->event_number);
	event_entry->declared.samples += 1 + (k2p_get_missed_ticks(sample) != 0);
	session->stats.missed_ticks += k2p_get_missed_ticks(sample);
	if (sample->event_number == KPROF_EVENT_TIMER &&
	    sample->period != event_entry->declared.timer_period) {
		event_entry->declared.has_mixed_periods |= event_entry->declared.timer_period != 0;
		event_entry->declared.timer_period = sample->period;
	}
	if (!cpu->samples++)
		cpu->sampled.start = sample->ticks;
	cpu->sampled.end = sample->ticks;
	cpu->timer_samples += sample->event_number == KPROF_EVENT_TIMER;
	session->stats.earliest = k2p_min(session->stats.earliest, sample->ticks);
	session->stats.latest = k2p_max(session->stats.latest, sample->ticks);
}

/* index_pass.c and index_pass_akaros.c. These return false if the input has another format. */
bool k2p_index_blocks(struct k2p_profile *profile);
bool k2p_index_akaros(struct k2p_profile *profile, bool only_from_start);
/* Counts the samples of a session in a memory image again, once its start time is known. */
void k2p_recount_samples(struct k2p_profile *profile, struct k2p_session *session);

/* select_sessions.c. A `session` of 0, or an `event` of NULL, selects all. */
void k2p_select_sessions(struct k2p_profile *profile, unsigned session, const char *event);

/* loss_report.c */
/* Adds the losses of `session` to `profile`, and estimates them if it has no final counts. */
void k2p_count_losses(struct k2p_profile *profile, struct k2p_session *session);
void k2p_require_valid_samples(struct k2p_profile *profile);
void k2p_report_profile(struct k2p_profile *profile);

/* sample_iterator.c: three nested loops, over sessions, their extents, and their samples. */
struct k2p_sample_iterator;

/* `cached_tasks` is a power of two. */
struct k2p_sample_iterator *k2p_create_sample_iterator(struct k2p_profile *profile,
						       unsigned cached_tasks);
struct k2p_session *k2p_advance_session(struct k2p_sample_iterator *iterator);
/* No remaining sample of this session is earlier than `*min_time`. */
bool k2p_advance_extent(struct k2p_sample_iterator *iterator, u64 *min_time);
/* A late tick is returned twice: first with `missed_ticks`, and then as itself. */
const struct k2p_sample *k2p_read_next_sample(struct k2p_sample_iterator *iterator);

#endif
