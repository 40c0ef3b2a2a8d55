/* The memory layout for both architectures. The C preprocessor runs on it first. */
#include "machine.h"

ENTRY(boot_entry)

PHDRS
{
	text PT_LOAD FLAGS(5);
	data PT_LOAD FLAGS(6);
	notes PT_NOTE FLAGS(4);
}

SECTIONS
{
	. = KERNEL_BASE + RAM_START + 0x200000;
	.text : AT(ADDR(.text) - KERNEL_BASE) {
		*(.text.boot)
		/* The padding keeps perf from using these labels as function names. */
		entry_code_start = .;
		. += 16;
		*(.text.entry)
		entry_code_end = .;
		. += 16;
		*(.text .text.*)
		kernel_text_end = .;
	} :text
	.note.gnu.build-id : {
		build_id_note = .;
		*(.note.gnu.build-id)
	} :text :notes
	.note.boot : { KEEP(*(.note.boot)) } :text :notes
	.rodata : {
		*(.rodata .rodata.*)
		. = ALIGN(8);
		fixups_start = .;
		KEEP(*(.fixups))
		fixups_end = .;
	} :text
	.eh_frame : { KEEP(*(.eh_frame)) } :text
	. = ALIGN(4096);
	.data : { *(.data .data.*) } :data
	.bss : { *(.bss .bss.* COMMON) } :data
	kernel_end = .;
	/DISCARD/ : { *(.note.gnu.property .comment) }
}
