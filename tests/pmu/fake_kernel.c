/* Fakes of the kernel and profiler functions that kern/pmu calls. Each checks its contract. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

struct kprof_host kprof_host;
uint32_t kprof_jitter_on, kprof_jitter_seed;
uint64_t kprof_read_extended_clock(void)
{
	abort(); /* the model's clock does not wrap */
}

struct kprof_file counters_file, msr_file;

void kprof_lock(void)
{
	MODEL_ASSERT(!model.locked);
	model.locked = true;
}

void kprof_unlock(void)
{
	model.locked = false;
}

static bool try_allocation(void)
{
	MODEL_ASSERT(model.locked && !model.interrupts_off);
	if (!model.allocations_left)
		return false;
	model.allocations_left -= model.allocations_left > 0;
	return true;
}

void *kprof_page_alloc(void)
{
	void *page = try_allocation() ? malloc(KPROF_PAGE_SIZE) : NULL;

	model.pages += page != NULL;
	return page ? memset(page, 0xa5, KPROF_PAGE_SIZE) : NULL;
}

void kprof_page_free(void *page)
{
	model.pages--;
	free(page);
}

int kprof_event_define(const struct kprof_event *event, struct kprof_error *error)
{
	int number = KPROF_EVENT_FIRST_COUNTER;

	while (number < KPROF_MAX_EVENTS && model.samples[number].defined)
		number++;
	if (number == KPROF_MAX_EVENTS || !try_allocation())
		return kprof_set_error(error, KPROF_NO_MEMORY, "out of memory for an event number");
	model.samples[number] = (struct model_samples){
		.description = *event, .defined = true, .min_weight = UINT64_MAX};
	return number;
}

void kprof_event_release(unsigned number)
{
	MODEL_ASSERT(model.samples[number].defined);
	model.samples[number].defined = false;
}

void kprof_event_count_throttle(unsigned number)
{
	model.samples[number].throttles++;
}

void kprof_record_sample_now(struct kprof_context *context, unsigned event, uint64_t period)
{
	struct model_samples *samples = &model.samples[event];

	MODEL_ASSERT(model.session && samples->defined && period);
	samples->count++;
	samples->weight += period;
	samples->min_weight = period < samples->min_weight ? period : samples->min_weight;
	samples->max_weight = period > samples->max_weight ? period : samples->max_weight;
	samples->by_cpu[model.cpu]++;
	samples->by_task[context->pid]++;
	model.now += model.sample_cost;
}

void kprof_set_switch_hook(enum kprof_switch_hook watcher, bool on)
{
	model.switch_hooks = on ? watcher : 0;
}

unsigned kprof_port_cpu(void)
{
	return model.cpu;
}

uint64_t kprof_port_clock(void)
{
	return model.now;
}

static void run_atomic(unsigned cpu, void (*function)(void *), void *argument)
{
	unsigned caller = model.cpu;

	model.cpu = cpu;
	model.interrupts_off = true;
	function(argument);
	model.interrupts_off = false;
	model_deliver_pending();
	model.cpu = caller;
}

void kprof_port_pmu_call(unsigned cpu, void (*function)(void *), void *argument)
{
	MODEL_ASSERT(model.locked && !model.interrupts_off && cpu < MODEL_CPUS);
	if (!model.cpus[cpu].offline)
		run_atomic(cpu, function, argument);
}

void kprof_port_this_context(struct kprof_context *context)
{
	context->task = &model.tasks[model_get_cpu()->task];
}

void kprof_port_each_task(kprof_task_visitor *visit, void *argument)
{
	for (unsigned task = 0; task < MODEL_TASKS; task++)
		if (model.listed[task])
			visit(&model.tasks[task], 0, NULL, argument);
}

static void tick_local_cpu(void *unused)
{
	(void)unused;
	kprof_pmu_tick();
}

void run_tick(unsigned cpu)
{
	run_atomic(cpu, tick_local_cpu, NULL);
}

