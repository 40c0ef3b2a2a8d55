/* The outermost frame of a program on Linux, which leaves the arguments on the stack. */
#include "asm.h"

	.text
FUNCTION(_start)
#ifdef __x86_64__
	.cfi_undefined rip
	xorl %ebp, %ebp
	movq %rsp, %rdi
	call start_on_linux
	ud2
#else
	.cfi_undefined x30
	mov x29, 0
	mov x0, sp
	bl start_on_linux
	udf 0
#endif
END(_start)
