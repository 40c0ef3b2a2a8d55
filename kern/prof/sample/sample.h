/*
 * The entry to the sampling path. That path takes no lock, allocates nothing from the kernel and
 * never waits, so it is NMI-safe. A sample that interrupts another on its CPU is counted as lost.
 */
#ifndef KPROF_SAMPLE_H
#define KPROF_SAMPLE_H

#include <kprof/format.h>

#include "../core/cpu.h"

/* A source's request to record a sample. */
struct kprof_sample_request {
	const struct kprof_context *context;
	uint64_t weight, time;
	unsigned event;
	const struct kprof_sample_attributes *attributes; /* may be NULL */
};

uint64_t kprof_record_attributed_sample(struct kprof_cpu *cpu, const struct kprof_context *context,
					uint64_t weight, uint64_t time, unsigned event,
					const struct kprof_sample_attributes *attributes);
/* A specialization without attributes, for speed. */
uint64_t kprof_record_plain_sample(struct kprof_cpu *cpu, const struct kprof_context *context,
				   uint64_t weight, uint64_t time, unsigned event);

/*
 * Atomic context, on `cpu`. Records the sample, or counts it as dropped. The request is passed in
 * registers, so it uses no interrupt stack. Returns kprof_get_next_deadline(), so that the timer's
 * handler can make this a tail call.
 */
KPROF_HOT uint64_t kprof_record_sample(struct kprof_cpu *cpu, struct kprof_sample_request request)
{
#if KPROF_FOR_SPEED
	if (!request.attributes)
		return kprof_record_plain_sample(cpu, request.context, request.weight, request.time,
						 request.event);
#endif
	return kprof_record_attributed_sample(cpu, request.context, request.weight, request.time,
					      request.event, request.attributes);
}

/* Atomic context. Records a sample on this CPU, with the current time. */
void kprof_record_sample_now(struct kprof_context *context, unsigned event, uint64_t weight);

/* The kprof_task.selection of the tasks to sample, or 0 for all. Use relaxed loads. */
extern uint32_t kprof_selection;

static inline bool kprof_is_task_selected(const struct kprof_task *task)
{
	uint32_t selection = kprof_load_relaxed(&kprof_selection);

	return !selection || (task && kprof_load_relaxed(&task->selection) == selection);
}

#endif
