/* The sampling timer's vector: see kprof_cortex_m.h. It is Thumb-1, which every Cortex-M runs. */
	.syntax unified
	.section .text.kprof_cortex_m_entry, "ax", %progbits
	.globl kprof_cortex_m_entry
	.thumb_func
	.type kprof_cortex_m_entry, %function
kprof_cortex_m_entry:
	mov r0, lr
	mov r1, sp
	mov r2, r7
	ldr r3, =kprof_cortex_m_sample
	bx r3
	.size kprof_cortex_m_entry, . - kprof_cortex_m_entry
	.ltorg

	.section .note.GNU-stack, "", %progbits
