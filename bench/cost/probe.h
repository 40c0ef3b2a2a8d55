/* Shared by the probes that run in the reference OS. */
#ifndef PROBE_H
#define PROBE_H

#include <fcntl.h>
#include <os.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static inline void write_commands(const char *path, const char *commands)
{
	int fd = open(path, O_WRONLY);

	if (fd < 0 || write(fd, commands, strlen(commands)) < 0) {
		fprintf(stderr, "%s: %s: %s\n", path, commands, errstr());
		exit(1);
	}
	close(fd);
}

#endif
