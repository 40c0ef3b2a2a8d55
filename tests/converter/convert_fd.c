/* Runs the portable conversion as a guest would, with none of the host's libraries linked. */
#include <fcntl.h>
#include <kprof2perf.h>

static void print_message(void *context, enum kprof2perf_level level, const char *line)
{
	(void)level;
	fprintf(context, "%s\n", line);
}

int main(int argc, char **argv)
{
	struct kprof2perf_result result;

	if (argc != 3)
		return 2;
	int dump = open(argv[1], O_RDONLY), out = open(argv[2], O_WRONLY | O_CREAT | O_TRUNC, 0644);
	enum kprof2perf_status status =
		kprof2perf_convert_fd(dump, out, print_message, stderr, &result);

	printf("%llu %llu\n", (unsigned long long)result.samples, (unsigned long long)result.lost);
	return status;
}
