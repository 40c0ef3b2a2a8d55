/* A loop with a known instruction count. */
#ifndef PROF_CALIBRATION_LOOP_H
#define PROF_CALIBRATION_LOOP_H

#include <stdint.h>

#ifdef __aarch64__
#define CALIBRATION_LOOP "1: .rept 8\n nop\n .endr\n subs %0, %0, #1\n b.ne 1b"
#else
#define CALIBRATION_LOOP "1: .rept 8\n nop\n .endr\n sub $1, %0\n jnz 1b"
#endif

/* Executes `count` instructions. `count` must be a positive multiple of 10. */
static inline __attribute__((always_inline)) void run_instructions(uint64_t count)
{
	uint64_t iterations = count / 10;

	__asm__ __volatile__(CALIBRATION_LOOP : "+r"(iterations) : : "cc");
}

#endif
