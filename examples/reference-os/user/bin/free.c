/* free: the machine's memory, in KiB. */
#include <stdio.h>
#include <unistd.h>

int main(void)
{
	long page = sysconf(_SC_PAGESIZE) / 1024, available = sysconf(_SC_AVPHYS_PAGES);

	printf("total_kb %ld\nfree_kb %ld\n", sysconf(_SC_PHYS_PAGES) * page, available * page);
	return 0;
}
