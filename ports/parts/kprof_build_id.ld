/*
 * Puts the build id after .rodata, where it moves no entry point, and defines kprof_build_id at its
 * 20 bytes. Link with --build-id=sha1, and pass this file with -T before the kernel's script.
 */
SECTIONS
{
	.note.gnu.build-id : {
		kprof_build_id = . + 16;
		KEEP(*(.note.gnu.build-id))
	}
}
INSERT AFTER .rodata;
