/* sleep SECONDS, with fractions. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv)
{
	char *end = NULL;
	double seconds = argc == 2 ? strtod(argv[1], &end) : -1;
	struct timespec time;

	if (!(seconds >= 0 && seconds <= 1e9) || end == argv[1] || *end) {
		fputs("usage: sleep SECONDS, from 0 to 1000000000\n", stderr);
		return 2;
	}
	time.tv_sec = (time_t)seconds;
	time.tv_nsec = (long)((seconds - (double)time.tv_sec) * 1e9);
	return nanosleep(&time, NULL) ? 1 : 0;
}
