/* demo [MS]: a workload with user and kernel time. It sorts, checksums, and copies to a file. */
#include <fcntl.h>
#include <os.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NUMBER_COUNT 16384
#define NOINLINE __attribute__((noinline))

static uint32_t numbers[NUMBER_COUNT];

NOINLINE void randomize_numbers(void)
{
	static uint32_t state = 1;

	for (int i = 0; i < NUMBER_COUNT; i++) {
		state = state * 1664525 + 1013904223;
		numbers[i] = state >> 8;
	}
}

NOINLINE int partition(uint32_t *items, int count)
{
	uint32_t pivot = items[(count - 1) / 2], swapped;

	for (int low = -1, high = count;;) {
		while (items[++low] < pivot)
			;
		while (items[--high] > pivot)
			;
		if (low >= high)
			return high + 1;
		swapped = items[low];
		items[low] = items[high];
		items[high] = swapped;
	}
}

NOINLINE void sort(uint32_t *items, int count)
{
	while (count > 1) {
		int left = partition(items, count);

		sort(items, left);
		items += left;
		count -= left;
	}
}

NOINLINE uint32_t checksum(void)
{
	uint32_t sum = 0;

	for (int i = 0; i < NUMBER_COUNT; i++) {
		sum ^= numbers[i];
		for (int bit = 0; bit < 32; bit++)
			sum = sum >> 1 ^ (sum & 1 ? 0x82f63b78 : 0);
	}
	return sum;
}

NOINLINE void round_trip_dump(const char *path)
{
	for (int copy = 0; copy < 8; copy++) {
		int file = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);

		if (file < 0 || write(file, numbers, sizeof(numbers)) < 0 ||
		    lseek(file, 0, SEEK_SET) || read(file, numbers, sizeof(numbers)) < 0)
			exit(complain(path));
		close(file);
	}
}

int main(int argc, char **argv)
{
	uint64_t end = clock_ns() + (argc > 1 ? strtoul(argv[1], NULL, 10) : 1000) * 1000000;
	char path[32];

	snprintf(path, sizeof(path), "/tmp/demo.%d", getpid());
	do {
		uint32_t sum;

		randomize_numbers();
		sort(numbers, NUMBER_COUNT);
		sum = checksum();
		round_trip_dump(path);
		if (checksum() != sum) {
			fputs("demo: checksum mismatch after reading the temporary file back\n",
			      stderr);
			return 1;
		}
	} while (clock_ns() < end);
	return unlink(path) ? complain(path) : 0;
}
