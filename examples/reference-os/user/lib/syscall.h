/* System call stubs. They are inline, so that a profile shows the calling function. */
#ifndef SYSCALL_H
#define SYSCALL_H

#include <errno.h>

#include "abi.h"

#define INLINE static inline __attribute__((always_inline))

#ifdef __x86_64__

#define CALLEE_SAVED_REGISTERS "rbx", "r12", "r13", "r14", "r15"
#define EXECUTE_SYSCALL(clobbers...)                                                               \
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;          \
	__asm__ volatile("syscall"                                                                 \
			 : "+a"(number)                                                            \
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)                      \
			 : "rcx", "r11", clobbers);                                                \
	return number

#else

#define CALLEE_SAVED_REGISTERS "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28"
#define EXECUTE_SYSCALL(clobbers...)                                                               \
	register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;            \
	register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;            \
	register long x8 __asm__("x8") = number;                                                   \
	__asm__ volatile("svc 0"                                                                   \
			 : "+r"(x0)                                                                \
			 : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)                    \
			 : clobbers);                                                              \
	return x0

#endif

INLINE long invoke_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	EXECUTE_SYSCALL("memory");
}

/* For fork, whose child does not inherit the callee-saved registers. */
INLINE long invoke_syscall_clobbering_all(long number, long a, long b, long c, long d, long e,
					  long f)
{
	EXECUTE_SYSCALL("memory", CALLEE_SAVED_REGISTERS);
}

INLINE long set_errno_from_result(long result)
{
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

#define PAD_ARGUMENTS(number, a, b, c, d, e, f, ...)                                               \
	number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)
#define RAW_SYSCALL(...) invoke_syscall(PAD_ARGUMENTS(__VA_ARGS__, 0, 0, 0, 0, 0, 0))
#define SYSCALL(...) set_errno_from_result(RAW_SYSCALL(__VA_ARGS__))

/* newlib calls write on x86-64, and _write on AArch64. */
#define UNDERSCORE(name) __asm__(".globl _" #name "; .set _" #name ", " #name)

#endif
