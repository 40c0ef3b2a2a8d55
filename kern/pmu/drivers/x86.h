/* What the Intel and AMD drivers share. */
#ifndef KPROF_PMU_X86_H
#define KPROF_PMU_X86_H

#include "../state.h"

#ifdef PMU_HAS_X86

/* Bits of an event-select register. */
#define PMU_X86_USER 0x010000u
#define PMU_X86_KERNEL 0x020000u
#define PMU_X86_INTERRUPT 0x100000u
#define PMU_X86_ENABLE 0x400000u
#define PMU_X86_MODE_BITS (PMU_X86_USER | PMU_X86_KERNEL | PMU_X86_ENABLE)
#define PMU_X86_CODE_BITS 0xff84ffffu /* threshold, invert, edge, unit mask and event */

struct pmu_cpuid {
	uint32_t eax, ebx, ecx, edx;
};

struct pmu_x86_model {
	unsigned family, model;
};

/* The constraint for the codes whose `bits` are from `value` to `value + span`. */
struct pmu_x86_rule {
	uint32_t bits, value;
	uint8_t span;
	uint8_t counters; /* the general ones that count them */
	uint8_t min_period;
	const char *reason;
	const char *shared_counters_error; /* the error if two threads share eight counters */
};

/* A rule begins with one of these, and a table of rules ends with the last. */
#define PMU_X86_MATCH_BITS(mask, code) .bits = (mask), .value = (code), .span = 0
#define PMU_X86_MATCH_RANGE(first, last) .bits = 0xff, .value = (first), .span = (last) - (first)
#define PMU_X86_MATCH_EVENT(event) PMU_X86_MATCH_BITS(0xff, event)
#define PMU_X86_MATCH_CODE(code)                                                                   \
	PMU_X86_MATCH_BITS(0xffff, code) /* the unit mask, then the event */
/* clang-format off */
#define PMU_X86_END {.bits = 0}
/* clang-format on */

/* Applies the first rule that matches `code`. If none does, every general counter can count it. */
struct pmu_constraint kprof_pmu_x86_get_constraint(uint32_t code, const struct pmu_x86_rule *rules);

extern const char kprof_pmu_x86_unknown_model_note[]; /* the note for a model that no table has */

struct pmu_x86_model kprof_pmu_x86_get_model(void);
bool kprof_pmu_x86_is_virtual(void);
/* Sets the fields that are the same for both vendors. */
void kprof_pmu_x86_init_hardware(struct pmu_hardware *hardware);

/* All zero for a leaf beyond the processor's last. */
struct pmu_cpuid kprof_pmu_read_cpuid(uint32_t leaf);
bool kprof_pmu_x86_has_vendor(const char *vendor);
uint64_t kprof_pmu_x86_get_msr(uint32_t msr);
/* Sets the bits in `mask` to those of `bits`. */
void kprof_pmu_x86_update_msr(uint32_t msr, uint64_t mask, uint64_t bits);
/* An event-select value, not yet enabled. */
uint64_t kprof_pmu_x86_encode_select(uint64_t code, unsigned flags);
/* They differ in when they unmask the local APIC's entry: before the reload, or after it. */
bool kprof_pmu_x86_handle_early_unmask(struct kprof_context *context,
				       struct pmu_cpu_state *cpu_state);
bool kprof_pmu_x86_handle_late_unmask(struct kprof_context *context,
				      struct pmu_cpu_state *cpu_state);
int kprof_pmu_x86_find_register(struct kprof_token name, uint32_t *number,
				struct kprof_error *error);
bool kprof_pmu_x86_read_register(uint32_t msr, uint64_t *value);
bool kprof_pmu_x86_write_register(uint32_t msr, uint64_t value);

/* Sign-extends `value`. `mask` covers the counter's width. */
static inline int64_t pmu_x86_sign_extend_counter(uint64_t value, uint64_t mask)
{
	uint64_t sign = (mask >> 1) + 1;

	return (int64_t)(((value & mask) ^ sign) - sign);
}

#ifdef KPROF_PMU_MODEL
struct pmu_cpuid kprof_model_read_cpuid(uint32_t leaf);
#endif

#endif
#endif
