/*
 * Checks the kernel's system calls, with valid and invalid arguments. A mode that passes prints
 * nothing.
 */
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>

#include "work.h"

#define MODE_FUNCTION(name) static void run_##name(__attribute__((unused)) unsigned long number)

static int get_termination_signal(void (*function)(char *), char *argument)
{
	pid_t child = fork();

	if (!child) {
		function(argument);
		_exit(0);
	}
	return WTERMSIG(wait_for_child(child));
}

static void store_byte(char *address)
{
	*(volatile char *)address = 1;
}

static void jump_to_address(char *address)
{
	((void (*)(void))address)();
}

static void overflow_stack(char *above)
{
	char local[512] = "";

	if (above)
		overflow_stack(local);
	store_byte(local);
}

MODE_FUNCTION(crashes)
{
	char *page = map_pages(1);

	CHECK(get_termination_signal(store_byte, page) == 0);
	CHECK(get_termination_signal(store_byte, (char *)8) == SIGSEGV);
	CHECK(get_termination_signal(store_byte, (char *)run_crashes) == SIGSEGV);
	CHECK(get_termination_signal(store_byte, (char *)0xffffffff80200000) == SIGSEGV);
	CHECK(get_termination_signal(store_byte, (char *)0x8000000000000000) == SIGSEGV);
	CHECK(get_termination_signal(jump_to_address, page) == SIGSEGV);
	CHECK(get_termination_signal(overflow_stack, page) == SIGSEGV);
}

