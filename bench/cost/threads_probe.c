/* The time of a sample with one thread sampling, and with two at once. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "../../examples/posix/posix_port.h"

#define SAMPLES 3000000
#define DEPTH 16
#define RUNS 9

static pthread_barrier_t start_barrier;
static double thread_ns[2];

static double read_cpu_time_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static void *record_samples(void *cpu)
{
	uintptr_t stack[2 * DEPTH];
	struct kprof_context context = {
		.fp = (uintptr_t)stack,
		.sp = (uintptr_t)stack,
		.stack_low = (uintptr_t)stack,
		.stack_high = (uintptr_t)(stack + 2 * DEPTH),
	};

	for (int i = 0; i < DEPTH; i++) {
		stack[2 * i] = i + 1 < DEPTH ? (uintptr_t)&stack[2 * i + 2] : 0;
		stack[2 * i + 1] = 0x400000 + 64 * i;
	}
	if (posix_port_register_thread((uintptr_t)cpu))
		exit(1);
	pthread_barrier_wait(&start_barrier);

	double start = read_cpu_time_ns();

	for (unsigned i = 0; i < SAMPLES; i++) {
		context.pc = 0x400000 + i % 997;
		stack[1] = 0x400000 + 64 * (i % 16);
		kprof_tick(&context);
	}
	thread_ns[(uintptr_t)cpu] = (read_cpu_time_ns() - start) / SAMPLES;
	posix_port_unregister_thread();
	return NULL;
}

/* The control: the same arithmetic on each thread, with nothing shared. */
static void *run_control_loop(void *cpu)
{
	volatile uintptr_t words[DEPTH] = {0};

	pthread_barrier_wait(&start_barrier);

	double start = read_cpu_time_ns();

	for (unsigned i = 0; i < SAMPLES; i++)
		for (unsigned word = 0; word < 4 * DEPTH; word++)
			words[word % DEPTH] += i ^ word;
	thread_ns[(uintptr_t)cpu] = (read_cpu_time_ns() - start) / SAMPLES;
	return NULL;
}

static double measure_min_time(void *(*work)(void *), unsigned count)
{
	double min_time = 1e9;

	for (int run = 0; run < RUNS; run++) {
		pthread_t threads[2];

		pthread_barrier_init(&start_barrier, NULL, count);
		for (uintptr_t cpu = 0; cpu < count; cpu++)
			pthread_create(&threads[cpu], NULL, work, (void *)cpu);
		for (unsigned cpu = 0; cpu < count; cpu++)
			pthread_join(threads[cpu], NULL);
		pthread_barrier_destroy(&start_barrier);

		double mean = (thread_ns[0] + thread_ns[count - 1]) / 2;

		min_time = mean < min_time ? mean : min_time;
	}
	return min_time;
}

int main(void)
{
	static const char commands[] =
		"mode overwrite; timer period 10000000; prof_qlimit 1024; start";
	struct kprof_error error;

	if (posix_port_init(2, &error) != KPROF_OK ||
	    kprof_command(commands, sizeof commands - 1, &error) < 0) {
		fprintf(stderr, "threads_probe: %s\n", error.text);
		return 1;
	}
	/* In picoseconds. */
	printf("result one=%.0f", 1000 * measure_min_time(record_samples, 1));
	printf(" two=%.0f", 1000 * measure_min_time(record_samples, 2));
	printf(" control_one=%.0f", 1000 * measure_min_time(run_control_loop, 1));
	printf(" control_two=%.0f\n", 1000 * measure_min_time(run_control_loop, 2));
	return 0;
}
