/* Warns when samples accumulate where interrupts are unmasked: their time was spent elsewhere. */
#include "../../lib/unwind/irq_skid.h"
#include "warnings.h"

constexpr int MAX_EXAMINED_SAMPLES = 10000; /* larger profiles are subsampled */
constexpr int MIN_SAMPLES = 20;
constexpr int MIN_PERCENT = 20;	    /* of the kernel's samples, or of all where it has none */
constexpr int MIN_USER_PERCENT = 3; /* of all samples: the error in user mode's share */

/* An interrupted instruction and, at a function's entry, the call that reached it. */
struct sample_site {
	struct k2p_resolved_address resolved, caller;
	const struct k2p_event *event;
	bool user;
	u64 count;
};

/* The sum of the sites that have a skid cause. */
struct skid_total {
	const struct sample_site *largest;
	enum k2p_skid_cause cause; /* of the largest */
	u64 count;
};

struct skid_detector {
	struct k2p_sink sink;
	const struct k2p_profile *profile;
	u64 samples[2], to_skip; /* by mode, user second */
	struct k2p_table sites;
};

/* Software events, which have a unit, and halt-mode samples do not come from interrupts. */
static bool is_from_interrupt(const struct k2p_sample *sample)
{
	return !(sample->record->segments[0].flags & KPROF_PART_AT_CALL) &&
	       !sample->event->is_offcpu && !sample->event->unit &&
	       !(sample->session->info.flags & KPROF_SESSION_OUTSIDE);
}

static void add_sample(struct k2p_sink *sink, const struct k2p_sample *sample,
		       const struct k2p_callchain *chain)
{
	struct skid_detector *detector = (struct skid_detector *)sink;
	struct k2p_frame frame = {0};

	if (detector->to_skip--)
		return;
	detector->to_skip = detector->profile->samples / MAX_EXAMINED_SAMPLES;
	if (!is_from_interrupt(sample) || sample->task->idle || sample->missed_ticks ||
	    !k2p_read_next_frame(chain, &frame))
		return;
	const struct k2p_unwind_space unwind_space = {
		sample->session, k2p_get_sample_maps(sample, frame.user), frame.user};
	struct sample_site current = {.event = sample->event, .user = frame.user};

	detector->samples[frame.user]++;
	k2p_resolve_address(&unwind_space, frame.address, false, &current.resolved);
	if (!current.resolved.code)
		return;
	if (k2p_is_function_entry(&current.resolved) && k2p_read_next_frame(chain, &frame) &&
	    frame.is_return_address && frame.user == current.user)
		k2p_resolve_address(&unwind_space, frame.address, true, &current.caller);
	const u64 key[] = {(uintptr_t)current.resolved.code,
			   current.resolved.address - current.resolved.bias,
			   current.caller.address - current.caller.bias, current.event->index};
	struct sample_site *site = k2p_table_get(detector->profile->env, &detector->sites, key,
						 sizeof(key), sizeof(current));

	current.count = site->count + 1;
	*site = current;
}

static struct skid_total sum_skid_samples(const struct skid_detector *detector, bool user,
					  u64 total)
{
	struct skid_total skid = {0};

	for (size_t i = 0; i < detector->sites.entries.count; i++) {
		const struct sample_site *site =
			(struct sample_site *)detector->sites.entries.items[i]->value;

		if (site->user != user || site->count * 100 < total)
			continue;
		enum k2p_skid_cause cause = k2p_find_skid_cause(&site->resolved, &site->caller);

		/* User code cannot unmask interrupts, whatever its instructions are. */
		if (!cause || (user && cause != K2P_SKID_SYSCALL))
			continue;
		skid.count += site->count;
		if (!skid.largest || site->count > skid.largest->count) {
			skid.largest = site;
			skid.cause = cause;
		}
	}
	return skid;
}

static const char *get_largest_site_name(const struct skid_total *skid)
{
	const struct k2p_resolved_address *resolved = &skid->largest->resolved;
	struct k2p_symbol *symbol =
		k2p_find_function_symbol(resolved->code->elf, resolved->address - resolved->bias);

	return symbol ? k2p_get_demangled_name(resolved->code->elf, symbol) : "[unknown]";
}

static const char *suggest_fix(const struct skid_total *skid)
{
	const struct k2p_event *event = skid->largest->event;
	bool are_nmis_masked = skid->cause == K2P_SKID_NMIS_MASKED ||
			       (skid->cause == K2P_SKID_SYSCALL &&
				skid->largest->resolved.code->machine.arch == KPROF_ARCH_AARCH64);

	if (are_nmis_masked || (event->flags & KPROF_EVENT_NMI))
		return "NMIs are masked there too, so no sample source can attribute it";
	return event->is_timer ? "To attribute it, sample by NMI: `timer source nmi`, if the port "
				 "supports it"
			       : "To attribute it, sample by NMI: `source nmi` in /prof/counters";
}

static void finish_output(struct k2p_sink *sink)
{
	const struct skid_detector *detector = (struct skid_detector *)sink;
	struct k2p_env *env = detector->profile->env;
	u64 kernel = detector->samples[0], total = kernel + detector->samples[1];
	struct skid_total skid = sum_skid_samples(detector, false, kernel);

	if (skid.count >= MIN_SAMPLES && skid.count * 100 >= kernel * MIN_PERCENT)
		k2p_log_message(
			env, KPROF2PERF_WARNING,
			"%llu%% of the kernel's samples are at instructions that unmask "
			"interrupts, most in %s; that time was spent earlier, with interrupts "
			"masked. %s",
			skid.count * 100 / kernel, get_largest_site_name(&skid),
			suggest_fix(&skid));
	skid = sum_skid_samples(detector, true, total);
	if (skid.count >= MIN_SAMPLES &&
	    skid.count * 100 >= total * (kernel ? MIN_USER_PERCENT : MIN_PERCENT))
		k2p_log_message(
			env, KPROF2PERF_WARNING,
			"%llu%% of the samples are at the instruction after a system call, most in "
			"%s; they count as user mode, but that time was spent in the kernel, with "
			"interrupts masked. %s",
			skid.count * 100 / total, get_largest_site_name(&skid), suggest_fix(&skid));
}

struct k2p_sink *k2p_create_skid_warning_sink(const struct k2p_profile *profile)
{
	struct skid_detector *detector = k2p_alloc_memory(profile->env, sizeof(*detector));

	detector->sink =
		(struct k2p_sink){.process_sample = add_sample, .finish_output = finish_output};
	detector->profile = profile;
	return &detector->sink;
}
