/* Each core's start, and the vectors. The MMU stays off. */
#include "kernel.h"

	.text
	.globl _start, psci, kprof_arm_host_interrupt
	.type _start, %function
_start:
	.cfi_startproc
	.cfi_undefined x30
	adr x0, vectors
	msr vbar_el1, x0
	mrs x0, mpidr_el1
	and x0, x0, 0xff
	ldr x1, =stacks + STACK_SIZE
	mov x2, STACK_SIZE
	madd x1, x0, x2, x1
	mov sp, x1
	mov x29, 0
	bl kernel_main
	b .
	.cfi_endproc
	.size _start, . - _start

psci:	hvc 0
	ret

kprof_arm_host_interrupt:
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 30
	str x\n, [sp, -16]!
	.endr
	bl handle_kernel_interrupt
	.irp n, 30, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0
	ldr x\n, [sp], 16
	.endr
	eret

	.balign 2048
vectors:
	.skip 0x280
	b kprof_arm_entry

	.section .note.GNU-stack, "", %progbits
