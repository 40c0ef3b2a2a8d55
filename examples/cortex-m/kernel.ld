/* QEMU loads each section at its run-time address, so nothing needs copying or zeroing. */
ENTRY(reset_entry)

SECTIONS
{
	.vectors 0 : { KEEP(*(.vectors)) }
	.text : { code_start = .; *(.text .text.*) code_end = .; }
	.rodata : { *(.rodata .rodata.*) }
	.ARM.exidx : { *(.ARM.exidx*) }
	.data 0x20000000 : { *(.data .data.*) }
	.bss : { *(.bss .bss.*) }
	.stack (NOLOAD) : ALIGN(8) { main_stack_low = .; . += 1536; main_stack_high = .; }
}
