/* The scheduler: each tick sends part of the profile, and every 16th switches to the next task. */
#include "kernel.h"

#define SECONDS 5
#define TICKS_IN_SLICE 16
#define SPARE_STACK_WORDS 64
#define THUMB_STATE (1u << 24)

_Alignas(8) uint32_t task_stacks[TASK_COUNT][TASK_STACK_WORDS];

static struct exception_frame *frames[TASK_COUNT];
static unsigned current_task;

void task_entry(unsigned task_index);

/* Returns the top of the first task's stack. */
uint32_t *kernel_init(void)
{
	board_init();
	for (unsigned i = 1; i < TASK_COUNT; i++) {
		frames[i] = (struct exception_frame *)&task_stacks[i][TASK_STACK_WORDS] - 1;
		frames[i]->r0 = i;
		frames[i]->pc = (uintptr_t)task_entry & ~1u;
		frames[i]->xpsr = THUMB_STATE;
	}
	return &task_stacks[0][TASK_STACK_WORDS];
}

_Noreturn void run_task(unsigned task_index)
{
	for (;;)
		tasks[task_index].run();
}

struct exception_frame *select_next_task(struct exception_frame *frame)
{
	frames[current_task] = frame;
	current_task = (current_task + 1) & (TASK_COUNT - 1);
	return frames[current_task];
}

/* A sample can interrupt the sending of the profile, and both run on the main stack. */
static bool is_main_stack_low(void)
{
	for (unsigned i = 0; i < SPARE_STACK_WORDS; i++)
		if (main_stack_low[i])
			return true;
	return false;
}

void handle_scheduler_tick(void)
{
	static unsigned ticks;

	if (ticks == 0)
		profiler_start();
	if (ticks++ == SECONDS * SCHEDULER_HZ)
		profiler_stop();
	if (!profiler_send())
		power_off(is_main_stack_low() ? "main stack usage exceeded its limit\n" : NULL);
	if (!(ticks & (TICKS_IN_SLICE - 1)))
		request_switch();
}

void handle_fault(void)
{
	power_off("unexpected fault\n");
}
