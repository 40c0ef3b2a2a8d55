/* Workloads: a 75/25 split, system calls, page faults, context switches and random deep stacks. */
#include <pthread.h>
#include <sched.h>

#include "work.h"

KEEP void run_three_quarters(void)
{
	spin_instructions(30000);
}

KEEP void run_one_quarter(void)
{
	spin_instructions(10000);
}

KEEP void run_round(void)
{
	for (int i = 0; i < 100; i++) {
		run_three_quarters();
		run_one_quarter();
	}
}

KEEP void run_split(unsigned long ms)
{
	FOR_MS(ms)
	run_round();
}

/* Waits for /tmp/go first. */
KEEP void run_late(unsigned long ms)
{
	while (access("/tmp/go", F_OK))
		usleep(10000);
	run_split(ms);
}

/* Runs until the session has `samples` samples and at least 100 per CPU, at any host speed. */
KEEP void run_split_until(unsigned long samples)
{
	for (bool enough = false; !enough;) {
		const char *kpstat = read_kpstat();

		enough = get_kpstat_value(kpstat, "session_taken") >= (long)samples;
		for (char name[] = "cpu0_taken"; name[3] - '0' < sysconf(_SC_NPROCESSORS_ONLN);
		     name[3]++)
			enough &= get_kpstat_value(kpstat, name) >= 100;
		run_round();
	}
}

KEEP void run_syscalls(unsigned long ms)
{
	FOR_MS(ms)
	for (int i = 0; i < 100; i++)
		getppid();
}

KEEP void touch_page(volatile char *page)
{
	*page = 1;
}

/* Two processes that make system calls, cause page faults and switch to each other. */
KEEP void run_traps(unsigned long ms)
{
	pid_t child = fork();

	FOR_MS(ms)
	{
		char *page = map_pages(1);

		touch_page(page);
		munmap(page, PAGE);
		for (int i = 0; i < 10; i++)
			sched_yield();
	}
	if (child)
		wait_for_child(child);
}

void recurse_left(int depth, uint64_t path);
void recurse_right(int depth, uint64_t path);

INLINE void recurse_randomly(int depth, uint64_t path)
{
	path = path * 6364136223846793005U + 1;
	if (depth == 0)
		spin_instructions(40000);
	else
		(path >> 63 ? recurse_left : recurse_right)(depth - 1, path);
}

KEEP void recurse_left(int depth, uint64_t path)
{
	recurse_randomly(depth, path);
}

KEEP void recurse_right(int depth, uint64_t path)
{
	recurse_randomly(depth, path);
}

/* Stacks of over 240 frames, which fill a buffer quickly. Prints the elapsed time. */
KEEP void run_deep(unsigned long rounds)
{
	uint64_t start = clock_ns();

	for (unsigned long round = 0; round < rounds; round++)
		recurse_left(240, round);
	printf("took_ns %lu\n", clock_ns() - start);
}

KEEP void *run_thread(void *ms)
{
	run_split((unsigned long)ms);
	return NULL;
}

KEEP void run_threads(unsigned long ms)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, run_thread, (void *)ms));
	run_split(ms);
	pthread_join(thread, NULL);
}

KEEP void run_churn(unsigned long processes)
{
	while (processes--) {
		pid_t child = fork();

		if (!child)
			_exit(execv("/bin/true", (char *[]){"true", NULL}));
		CHECK(wait_for_child(child) == 0);
	}
}

/* Prints mpstat-raw for an interval, and the interval's length by the clock. */
KEEP void run_mpstat(unsigned long ms)
{
	int file = open("/prof/mpstat-raw", O_RDWR);
	char text[1024] = "";
	uint64_t start;

	CHECK(write(file, "reset", 5) == 5);
	start = clock_ns();
	usleep(ms * 1000);
	CHECK(read(open("/prof/mpstat-raw", O_RDONLY), text, sizeof(text) - 1) > 0);
	printf("%selapsed_ns %lu\n", text, clock_ns() - start);
}

MAIN(MODE(late), MODE(mpstat), MODE(split), MODE(split_until), MODE(syscalls), MODE(traps),
     MODE(deep), MODE(threads), MODE(churn))
