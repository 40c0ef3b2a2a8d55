/* cp FROM TO, or cp FROM... DIRECTORY */
#include <errno.h>
#include <fcntl.h>
#include <os.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int copy_to_path(int input, const char *from, const char *to)
{
	struct stat source, target;
	int output, status;

	if (fstat(input, &source))
		return complain(from);
	if (S_ISDIR(source.st_mode)) {
		errno = EISDIR;
		return complain(from);
	}
	if (S_ISREG(source.st_mode) && !stat(to, &target) && source.st_ino == target.st_ino &&
	    source.st_dev == target.st_dev && source.st_size == target.st_size) {
		fprintf(stderr, "cp: %s and %s are the same file\n", from, to);
		return 1;
	}
	output = open(to, O_WRONLY | O_CREAT | O_TRUNC, source.st_mode & 0777);
	if (output < 0)
		return complain(to);
	status = copy_stream(input, from, output, to);
	close(output);
	return status;
}

static int copy_file(const char *from, const char *to, bool into_directory)
{
	const char *slash = strrchr(from, '/');
	int input = open(from, O_RDONLY), status;
	char path[1024];

	if (input < 0)
		return complain(from);
	snprintf(path, sizeof(path), "%s/%s", to, slash ? slash + 1 : from);
	status = copy_to_path(input, from, into_directory ? path : to);
	close(input);
	return status;
}

int main(int argc, char **argv)
{
	struct stat target;
	bool into_directory = argc > 2 && !stat(argv[argc - 1], &target) && S_ISDIR(target.st_mode);
	int status = 0;

	if (argc != 3 && !into_directory) {
		fputs("usage: cp FROM TO, or cp FROM... DIRECTORY\n", stderr);
		return 2;
	}
	for (int i = 1; i < argc - 1; i++)
		status |= copy_file(argv[i], argv[argc - 1], into_directory);
	return status;
}
