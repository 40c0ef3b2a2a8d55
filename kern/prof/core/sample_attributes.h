/* What a source may add to a sample, besides its context. */
#ifndef KPROF_SAMPLE_ATTRIBUTES_H
#define KPROF_SAMPLE_ATTRIBUTES_H

#include <stddef.h>
#include <stdint.h>

/* A callchain that the kernel has unwound, leaf first. */
struct kprof_unwound_callchain {
	const uintptr_t *addresses;
	size_t count;
};

/* The maximum size of an auxiliary record. */
#define KPROF_AUX_RECORD_MAX 40

/* The optional attributes of a sample. */
struct kprof_sample_attributes {
	struct kprof_unwound_callchain callchain; /* if its count is 0, the context is unwound */
	/* The fields of an auxiliary record, which precedes the sample and is committed with it. */
	const uint64_t *aux_fields;
	uint8_t aux_field_count, aux_type;
};

#endif
