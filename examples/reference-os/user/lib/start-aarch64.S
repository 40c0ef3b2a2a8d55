/* The outermost frame of a program or thread. A zero frame pointer ends the frame chain. */
#include "asm.h"

	.text
FUNCTION(_start)
	.cfi_undefined x30
	mov x29, 0
	bl start_program
	udf 0
END(_start)

FUNCTION(_start_thread)
	.cfi_undefined x30
	mov x29, 0
	bl start_thread
	udf 0
END(_start_thread)
