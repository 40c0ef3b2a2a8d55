/* Workloads that emit a known number of software events, each from a separate function. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <os.h>

#define PAGE 4096
#define NS_PER_MS 1000000
#define WORK static __attribute__((noinline))

/* Written after each call, which prevents tail-call optimization. */
static volatile long sink;

WORK void touch_pages(long count)
{
	volatile char *pages = mmap(NULL, (size_t)count * PAGE, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long i = 0; i < count; i++)
		pages[i * PAGE] = 1;
}

WORK void call_getppid(long count)
{
	while (count--)
		sink += getppid();
}

WORK void sleep_ms(long milliseconds)
{
	nanosleep(&(struct timespec){0, milliseconds * NS_PER_MS}, NULL);
	sink++;
}

WORK void repeat_sleep(long count)
{
	while (count--)
		sleep_ms(1);
	sink++;
}

WORK void migrate_thread(long count)
{
	for (long i = 1; i <= count; i++)
		sink += pin_to_cpu((int)(i % 2));
}

WORK void spin_ms(long milliseconds)
{
	for (uint64_t end = clock_ns() + (uint64_t)milliseconds * NS_PER_MS; clock_ns() < end;)
		for (int i = 0; i < 20000; i++)
			sink++;
}

/* Prints the start and end time of each 20 ms of computation, with 30 ms of sleep between. */
WORK void alternate_sleep_and_spin(long count)
{
	uint64_t times[16][2];

	count = count < 16 ? count : 16;
	for (long i = 0; i < count; i++) {
		sleep_ms(30);
		times[i][0] = clock_ns();
		spin_ms(20);
		times[i][1] = clock_ns();
	}
	sleep_ms(30);
	for (long i = 0; i < count; i++)
		printf("%d %llu %llu\n", (int)getpid(), (unsigned long long)times[i][0],
		       (unsigned long long)times[i][1]);
}

WORK void await_reply(int fd)
{
	char byte;

	sink += read(fd, &byte, 1);
}

/* The child sleeps for 10 ms before each reply. */
WORK void exchange_messages(long count)
{
	int pipe_fds[2];

	if (pipe(pipe_fds) < 0)
		exit(1);

	pid_t child = fork();

	while (count--) {
		if (child) {
			await_reply(pipe_fds[0]);
		} else {
			sleep_ms(10);
			sink += write(pipe_fds[1], "", 1);
		}
	}
	if (child)
		printf("%d\n", (int)wait(NULL));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run_workload)(long count);
	} workloads[] = {
		{"faults", touch_pages},
		{"calls", call_getppid},
		{"naps", repeat_sleep},
		{"hops", migrate_thread},
		{"compute", spin_ms},
		{"alternate", alternate_sleep_and_spin},
		{"converse", exchange_messages},
	};

	for (size_t i = 0; argc == 3 && i < sizeof(workloads) / sizeof(workloads[0]); i++) {
		if (!strcmp(argv[1], workloads[i].name)) {
			workloads[i].run_workload(strtol(argv[2], NULL, 10));
			return 0;
		}
	}
	return 2;
}
