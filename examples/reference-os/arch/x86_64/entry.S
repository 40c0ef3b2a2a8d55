/*
 * Kernel entry, exit and context switch. Each entry saves a struct trap_frame and calls C with the
 * frame's address plus 1 in the frame pointer. That ends the frame chain, and
 * kprof_port_outer_context() continues from the trap frame. For an NMI in this file, where the
 * frame may be incomplete, fill_entry_code_context() in port.c recovers the user registers.
 */
#include "arch.h"
#include "asm.h"

#define FRAME_CS (11 * 8)
#define ENTRY(name) FUNCTION(name); .cfi_undefined rip

/* Saves the trap frame's registers other than %rsi and %rdi. */
.macro save_remaining_registers
	.irp register, rdx, rcx, rax, r8, r9, r10, r11, rbp
	pushq %\register
	.endr
	leaq 1(%rsp), %rbp
	cld
.endm

.macro save_frame
	pushq %rsi
	pushq %rdi
	save_remaining_registers
	movq %rsp, %rdi
.endm

.macro restore_frame
	.irp register, rbp, r11, r10, r9, r8, rax, rcx, rdx, rdi, rsi
	popq %\register
	.endr
.endm

.macro restore_frame_and_return
	restore_frame
	iretq
.endm

.macro swapgs_if_user
	testb $3, FRAME_CS(%rsp)
	jz 1f
	swapgs
1:
.endm

	.section .text.entry, "ax"

/* Each stub leaves the vector in %edi and the error code, if there is one, in %rsi. */
	.balign EXCEPTION_STUB_SIZE
ENTRY(exception_entry)
	.set .Lvector, 0
	.rept EXCEPTIONS
	.if (0x60227d00 >> .Lvector) & 1
	xchgq %rsi, (%rsp)
	.else
	pushq %rsi
	.endif
	pushq %rdi
	movl $.Lvector, %edi
	jmp 2f
	.balign EXCEPTION_STUB_SIZE
	.set .Lvector, .Lvector + 1
	.endr
2:	save_remaining_registers
	swapgs_if_user
	movq %rsp, %rdx
	call arch_handle_exception
	jmp trap_return
END(exception_entry)

ENTRY(interrupt_entry)
	save_frame
	swapgs_if_user
	call arch_handle_interrupt
	jmp trap_return
END(interrupt_entry)

ENTRY(spurious_entry)
	iretq
END(spurious_entry)

ENTRY(syscall_entry)
	swapgs
	movq %rsp, %gs:ARCH_CPU_USER_SP
	movq %gs:ARCH_CPU_KERNEL_SP, %rsp
DEFINE_LABEL(syscall_on_kernel_stack)
	pushq $USER_SS
	pushq %gs:ARCH_CPU_USER_SP
	pushq %r11
	pushq $USER_CS
	pushq %rcx
DEFINE_LABEL(syscall_pc_saved)
	save_frame
	call *trap_handlers
	jmp trap_return
END(syscall_entry)

ENTRY(trap_return)
	swapgs_if_user
	restore_frame
DEFINE_LABEL(trap_return_last)
	iretq
END(trap_return)

/* Runs on its own stack. Only the GS base shows whether swapgs has run: it is 0 in user mode. */
ENTRY(nmi_entry)
	save_frame
	movl $MSR_GS_BASE, %ecx
	rdmsr
	testl %edx, %edx
	js 1f
	swapgs
	call arch_handle_nmi
	swapgs
	jmp 2f
1:	call arch_handle_nmi
2:	restore_frame_and_return
END(nmi_entry)

#ifdef CONFIG_KPROF
/* The sampling timer's fast path: no dispatch, accounting or scheduling. */
ENTRY(sample_entry)
	save_frame
	testb $3, FRAME_CS(%rsp)
	jz 1f
	swapgs
	call port_sample_user
	swapgs
	restore_frame_and_return
1:	call port_sample_kernel
	restore_frame_and_return
END(sample_entry)
#endif

FUNCTION(context_switch)
	.irp register, rbp, rbx, r12, r13, r14, r15
	pushq %\register
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset \register, 0
	.endr
	movq %rsp, (%rdi)
	movq (%rsi), %rsp
	movq %rsi, %gs:ARCH_CPU_THREAD
	movq %rdi, %rax
	.irp register, r15, r14, r13, r12, rbx, rbp
	popq %\register
	.cfi_adjust_cfa_offset -8
	.cfi_restore \register
	.endr
	ret
END(context_switch)

/* A new thread returns to just after the nop, which stands in for a call instruction. */
ENTRY(thread_entry)
	nop
	movq %rax, %rdi
	call thread_begin
	jmp trap_return
END(thread_entry)
