/* The assembly of kernel.c, for RISC-V 32 and 64. */
#if __riscv_xlen == 64
#define STORE sd
#define LOAD ld
#else
#define STORE sw
#define LOAD lw
#endif
#define WORD (__riscv_xlen / 8)
#define FUNCTION(name) .balign 4; .globl name; .type name, @function; name:
#define END(name) .size name, . - name

.macro each_kept operation, base
	.set .Lplace, 0
	.irp name, ra, sp, s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11, gp, tp
	\operation \name, .Lplace(\base)
	.set .Lplace, .Lplace + WORD
	.endr
.endm

	.section .text.start, "ax"
FUNCTION(_start)
	csrr tp, mhartid
	addi t0, tp, 1
	slli t0, t0, 13
	la sp, boot_stacks
	add sp, sp, t0
	li s0, 0
	call boot
END(_start)

	.text
/* switch_to(from, to) */
FUNCTION(switch_to)
	each_kept STORE, a0
	each_kept LOAD, a1
	ret
END(switch_to)

/* A new thread's s1 is its first link register, and s2 its function. */
FUNCTION(thread_entry)
	mv ra, s1
	jr s2
END(thread_entry)

/* run_user(kernel's registers, pc, sp, link) returns at the program's system call. */
FUNCTION(run_user)
	each_kept STORE, a0
	csrw sscratch, a0
	la t0, leave_user
	csrw stvec, t0
	li t0, 0x100
	csrc sstatus, t0
	csrw sepc, a1
	mv sp, a2
	mv ra, a3
	li s0, 0
	li gp, -1 /* a program may put anything in these two */
	li tp, -1
	sret
END(run_user)

FUNCTION(leave_user)
	csrr a0, sscratch
	each_kept LOAD, a0
	ret
END(leave_user)

	.section .note.GNU-stack, "", @progbits
