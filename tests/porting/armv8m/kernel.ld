/* The MPS2 AN505. TEXT and DATA are Secure or Non-secure addresses, like the profiler. */
ENTRY(reset)
SECTIONS {
	.secure 0x10000000 : { KEEP(*(.secure_vectors)) *(.secure) }
	.nonsecure 0x200000 : { KEEP(*(.nonsecure_vectors)) *(.nonsecure) }
	.text TEXT : { *(.text* .rodata*) }
	.ARM.exidx : { *(.ARM.exidx*) }
	.data DATA : { *(.data*) }
	.bss : { *(.bss*) }
}
