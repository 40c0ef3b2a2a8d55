/*
 * Linux's interface on each machine.
 *
 *   START       clears the frame pointer and calls kernel_main
 *   RESTORE     returns from a signal, where Linux has no code of its own for that
 *   NUMBERS     those of write, exit_group, rt_sigaction and setitimer
 *   SAVED       the words of a ucontext_t that hold pc, fp, sp and lr. Word 1 is always 0
 */
#ifndef LINUX_H
#define LINUX_H

#define SYSTEM_CALL(trap, result_in, number_in, in0, in1, in2, in3, ...)                           \
	static long system_call(long number, long a, long b, long c, long d)                       \
	{                                                                                          \
		register long result __asm__(result_in), call __asm__(number_in) = number;         \
		register long r0 __asm__(in0) = a, r1 __asm__(in1) = b;                            \
		register long r2 __asm__(in2) = c, r3 __asm__(in3) = d;                            \
                                                                                                   \
		__asm__ volatile(trap                                                              \
				 : "=r"(result)                                                    \
				 : "r"(call), "r"(r0), "r"(r1), "r"(r2), "r"(r3)                   \
				 : __VA_ARGS__);                                                   \
		return result;                                                                     \
	}

#if defined(__x86_64__)
#define START "xor %ebp, %ebp; call kernel_main"
#define RESTORE "mov $15, %eax; syscall"
#define NUMBERS 1, 231, 13, 38
#define SAVED 21, 15, 20, 1
SYSTEM_CALL("syscall", "rax", "rax", "rdi", "rsi", "rdx", "r10", "rcx", "r11", "memory")
#elif defined(__i386__)
#define START "xor %ebp, %ebp; call kernel_main"
#define RESTORE "mov $173, %eax; int $0x80"
#define NUMBERS 4, 252, 174, 104
#define SAVED 19, 11, 12, 1
SYSTEM_CALL("int $0x80", "eax", "eax", "ebx", "ecx", "edx", "esi", "memory")
#elif defined(__aarch64__)
#define START "mov x29, #0; bl kernel_main"
#define NUMBERS 64, 94, 134, 103
#define SAVED 55, 52, 54, 53
SYSTEM_CALL("svc 0", "x0", "x8", "x0", "x1", "x2", "x3", "memory")
#elif defined(__arm__)
#define START "mov r7, #0; mov r11, #0; bl kernel_main"
#define NUMBERS 4, 248, 174, 104
#ifdef __thumb__
#define SAVED 23, 15, 21, 22
#else
#define SAVED 23, 19, 21, 22
#endif
/* The number goes in r7, which is Thumb's frame pointer. */
SYSTEM_CALL("push {r7}; mov r7, r4; svc 0; pop {r7}", "r0", "r4", "r0", "r1", "r2", "r3", "memory")
#elif defined(__riscv)
#define START "li s0, 0; call kernel_main"
#define NUMBERS 64, 94, 134, 103
#if __riscv_xlen == 32
#define SAVED 40, 48, 42, 41
#else
#define SAVED 22, 30, 24, 23
#endif
SYSTEM_CALL("ecall", "a0", "a7", "a0", "a1", "a2", "a3", "memory")
#endif

#ifdef RESTORE
#define SA_RESTORER 0x4000000
#else
#define SA_RESTORER 0
#define RESTORE ""
#endif

/* Linux puts a frame record of its own between a signal's handler and the interrupted code. */
#ifdef __aarch64__
#define SIGNAL_FRAMES 1
#else
#define SIGNAL_FRAMES 0
#endif

#if defined(NO_FRAME_CHAIN) || (defined(__thumb__) && !defined(__clang__))
#define HAS_FRAME_CHAIN 0
#else
#define HAS_FRAME_CHAIN 1
#endif

#endif
