ENTRY(_start)

SECTIONS
{
	. = 0x80000000;
	.text : { *(.text.start) *(.text .text.*) code_end = .; }
	.rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
	.eh_frame : { *(.eh_frame) }
	. = ALIGN(4096);
	.data : { *(.data .data.* .sdata .sdata.*) }
	.bss : { *(.sbss .sbss.* .bss .bss.*) }
}
