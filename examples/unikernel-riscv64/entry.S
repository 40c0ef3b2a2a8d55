#include "kernel.h"

	.section .text.start, "ax"
	.globl _start
	.type _start, @function
_start:
#ifndef SUPERVISOR /* in supervisor mode, the firmware passes it */
	csrr a0, mhartid
#endif
	mv tp, a0
	li t0, HARTS
	bgeu a0, t0, 1f
	addi t0, a0, 1
	li t1, STACK_SIZE
	mul t0, t0, t1
	la sp, stacks
	add sp, sp, t0
	la t0, early_trap
#ifdef SUPERVISOR
	csrw stvec, t0
#else
	csrw mtvec, t0
#endif
	li s0, 0 /* every frame chain ends here */
	call hart_main
1:	wfi
	j 1b
	.size _start, . - _start

/* The trap vector until the kernel installs its own. */
	.balign 4
early_trap:
	j handle_unexpected_trap
