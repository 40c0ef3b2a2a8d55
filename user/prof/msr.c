/* prof msr. The kernel validates the register, the value and the counter's owner. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "prof.h"

int run_msr(struct options *options)
{
	bool is_read = options->argument_count == 2 && !strcasecmp(options->arguments[0], "read");
	bool is_write = options->argument_count == 3 && !strcasecmp(options->arguments[0], "write");
	struct string_buffer buffer = {0};

	if (!is_read && !is_write)
		exit_with_usage("expected `read REGISTER` or `write REGISTER HEX_VALUE`");
	for (char **argument = options->arguments; *argument; argument++) {
		if (!**argument || strpbrk(*argument, ";#\r\n ") || strlen(*argument) > 64)
			exit_with_usage("invalid REGISTER or VALUE '%.64s'", *argument);
		append_format(&buffer, "%s ", *argument);
	}
	append_format(&buffer, "cpu %s", options->cpu_list ? options->cpu_list : "all");

	int fd = open_file_or_exit("/prof/msr", O_RDWR);

	send_commands(fd, buffer.text);
	if (is_read) {
		char *values = read_text(fd);

		fputs(values, stdout);
		free(values);
	}
	return 0;
}
