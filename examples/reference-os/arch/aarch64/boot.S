/* Entry from QEMU's loader or PSCI: enables the MMU and calls C. CPUs start at EL1, DAIF masked. */
#include "arch.h"
#include "asm.h"

/* Two 39-bit address ranges, with 4 KiB pages and cacheable, shareable tables. */
#define TCR 0x2b5193519
#define MAIR 0x00ff /* 0: normal memory; 1: device */
#define SCTLR 0x34d4d805 /* enables the MMU, the caches, and cache maintenance at EL0 */
#define RAM_BLOCK (0x701 | 1 << 54)
#define DEVICE_BLOCK (0x405 | 3 << 53)

	.section .text.boot, "ax"
FUNCTION(boot_entry)
	.cfi_undefined x30
	adrp x0, kernel_root
	msr ttbr0_el1, x0
	msr ttbr1_el1, x0
	ldr x0, =TCR
	msr tcr_el1, x0
	mov x0, MAIR
	msr mair_el1, x0
	mov x0, 3 << 20 /* floating point and SIMD */
	msr cpacr_el1, x0
	isb
	ldr x0, =SCTLR
	msr sctlr_el1, x0
	isb
	ldr x0, =1f
	br x0
1:	mrs x0, mpidr_el1
	and x0, x0, 0xff
	ldr x1, =thread_stacks + STACK_SIZE
	mov x2, STACK_SIZE
	madd x1, x0, x2, x1
	mov sp, x1
	mov x29, 0
	cbnz x0, 2f
	bl kernel_main
2:	bl secondary_main
	udf 0
	.ltorg
END(boot_entry)

	.data
	.balign PAGE_SIZE
kernel_root:
	.quad DEVICE_BLOCK, RAM_START + RAM_BLOCK, 2 * RAM_START + RAM_BLOCK
	.fill 509, 8, 0