static void switch_local_cpu(void *argument)
{
	struct kprof_task *previous = &model.tasks[model_get_cpu()->task];

	model_get_cpu()->task = *(unsigned *)argument;
	if (model.switch_hooks)
		kprof_pmu_switch_task(previous, &model.tasks[model_get_cpu()->task]);
}

void switch_task(unsigned cpu, unsigned task)
{
	run_atomic(cpu, switch_local_cpu, &task);
}

void fork_model_task(unsigned task, unsigned parent, uint32_t pid)
{
	model.tasks[task] = (struct kprof_task){.pid = pid, .tid = task};
	kprof_pmu_task_init(&model.tasks[task], parent == MODEL_IDLE ? NULL : &model.tasks[parent]);
	model.listed[task] = true;
}

void set_session_running(bool running)
{
	kprof_lock();
	model.session |= running;
	kprof_pmu_set_session_running(running);
	model.session = running;
	kprof_unlock();
}

void open_file(struct kprof_file *file, const struct kprof_file_ops *ops)
{
	memset(file, 0, sizeof(*file));
	file->ops = ops;
}

int write_file_bytes(struct kprof_file *file, const char *text, size_t length)
{
	model.error.text[0] = 0;
	kprof_lock();

	int status = file->ops->write(file, text, length, &model.error);

	kprof_unlock();
	MODEL_ASSERT((status == KPROF_OK) == !model.error.text[0]);
	return status;
}

int write_file(struct kprof_file *file, const char *format, ...)
{
	char text[KPROF_WRITE_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return write_file_bytes(file, text, strlen(text));
}

const char *read_file(struct kprof_file *file)
{
	static char buffer[16384];
	struct kprof_text text = {.buffer = buffer, .size = sizeof(buffer) - 1};

	kprof_lock();
	file->ops->show_text(file, &text);
	kprof_unlock();
	buffer[text.length] = 0;
	return buffer;
}

void close_file(struct kprof_file *file)
{
	kprof_lock();
	file->ops->close(file);
	kprof_unlock();
}

uint64_t parse_event_field(const char *text, unsigned event, const char *name)
{
	char key[32];

	snprintf(key, sizeof(key), "\nevent %u ", event);
	text = strstr(text, key);
	MODEL_ASSERT(text);
	snprintf(key, sizeof(key), " %s ", name);
	text = strstr(text, key);
	MODEL_ASSERT(text);
	return strtoull(text + strlen(key), NULL, 10);
}

void boot_kernel(const struct model_chip *chip)
{
	memset(&kprof_pmu, 0, sizeof(kprof_pmu));
	model = (struct model){.chip = *chip, .allocations_left = -1, .now = 1000};
	kprof_host = (struct kprof_host){.cpus = MODEL_CPUS, .clock_hz = 1000000000, .tick_us = 20};
	kprof_jitter_on = 0;
	kprof_jitter_seed = 1;
	for (unsigned cpu = 0; cpu < MODEL_CPUS && chip->vendor->reset_registers; cpu++)
		chip->vendor->reset_registers(&model.cpus[cpu]);
	for (unsigned task = 0; task <= 4; task++)
		fork_model_task(task, MODEL_IDLE, task);
	open_file(&counters_file, &kprof_counters_ops);
	open_file(&msr_file, &kprof_msr_ops);
}

void shut_down_kernel(void)
{
	close_file(&counters_file);
	MODEL_ASSERT(write_file(&counters_file, "close all") == KPROF_OK);
	MODEL_ASSERT(!model.pages && !model.switch_hooks && !model.unclaimed);
	for (unsigned number = 0; number < KPROF_MAX_EVENTS; number++)
		MODEL_ASSERT(!model.samples[number].defined);
	for (unsigned cpu = 0; cpu < MODEL_CPUS; cpu++)
		MODEL_ASSERT(model.cpus[cpu].route == KPROF_PMU_OFF);
}
