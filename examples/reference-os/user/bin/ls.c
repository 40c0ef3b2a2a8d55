/* ls [-l] [PATH]... */
#include <dirent.h>
#include <os.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool long_format;

static void print_entry(const char *directory, const char *name)
{
	struct stat status;
	char path[1024];

	snprintf(path, sizeof(path), "%s%s%s", directory, *directory ? "/" : "", name);
	if (long_format && !stat(path, &status)) {
		putchar(S_ISDIR(status.st_mode) ? 'd' : S_ISREG(status.st_mode) ? '-' : 'c');
		for (int bit = 0; bit < 9; bit++)
			putchar(status.st_mode & 0400 >> bit ? "rwx"[bit % 3] : '-');
		printf(" %10ld ", (long)status.st_size);
	}
	puts(name);
}

static int compare_entry_names(const void *a, const void *b)
{
	return strcmp(((const struct dirent *)a)->d_name, ((const struct dirent *)b)->d_name);
}

static int list_path(const char *path)
{
	struct dirent *entries = NULL, *entry;
	struct stat status;
	size_t count = 0;
	DIR *directory;

	if (!stat(path, &status) && !S_ISDIR(status.st_mode)) {
		print_entry("", path);
		return 0;
	}
	directory = opendir(path);
	if (!directory)
		return complain(path);
	while ((entry = readdir(directory))) {
		entries = reallocf(entries, (count + 1) * sizeof(*entries));
		if (!entries)
			exit(complain(path));
		entries[count++] = *entry;
	}
	closedir(directory);
	if (count)
		qsort(entries, count, sizeof(*entries), compare_entry_names);
	for (size_t i = 0; i < count; i++)
		print_entry(path, entries[i].d_name);
	free(entries);
	return 0;
}

int main(int argc, char **argv)
{
	int status = 0;

	long_format = argc > 1 && !strcmp(argv[1], "-l");
	if (argc == 1 + long_format)
		return list_path(".");
	for (int i = 1 + long_format; i < argc; i++)
		status |= list_path(argv[i]);
	return status;
}
