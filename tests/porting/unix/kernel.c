/*
 * A model of a kernel with processes and files, around the listings of docs/porting.md. It samples
 * two programs at the same addresses, and copies kpdata to its output and kptrace to its errors.
 */
#include "kernel.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#define USER_STACK 0x7000
#define LEAF 0x10
#define CALLER 0x28

struct proc proc[NPROC];
static struct proc *current;
static bool root;

void log_lines(void);

/* The only page is the stack. */
uintptr_t walkaddr(uintptr_t *pagetable, uintptr_t address)
{
	return address - USER_STACK < PGSIZE ? (uintptr_t)pagetable : 0;
}

void acquire(int *lock)
{
	*lock = 1;
}

void release(int *lock)
{
	*lock = 0;
}

bool is_root(void)
{
	return root;
}

int copy_in(void *to, uintptr_t from, size_t size)
{
	return copy_out((uintptr_t)to, (const void *)from, size);
}

int copy_out(uintptr_t to, const void *from, size_t size)
{
	memcpy((void *)to, from, size);
	return 0;
}

void report_to_user(const char *text)
{
	fprintf(stderr, "error: %s\n", text);
}

void kprof_port_describe(struct kprof_host *host)
{
	*host = (struct kprof_host){.cpus = 1, .clock_hz = 1000, .tick_us = 1000};
}

unsigned kprof_port_cpu(void)
{
	return 0;
}

uint64_t kprof_port_clock(void)
{
	static uint64_t now;

	return ++now;
}

void kprof_port_write(const char *bytes, size_t length)
{
	fwrite(bytes, 1, length, stderr);
}

void kprof_port_this_context(struct kprof_context *context)
{
	(void)context;
}

static long write_prof_file(const char *text, const char *name)
{
	struct file file = {.writable = true};
	long result = prof_open(&file, name);

	if (result < 0)
		return result;
	result = prof_write(&file, (uintptr_t)text, strlen(text));
	prof_close(&file);
	return result;
}

static void copy_prof_file(const char *name, FILE *to)
{
	struct file file = {.readable = true};
	char bytes[1000];
	int status = prof_open(&file, name);

	assert(status == 0);
	for (long count; (count = prof_read(&file, (uintptr_t)bytes, sizeof bytes)) > 0;)
		fwrite(bytes, 1, count, to);
	prof_close(&file);
}

static uintptr_t get_caller_pc(void)
{
	return (uintptr_t)__builtin_return_address(0);
}

/* Returns a pc at which its frame is set up. */
uintptr_t handle_disk_interrupt(void)
{
	return get_caller_pc();
}

void sys_read(void)
{
	static struct {
		struct trapframe nested;
		uintptr_t call_record[2];
	} stack;
	struct trapframe frame = {.epc = get_caller_pc(), .s0 = (uintptr_t)stack.call_record};

	current->kstack = (uintptr_t)&stack;
	profile_process_tick(current, &frame);

	/* A tick in the handler of a device that has interrupted the same call. */
	stack.nested = frame;
	frame = (struct trapframe){.epc = handle_disk_interrupt(),
				   .s0 = (uintptr_t)&stack.nested + 1};
	profile_process_tick(current, &frame);
}

int main(void)
{
	static uintptr_t user_stack[PGSIZE / sizeof(uintptr_t)] = {0, CALLER};
	static struct trapframe frame = {.epc = LEAF, .s0 = USER_STACK};

	proc[0] = (struct proc){0, 1, 1, "sh", 0, user_stack, &frame, {0}};
	proc[1] = (struct proc){0, 1, 2, "cat", 0, user_stack, &frame, {0}};
	if (kprof_init(NULL) < 0 || write_prof_file("start", "kpctl") != KPROF_DENIED)
		return 1;
	root = true;
	if (write_prof_file("strat\n", "kpctl") != KPROF_INVALID ||
	    write_prof_file("start\n", "kpctl") != 6)
		return 1;
	for (current = proc; current < proc + 2; current++) {
		profile_process_tick(current, &frame);
		sys_read();
	}
	current = proc;
	frame.s0 = (uintptr_t)user_stack; /* a kernel address */
	profile_process_tick(current, &frame);
	write_prof_file("stop", "kpctl");
	log_lines();
	copy_prof_file("kpdata", stdout);
	copy_prof_file("kptrace", stderr);
	return 0;
}
