/*
 * A workload with a known profile. Hart 0 spends 75% of its time under parse_request() and 25%
 * under send_reply(), both in compute_checksum(). Hart 1 spends all of its time in scrub_page().
 */
#include "kernel.h"

#define NOINLINE __attribute__((noinline))

static volatile uint32_t packet[4096], page[1024], requests, scrubbed;

NOINLINE uint32_t compute_checksum(unsigned words)
{
	uint32_t sum = 0;

	for (unsigned i = 0; i < words; i++)
		sum += packet[i];
	return sum;
}

NOINLINE void parse_request(unsigned size)
{
	packet[0] = compute_checksum(3 * size);
}

NOINLINE void send_reply(unsigned size)
{
	packet[1] = compute_checksum(size);
}

/* Sizes vary, since a fixed tick would alias with a fixed loop and sample only part of it. */
void handle_requests(void)
{
	static uint32_t random;

	random = random * 1664525 + 1013904223;
	parse_request(512 + (random >> 23));
	send_reply(512 + (random >> 23));
	requests++;
}

NOINLINE void scrub_page(void)
{
	for (unsigned i = 0; i < sizeof page / sizeof *page; i++)
		page[i] = 0;
}

void scrub_memory(void)
{
	scrub_page();
	scrubbed++;
}
