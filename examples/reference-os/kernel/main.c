/* Boot. The profiler starts as early as the timer allows, so that it samples the rest of boot. */
#include "file.h"

#define BOOT_ARGUMENT_BYTES 4096
#define COMMANDS "/etc/commands"

static const char *profiler_commands = "";

static NORETURN void reject_boot_argument(const char *argument)
{
	console_verbose = true;
	printk("boot: invalid argument '%s'; expected verbose, pids=16..32768%s\n", argument,
	       IS_ENABLED(CONFIG_KPROF_BOOT) ? ", kprof=COMMANDS" : "");
	power_off(2);
}

static bool is_space(char c)
{
	return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

/* Unquoted commands extend to the end of the line. Returns the text after them. */
static char *parse_profiler_commands(char *text)
{
	int quote = *text == '"' || *text == '\'' ? *text++ : 0;

	profiler_commands = text;
	while (*text && *text != quote)
		text++;
	if (*text)
		*text++ = '\0';
	return text;
}

static void apply_boot_argument(const char *argument)
{
	const char *digits = skip_prefix(argument, "pids=");
	uint32_t limit = 0;

	if (is_string_equal(argument, "verbose")) {
		console_verbose = true;
		return;
	}
	while (digits && *digits >= '0' && *digits <= '9' && limit <= pid_limit)
		limit = limit * 10 + *digits++ - '0';
	if (!digits || *digits || limit < 16 || limit > 32768)
		reject_boot_argument(argument);
	pid_limit = limit;
}

static void read_boot_arguments(void)
{
	static char arguments[BOOT_ARGUMENT_BYTES + 1];
	size_t size = fw_cfg_open("arguments");
	char *next = arguments;

	fw_cfg_read(arguments, MIN(size, BOOT_ARGUMENT_BYTES));
	while (*next) {
		char *argument = next;

		if (is_space(*next)) {
			next++;
		} else if (IS_ENABLED(CONFIG_KPROF_BOOT) && skip_prefix(next, "kprof=")) {
			next = parse_profiler_commands(next + strlen("kprof="));
		} else {
			while (*next && !is_space(*next))
				next++;
			if (*next)
				*next++ = '\0';
			apply_boot_argument(argument);
		}
	}
}

static void read_memory_size(void)
{
	uint64_t bytes = 0;

	if (fw_cfg_open("memory") != sizeof(bytes))
		panic("fw_cfg file opt/kprof/memory is missing; boot this kernel with scripts/run");
	fw_cfg_read(&bytes, sizeof(bytes));
	total_pages = bytes / PAGE_SIZE;
}

/* The first process is the shell. It runs the commands of scripts/run, or else is interactive. */
static void run_init(void)
{
	static const char batch[] = "sh\0" COMMANDS "\0PATH=/bin", interactive[] = "sh\0PATH=/bin";
	struct file *file = NULL;
	bool has_commands = !path_open(&file, COMMANDS, OPEN_INSPECT);
	int error;

	file_release(file);
	if (has_commands)
		console_end_input();
	for (int number = 0; number < 3; number++)
		if (!path_open(&file, "/dev/console", OPEN_READ_WRITE))
			descriptor_install(file, number, false);
	error = has_commands ? exec_program("/bin/sh", (uintptr_t)batch, sizeof(batch), 2, true)
			     : exec_program("/bin/sh", (uintptr_t)interactive, sizeof(interactive),
					    1, true);
	if (error)
		panic("cannot run /bin/sh: error %d", -error);
}

static void set_cpu_online(void)
{
	CALL_IF_ENABLED(CONFIG_KPROF_PMU, pmu_port_cpu_init());
	(void)ATOMIC_EXCHANGE(get_this_cpu()->online, true);
	arch_timer_update();
}

static void start_other_cpus(void)
{
	for (unsigned cpu = 1; cpu < cpu_count; cpu++) {
		arch_start_cpu(cpu);
		while (!LOAD_ACQUIRE(cpus[cpu].online))
			cpu_relax();
	}
}

/* A CPU leaves this loop only through an interrupt, which switches to a thread. */
static __attribute__((noinline)) NORETURN void run_idle_loop(void)
{
	for (;;)
		cpu_halt();
}

void kernel_main(void)
{
	arch_cpu_init(0, thread_init_idle(0));
	printk("kprof reference kernel " KPROF_VERSION " for " ARCH_NAME "\n");
	arch_init();
	cpu_count = fw_cfg_get_cpu_count();
	cpu_count = MIN(cpu_count, MAX_CPUS);
	for (unsigned cpu = 1; cpu < cpu_count; cpu++)
		thread_init_idle(cpu);
	read_memory_size();
	emulated = !fw_cfg_open("kvm");
	read_boot_arguments();
	set_cpu_online();
	irq_restore(IRQ_ON);
	if (!IS_ENABLED(CONFIG_KPROF_BOOT))
		page_init();
	CALL_PROFILER(port_init(profiler_commands));
	if (IS_ENABLED(CONFIG_KPROF_BOOT)) {
		page_init();
		kprof_heap_ready();
	}

	mount_file_systems();
	ram_fs_unpack();
	process_spawn("init", run_init, false);
	CALL_PROFILER(port_start_poller());
	start_other_cpus();
	printk("%u CPUs, %lu KiB free, clock %lu Hz\n", cpu_count, free_pages * PAGE_SIZE / 1024,
	       clock_hz);
	console_verbose = true;
	STORE_RELEASE(scheduling, true);
	for (unsigned cpu = 0; cpu < cpu_count; cpu++)
		arch_send_ipi(cpu);
	run_idle_loop();
}

void secondary_main(unsigned cpu)
{
	arch_cpu_init(cpu, cpus[cpu].idle_thread);
	set_cpu_online();
	CALL_PROFILER(port_init_secondary_cpu());
	irq_restore(IRQ_ON);
	run_idle_loop();
}
