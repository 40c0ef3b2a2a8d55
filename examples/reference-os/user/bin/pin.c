/* pin CPU COMMAND...: runs COMMAND and its descendants on one CPU. */
#include <os.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	char *end = NULL;
	long cpu = argc > 2 ? strtol(argv[1], &end, 10) : -1;

	if (cpu < 0 || cpu != (int)cpu || end == argv[1] || *end) {
		fputs("usage: pin CPU COMMAND...\n", stderr);
		return 2;
	}
	if (pin_to_cpu((int)cpu))
		return complain(argv[1]);
	execvp(argv[2], argv + 2);
	complain(argv[2]);
	return 127;
}
