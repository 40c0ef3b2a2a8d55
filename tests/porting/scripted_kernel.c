/*
 * A simulated kernel with two CPUs and a 2.4 GHz clock. Each argument is a step: a verb of
 * run_step() with its numbers, or else a line for the `prof` command.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kprof_shell.h"
#include "kprof_threads.h"

#define TICKS_PER_US 2400
#define THREAD_COUNT 6 /* the first two are the idle threads */
#define MAX_FILES 100

static char tag_texts[KPROF_TAG_NAMES_MAX][24];
static const char *tag_names[KPROF_TAG_NAMES_MAX];
static struct kprof_software_event event = {
	.name = "calls", .unit = KPROF_TIMES, .tag = KPROF_BY_NUMBER, .tag_names = tag_names};
static uintptr_t stacks[THREAD_COUNT][16];
static struct kprof_file *files[MAX_FILES];
static unsigned file_count, current_cpu;
static uint64_t now = 1;

void kprof_port_describe(struct kprof_host *host)
{
	*host = (struct kprof_host){
		.cpus = 2, .clock_hz = TICKS_PER_US * 1000000ull, .tick_us = 1000};
}

unsigned kprof_port_cpu(void)
{
	return current_cpu;
}

uint64_t kprof_port_clock(void)
{
	return now;
}

void kprof_port_write(const char *bytes, size_t length)
{
	fwrite(bytes, 1, length, stdout);
}

uintptr_t kprof_port_pin(void)
{
	return 0;
}

void kprof_port_unpin(uintptr_t state)
{
	(void)state;
}

uintptr_t kprof_threads_lock(void) __attribute__((alias("kprof_port_pin")));
void kprof_threads_unlock(uintptr_t state) __attribute__((alias("kprof_port_unpin")));

bool kprof_port_sleep(unsigned milliseconds)
{
	while (milliseconds--) {
		now += 1000ull * TICKS_PER_US;
		kprof_tick(&(struct kprof_context){.pc = (uintptr_t)kprof_port_sleep});
	}
	return true;
}

static void add_thread(unsigned index)
{
	kprof_thread_add(stacks[index], NULL, (uintptr_t)stacks[index],
			 (uintptr_t)(stacks[index] + 8),
			 index < 2 ? KPROF_THREAD_IDLE | KPROF_THREAD_RUNNING : 0);
}

static void emit_events(unsigned count, unsigned interval_us, unsigned weight, unsigned tag)
{
	while (count--) {
		now += (uint64_t)interval_us * TICKS_PER_US;
		kprof_report_at(&event, weight, tag,
				&(struct kprof_context){.pc = 0x1000 + count % 997 * 4});
		kprof_poll();
	}
}

/* Opens kpstat without privilege until that fails, and leaves most of each text unread. */
static void open_unprivileged_files(void)
{
	char byte;

	while (file_count < MAX_FILES &&
	       kprof_file_open(&files[file_count], "kpstat", KPROF_READ, NULL) == KPROF_OK)
		kprof_file_read(files[file_count++], &byte, 1, NULL);
	printf("opened %u\n", file_count);
}

static bool write_kpctl(const char *command)
{
	struct kprof_file *file;

	if (kprof_file_open(&file, "kpctl", KPROF_WRITE | KPROF_PRIVILEGED, NULL) < 0)
		return false;

	long written = kprof_file_write(file, command, strlen(command), NULL);

	kprof_file_close(file);
	return written > 0;
}

static bool has_verb(const char *step, const char *verb)
{
	return !strncmp(step, verb, strlen(verb));
}

static bool run_step(const char *step)
{
	char *rest = strchr(step, ' ');
	unsigned long numbers[4] = {0};

	for (size_t i = 0; rest && i < 4; i++)
		numbers[i] = strtoul(rest, &rest, 10);
	if (has_verb(step, "kpctl "))
		return write_kpctl(step + strlen("kpctl "));
	if (has_verb(step, "tags "))
		event.tag_name_count = numbers[0];
	else if (has_verb(step, "thread "))
		add_thread(numbers[0]);
	else if (has_verb(step, "cpu "))
		current_cpu = numbers[0];
	else if (has_verb(step, "switch "))
		kprof_thread_switch(NULL, stacks[numbers[0]]);
	else if (has_verb(step, "advance "))
		now += numbers[0];
	else if (has_verb(step, "tick "))
		kprof_port_sleep(numbers[0]);
	else if (has_verb(step, "emit "))
		emit_events(numbers[0], numbers[1], numbers[2], numbers[3]);
	else if (has_verb(step, "open"))
		open_unprivileged_files();
	else if (has_verb(step, "close"))
		while (file_count)
			kprof_file_close(files[--file_count]);
	else
		return kprof_shell_line(step) == KPROF_OK;
	return true;
}

int main(int count, char **steps)
{
	for (unsigned tag = 0; tag < KPROF_TAG_NAMES_MAX; tag++) {
		snprintf(tag_texts[tag], sizeof tag_texts[tag], "system_call_%08u", tag);
		tag_names[tag] = tag_texts[tag];
	}
	for (current_cpu = 2; current_cpu--;)
		add_thread(current_cpu);
	current_cpu = 0;
	if (kprof_init(NULL) < 0 || kprof_declare_events(&event, 1, NULL) < 0)
		return 1;
	for (int i = 1; i < count; i++)
		if (!run_step(steps[i])) {
			printf("step failed: %s\n", steps[i]);
			return 1;
		}
	return 0;
}
