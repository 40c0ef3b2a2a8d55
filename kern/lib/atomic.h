/*
 * Atomic operations on words up to the size of a pointer, without compiler helpers. Any context.
 *
 * Armv6-M, and RISC-V without the A extension, have no atomic instructions. There a
 * read-modify-write masks interrupts, which is enough for one CPU; SMP requires
 * CONFIG_KPROF_PORT_ATOMICS.
 */
#ifndef KPROF_ATOMIC_H
#define KPROF_ATOMIC_H

#include <kprof/port.h>

/* Orders this CPU's accesses with respect to its own interrupt handlers. */
#define kprof_compiler_barrier() __atomic_signal_fence(__ATOMIC_SEQ_CST)

#if defined(CONFIG_KPROF_PORT_ATOMICS)
#define KPROF_ATOMICS_ARE_UNIPROCESSOR 0
#define kprof_order_accesses() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define kprof_atomic_begin kprof_port_atomic_begin
#define kprof_atomic_end kprof_port_atomic_end

#elif defined(__ARM_ARCH_6M__) || (defined(__riscv) && !defined(__riscv_atomic))
#define KPROF_ATOMICS_ARE_UNIPROCESSOR 1
#define kprof_order_accesses kprof_compiler_barrier

#ifdef __riscv
/* csrrci and csrs on mstatus, as numbers, since assemblers disagree on whether Zicsr is implied. */
#define KPROF_MASK_INTERRUPTS ".insn i 0x73, 7, %0, x8, 0x300\n\tandi %0, %0, 8"
#define KPROF_RESTORE_INTERRUPTS ".insn i 0x73, 2, x0, %0, 0x300"
#else
#define KPROF_MASK_INTERRUPTS "mrs %0, primask\n\tcpsid i"
#define KPROF_RESTORE_INTERRUPTS "msr primask, %0"
#endif

static inline uintptr_t kprof_atomic_begin(void)
{
	uintptr_t state;

	__asm__ __volatile__(KPROF_MASK_INTERRUPTS : "=r"(state) : : "memory");
	return state;
}

static inline void kprof_atomic_end(uintptr_t state)
{
	__asm__ __volatile__(KPROF_RESTORE_INTERRUPTS : : "r"(state) : "memory");
}

#else
#define KPROF_ATOMICS_ARE_UNIPROCESSOR 0
#endif

/*
 * "Ordered" means sequentially consistent: if two CPUs each store and then load, at least one sees
 * the other's store. KPROF_COMPARE_SWAP stores `desired` if *pointer equals `expected`, and returns
 * whether it did; it is also ordered.
 */
#ifdef kprof_order_accesses

#define KPROF_ACCESS_ONCE(pointer) (*(volatile __typeof__(*(pointer)) *)(pointer))
#define kprof_load_relaxed(pointer) KPROF_ACCESS_ONCE(pointer)
#define kprof_store_relaxed(pointer, value) ((void)(KPROF_ACCESS_ONCE(pointer) = (value)))
#define kprof_load_acquire(pointer)                                                                \
	__extension__({                                                                            \
		__typeof__(*(pointer)) loaded_ = KPROF_ACCESS_ONCE(pointer);                       \
		kprof_order_accesses();                                                            \
		loaded_;                                                                           \
	})
#define kprof_store_release(pointer, value)                                                        \
	(kprof_order_accesses(), kprof_store_relaxed(pointer, value))
#define kprof_load_ordered(pointer) (kprof_order_accesses(), kprof_load_acquire(pointer))
#define kprof_store_ordered(pointer, value)                                                        \
	(kprof_store_release(pointer, value), kprof_order_accesses())

#define KPROF_COMPARE_SWAP(pointer, expected, desired, width)                                      \
	uintptr_t state = kprof_atomic_begin();                                                    \
	bool found = kprof_load_ordered(pointer) == (expected);                                    \
	if (found)                                                                                 \
		kprof_store_ordered(pointer, desired);                                             \
	kprof_atomic_end(state);                                                                   \
	return found

#else

#define kprof_load_relaxed(pointer) __atomic_load_n(pointer, __ATOMIC_RELAXED)
#define kprof_load_acquire(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)
#define kprof_load_ordered(pointer) __atomic_load_n(pointer, __ATOMIC_SEQ_CST)
#define kprof_store_relaxed(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELAXED)
#define kprof_store_release(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELEASE)
#define kprof_store_ordered(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_SEQ_CST)

#if defined(__aarch64__) && !defined(__ARM_FEATURE_ATOMICS)
/* The builtin would call libgcc's outline atomics. `width` is the registers' prefix. */
#define KPROF_COMPARE_SWAP(pointer, expected, desired, width)                                      \
	__typeof__(expected) found;                                                                \
	uint32_t failed;                                                                           \
	__asm__ __volatile__("1:	ldaxr %" width "0, %2\n"                                   \
			     "	cmp %" width "0, %" width "3\n"                                    \
			     "	b.ne 2f\n"                                                          \
			     "	stlxr %w1, %" width "4, %2\n"                                      \
			     "	cbnz %w1, 1b\n"                                                     \
			     "2:"                                                                  \
			     : "=&r"(found), "=&r"(failed), "+Q"(*(pointer))                       \
			     : "r"(expected), "r"(desired)                                         \
			     : "cc", "memory");                                                    \
	return found == (expected)
#else
#define KPROF_COMPARE_SWAP(pointer, expected, desired, width)                                      \
	return __atomic_compare_exchange_n(pointer, &(expected), desired, false, __ATOMIC_SEQ_CST, \
					   __ATOMIC_SEQ_CST)
#endif

#endif

/* May alias a pointer of any type. */
typedef uintptr_t __attribute__((__may_alias__)) kprof_aliased_word;

static inline bool kprof_compare_swap(uint32_t *pointer, uint32_t expected, uint32_t desired)
{
	KPROF_COMPARE_SWAP(pointer, expected, desired, "w");
}

static inline bool kprof_compare_swap_word(kprof_aliased_word *pointer, uintptr_t expected,
					   uintptr_t desired)
{
	KPROF_COMPARE_SWAP(pointer, expected, desired, "x");
}

#define kprof_compare_swap_pointer(pointer, expected, desired)                                     \
	kprof_compare_swap_word((kprof_aliased_word *)(pointer), (uintptr_t)(expected),            \
				(uintptr_t)(desired))

/* Ordered. Returns the sum. */
static inline uint32_t kprof_atomic_add(uint32_t *pointer, uint32_t amount)
{
	uint32_t old;

	do
		old = kprof_load_relaxed(pointer);
	while (!kprof_compare_swap(pointer, old, old + amount));
	return old + amount;
}

/* For a counter with one writer, and readers in any context. */
static inline void kprof_add_relaxed(uint32_t *pointer, uint32_t amount)
{
	kprof_store_relaxed(pointer, kprof_load_relaxed(pointer) + amount);
}

#endif
