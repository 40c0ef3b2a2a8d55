/* kwork NAME [AMOUNT]: runs one of the workloads of examples/reference-os/kernel/kwork.c. */
#include <os.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	char *end = "";
	unsigned long amount = argc == 3 ? strtoul(argv[2], &end, 10) : 0;

	if (argc < 2 || argc > 3 || *end) {
		fputs("usage: kwork spin|masked|tiny MS\n"
		      "       kwork trace LINES\n"
		      "       kwork hot|cold|busy|allocate ITERATIONS\n"
		      "       kwork hang|panic|backtrace|printx\n",
		      stderr);
		return 2;
	}
	return kwork(argv[1], amount) ? complain(argv[1]) : 0;
}
