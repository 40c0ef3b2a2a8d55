/* The gcc and clang extensions to C11 that the profiler uses. */
#ifndef KPROF_COMPILER_H
#define KPROF_COMPILER_H

#include <kprof/config.h>

#define KPROF_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define KPROF_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define KPROF_NOINLINE __attribute__((__noinline__))
#define KPROF_INLINE static inline __attribute__((__always_inline__))
#define KPROF_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* Cache lines are prefetched in pairs. A uniprocessor has no false sharing, and less memory. */
#if CONFIG_KPROF_MAX_CPUS > 1
#define KPROF_CACHE_ALIGNED __attribute__((__aligned__(128)))
#else
#define KPROF_CACHE_ALIGNED __attribute__((__aligned__(8)))
#endif

/* Checks an internal invariant. The tests build with KPROF_DEBUG. */
#ifdef KPROF_DEBUG
#define KPROF_ASSERT(condition) ((condition) ? (void)0 : __builtin_trap())
#else
#define KPROF_ASSERT(condition) ((void)sizeof(condition))
#endif

/* The sampling path is inlined and has fast paths, unless the kernel optimizes for size. */
#ifndef KPROF_FOR_SPEED
#if defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__)
#define KPROF_FOR_SPEED 1
#else
#define KPROF_FOR_SPEED 0
#endif
#endif

#if KPROF_FOR_SPEED
#define KPROF_HOT KPROF_INLINE
#define KPROF_OUTLINED KPROF_NOINLINE /* keeps a function out of its caller's fast path */
#else
#define KPROF_HOT static inline
#define KPROF_OUTLINED
#endif

/*
 * Runs step(first), step(first + 1) and so on, up to step(count - 1). `count` is 8 or 32, and
 * `first` at most that. For speed it is a jump into the unrolled loop, in which each argument is a
 * constant.
 */
#if KPROF_FOR_SPEED
#define KPROF_REPEAT(count, first, step)                                                           \
	switch (first) {                                                                           \
	default:                                                                                   \
		__builtin_unreachable();                                                           \
	KPROF_CASES_##count(0, step) case count:;                                                  \
	}
#define KPROF_CASE(n, step)                                                                        \
	case n:                                                                                    \
		step(n);                                                                           \
		__attribute__((__fallthrough__));
#define KPROF_CASES_2(n, step) KPROF_CASE(n, step) KPROF_CASE((n) + 1, step)
#define KPROF_CASES_4(n, step) KPROF_CASES_2(n, step) KPROF_CASES_2((n) + 2, step)
#define KPROF_CASES_8(n, step) KPROF_CASES_4(n, step) KPROF_CASES_4((n) + 4, step)
#define KPROF_CASES_16(n, step) KPROF_CASES_8(n, step) KPROF_CASES_8((n) + 8, step)
#define KPROF_CASES_32(n, step) KPROF_CASES_16(n, step) KPROF_CASES_16((n) + 16, step)
#else
#define KPROF_REPEAT(count, first, step)                                                           \
	for (size_t repeat = (first); repeat < (count); repeat++)                                  \
	step(repeat)
#endif

/* Excludes a function from sanitizer instrumentation, which requires that it is not inlined. */
#ifdef __has_feature
#define KPROF_HAS_FEATURE(feature) __has_feature(feature)
#else
#define KPROF_HAS_FEATURE(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) ||                               \
	KPROF_HAS_FEATURE(address_sanitizer) || KPROF_HAS_FEATURE(thread_sanitizer)
#define KPROF_UNSANITIZED                                                                          \
	static KPROF_NOINLINE __attribute__((__unused__, __no_sanitize__("address", "thread")))
#else
#define KPROF_UNSANITIZED KPROF_HOT
#endif

/* Hides the origin of `variable` from the optimizer, which then keeps it in a register. */
#define KPROF_OPTIMIZER_HIDE_VAR(variable) __asm__("" : "+r"(variable))

#endif
