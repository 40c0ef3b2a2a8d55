/* From QEMU's PVH entry, or a start-up interrupt, to kernel_main(). Memory is mapped to itself. */
#include "kernel.h"

	.section .note.boot, "a", @note
	.long 4, 8, 18
	.asciz "Xen"
	.quad _start

	.text
	.code32
	.globl _start
	.type _start, @function
_start:
	.cfi_startproc
	.cfi_undefined 16
	lgdt gdt_pointer
	mov $0x20, %eax
	mov %eax, %cr4
	mov $root, %eax
	mov %eax, %cr3
	mov $0xc0000080, %ecx
	rdmsr
	or $0x100, %eax
	wrmsr
	mov $0x80000011, %eax
	mov %eax, %cr0
	ljmp $8, $1f
	.code64
1:	mov $16, %eax
	mov %eax, %ss
#ifdef X2APIC
	mov $0x1b, %ecx /* IA32_APIC_BASE */
	rdmsr
	or $0xc00, %eax
	wrmsr
#endif
	mov $1, %eax
	cpuid
	shr $24, %ebx
	mov %ebx, %edi
	imul $STACK_SIZE, %edi, %esp
	add $stacks + STACK_SIZE, %esp
	xor %ebp, %ebp
	call kernel_main
	ud2
	.cfi_endproc
	.size _start, . - _start

	.data
	.code16
	.globl trampoline, trampoline_end, gdt
trampoline:
	lgdtl %cs:gdt_pointer - trampoline
	mov $1, %eax
	mov %eax, %cr0
	mov $16, %ax
	mov %ax, %ds
	ljmpl $24, $_start
gdt_pointer:
	.word (4 + 2 * CPU_COUNT) * 8 - 1
	.long gdt
trampoline_end:

	.balign 4096
root:	.quad gigabytes + 3
	.balign 4096, 0
gigabytes:
	.quad 0x83, 0, 0, 0xc0000093
	.balign 4096, 0
gdt:	.quad 0, 0x00af9b000000ffff, 0x00cf93000000ffff, 0x00cf9b000000ffff
	.fill 2 * CPU_COUNT, 8, 0

	.section .note.GNU-stack, "", @progbits
