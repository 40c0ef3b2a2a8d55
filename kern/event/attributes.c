/* Validates event attributes, and describes sampling events in the dump. */
#include "attributes.h"

#include "../lib/printf.h"

#if KPROF_DEFINES_EVENTS

int kprof_validate_event_attr(const struct kprof_event_attr *attr, struct kprof_error *error)
{
	if (attr->period && attr->frequency)
		return kprof_set_error(error, KPROF_INVALID,
				       "specify period (%u) or frequency (%u), not both",
				       (unsigned)attr->period, (unsigned)attr->frequency);
	if (attr->exclude_kernel && attr->exclude_user)
		return kprof_set_error(error, KPROF_INVALID, "set no_kernel or no_user, not both");
	return KPROF_OK;
}

int kprof_define_sampling_event(const struct kprof_event_attr *attr,
				struct kprof_event *description, struct kprof_error *error)
{
	description->flags |= kprof_get_mode_flags(attr);
	description->period = attr->period;
	description->frequency = attr->frequency;
	return kprof_event_define(description, error);
}

#endif
