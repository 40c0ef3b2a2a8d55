/* What newlib needs under it, for a Cortex-M program that runs in emulator.c. */
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "abi.h"
#include "emulated.h"

int main(int argc, char **argv);

static long call_emulator(long number, long first, const void *second, size_t third)
{
	register long r0 __asm__("r0") = first, r1 __asm__("r1") = (long)second;
	register long r2 __asm__("r2") = (long)third, r3 __asm__("r3") = number;

	__asm__ volatile("svc 0" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3) : "memory");
	return r0;
}

_Noreturn void _exit(int status)
{
	for (;;)
		call_emulator(SYS_EXIT, status, NULL, 0);
}

int _write(int descriptor, const void *bytes, size_t size)
{
	return call_emulator(SYS_WRITE, descriptor, bytes, size);
}

void *_sbrk(ptrdiff_t change)
{
	static char *end = (char *)HEAP;

	end += change;
	return end - change;
}

/* The program's name and its one argument follow each other. */
_Noreturn void _start(char *strings)
{
	_exit(main(2, (char *[]){strings, strings + strlen(strings) + 1, NULL}));
}
