/* ps. A process with 0 threads is a zombie. */
#include <fcntl.h>
#include <os.h>
#include <unistd.h>

int main(void)
{
	static const char heading[] = "  PID  PPID THREADS COMMAND\n", path[] = "/proc/processes";
	int table = open(path, O_RDONLY);

	if (table < 0)
		return complain(path);
	write(STDOUT_FILENO, heading, sizeof(heading) - 1);
	return copy_stream(table, path, STDOUT_FILENO, "write error");
}
