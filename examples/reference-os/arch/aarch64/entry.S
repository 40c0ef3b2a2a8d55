/*
 * Kernel entry, exit and context switch. Each entry saves a struct trap_frame and calls C with the
 * frame's address plus 1 in the frame pointer. That ends the frame chain, and
 * kprof_port_outer_context() continues from the trap frame. An NMI during a context switch records
 * only its pc, because the stack and the current thread may be inconsistent.
 */
#include "arch.h"
#include "asm.h"

#define ENTRY(name) FUNCTION(name); .cfi_undefined x30

.macro transfer_caller_saved instruction
	\instruction x2, x3, [sp, 16]
	\instruction x4, x5, [sp, 32]
	\instruction x6, x7, [sp, 48]
	\instruction x8, x9, [sp, 64]
	\instruction x10, x11, [sp, 80]
	\instruction x12, x13, [sp, 96]
	\instruction x14, x15, [sp, 112]
	\instruction x16, x17, [sp, 128]
	\instruction x18, x29, [sp, FRAME_FP - 8]
.endm

/* The optional register `last_pc` receives the pc of the previous frame at this address. */
.macro save_frame from, last_pc
	stp x0, x1, [sp, -FRAME_SIZE]!
	transfer_caller_saved stp
	.ifc \from, user
	mrs x2, sp_el0
	.else
	add x2, sp, FRAME_SIZE
	.endif
	mrs x3, elr_el1
	mrs x4, spsr_el1
	stp x30, x2, [sp, FRAME_LR]
	.ifnb \last_pc
	ldr \last_pc, [sp, FRAME_PC]
	.endif
	stp x3, x4, [sp, FRAME_PC]
	add x29, sp, 1
	mov x0, sp
.endm

.macro restore_registers
	ldr x30, [sp, FRAME_LR]
	transfer_caller_saved ldp
	ldp x0, x1, [sp], FRAME_SIZE
.endm

/* Sufficient if DAIF stayed masked, so that the exception registers are unchanged. */
.macro restore_registers_and_return
	restore_registers
	eret
.endm

.macro exception_vector from
	.balign 128
	save_frame \from
	bl arch_handle_exception
	b trap_return
.endm

/* A system call branches directly to its handler, to minimize the time with interrupts masked. */
.macro syscall_vector
	.balign 128
	save_frame user
	mrs x1, esr_el1
	lsr w1, w1, 26
	cmp w1, CLASS_SYSCALL
	b.ne 1f
	adrp x1, trap_handlers
	ldr x1, [x1, :lo12:trap_handlers]
	blr x1
	b trap_return
1:	bl arch_handle_exception
	b trap_return
.endm

/*
 * Sampling interrupts take a fast path with no dispatch, accounting or scheduling. It exceeds a
 * vector's 128 bytes, and extends over the unused FIQ vector.
 */
.macro interrupt_vectors from, last_pc
	.balign 128
0:	save_frame \from, \last_pc
	mrs x1, icc_iar1_el1
#ifdef CONFIG_KPROF
	cmp w1, IRQ_SAMPLE_TIMER
	b.ne 1f
	bl port_sample_\from
	restore_registers_and_return
1:
#endif
#ifdef CONFIG_KPROF_PMU
	cmp w1, IRQ_PMU
	b.ne 2f
	bl port_handle_overflow_\from
	restore_registers_and_return
2:
#endif
	bl arch_handle_interrupt
	b trap_return
	.org 0b + 256
	exception_vector \from
.endm

	.section .text.entry, "ax"
	.balign 2048
ENTRY(kernel_vectors)
	.skip 512 /* the kernel never runs on SP_EL0 */
	exception_vector kernel
	interrupt_vectors kernel
	.balign 128
END(kernel_vectors)

ENTRY(user_vectors)
	syscall_vector
	interrupt_vectors user, x2
END(user_vectors)

/* SP_EL0 is restored only on a return to user mode. */
ENTRY(trap_return)
	ldp x0, x1, [sp, FRAME_PC]
	msr elr_el1, x0
	msr spsr_el1, x1
	tst x1, 0xf
	b.ne 1f
	ldr x0, [sp, FRAME_LR + 8]
	msr sp_el0, x0
1:	restore_registers
DEFINE_LABEL(trap_return_last)
	eret
END(trap_return)

.macro transfer_callee_saved instruction
	\instruction x19, x20, [sp, 16]
	\instruction x21, x22, [sp, 32]
	\instruction x23, x24, [sp, 48]
	\instruction x25, x26, [sp, 64]
	\instruction x27, x28, [sp, 80]
.endm

FUNCTION(context_switch)
	stp x29, x30, [sp, -96]!
	.cfi_def_cfa_offset 96
	.cfi_offset x29, -96
	.cfi_offset x30, -88
	transfer_callee_saved stp
	mov x2, sp
	str x2, [x0]
	ldr x2, [x1]
	mov sp, x2
	msr tpidr_el1, x1
	transfer_callee_saved ldp
	ldp x29, x30, [sp], 96
	.cfi_def_cfa_offset 0
	.cfi_restore x29
	.cfi_restore x30
	ret
END(context_switch)

/* A new thread returns to just after the nop, which stands in for a call instruction. */
ENTRY(thread_entry)
	nop
	bl thread_begin
	b trap_return
END(thread_entry)

.macro transfer_vector_registers instruction
	\instruction {v0.2d - v3.2d}, [x0], 64
	\instruction {v4.2d - v7.2d}, [x0], 64
	\instruction {v8.2d - v11.2d}, [x0], 64
	\instruction {v12.2d - v15.2d}, [x0], 64
	\instruction {v16.2d - v19.2d}, [x0], 64
	\instruction {v20.2d - v23.2d}, [x0], 64
	\instruction {v24.2d - v27.2d}, [x0], 64
	\instruction {v28.2d - v31.2d}, [x0], 64
.endm

	.text
	.arch armv8-a+fp+simd
FUNCTION(fpu_save)
	transfer_vector_registers st1
	mrs x1, fpsr
	mrs x2, fpcr
	stp x1, x2, [x0]
	ret
END(fpu_save)

FUNCTION(fpu_restore)
	transfer_vector_registers ld1
	ldp x1, x2, [x0]
	msr fpsr, x1
	msr fpcr, x2
	ret
END(fpu_restore)
