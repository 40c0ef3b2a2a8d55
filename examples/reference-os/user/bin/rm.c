/* rm [-f] PATH... It removes files and empty directories. */
#include <errno.h>
#include <os.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	bool forced = argc > 1 && !strcmp(argv[1], "-f");
	int status = 0;

	for (int i = 1 + forced; i < argc; i++)
		if (unlink(argv[i]) && !(forced && errno == ENOENT))
			status = complain(argv[i]);
	return status;
}