MODE_FUNCTION(mappings)
{
	char *pages = map_pages(3), *text;
	int file = open("/bin/sh", O_RDONLY);

	memset(pages, 7, 3 * PAGE);
	CHECK(!munmap(pages + PAGE, PAGE));
	CHECK(get_termination_signal(store_byte, pages + PAGE) == SIGSEGV);
	CHECK(get_termination_signal(store_byte, pages + 2 * PAGE) == 0);
	CHECK(pages[0] == 7 && pages[2 * PAGE] == 7);
	CHECK(map_pages(1) == pages + PAGE && pages[PAGE] == 0);
	text = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0);
	CHECK(text != MAP_FAILED && !memcmp(text, "\177ELF", 4));
	CHECK(munmap(pages + 1, PAGE) && errno == EINVAL);
	CHECK(mmap(NULL, -PAGE, PROT_READ, MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
	CHECK(mmap((void *)-PAGE, PAGE, PROT_READ, MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long total;

/* The sum is exact only if each thread's floating-point registers are its own. */
static void *increment_total(void *step)
{
	double sum = 0;

	for (int i = 0; i < 1000; i++) {
		long *value = malloc(sizeof(*value) + i);

		pthread_mutex_lock(&mutex);
		*value = total;
		spin_instructions(2000);
		total = *value + 1;
		pthread_mutex_unlock(&mutex);
		sum += sqrt((double)(long)step * (double)(long)step);
		free(value);
	}
	return (void *)(long)sum;
}

static void *spin_forever(void *unused)
{
	for (;;)
		spin_instructions(MS);
	return unused;
}

MODE_FUNCTION(threads)
{
	pthread_t ids[6];
	void *result;

	for (long i = 0; i < 6; i++)
		CHECK(!pthread_create(&ids[i], NULL, increment_total, (void *)i));
	for (long i = 0; i < 6; i++)
		CHECK(!pthread_join(ids[i], &result) && (long)result == 1000 * i);
	CHECK(total == 6000);
	/* The process's exit ends this one. */
	CHECK(!pthread_create(&ids[0], NULL, spin_forever, NULL));
}

/* Uses the current directory. */
MODE_FUNCTION(files)
{
	static char data[3 * PAGE + 5], back[sizeof(data) + 1];
	struct stat status;
	int file;

	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (char)(i * 7 + i / 256);
	CHECK(!mkdir("directory", 0755));
	CHECK((file = open("directory/a", O_RDWR | O_CREAT | O_EXCL, 0644)) >= 0);
	CHECK(lseek(file, 10, SEEK_SET) == 10 && write(file, data, sizeof(data)) == sizeof(data));
	CHECK(lseek(file, -(off_t)sizeof(data), SEEK_END) == 10);
	CHECK(read(file, back, sizeof(back)) == sizeof(data) && !memcmp(data, back, sizeof(data)));
	CHECK(!close(file) && close(file) && errno == EBADF);
	CHECK(open("directory/a", O_RDWR | O_CREAT | O_EXCL, 0644) < 0 && errno == EEXIST);
	CHECK(rmdir("directory") && errno == ENOTEMPTY);
	CHECK(!rename("directory/a", "directory/../b") && stat("directory/a", &status) &&
	      errno == ENOENT);
	CHECK(!stat("b", &status) && status.st_size == 10 + sizeof(data));
	CHECK(!unlink("b") && !rmdir("directory"));
}

/* Under -icount: a sleep is never short, and not rounded to a tick. */
MODE_FUNCTION(sleeps)
{
	for (long ns = 1000; ns < 30 * (long)MS; ns = ns * 3 + 1) {
		uint64_t start = clock_ns();
		long took;

		nanosleep(&(struct timespec){0, ns}, NULL);
		took = (long)(clock_ns() - start);
		CHECK(took >= ns && took < ns + 10000);
	}
}

MODE_FUNCTION(limits)
{
	int children = 0, ends[2];
	pid_t child;

	CHECK(!pipe(ends));
	while ((child = fork()) > 0)
		children++;
	CHECK(!child || errno == EAGAIN);
	close(ends[1]);
	if (!child)
		_exit((int)read(ends[0], ends, 1));
	CHECK(children > 200);
	while (children--)
		CHECK(wait(NULL) > 0);
	while (dup(0) >= 0)
		;
	CHECK(errno == EMFILE);
}

/* Prints each error. */
MODE_FUNCTION(bad_pointers)
{
	char *page = map_pages(3), *edge = page + PAGE - 3;
	const char *pointers[] = {(char *)8, (char *)0xffffffff80200000, page + PAGE, edge};
	int file = open("/prof/kpctl", O_RDWR);

	memcpy(edge, (char[]){'s', 't', 'a', 'r', 't'}, 5);
	munmap(page + PAGE, PAGE);
	for (size_t i = 0; i < COUNT(pointers); i++) {
		CHECK(read(file, (char *)pointers[i], 5) < 0 && errno == EFAULT);
		CHECK(write(file, pointers[i], 5) < 0 && errno == EFAULT);
		puts(errstr());
	}
}

/* Prints why `start` fails while a file holds all memory, and then starts with it freed. */
MODE_FUNCTION(starve)
{
	static char page[PAGE], reason[256];
	int control = open("/prof/kpctl", O_WRONLY), file = open("/tmp/hog", O_WRONLY | O_CREAT, 0);

	memset(page, 1, sizeof(page));
	strcpy(reason, errstr());
	while (write(file, page, sizeof(page)) > 0)
		;
	CHECK(errno == ENOSPC);
	CHECK(write(control, "start", 5) < 0 && errno == ENOMEM);
	strcpy(reason, errstr());
	close(file);
	unlink("/tmp/hog");
	puts(reason);
	CHECK(strstr(read_kpstat(), "state stopped") &&
	      get_kpstat_value(read_kpstat(), "memory") == 0);
	CHECK(write_kpctl("start") && write_kpctl("stop; clear"));
}

MODE_FUNCTION(hog)
{
	for (;;)
		memset(map_pages(256), 1, 256 * PAGE);
}

MAIN(MODE(crashes), MODE(mappings), MODE(threads), MODE(files), MODE(sleeps), MODE(limits),
     MODE(bad_pointers), MODE(starve), MODE(hog))
