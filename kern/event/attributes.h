/*
 * The attributes that PMU events and software events have in common (perf: perf_event_attr).
 *
 * Each of the two classes keeps its open events in a table of at most 32 entries. A set of events
 * is a mask in which bit N stands for entry N.
 */
#ifndef KPROF_EVENT_ATTRIBUTES_H
#define KPROF_EVENT_ATTRIBUTES_H

#include "../lib/bytes.h"
#include "../prof/core/events.h"

/* Declares `index`, and sets it to the number of each set bit of `mask` in ascending order. */
#define KPROF_FOR_EACH_BIT(index, mask)                                                            \
	for (uint32_t index##_remaining = (mask), index;                                           \
	     index##_remaining && (index = kprof_find_first_bit(index##_remaining), 1);            \
	     index##_remaining &= index##_remaining - 1)

struct kprof_cpuset {
	uint32_t words[(CONFIG_KPROF_MAX_CPUS + 31) >> 5];
};

static inline bool kprof_cpuset_has_cpu(const struct kprof_cpuset *cpus, unsigned cpu)
{
	return cpus->words[cpu >> 5] >> (cpu & 31) & 1;
}

static inline void kprof_cpuset_assign_cpu(struct kprof_cpuset *cpus, unsigned cpu, bool is_member)
{
	cpus->words[cpu >> 5] &= ~((uint32_t)1 << (cpu & 31));
	cpus->words[cpu >> 5] |= (uint32_t)is_member << (cpu & 31);
}

static inline void kprof_cpuset_add_all(struct kprof_cpuset *cpus)
{
	kprof_memset(cpus, 0xff, sizeof(*cpus));
}

/* Constant while any CPU can read it. */
struct kprof_event_attr {
	uint32_t period, frequency; /* both are 0 if the event only counts */
	uint32_t pid;		    /* 0 selects every task */
	bool exclude_kernel, exclude_user;
	struct kprof_cpuset cpus;
	uint32_t generation; /* see inherit.h */
	const void *owner;   /* the open file that the event closes with, or NULL */
};

/* Returns the attributes of entry `index` in the table of one class. */
typedef struct kprof_event_attr *kprof_attr_getter(unsigned index);

static inline bool kprof_is_sampling_event(const struct kprof_event_attr *attr)
{
	return attr->period || attr->frequency;
}

/* Returns the mode filter of `attr` as enum kprof_event_flag bits. */
static inline uint32_t kprof_get_mode_flags(const struct kprof_event_attr *attr)
{
	return (attr->exclude_kernel ? KPROF_EVENT_NO_KERNEL : 0) |
	       (attr->exclude_user ? KPROF_EVENT_NO_USER : 0);
}

/* Fails if `attr` has contradictory values. */
int kprof_validate_event_attr(const struct kprof_event_attr *attr, struct kprof_error *error);

/*
 * Under the lock. Adds the sampling attributes to `description`, and defines that event in the
 * dump. Returns the event number that its samples carry, or an error.
 */
int kprof_define_sampling_event(const struct kprof_event_attr *attr,
				struct kprof_event *description, struct kprof_error *error);

#endif
