/*
 * Workloads with a known instruction count. N is in millions of instructions.
 *
 *   work loop N       N of them
 *   work family N     N in each of this process, a thread, a child and a grandchild
 *   work pair N       twice N in this process, and N in a thread, which prints TID=its id
 *   work split N      N, three quarters of them in run_major(), the rest in run_minor()
 *   work calls N      N thousand system calls
 *   work exit N       nothing, and ends with status N
 */
#include <os.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../user/prof/calibration_loop.h"

#define MILLION 1000000
/* One iteration is a tenth of the tests' sampling period, so a fixed period aliases with it. */
#define ITERATION_INSTRUCTIONS 10000

static uint64_t millions;

static __attribute__((noinline)) void *run_loop(void *unused)
{
	run_instructions(millions * MILLION);
	return unused;
}

static __attribute__((noinline)) void run_major(void)
{
	run_instructions(ITERATION_INSTRUCTIONS / 4 * 3);
}

static __attribute__((noinline)) void run_minor(void)
{
	run_instructions(ITERATION_INSTRUCTIONS / 4);
}

static void run_process_tree(void)
{
	pthread_t thread;

	if (fork() == 0) {
		pid_t grandchild = fork();

		run_loop(NULL);
		if (grandchild)
			wait(NULL);
		_exit(0);
	}
	pthread_create(&thread, NULL, run_loop, NULL);
	run_loop(NULL);
	pthread_join(thread, NULL);
	wait(NULL);
}

static void *print_tid_and_loop(void *unused)
{
	printf("TID=%d\n", (int)gettid());
	fflush(stdout);
	return run_loop(unused);
}

static void run_thread_pair(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, print_tid_and_loop, NULL);
	run_loop(NULL);
	run_loop(NULL);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	millions = strtoull(argv[2], NULL, 10);
	if (!strcmp(argv[1], "loop"))
		run_loop(NULL);
	if (!strcmp(argv[1], "family"))
		run_process_tree();
	if (!strcmp(argv[1], "pair"))
		run_thread_pair();
	for (uint64_t i = 0;
	     !strcmp(argv[1], "split") && i < millions * MILLION / ITERATION_INSTRUCTIONS;
	     i += 100) {
		for (int iteration = 0; iteration < 100; iteration++) {
			run_major();
			run_minor();
		}
	}
	for (uint64_t i = 0; !strcmp(argv[1], "calls") && i < millions * 1000; i++)
		getppid();
	return strcmp(argv[1], "exit") ? 0 : (int)millions;
}
