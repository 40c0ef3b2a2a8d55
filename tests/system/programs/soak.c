/*
 * Starts and stops NMI sampling again and again, while other processes read the data, stall, are
 * killed, resize the buffers, and come and go. Each session's dump is appended to /host/dump.
 */
#include <pthread.h>
#include <signal.h>

#include "work.h"

static void sleep_randomly(void)
{
	usleep(rand() % 2000);
}

static _Noreturn void read_file_and_stall(void)
{
	static const char *const paths[] = {"/prof/kppipe", "/prof/kpdata", "/prof/kpstat",
					    "/prof/kptrace", "/prof/mpstat"};
	int file = open(paths[rand() % COUNT(paths)], O_RDONLY);
	static char buffer[PAGE];

	for (int reads = rand() % 8; reads; reads--)
		read(file, buffer, 1 + rand() % sizeof(buffer));
	for (;;)
		sleep(100);
}

static void *map_and_unmap(void *unused)
{
	int file = open("/bin/true", O_RDONLY);
	char *code = mmap(NULL, 2 * PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);

	*map_pages(2) = 1;
	CHECK(code != MAP_FAILED && !munmap(code, 2 * PAGE));
	return unused;
}

static _Noreturn void map_and_exec(void)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, map_and_unmap, NULL));
	map_and_unmap(NULL);
	pthread_join(thread, NULL);
	_exit(execv("/bin/true", (char *[]){"true", NULL}));
}

static void run_killable_child(void (*body)(void), bool kills)
{
	pid_t child = fork();
	int status;

	if (!child)
		body();
	sleep_randomly();
	if (kills)
		kill(child, SIGKILL);
	status = wait_for_child(child);
	CHECK(status == 0 || WTERMSIG(status) == SIGKILL);
}

static void spawn_reader(void)
{
	run_killable_child(read_file_and_stall, true);
}

static void spawn_mapper(void)
{
	run_killable_child(map_and_exec, rand() % 2);
}

static void change_settings(void)
{
	static const char *const commands[] = {
		"prof_cpubufsz 16", "prof_cpubufsz 128", "flush",	"depth 4",
		"depth 128",	    "timer 0 off",	 "timer all on"};

	CHECK(write_kpctl(commands[rand() % COUNT(commands)]));
	sleep_randomly();
}

static pid_t spawn_repeating_process(void (*step)(void))
{
	pid_t child = fork();

	if (child)
		return child;
	while (access("/tmp/finished", F_OK))
		step();
	_exit(0);
}

static long run_session(int dump)
{
	const char *kpstat;
	int data;

	CHECK(write_kpctl("start"));
	spin_instructions(2 + rand() % 100000 * 2);
	sleep_randomly();
	CHECK(write_kpctl("stop"));
	kpstat = read_kpstat();
	CHECK(get_kpstat_value(kpstat, "taken") ==
	      get_kpstat_value(kpstat, "kept") + get_kpstat_value(kpstat, "lost"));
	CHECK((data = open("/prof/kpdata", O_RDONLY)) >= 0);
	CHECK(!copy_stream(data, "kpdata", dump, "dump"));
	close(data);
	CHECK(write_kpctl("clear"));
	return get_kpstat_value(kpstat, "taken");
}

static void run_cycles(unsigned long count)
{
	int dump = open("/host/dump", O_WRONLY | O_CREAT | O_TRUNC, 0644);
	pid_t others[3];
	long taken = 0;

	CHECK(write_kpctl("timer source nmi; timer period 50"));
	others[0] = spawn_repeating_process(spawn_reader);
	others[1] = spawn_repeating_process(spawn_mapper);
	others[2] = spawn_repeating_process(change_settings);
	while (count--)
		taken += run_session(dump);
	close(open("/tmp/finished", O_WRONLY | O_CREAT, 0644));
	for (size_t i = 0; i < COUNT(others); i++)
		CHECK(wait_for_child(others[i]) == 0);
	CHECK(!unlink("/tmp/finished") && write_kpctl("clear"));
	printf("samples %ld\n", taken);
}

MAIN(MODE(cycles))
