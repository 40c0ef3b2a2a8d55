/* QEMU loads each part where it runs, so nothing needs copying or clearing. */
ENTRY(_start)
SECTIONS {
	.text 0 : { KEEP(*(.vectors)) *(.text*) }
	.rodata : { *(.rodata*) }
	.ARM.exidx : { *(.ARM.exidx*) }
	.data 0x20000000 : { *(.data*) }
	.bss : { *(.bss*) }
}
