/*
 * A model of a kernel around the `prof` command and the table of threads. Each argument is a line
 * for `prof`, or a step of the kernel's: one of these marks, and the thread's letter.
 *
 *   +a  create    -a  remove    >a  switch to    !a  wake    =a  rename
 *   .a  run 10 ms with the stack pointer in that thread's stack
 *
 * Each millisecond allocates 100 bytes. After --split, the arguments are the words of one line.
 */
#include <stdio.h>
#include <string.h>

#include "kprof_shell.h"
#include "kprof_threads.h"

#define MILLISECOND 1000000
#define STACK_WORDS 8

static struct kprof_software_event allocated = {.name = "malloc", .unit = KPROF_BYTES};
static uintptr_t stacks[128][2 * STACK_WORDS]; /* by letter, with a gap after each */
static char names[128][2];
static uint64_t now = 1, deadline;
static unsigned char current = 'm';

void kprof_port_describe(struct kprof_host *host)
{
	*host = (struct kprof_host){.cpus = 1, .clock_hz = 1000 * MILLISECOND};
}

unsigned kprof_port_cpu(void)
{
	return 0;
}

uint64_t kprof_port_clock(void)
{
	return now;
}

void kprof_port_write(const char *bytes, size_t length)
{
	fwrite(bytes, 1, length, stdout);
}

void kprof_port_timer(unsigned cpu, enum kprof_timer_source source)
{
	(void)cpu;
	deadline = source == KPROF_TIMER_OFF ? 0 : now;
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

static struct kprof_context make_context(unsigned char letter)
{
	return (struct kprof_context){.pc = (uintptr_t)make_context,
				      .sp = (uintptr_t)stacks[letter]};
}

static void run_on_stack(unsigned char letter, unsigned milliseconds)
{
	for (uint64_t end = now + MILLISECOND; milliseconds--; end += MILLISECOND) {
		struct kprof_context context = make_context(letter);

		kprof_thread_describe(&context);
		kprof_report_at(&allocated, 100, 0, &context);
		while (deadline && deadline <= end) {
			now = deadline;
			deadline = kprof_timer_interrupt(&context);
		}
		now = end;
	}
}

bool kprof_port_sleep(unsigned milliseconds)
{
	run_on_stack(current, milliseconds);
	return true;
}

static void create_thread(unsigned char letter, unsigned flags)
{
	names[letter][0] = (char)letter;
	kprof_thread_add(stacks[letter], names[letter], (uintptr_t)stacks[letter],
			 (uintptr_t)(stacks[letter] + STACK_WORDS), flags);
}

static void run_step(char operation, unsigned char letter)
{
	struct kprof_context leaving = make_context(current);

	if (operation == '+')
		create_thread(letter, letter == 'i' ? KPROF_THREAD_IDLE : 0);
	if (operation == '-')
		kprof_thread_remove(stacks[letter]);
	if (operation == '>')
		kprof_thread_switch(&leaving, stacks[current = letter]);
	if (operation == '!')
		kprof_thread_ready(stacks[letter], stacks[current]);
	if (operation == '=')
		kprof_thread_rename(stacks[letter], "renamed");
	if (operation == '.')
		run_on_stack(letter, 10);
}

int main(int count, const char **arguments)
{
	create_thread(current, KPROF_THREAD_RUNNING);
	if (kprof_init(NULL) < 0 || kprof_declare_events(&allocated, 1, NULL) < 0)
		return 1;
	if (!strcmp(arguments[1], "--split"))
		return -kprof_shell(count - 1, arguments + 1);
	for (int i = 1; i < count; i++) {
		if (strlen(arguments[i]) == 2 && strchr("+->!=.", arguments[i][0]))
			run_step(arguments[i][0], arguments[i][1] & 127);
		else if (kprof_shell_line(arguments[i]) < 0)
			puts("failed");
	}
	return 0;
}
