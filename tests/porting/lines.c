/* Passes each argument, "WRITER:BYTES", to kprof_lines_write(), and prints the lines and errors. */
#include <stdio.h>
#include <string.h>

#include "kprof_lines.h"

static int print_line(const char *text, size_t length, struct kprof_error *error)
{
	if (strlen(text) != length || !strcmp(text, "bad")) {
		snprintf(error->text, sizeof error->text, "rejected");
		return KPROF_NOT_FOUND;
	}
	printf("<%s>\n", text);
	return KPROF_OK;
}

int main(int count, char **arguments)
{
	static struct kprof_lines lines;
	struct kprof_error error;

	for (int i = 1; i < count; i++) {
		int status = kprof_lines_write(&lines, (uint32_t)arguments[i][0], arguments[i] + 2,
					       strlen(arguments[i] + 2), print_line, &error);

		if (status)
			printf("%d %s\n", status, error.text);
	}
	return 0;
}
