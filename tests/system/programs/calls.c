/* Loops that spend nearly all their time in the kernel, with a known user instruction count. */
#include <sched.h>

#include "../../../examples/reference-os/kernel/abi.h"
#include "work.h"

/* Eight user instructions per iteration, including the system call. Prints ns per iteration. */
KEEP void run_loop(unsigned long iterations)
{
	unsigned long remaining = iterations;
	uint64_t start = clock_ns();

	if (!iterations)
		return;
#ifdef __x86_64__
	__asm__ volatile("1: movl %1, %%eax; syscall; nop; nop; nop; nop; decq %0; jnz 1b"
			 : "+b"(remaining)
			 : "i"(SYS_GETTID)
			 : "rax", "rcx", "r11", "cc");
#else
	__asm__ volatile("1: mov x8, %1; svc 0; nop; nop; nop; nop; subs %0, %0, 1; b.ne 1b"
			 : "+r"(remaining)
			 : "i"(SYS_GETTID)
			 : "x0", "x8", "cc");
#endif
	printf("iteration_ns %lu\n", (clock_ns() - start) / iterations);
}

/* Two processes yield to each other. Each runs 1,000 user instructions between its yields. */
KEEP void run_ping_pong(unsigned long iterations)
{
	pid_t child = fork();
	uint64_t start = clock_ns();

	for (unsigned long iteration = 0; iteration < iterations; iteration++) {
		spin_instructions(1000);
		sched_yield();
	}
	if (child) {
		printf("iteration_ns %lu\n",
		       iterations ? (clock_ns() - start) / iterations / 2 : 0);
		wait_for_child(child);
	}
}

MAIN(MODE(loop), MODE(ping_pong))
