/* Entry from QEMU's PVH loader or a start-up IPI: calls C in the top 2 GiB. */
#include "arch.h"
#include "asm.h"

#define VIRT_TO_PHYS(symbol) (symbol - KERNEL_BASE)
#define TABLE 0x3
#define LARGE_PAGE 0x83
#define UNCACHED 0x18
#define BOOT_CS32 0x18

	.section .note.boot, "a", @note
	.balign 4
	.long 4, 8, 18 /* XEN_ELFNOTE_PHYS32_ENTRY */
	.asciz "Xen"
	.quad VIRT_TO_PHYS(boot_entry)

	.section .text.boot, "ax"
	.code32
FUNCTION(boot_entry)
	.cfi_undefined 16 /* rip */
	lgdt VIRT_TO_PHYS(boot_gdt_pointer)
	movl $0x620, %eax /* PAE, and SSE with its exceptions */
	movl %eax, %cr4
	movl $VIRT_TO_PHYS(boot_root), %eax
	movl %eax, %cr3
	movl $MSR_EFER, %ecx
	movl $0x901, %eax /* syscall, long mode, no-execute */
	xorl %edx, %edx
	wrmsr
	movl $0x80010033, %eax /* paging, write protection, native FPU errors */
	movl %eax, %cr0
	ljmp $KERNEL_CS, $VIRT_TO_PHYS(1f)
	.code64
1:	movq $2f, %rax
	jmp *%rax
2:	xorl %eax, %eax
	movl %eax, %ds
	movl %eax, %es
	movl %eax, %ss
	/* QEMU numbers the local APICs from 0. */
	movl $1, %eax
	cpuid
	shrl $24, %ebx
	movl %ebx, %edi
	imulq $STACK_SIZE, %rdi, %rsp
	addq $thread_stacks + STACK_SIZE, %rsp
	xorl %ebp, %ebp
	testl %edi, %edi
	jnz 3f
	call kernel_main
3:	call secondary_main
	ud2
END(boot_entry)

/* Copied to TRAMPOLINE, where the secondary CPUs start in real mode. */
	.section .rodata
	.code16
	.globl trampoline_start, trampoline_end
trampoline_start:
	cli
	lgdtl %cs:boot_gdt_pointer - trampoline_start
	movl $1, %eax
	movl %eax, %cr0
	movw $KERNEL_SS, %ax
	movw %ax, %ds
	ljmpl $BOOT_CS32, $VIRT_TO_PHYS(boot_entry)
boot_gdt_pointer:
	.word 4 * 8 - 1
	.long VIRT_TO_PHYS(boot_gdt)
trampoline_end:
	.code64

	.data
	.balign PAGE_SIZE
/* Also identity-maps low memory, for the instructions that enable paging. */
boot_root:
	.quad VIRT_TO_PHYS(low_pdpt) + TABLE
	.fill 510, 8, 0
	.quad VIRT_TO_PHYS(high_pdpt) + TABLE
	.globl kernel_root
kernel_root:
	.fill 511, 8, 0
	.quad VIRT_TO_PHYS(high_pdpt) + TABLE
low_pdpt:
	.quad VIRT_TO_PHYS(large_pages) + TABLE
	.fill 511, 8, 0
high_pdpt:
	.fill 510, 8, 0
	.quad VIRT_TO_PHYS(large_pages) + TABLE, VIRT_TO_PHYS(large_pages) + PAGE_SIZE + TABLE
large_pages:
	.set .Lpage, 0
	.rept 1022
	.quad .Lpage << 21 | LARGE_PAGE
	.set .Lpage, .Lpage + 1
	.endr
	.quad 0xfec00000 + LARGE_PAGE + UNCACHED, 0xfee00000 + LARGE_PAGE + UNCACHED
boot_gdt:
	.quad 0, 0x00af9b000000ffff, 0x00cf93000000ffff, 0x00cf9b000000ffff
