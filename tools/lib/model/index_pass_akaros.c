/*
 * The first pass over an Akaros dump. It has no session, count or description records, so it
 * becomes one session of an x86-64 kernel at the Akaros load address.
 */
#include "model.h"

#define KERNEL_BASE 0xffffffffc0000000ULL

enum {
	EXTENT_SIZE = 64 << 10
};

static void add_sideband(struct k2p_profile *profile, struct k2p_session *session,
			 const struct k2p_metadata *metadata)
{
	struct k2p_sideband sideband = k2p_convert_sideband(&profile->dso_table, metadata);

	sideband.id = profile->dso_table.sideband_count;
	/* Akaros emits a process record after its first mappings, so that record only names it. */
	if (sideband.kind == K2P_SIDEBAND_PROCESS)
		sideband.kind = K2P_SIDEBAND_THREAD;
	k2p_add_sideband(&profile->dso_table, session, &sideband);
}

static void set_event_names(struct k2p_profile *profile, struct k2p_session *session)
{
	bool has_events = k2p_akaros_has_events(profile->akaros);

	for (u32 number = 0; number < KPROF_MAX_EVENTS && session->event_entries[number];
	     number++) {
		struct k2p_event *event = &session->event_entries[number]->declared;

		event->type = PERF_TYPE_RAW;
		event->config = k2p_akaros_get_event_id(profile->akaros, number);
		event->name =
			has_events ? k2p_format_string(profile->env, "event-0x%llx", event->config)
				   : "samples";
		event->period = 1;
		if (number && !has_events) {
			session->event_entries[0]->declared.samples += event->samples;
			k2p_free_memory(session->event_entries[number]);
			session->event_entries[number] = NULL;
		}
	}
}

static void index_records(struct k2p_profile *profile, struct k2p_session *session)
{
	struct k2p_dump *dump = profile->dump;
	struct k2p_probes *probes = &profile->kernel_probes;
	struct k2p_cpu *cpus[64] = {0};
	struct k2p_extent extent = {.earliest = K2P_U64_MAX};
	const struct k2p_akaros_record *record;

	for (; (record = k2p_akaros_read_record(profile->akaros, dump->input.size));
	     extent.end = record->end) {
		const struct k2p_sample_record *sample = &record->sample;

		if (record->start != extent.end)
			k2p_record_corruption(dump, extent.end, record->start);
		if (extent.end - extent.start >= EXTENT_SIZE) {
			k2p_add_extent(profile->env, session, extent);
			k2p_report_progress(dump, 0, record->start);
			extent = (struct k2p_extent){.start = extent.end, .earliest = K2P_U64_MAX};
		}
		if (!record->is_sample) {
			add_sideband(profile, session, &record->metadata);
			continue;
		}
		struct k2p_cpu **cpu = &cpus[sample->cpu % K2P_ARRAY_SIZE(cpus)];

		if (!*cpu || (*cpu)->number != sample->cpu)
			*cpu = k2p_get_cpu(profile->env, session, sample->cpu);
		k2p_count_sample(profile->env, session, *cpu, sample);
		extent.earliest = k2p_min(extent.earliest, sample->ticks);
		if (probes->count < K2P_ARRAY_SIZE(probes->addresses) &&
		    !(sample->segments[0].flags & KPROF_PART_USER))
			probes->addresses[probes->count++] = sample->segments[0].pc;
	}
	k2p_add_extent(profile->env, session, extent);
	k2p_record_corruption(dump, extent.end, dump->input.size);
	dump->is_validated = !dump->corruption.range_count;
}

bool k2p_index_akaros(struct k2p_profile *profile, bool only_from_start)
{
	profile->akaros = k2p_open_akaros(profile->dump, only_from_start);
	if (!profile->akaros)
		return false;
	struct k2p_session *session = k2p_get_session(profile, 0, 0);

	session->arch = KPROF_ARCH_X86_64;
	session->word_size = 8;
	session->info.kernel_start = KERNEL_BASE;
	session->info.kernel_size = K2P_U64_MAX - KERNEL_BASE;
	index_records(profile, session);
	set_event_names(profile, session);
	return true;
}
