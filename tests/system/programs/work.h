/*
 * Shared by the test programs. Each has two arguments: a mode and a number, usually milliseconds.
 */
#ifndef WORK_H
#define WORK_H

#include <fcntl.h>
#include <os.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MS 1000000UL
#define PAGE 4096UL
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* A KEEP function retains its symbol, and its frame in its callees' stacks. */
#pragma GCC optimize("no-optimize-sibling-calls", "no-ipa-icf", "no-ipa-cp", "no-ipa-sra")
#define KEEP __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))

#define CHECK(condition)                                                                           \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			printf("line %d: %s (%s)\n", __LINE__, #condition, errstr());              \
			exit(1);                                                                   \
		}                                                                                  \
	} while (0)

#define FOR_MS(ms) for (uint64_t end_ = clock_ns() + (ms) * MS; clock_ns() < end_;)

/* Executes exactly `instructions` instructions, an even number, inline in its caller. */
INLINE void spin_instructions(unsigned long instructions)
{
	unsigned long iterations = instructions / 2;

#ifdef __x86_64__
	__asm__ volatile("1: decq %0; jnz 1b" : "+r"(iterations) : : "cc");
#else
	__asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(iterations) : : "cc");
#endif
}

INLINE char *map_pages(size_t pages)
{
	char *memory = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			    -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

INLINE int wait_for_child(pid_t child)
{
	int status = -1;

	CHECK(child > 0 && waitpid(child, &status, 0) == child);
	return status;
}

/* Returns whether the write succeeded. */
INLINE bool write_kpctl(const char *commands)
{
	int file = open("/prof/kpctl", O_WRONLY);
	bool succeeded = file >= 0 && write(file, commands, strlen(commands)) >= 0;

	close(file);
	return succeeded;
}

/* Reads kpstat once, for get_kpstat_value(). */
INLINE const char *read_kpstat(void)
{
	static char text[4096];
	int file = open("/prof/kpstat", O_RDONLY);
	ssize_t length = read(file, text, sizeof(text) - 1);

	CHECK(length > 0);
	close(file);
	text[length] = '\0';
	return text;
}

INLINE long get_kpstat_value(const char *kpstat, const char *name)
{
	char label[32];
	const char *line = strstr(kpstat, strcat(strcat(strcpy(label, "\n"), name), " "));

	CHECK(line);
	return atol(line + strlen(label));
}

struct mode {
	const char *name;
	void (*run)(unsigned long number);
};

#define MAIN(...)                                                                                  \
	int main(int argc, char **argv)                                                            \
	{                                                                                          \
		static const struct mode modes[] = {__VA_ARGS__};                                  \
		size_t i = 0;                                                                      \
                                                                                                   \
		while (argc > 1 && i < COUNT(modes) && strcmp(argv[1], modes[i].name) != 0)        \
			i++;                                                                       \
		CHECK(argc > 1 && i < COUNT(modes));                                               \
		modes[i].run(argc > 2 ? strtoul(argv[2], NULL, 0) : 0);                            \
		return 0;                                                                          \
	}
/* clang-format off */
#define MODE(name) {#name, run_##name}
/* clang-format on */

#endif
