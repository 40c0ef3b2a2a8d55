/* QEMU's virt board starts every hart at the beginning of RAM, which it has zeroed. */
/* Any firmware precedes the kernel. */
ENTRY(_start)

SECTIONS
{
	. = 0x80000000 + (DEFINED(FIRMWARE_SIZE) ? FIRMWARE_SIZE : 0);
	.text : { *(.text.start) *(.text .text.*) }
	.rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
	. = ALIGN(4096);
	.data : { *(.data .data.* .sdata .sdata.*) }
	.bss : { *(.sbss .sbss.* .bss .bss.*) }
}
