/*
 * Seeded random operations, with NMIs during them, compared with a reference model of each event.
 * Work runs in user mode, so a :u event's count is its running time multiplied by its rate.
 */
#include "check.h"

#define OPERATIONS 1500
#define SEEDS 4

struct expected_event {
	bool open, started, exact;
	unsigned leader, rate, cpus;
	uint32_t pid, tasks;
	uint64_t enabled, initial_count;
};

static struct expected_event events[PMU_MAX_EVENTS];
static unsigned task_count;

static unsigned find_free_index(void)
{
	unsigned index = 0;

	while (index < PMU_MAX_EVENTS && events[index].open)
		index++;
	return index;
}

static unsigned count_open_events(void)
{
	unsigned count = 0;

	for (unsigned index = 0; index < PMU_MAX_EVENTS; index++)
		count += events[index].open;
	return count;
}

static void open_group(void)
{
	static const char *const names[] = {"cycles", "instructions", "branches"};
	static const char *const cpu_lists[] = {"", "0", "1", "0-1", "2", "0,2", "1-2", "all"};
	struct expected_event shared = {.open = true, .started = true, .leader = find_free_index()};
	char text[512] = "";
	struct kprof_text out = {.buffer = text, .size = sizeof(text) - 1};

	if (count_open_events() > 24)
		return;
	shared.cpus = 1 + model_get_random(7);
	shared.pid = model_get_random(2) ? 1 + model_get_random(4) : 0;
	for (unsigned task = 0; task < task_count; task++)
		shared.tasks |= (uint32_t)(!shared.pid || model.tasks[task].pid == shared.pid)
				<< task;
	for (unsigned member = 0, members = 1 + model_get_random(2); member < members; member++) {
		struct expected_event *event = &events[find_free_index()];
		unsigned name = model_get_random(3);

		*event = shared;
		event->rate = name == 0 ? MODEL_CYCLE_RATE : 1;
		event->exact = model_get_random(4);
		kprof_text_format(&out, "\n%s %s%s", member ? "join" : "open", names[name],
				  event->exact ? ":u" : "");
		if (model_get_random(2))
			kprof_text_format(&out, " %s %u",
					  model_get_random(3) ? "period" : "frequency",
					  32 + model_get_random(model_get_random(2) ? 300 : 49000));
		if (!member)
			kprof_text_format(&out, " cpu %s", cpu_lists[shared.cpus]);
		if (!member && shared.pid)
			kprof_text_format(&out, " pid %u", (unsigned)shared.pid);
	}
	write_counters("%s", text);
}

static void control_group(void)
{
	static const char *const verbs[] = {"start", "start", "stop", "close", "close"};
	unsigned index = model_get_random(PMU_MAX_EVENTS), verb = model_get_random(5);

	if (!events[index].open) {
		assert_rejected(&counters_file, KPROF_NOT_FOUND, "no open", "stop %u", index);
		return;
	}
	if (!model_get_random(5)) {
		events[index].initial_count = model_get_random(1000);
		events[index].enabled = 0;
		write_counters("write %u %u", index, (unsigned)events[index].initial_count);
		return;
	}
	write_counters("%s %u", verbs[verb], index);
	for (unsigned leader = events[index].leader, i = 0; i < PMU_MAX_EVENTS; i++) {
		if (events[i].open && events[i].leader == leader) {
			events[i].started = verb < 2;
			events[i].open = verb < 3;
		}
	}
}

static bool is_event_enabled(const struct expected_event *event, unsigned cpu, unsigned task)
{
	return event->open && event->started && event->cpus >> cpu & 1 && event->tasks >> task & 1;
}

/* The clock is shared, so every CPU runs for the same time. */
static void run_random_work(void)
{
	uint64_t start_time = model.now,
		 units = 1 + model_get_random(model_get_random(4) ? 2000 : 400000);

	for (unsigned cpu = 0; cpu < MODEL_CPUS; cpu++) {
		model.now = start_time;
		model_run_work(cpu, MODEL_USER, units);
		for (unsigned index = 0; index < PMU_MAX_EVENTS; index++)
			if (is_event_enabled(&events[index], cpu, model.cpus[cpu].task))
				events[index].enabled += units;
	}
}

static void fork_task(void)
{
	unsigned parent = 1 + model_get_random(task_count - 1), task = task_count;

	if (task == MODEL_TASKS)
		return;
	fork_model_task(task_count++, parent, model_get_random(2) ? task : model.tasks[parent].pid);
	for (unsigned index = 0; index < PMU_MAX_EVENTS; index++)
		events[index].tasks |= (events[index].tasks >> parent & 1) << task;
}

static void compare_with_reference(void)
{
	const char *text = read_file(&counters_file);

	for (unsigned index = 0; index < PMU_MAX_EVENTS; index++) {
		const struct expected_event *event = &events[index];

		if (!event->open)
			continue;

		uint64_t running = parse_event_field(text, index, "running");
		uint64_t expected_count = event->initial_count + running * event->rate;

		assert_int_equal(parse_event_field(text, index, "enabled"), event->enabled);
		assert_in_range(running, 0, event->enabled);
		assert_in_range(parse_event_field(text, index, "count"), expected_count,
				event->exact ? expected_count : expected_count + 100 * MILLION);
		if (event->enabled == events[event->leader].enabled && !event->initial_count &&
		    !events[event->leader].initial_count)
			assert_int_equal(running,
					 parse_event_field(text, event->leader, "running"));
	}
}

static void run_random_operation(void)
{
	unsigned choice = model_get_random(100), cpu = model_get_random(MODEL_CPUS);

	if (choice < 35)
		run_random_work();
	else if (choice < 55)
		switch_task(cpu, model_get_random(task_count));
	else if (choice < 70)
		run_tick(cpu);
	else if (choice < 75)
		open_group();
	else if (choice < 92)
		control_group();
	else if (choice < 93)
		fork_task();
	else if (choice < 95)
		set_session_running(!model.session || !model_get_random(4));
	else
		compare_with_reference();
}

static void test_random_operations_match_reference_model(void **state)
{
	(void)state;
	for (unsigned seed = 0; seed < SEEDS * model_chip_count; seed++) {
		boot_kernel(&model_chips[seed / SEEDS]);
		memset(events, 0, sizeof(events));
		task_count = 5;
		model.random = seed;
		model.noise = seed % SEEDS ? 7 : 0;
		model.latency = seed % SEEDS * 3;
		model.skid = seed % 3 * 20;
		kprof_jitter_on = seed & 1;
		if (seed % SEEDS == 1)
			kprof_pmu_emulated();
		write_counters("source %s", seed % SEEDS == 2 ? "irq" : "nmi");
		for (int i = 0; i < OPERATIONS; i++)
			run_random_operation();
		compare_with_reference();
		shut_down_kernel();
		assert_int_equal(model.faults, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_operations_match_reference_model),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
