#include "fake_port.h"

#include <sys/mman.h>

#include "unit.h"

struct fake_port fake = {
	.host = {.cpus = 2, .clock_hz = 1000000000, .tick_us = 50, .memory = 1u << 30},
	.clock = 1000,
	.allocations_left = -1,
};

void *map_guarded_pages(size_t count)
{
	static uint8_t *pages;

	if (!pages) {
		pages = mmap(NULL, (count + 2) * KPROF_PAGE_SIZE, PROT_NONE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		assert_or_abort(pages != MAP_FAILED);
		assert_or_abort(!mprotect(pages + KPROF_PAGE_SIZE, count * KPROF_PAGE_SIZE,
					  PROT_READ | PROT_WRITE));
	}
	return pages + KPROF_PAGE_SIZE;
}

static void call_hook(void (**hook)(void))
{
	void (*function)(void) = *hook;

	/* Prevent recursion. */
	*hook = NULL;
	if (function)
		function();
	*hook = function;
}

void kprof_port_describe(struct kprof_host *host)
{
	*host = fake.host;
}

unsigned kprof_port_cpu(void)
{
	return fake.cpu;
}

uint64_t kprof_port_clock(void)
{
	call_hook(&fake.on_clock);
	return fake.clock += fake.clock_step;
}

void kprof_port_write(const char *bytes, size_t length)
{
	assert_or_abort(length && bytes[length - 1] == '\n');
	append_bytes(&fake.console, bytes, length);
}

void *kprof_port_page_alloc(void)
{
	assert_or_abort(fake.locked);
	if (!fake.allocations_left)
		return NULL;
	fake.allocations_left--;
	fake.pages_out++;

	void *page = malloc(KPROF_PAGE_SIZE);

	assert_or_abort(page);
	return memset(page, 0xa5, KPROF_PAGE_SIZE);
}

void kprof_port_page_free(void *page)
{
	const uint32_t magic = KPROF_BLOCK_MAGIC;

	assert_or_abort(fake.locked && !memmem(page, KPROF_PAGE_SIZE, &magic, sizeof magic));
	fake.pages_out--;
	free(page);
}

void kprof_port_lock(void)
{
	assert_or_abort(!fake.locked);
	fake.locked = true;
}

void kprof_port_unlock(void)
{
	assert_or_abort(fake.locked);
	fake.locked = false;
}

bool kprof_port_sleep(unsigned milliseconds)
{
	/* With one thread, waiting under the lock would deadlock. */
	assert_or_abort(!fake.locked && milliseconds);
	call_hook(&fake.on_sleep);
	return !fake.sleep_interrupted;
}

void kprof_port_session(bool running)
{
	assert_or_abort(running != fake.session_running);
	fake.session_running = running;
}

void kprof_port_timer(unsigned cpu, enum kprof_timer_source source)
{
	assert_or_abort(cpu < fake.host.cpus);
	fake.timers[cpu] = source;
}

bool kprof_port_timer_nmi(struct kprof_context *context)
{
	if (fake.timer_raised_nmi)
		kprof_tick(context);
	return fake.timer_raised_nmi;
}

bool kprof_port_outer_context(struct kprof_context *context)
{
	if (!(context->fp & 1) || context->fp >> 1 >= fake.outer_count)
		return false;
	*context = fake.outer[context->fp >> 1];
	return true;
}

struct kprof_span kprof_port_user_span(const struct kprof_context *context, uintptr_t address)
{
	uintptr_t page = (address - FAKE_USER_BASE) / KPROF_PAGE_SIZE;
	uintptr_t offset = address % KPROF_PAGE_SIZE;

	assert_or_abort((context->flags & KPROF_USER) && address % sizeof address == 0);
	call_hook(&fake.on_user_span);
	if (page >= FAKE_USER_PAGES || !fake.user_pages[page])
		return (struct kprof_span){NULL, 0};
	return (struct kprof_span){fake.user_pages[page] + offset, KPROF_PAGE_SIZE - offset};
}

void kprof_port_announce_all(void)
{
	call_hook(&fake.on_announce_all);
}

void kprof_port_this_context(struct kprof_context *context)
{
	context->task = &fake.tasks[fake.current_task].task;
	context->pid = context->task->pid;
	context->tid = context->task->tid;
	/* Covers the test's frames, which are all above this one. */
	context->stack_low = (uintptr_t)__builtin_frame_address(0);
	context->stack_high = context->stack_low + 4096;
}

uintptr_t kprof_port_pin(void)
{
	return fake.pins++;
}

void kprof_port_unpin(uintptr_t state)
{
	assert_or_abort(state == --fake.pins);
}

void kprof_port_each_task(kprof_task_visitor *visit, void *argument)
{
	for (struct fake_task *entry = fake.tasks; entry < fake.tasks + FAKE_TASKS; entry++) {
		struct kprof_context waiting = {
			.pc = 0x5000,
			.flags = KPROF_AT_CALL,
			.pid = entry->task.pid,
			.tid = entry->task.tid,
			.task = &entry->task,
		};

		if (entry->exists)
			visit(&entry->task, entry->parent_pid, entry->running ? NULL : &waiting,
			      argument);
	}
}

void kprof_port_mpstat(bool on)
{
	fake.mpstat_on = on;
}
