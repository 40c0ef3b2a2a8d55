/*
 * The serial console, panic and power-off. scripts/run reads the other end: the byte ESCAPE starts
 * a control message, and is doubled in text.
 */
#include "os.h"

#define ESCAPE '\xff'
#define CTRL_C 0x03
#define END_OF_FILE 0x04  /* Ctrl-D: terminates one read */
#define END_OF_INPUT 0x1c /* all later reads return 0 */
#define NO_CPU (-1)

bool console_verbose;
static int writing_cpu = NO_CPU;
static bool panicking, input_ended;

/* Unread input. The UART is drained eagerly, so that Ctrl-C is detected. */
static struct {
	struct spinlock lock;
	unsigned write_index, read_index;
	uint8_t bytes[4096];
} input;

/* The lock is recursive, because an NMI may print while its own CPU is printing. */
static void write_uart(const char *bytes, size_t length, bool is_text)
{
	unsigned long irq_state = irq_save();
	int cpu = machine_get_cpu_id();
	bool nested = LOAD_ACQUIRE(writing_cpu) == cpu || LOAD_ACQUIRE(panicking);

	while (!nested && !COMPARE_AND_SWAP(writing_cpu, NO_CPU, cpu))
		cpu_relax();
	for (size_t i = 0; i < length; i++) {
		if (is_text && bytes[i] == ESCAPE)
			uart_write_byte(ESCAPE);
		uart_write_byte(bytes[i]);
	}
	if (!nested)
		STORE_RELEASE(writing_cpu, NO_CPU);
	irq_restore(irq_state);
}

void console_write(const char *bytes, size_t length)
{
	write_uart(bytes, length, true);
}

void console_end_input(void)
{
	input_ended = true;
}

bool console_poll(void)
{
	unsigned long irq_state = spin_lock(&input.lock);
	int byte = 0;

	while (input.write_index - input.read_index < sizeof(input.bytes) &&
	       (byte = uart_read_byte()) >= 0 && byte != CTRL_C)
		input.bytes[input.write_index++ % sizeof(input.bytes)] = (uint8_t)byte;
	spin_unlock(&input.lock, irq_state);
	return byte == CTRL_C;
}

/* Returns -1 if the input buffer is empty. */
static int read_input_byte(void)
{
	unsigned long irq_state = spin_lock(&input.lock);
	int byte = input.read_index == input.write_index
			   ? -1
			   : input.bytes[input.read_index++ % sizeof(input.bytes)];

	spin_unlock(&input.lock, irq_state);
	return byte;
}

/* The host's terminal does echo and line editing. */
long console_read(char *buffer, size_t size)
{
	size_t length = 0;

	while (length < size && !input_ended) {
		int byte = read_input_byte();

		if (byte == END_OF_FILE)
			break;
		if (byte == END_OF_INPUT)
			input_ended = true;
		else if (byte >= 0)
			buffer[length++] = (char)byte;
		else if (!sleep_until(get_deadline(5 * NS_PER_MS)))
			return -EINTR;
		if (byte == '\n')
			break;
	}
	return length;
}

void printk(const char *format, ...)
{
	va_list arguments;
	char text[512];
	size_t length;

	va_start(arguments, format);
	length = vformat_string(text, sizeof(text), format, arguments);
	va_end(arguments);
	CALL_IF_ENABLED(CONFIG_KPROF_TRACE, kprof_trace_text(text, length));
	if (console_verbose)
		console_write(text, length);
}

static NORETURN void halt_this_cpu(void)
{
	mask_interrupts();
	STORE_RELEASE(get_this_cpu()->online, false);
	for (;;)
		cpu_halt();
}

/* A CPU inside an NMI may never respond, so the wait has a timeout. */
static void halt_other_cpus(void)
{
	uint64_t deadline = get_deadline(2 * NS_PER_SECOND);

	for (unsigned cpu = 0; cpu < cpu_count; cpu++) {
		if (cpu == machine_get_cpu_id() || !LOAD_ACQUIRE(cpus[cpu].online))
			continue;
		smp_post_nmi(cpu, halt_this_cpu);
		while (LOAD_ACQUIRE(cpus[cpu].online) && machine_read_clock() < deadline)
			cpu_relax();
	}
}

/* scripts/run then terminates QEMU. Spins, since under -icount QEMU warns if all CPUs halt. */
static NORETURN void notify_host(char event, int status)
{
	write_uart((const char[]){ESCAPE, event, (char)status}, 3, false);
	for (;;)
		cpu_relax();
}

void panic(const char *format, ...)
{
	static int panic_count;
	va_list arguments;
	char text[256];

	mask_interrupts();
	if (ATOMIC_ADD(panic_count, 1) > 1) {
		/* A fault during the panic still terminates the run. */
		if (LOAD_ACQUIRE(panicking))
			notify_host('P', 0);
		halt_this_cpu();
	}
	halt_other_cpus();
	STORE_RELEASE(panicking, true);
	va_start(arguments, format);
	vformat_string(text, sizeof(text), format, arguments);
	va_end(arguments);
	console_verbose = true;
	printk("panic on cpu %u: %s\n", machine_get_cpu_id(), text);
	CALL_IF_ENABLED(CONFIG_KPROF_PANIC, kprof_dump_panic());
	notify_host('P', 0);
}

void power_off(int status)
{
	mask_interrupts();
	notify_host('X', status);
}
