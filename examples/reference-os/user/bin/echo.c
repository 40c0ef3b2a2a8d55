/* echo [-n] [WORD]... It makes one write, so a /prof file receives a complete command. */
#include <os.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	bool newline = argc < 2 || strcmp(argv[1], "-n") != 0;
	int first = newline ? 1 : 2;
	size_t size = 1;

	for (int i = first; i < argc; i++)
		size += strlen(argv[i]) + 1;

	char text[size], *end = text;

	for (int i = first; i < argc; i++) {
		if (i > first)
			*end++ = ' ';
		end = stpcpy(end, argv[i]);
	}
	if (newline)
		*end++ = '\n';
	for (ssize_t done = 0, written; done < end - text; done += written)
		if ((written = write(STDOUT_FILENO, text + done, end - text - done)) < 0)
			return complain("write error");
	return 0;
}
