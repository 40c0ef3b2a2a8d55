/* Assigns event numbers: see events.h. */
#include "events.h"

#include "../../lib/bytes.h"
#include "../../lib/printf.h"
#include "lock.h"
#include "settings.h"
#include "state.h"

struct kprof_event_entry kprof_event_table[KPROF_EVENT_TABLE_SIZE];
bool kprof_events_changed;

void kprof_events_reset(void)
{
	for (unsigned number = 0; number < KPROF_EVENT_TABLE_SIZE; number++) {
		if (KPROF_DEFINES_EVENTS)
			kprof_store_relaxed(&kprof_event_table[number].throttle_count, 0);
		kprof_event_table[number].in_session =
			KPROF_DEFINES_EVENTS && kprof_event_table[number].reference_count;
	}
}

static void add_event_to_session(unsigned number)
{
	if (kprof_session.running && !kprof_event_table[number].in_session)
		kprof_event_table[number].in_session = kprof_events_changed = true;
}

void kprof_add_builtin_event(enum kprof_event_number number)
{
	static const char event_names[][12] = {"cpu-clock", "offcpu-time", "manual"};
	static const uint8_t flags_by_scope[] = {0, KPROF_EVENT_NO_USER, KPROF_EVENT_NO_KERNEL};
	struct kprof_event *event =
		&kprof_event_table[KPROF_EVENT_TABLE_SIZE > 1 ? number : 0].event;

	kprof_memcpy(event->name, event_names[number], sizeof event_names[number]);
	event->perf_type = KPROF_PERF_SOFTWARE;
	if (number == KPROF_EVENT_TIMER) {
		event->perf_config = KPROF_PERF_CPU_CLOCK;
		event->flags = flags_by_scope[kprof_get_setting(KPROF_SCOPE)] |
			       (kprof_get_setting(KPROF_SOURCE_IS_NMI) ? KPROF_EVENT_NMI : 0);
	} else {
		event->perf_config = KPROF_PERF_DUMMY;
		event->period = 1;
	}
	add_event_to_session(number);
}

#if KPROF_DEFINES_EVENTS
static bool is_same_event(const struct kprof_event *a, const struct kprof_event *b)
{
	return a->flags == b->flags && a->perf_type == b->perf_type &&
	       a->perf_config == b->perf_config && a->period == b->period &&
	       a->frequency == b->frequency &&
	       !kprof_memcmp(a->name, b->name, kprof_strlen(a->name) + 1);
}

int kprof_event_define(const struct kprof_event *event, struct kprof_error *error)
{
	unsigned selected = 0;

	KPROF_ASSERT_LOCKED();
	for (unsigned number = KPROF_EVENT_FIRST_COUNTER; number < KPROF_EVENT_TABLE_SIZE;
	     number++) {
		struct kprof_event_entry *entry = &kprof_event_table[number];

		if (!entry->reference_count && !(entry->in_session && kprof_session.running)) {
			selected = selected ? selected : number;
		} else if (is_same_event(event, &entry->event)) {
			selected = number;
			break;
		}
	}
	if (!selected)
		return kprof_set_error(error, KPROF_BUSY,
				       "a session has at most %d sampling events",
				       KPROF_EVENT_TABLE_SIZE - KPROF_EVENT_FIRST_COUNTER);
	kprof_memcpy(&kprof_event_table[selected].event, event, sizeof *event);
	kprof_event_table[selected].reference_count++;
	add_event_to_session(selected);
	return (int)selected;
}

void kprof_event_release(unsigned number)
{
	kprof_event_table[number].reference_count--;
}

void kprof_event_count_throttle(unsigned number)
{
	kprof_atomic_add(&kprof_event_table[number].throttle_count, 1);
}
#endif
