/*
 * The machine-mode trap entries of kprof_riscv_timer.h. Each fills a struct kprof_riscv_frame. A
 * kernel links only one of the two C files that they call, so both handlers have a weak default.
 */
#include "kprof_riscv_timer.h"

#if __riscv_xlen == 64
#define STORE sd
#define LOAD ld
#else
#define STORE sw
#define LOAD lw
#endif
#define WORD (__riscv_xlen / 8)
#define FRAME_SIZE (KPROF_RISCV_FRAME_WORDS * WORD)
#define FRAME_SP (19 * WORD)
#define FRAME_PC (20 * WORD)
#define FRAME_STATUS (21 * WORD)

	.text
	.weak kprof_riscv_trap, kprof_riscv_nmi
kprof_riscv_trap:
kprof_riscv_nmi:
	unimp

.macro for_each_register operation
	.set .Loffset, 0
	.irp name, ra, t0, t1, t2, t3, t4, t5, t6, a0, a1, a2, a3, a4, a5, a6, a7, s0, gp, tp
	\operation \name, .Loffset(sp)
	.set .Loffset, .Loffset + WORD
	.endr
.endm

/* The registers are saved, and t0 holds the interrupted sp. */
.macro call_handler handler
	STORE t0, FRAME_SP(sp)
	csrr t0, mepc
	STORE t0, FRAME_PC(sp)
	csrr t0, mstatus
	STORE t0, FRAME_STATUS(sp)
	li s0, 0 /* a frame chain that begins in the handler ends here */
	mv a0, sp
	call \handler
	LOAD t0, FRAME_PC(sp)
	csrw mepc, t0
	LOAD t0, FRAME_STATUS(sp)
	csrw mstatus, t0
	for_each_register LOAD
	addi sp, sp, FRAME_SIZE
.endm

.macro define_entry name
	.section .text.\name, "ax", @progbits
	.balign 4
	.globl \name
	.type \name, @function
\name:
.endm

define_entry kprof_riscv_entry
	addi sp, sp, -FRAME_SIZE
	for_each_register STORE
	addi t0, sp, FRAME_SIZE
	call_handler kprof_riscv_trap
	mret
	.size kprof_riscv_entry, . - kprof_riscv_entry

define_entry kprof_riscv_nmi_entry
	csrrw sp, mscratch, sp
	addi sp, sp, -FRAME_SIZE
	for_each_register STORE
	LOAD gp, FRAME_SIZE(sp)
	LOAD tp, FRAME_SIZE + WORD(sp)
	csrr t0, mscratch
	call_handler kprof_riscv_nmi
	csrrw sp, mscratch, sp
	mret
	.size kprof_riscv_nmi_entry, . - kprof_riscv_nmi_entry

	.section .note.GNU-stack, "", @progbits
