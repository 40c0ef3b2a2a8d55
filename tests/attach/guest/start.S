/* Sets up the first CPU's stack, and calls run_workload(). Other CPUs wait in `parked`. */
	.section .text.start, "ax"
	.globl start
#if defined(__x86_64__) || defined(__i386__)
	/* QEMU starts a kernel with this note in 32-bit mode, with no paging. */
	.pushsection .note.boot, "a", @note
	.balign 4
	.long 4, 8, 18
	.asciz "Xen"
	.long start, 0
	.popsection
	.code32
	.type start, @function
start:	mov $stack_top, %esp
#ifdef __x86_64__
	movl $upper_table + 3, top_table
	movl $lower_table + 3, upper_table
	movl $0x83, lower_table
	mov $top_table, %eax
	mov %eax, %cr3
	mov $0x20, %eax
	mov %eax, %cr4
	mov $0xc0000080, %ecx
	mov $0x100, %eax
	xor %edx, %edx
	wrmsr
	mov $0x80000001, %eax
	mov %eax, %cr0
	lgdt segments
	ljmp $8, $1f
	.code64
1:
	.pushsection .rodata
segments:
	.short 15
	.long segments
	.short 0
	.quad 0x00af9a000000ffff
	.section .bss
	.balign 4096
top_table:	.space 4096
upper_table:	.space 4096
lower_table:	.space 4096
	.popsection
#endif
	call run_workload
parked:	jmp parked
#elif defined(__aarch64__)
	.type start, %function
start:	adr x0, stack_top
	mov sp, x0
	bl run_workload
parked:	b parked
#elif defined(__arm__)
	.syntax unified
#if __ARM_ARCH_PROFILE == 'M'
	.pushsection .vectors, "a"
	.word stack_top, start
	.popsection
#endif
#ifdef __thumb__
	.thumb
#endif
	.type start, %function
start:	ldr r0, =stack_top
	mov sp, r0
	bl run_workload
parked:	b parked
#else
	.type start, @function
start:	csrr t0, mhartid
	bnez t0, parked
	lla sp, stack_top
#ifdef STALE_RA
	/* A jump, as in trap entry, which leaves a stale return address. */
	STALE_RA
	lla t0, enter_by_jump
	jr t0
#endif
	call run_workload
.Lcalled_work:
	.size start, . - start
	.type parked, @function
parked:	wfi
	j parked
	.size parked, . - parked
#endif
#ifndef __riscv
	.size start, . - start
#endif

	.section .bss
	.balign 16
	.space 100 * 1024
stack_top:
	.section .note.GNU-stack, "", %progbits
