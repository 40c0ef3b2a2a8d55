/* Saves the caller-saved registers, and calls handle_supervisor_trap(fp, sp, lr). */
#if __riscv_xlen == 64
#define SAVE sd
#define RESTORE ld
#else
#define SAVE sw
#define RESTORE lw
#endif
#define SAVED_SIZE (16 * 8)

.macro for_each_scratch_register instruction
	.set .Lslot, 0
	.irp register, ra, a0, a1, a2, a3, a4, a5, a6, a7, t0, t1, t2, t3, t4, t5, t6
	\instruction \register, 8 * .Lslot(sp)
	.set .Lslot, .Lslot + 1
	.endr
.endm

	.text
	.balign 4
	.globl supervisor_entry
	.type supervisor_entry, @function
supervisor_entry:
	addi sp, sp, -SAVED_SIZE
	for_each_scratch_register SAVE
	mv a0, s0
	addi a1, sp, SAVED_SIZE
	mv a2, ra
	call handle_supervisor_trap
	for_each_scratch_register RESTORE
	addi sp, sp, SAVED_SIZE
	sret
	.size supervisor_entry, . - supervisor_entry
