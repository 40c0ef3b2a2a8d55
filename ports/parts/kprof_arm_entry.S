/* The entry code for the generic timer's interrupt: see kprof_arm_timer.h. */
#include "kprof_arm_timer.h"

#define FRAME_SIZE (20 * 8)

/* The caller-saved registers other than x0 and x1. */
.macro transfer_caller_saved instruction
	\instruction x2, x3, [sp, 2 * 8]
	\instruction x4, x5, [sp, 4 * 8]
	\instruction x6, x7, [sp, 6 * 8]
	\instruction x8, x9, [sp, 8 * 8]
	\instruction x10, x11, [sp, 10 * 8]
	\instruction x12, x13, [sp, 12 * 8]
	\instruction x14, x15, [sp, 14 * 8]
	\instruction x16, x17, [sp, 16 * 8]
	\instruction x18, x30, [sp, 18 * 8]
.endm

	.text
	.globl kprof_arm_entry
	.type kprof_arm_entry, %function
kprof_arm_entry:
	.cfi_startproc
	.cfi_undefined x30
	stp x0, x1, [sp, -FRAME_SIZE]!
	mrs x0, KPROF_ARM_CONTROL
	cmp x0, KPROF_ARM_DUE
	b.eq 1f
	ldp x0, x1, [sp], FRAME_SIZE
	b kprof_arm_host_interrupt

1:	transfer_caller_saved stp
	mrs x0, elr_el1
	mov x1, x29
	add x2, sp, FRAME_SIZE
	mov x3, x30
	bl kprof_arm_trap
	transfer_caller_saved ldp
	ldp x0, x1, [sp], FRAME_SIZE
	eret
	.cfi_endproc
	.size kprof_arm_entry, . - kprof_arm_entry

	.section .note.GNU-stack, "", %progbits
