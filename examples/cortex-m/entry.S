/* The vectors, and the code that C cannot express. All of it is Thumb-1, which the M3 runs too. */
	.syntax unified
	.cfi_sections .debug_frame

#define FUNCTION(name) .globl name; .thumb_func; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name; .ltorg

	.section .vectors, "a"
	.word main_stack_high, reset_entry, handle_fault, handle_fault
	.fill 10, 4, 0
	.word switch_entry, handle_scheduler_tick
	.fill 8, 4, 0
	.word kprof_cortex_m_entry

	.text
/* The boot code continues as the first task, on the process stack. */
FUNCTION(reset_entry)
	.cfi_undefined lr
	bl kernel_init
	msr psp, r0
	movs r0, 2
	msr control, r0
	isb
	bl scheduler_timer_start
	movs r0, 0
	b task_entry
END(reset_entry)

/* A task's outermost frame. `.cfi_undefined lr` tells kprof2perf that the stack is complete. */
FUNCTION(task_entry)
	.cfi_undefined lr
	bl run_task
	b .
END(task_entry)

/* PendSV. A task's callee-saved registers are stored just below its exception frame. */
FUNCTION(switch_entry)
	push {r3, lr}
	.cfi_def_cfa_offset 8
	.cfi_offset lr, -4
	mrs r0, psp
	subs r0, 32
	stmia r0!, {r4-r7}
	mov r4, r8
	mov r5, r9
	mov r6, r10
	mov r7, r11
	stmia r0!, {r4-r7}
	bl select_next_task
	msr psp, r0
	subs r0, 16
	ldmia r0!, {r4-r7}
	mov r8, r4
	mov r9, r5
	mov r10, r6
	mov r11, r7
	subs r0, 32
	ldmia r0!, {r4-r7}
	pop {r3, pc}
END(switch_entry)

	.section .note.GNU-stack, "", %progbits
