/* The entry code for the local APIC timer's interrupt: see kprof_x86_timer.h. */
	.text
	.globl kprof_x86_entry
	.type kprof_x86_entry, @function
kprof_x86_entry:
	.cfi_startproc
	.cfi_undefined rip
	/*
	 * The caller-saved registers. With the five words that the CPU pushes, they align the
	 * stack.
	 */
	.irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
	pushq %\register
	.endr
	leaq 9 * 8(%rsp), %rdi
	movq %rbp, %rsi
	cld
	call kprof_x86_trap
	.irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
	popq %\register
	.endr
	iretq
	.cfi_endproc
	.size kprof_x86_entry, . - kprof_x86_entry

	.section .note.GNU-stack, "", @progbits
