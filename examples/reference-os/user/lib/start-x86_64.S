/* The outermost frame of a program or thread. A zero frame pointer ends the frame chain. */
#include "asm.h"

	.text
FUNCTION(_start)
	.cfi_undefined rip
	xorl %ebp, %ebp
	call start_program
	ud2
END(_start)

FUNCTION(_start_thread)
	.cfi_undefined rip
	xorl %ebp, %ebp
	call start_thread
	ud2
END(_start_thread)
