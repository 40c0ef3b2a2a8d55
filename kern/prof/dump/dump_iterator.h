/* Defines the contents and the order of a complete dump, for snapshots and panics. */
#ifndef KPROF_DUMP_ITERATOR_H
#define KPROF_DUMP_ITERATOR_H

#include "../buffer/drain.h"
#include "record.h"

struct kprof_dump_visitor {
	void (*visit_queue)(const struct kprof_qio *queue);
	kprof_range_visitor *visit_range;
	struct kprof_writer writer; /* for the metadata that the iteration generates */
};

/*
 * Under the lock, or with all CPUs `halted`. Consumes nothing. Returns false if the writer failed.
 */
bool kprof_visit_dump(struct kprof_dump_visitor *visitor, uint64_t now, bool halted);

#endif
