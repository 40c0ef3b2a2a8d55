/* Profiles two threads that spend 75% of their time in spin_long() and 25% in spin_short(). */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "posix_port.h"

#define THREADS 2
#define SAMPLES 5000

static _Thread_local volatile unsigned sink;

/* Each iteration depends on the previous product, so code alignment does not affect the speed. */
#define DEFINE_SPIN_LOOP(name, iterations)                                                         \
	__attribute__((noinline)) void name(void)                                                  \
	{                                                                                          \
		unsigned value = sink;                                                             \
                                                                                                   \
		for (unsigned i = 0; i < (iterations); i++)                                        \
			value = value * value + i;                                                 \
		sink = value;                                                                      \
	}

DEFINE_SPIN_LOOP(spin_long, 30000)
DEFINE_SPIN_LOOP(spin_short, 10000)

static void exit_with_error(const char *subject, const char *reason)
{
	fprintf(stderr, "posix example: %s: %s\n", subject, reason);
	exit(1);
}

__attribute__((noinline)) void run_workload(void)
{
	struct kprof_stats stats = {0};

	do {
		for (int i = 0; i < 200; i++) {
			spin_long();
			spin_short();
		}
		kprof_get_stats(&stats);
	} while (stats.kept < SAMPLES);
}

static void *run_worker(void *cpu)
{
	int error_number = posix_port_register_thread((unsigned)(uintptr_t)cpu);

	if (error_number)
		exit_with_error("posix_port_register_thread() failed", strerror(error_number));
	run_workload();
	posix_port_unregister_thread();
	return NULL;
}

static void save_dump(const char *path)
{
	int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
	char bytes[4096];

	for (long count; file && (count = kprof_read(bytes, sizeof bytes, NULL)) > 0;)
		fwrite(bytes, 1, (size_t)count, file);
	if (!file || ferror(file) || fclose(file))
		exit_with_error(path, "cannot write the dump");
}

int main(int argc, char **argv)
{
	static const char commands[] = "timer period 200; start";
	struct kprof_error error;
	pthread_t threads[THREADS];

	if (argc != 2)
		exit_with_error("usage", "posix DUMP");
	if (posix_port_init(THREADS, &error) != KPROF_OK ||
	    kprof_command(commands, sizeof commands - 1, &error) < 0)
		exit_with_error("cannot start the profiler", error.text);
	for (uintptr_t cpu = 0; cpu < THREADS; cpu++)
		if (pthread_create(&threads[cpu], NULL, run_worker, (void *)cpu))
			exit_with_error("cannot start a worker", "pthread_create() failed");
	for (int cpu = 0; cpu < THREADS; cpu++)
		pthread_join(threads[cpu], NULL);
	kprof_stop();
	save_dump(argv[1]);
	return 0;
}
