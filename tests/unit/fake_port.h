/* A single-threaded port whose clock, CPUs, memory and failures the test controls. */
#ifndef FAKE_PORT_H
#define FAKE_PORT_H

#include <kprof/port.h>

#include "reader.h"

#define FAKE_USER_BASE 0x7000000u
#define FAKE_USER_PAGES 4
#define FAKE_TASKS 8

struct fake_task {
	struct kprof_task task;
	uint32_t parent_pid;
	bool exists, running;
};

extern struct fake_port {
	struct kprof_host host;
	unsigned cpu, pins;
	uint64_t clock;
	int64_t clock_step; /* added at each read */

	long pages_out;
	long allocations_left; /* negative: no limit */
	bool locked, session_running, mpstat_on, sleep_interrupted;
	struct bytes console;
	enum kprof_timer_source timers[CONFIG_KPROF_MAX_CPUS];
	bool timer_raised_nmi;

	/* Pages from FAKE_USER_BASE on; NULL where nothing is mapped. */
	uint8_t *user_pages[FAKE_USER_PAGES];
	/*
	 * The outer contexts, innermost first. A chain that ends in 2 * i + 1 continues in
	 * outer[i].
	 */
	const struct kprof_context *outer;
	size_t outer_count;
	struct fake_task tasks[FAKE_TASKS];
	unsigned current_task;

	/* Called from inside those port functions. */
	void (*on_clock)(void);
	void (*on_user_span)(void);
	void (*on_sleep)(void);
	void (*on_announce_all)(void);
} fake;

/* Returns the same `count` pages at each call, with a guard page on each side. */
void *map_guarded_pages(size_t count);

#endif
