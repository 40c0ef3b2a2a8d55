/* The properties of each Intel CPU model that the PMU's CPUID leaf does not enumerate. */
#ifndef KPROF_PMU_INTEL_MODELS_H
#define KPROF_PMU_INTEL_MODELS_H

#include "x86.h"

#ifdef PMU_HAS_X86

struct pmu_intel_model {
	const char *name; /* NULL if the model is unknown */
	const struct pmu_x86_rule *rules;
	uint8_t min_period; /* 0 selects the default */
	bool unmasks_last;  /* the local APIC's entry must stay masked until the reload is done */
	const char *note;
};

/* Atomic context. Returns this CPU's model. */
const struct pmu_intel_model *kprof_pmu_intel_get_model(void);

#endif
#endif
