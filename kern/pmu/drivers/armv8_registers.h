/*
 * Armv8's PMU registers, by number. Each counter is accessed by its own name and not through
 * PMSELR_EL0, which an NMI would clobber in the code that it interrupts.
 */
#ifndef KPROF_PMU_ARMV8_REGISTERS_H
#define KPROF_PMU_ARMV8_REGISTERS_H

#include "../driver.h"

#ifdef PMU_HAS_ARMV8

/* clang-format off */
#define ARMV8_LIST_WRITABLE(X) \
	X(PMCR, pmcr_el0) X(PMCNTENSET, pmcntenset_el0) X(PMCNTENCLR, pmcntenclr_el0) \
	X(PMOVSCLR, pmovsclr_el0) X(PMINTENSET, pmintenset_el1) X(PMINTENCLR, pmintenclr_el1) \
	X(PMCCNTR, pmccntr_el0) X(PMCCFILTR, pmccfiltr_el0)
#define ARMV8_LIST_READ_ONLY(X) \
	X(PMCEID0, pmceid0_el0) X(PMCEID1, pmceid1_el0) X(MIDR, midr_el1) X(MPIDR, mpidr_el1) \
	X(DFR0, id_aa64dfr0_el1) X(CURRENTEL, currentel)
#define ARMV8_LIST_GENERAL(X) \
	X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) \
	X(16) X(17) X(18) X(19) X(20) X(21) X(22) X(23) X(24) X(25) X(26) X(27) X(28) X(29) X(30)
#define ARMV8_DEFINE_ENUMERATOR(number, name) ARMV8_##number,

enum armv8_register {
	ARMV8_LIST_WRITABLE(ARMV8_DEFINE_ENUMERATOR)
	ARMV8_LIST_READ_ONLY(ARMV8_DEFINE_ENUMERATOR)
	ARMV8_PMEVCNTR = 32, /* plus the counter */
	ARMV8_PMEVTYPER = 64,
};
/* clang-format on */

#ifdef KPROF_PMU_MODEL

uint64_t kprof_model_armv8_get_sysreg(unsigned number);
void kprof_model_armv8_set_sysreg(unsigned number, uint64_t value);
#define armv8_get_sysreg kprof_model_armv8_get_sysreg
#define armv8_set_sysreg kprof_model_armv8_set_sysreg
#define armv8_synchronize_context() ((void)0)

#else

#define ARMV8_GET_SYSREG(number, name)                                                             \
	case ARMV8_##number:                                                                       \
		__asm__ __volatile__("mrs %0, " #name : "=r"(value));                              \
		break;
#define ARMV8_SET_SYSREG(number, name)                                                             \
	case ARMV8_##number:                                                                       \
		__asm__ __volatile__("msr " #name ", %0" : : "r"(value));                          \
		break;
#define ARMV8_GET_GENERAL(n)                                                                       \
	ARMV8_GET_SYSREG(PMEVCNTR + (n), pmevcntr##n##_el0)                                        \
	ARMV8_GET_SYSREG(PMEVTYPER + (n), pmevtyper##n##_el0)
#define ARMV8_SET_GENERAL(n)                                                                       \
	ARMV8_SET_SYSREG(PMEVCNTR + (n), pmevcntr##n##_el0)                                        \
	ARMV8_SET_SYSREG(PMEVTYPER + (n), pmevtyper##n##_el0)

/* With a constant number, each of these is one instruction. */
KPROF_HOT uint64_t armv8_get_sysreg(unsigned number)
{
	uint64_t value = 0;

	switch (number) {
		ARMV8_LIST_WRITABLE(ARMV8_GET_SYSREG)
		ARMV8_LIST_READ_ONLY(ARMV8_GET_SYSREG)
		ARMV8_LIST_GENERAL(ARMV8_GET_GENERAL)
	}
	return value;
}

KPROF_HOT void armv8_set_sysreg(unsigned number, uint64_t value)
{
	switch (number) {
		ARMV8_LIST_WRITABLE(ARMV8_SET_SYSREG)
		ARMV8_LIST_GENERAL(ARMV8_SET_GENERAL)
	}
}

/* A register write affects the counters and the interrupt line only after this. */
#define armv8_synchronize_context() __asm__ __volatile__("isb" : : : "memory")

#endif
#endif
#endif
