/* cat [FILE]... */
#include <fcntl.h>
#include <os.h>
#include <string.h>
#include <unistd.h>

static int print_file(const char *path)
{
	int descriptor = strcmp(path, "-") ? open(path, O_RDONLY) : dup(STDIN_FILENO), status;

	if (descriptor < 0)
		return complain(path);
	status = copy_stream(descriptor, path, STDOUT_FILENO, "write error");
	close(descriptor);
	return status;
}

int main(int argc, char **argv)
{
	int status = argc < 2 ? print_file("-") : 0;

	for (int i = 1; i < argc; i++)
		status |= print_file(argv[i]);
	return status;
}
