# Boot code from QEMU's 32-bit PVH entry to kernel_main(), the timer's entry code, and the memory
# functions that compilers and kprof call.

	.section .note.pvh, "a", @note
	.balign 4
	.long 4, 4, 18
	.asciz "Xen"
	.long boot

	.section .bss.boot, "aw", @nobits
	.balign 4096
pml4:
	.skip 4096
pdpt:
	.skip 4096
large_pages:
	.skip 4 * 4096
	.globl STACK
STACK:
	.skip 16384
stack_top:

	.section .rodata.boot, "a"
	.balign 8
gdt:
	.quad 0, 0x00af9b000000ffff, 0x00cf93000000ffff # none, 64-bit code, and data
gdt_pointer:
	.word 23
	.long gdt

.macro function name
	.section .text.\name, "ax"
	.globl \name
	.type \name, @function
\name:
	.cfi_startproc
.endm

.macro end name
	.cfi_endproc
	.size \name, . - \name
.endm

# Fills a page table with entries that are present and writable.
.macro fill_table table, count, first, step
	mov $\first + 3, %eax
	xor %ecx, %ecx
1:	mov %eax, \table(, %ecx, 8)
	add $\step, %eax
	inc %ecx
	cmp $\count, %ecx
	jb 1b
.endm

	.cfi_sections .debug_frame
function boot
	.cfi_undefined rip # every stack ends here
	.code32
	fill_table pml4, 1, pdpt, 0
	fill_table pdpt, 4, large_pages, 4096
	fill_table large_pages, 2048, 0x80, 0x200000 # identity-maps the first 4 GB
	mov $pml4, %eax
	mov %eax, %cr3
	mov $0x20, %eax # PAE
	mov %eax, %cr4
	mov $0xc0000080, %ecx
	mov $0x100, %eax # long mode
	xor %edx, %edx
	wrmsr
	mov $0x80000011, %eax # paging
	mov %eax, %cr0
	lgdt gdt_pointer
	ljmp $8, $2f
	.code64
2:	mov $16, %eax
	mov %eax, %ss
	mov $stack_top, %esp
	xor %ebp, %ebp
	call kernel_main
	ud2
end boot

# Calls handle_timer_interrupt(pc, sp, fp). The CPU pushed five words, so nine more align the stack.
function timer_entry
	.irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
	push %\register
	.endr
	mov 72(%rsp), %rdi
	mov 96(%rsp), %rsi
	mov %rbp, %rdx
	cld
	call handle_timer_interrupt
	.irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
	pop %\register
	.endr
	iretq
end timer_entry

function memset
	mov %rdi, %r8
	mov %esi, %eax
	mov %rdx, %rcx
	rep stosb
	mov %r8, %rax
	ret
end memset

function memcpy
	mov %rdi, %rax
	mov %rdx, %rcx
	rep movsb
	ret
end memcpy

function memmove
	cmp %rsi, %rdi
	jbe memcpy
	mov %rdi, %rax
	mov %rdx, %rcx
	lea -1(%rdi, %rdx), %rdi
	lea -1(%rsi, %rdx), %rsi
	std
	rep movsb
	cld
	ret
end memmove

function memcmp
	mov %rdx, %rcx
	xor %eax, %eax # also sets ZF, for a length of 0
	repe cmpsb
	seta %al
	sbb $0, %eax
	ret
end memcmp
