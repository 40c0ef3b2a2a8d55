/* CODE and DATA come from the command line. DATA is 0 where the data follows the code. */
ENTRY(start)

SECTIONS
{
	. = CODE;
	.text : { KEEP(*(.vectors)) *(.text.start) *(.text .text.*) }
	.note.boot : { KEEP(*(.note.boot)) }
	.note.gnu.build-id : { *(.note.gnu.build-id) }
	.rodata : { *(.rodata .rodata.*) }
	.eh_frame : { *(.eh_frame) }
	.ARM.exidx : { *(.ARM.exidx*) }
	. = DATA ? DATA : ALIGN(4096);
	.bss : { *(.data .bss .bss.*) }
}
