ENTRY(boot)

SECTIONS
{
	. = 1M;
	.note : { KEEP(*(.note.pvh)) }
	.text : ALIGN(4K) { *(.text .text.*) }
	.rodata : ALIGN(4K) { *(.rodata .rodata.*) }
	.data : ALIGN(4K) { *(.data .data.* .got) }
	.bss : { *(.bss .bss.*) }
}
