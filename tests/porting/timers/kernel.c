/* CPU 0 runs two functions in the ratio 3 : 1 and CPU 1 is idle, while `prof` samples both. */
#include "kernel.h"

#include "kprof_shell.h"

#define FUNCTION static __attribute__((noinline))
#define ROUNDS 100
#define EACH_SUM(step)                                                                             \
	step(a, b) step(b, c) step(c, d) step(d, e) step(e, f) step(f, g) step(g, h) step(h, i)    \
		step(i, j) step(j, k) step(k, l) step(l, m) step(m, n) step(n, o) step(o, p)       \
			step(p, q) step(q, r) step(r, s) step(s, t) step(t, a)
#define DECLARE(sum, next) uintptr_t sum = #sum[0];
#define MIX(sum, next) (sum) += (next) ^ iterations;

_Alignas(16) char stacks[CPU_COUNT][STACK_SIZE];
static bool is_other_cpu_running;
static volatile uintptr_t sink;

void kprof_port_describe(struct kprof_host *host)
{
	host->cpus = CPU_COUNT;
	host->clock_hz = get_clock_hz();
}

void kprof_port_write(const char *bytes, size_t length)
{
	while (length--)
		put_byte(*bytes++);
}

static void print_text(const char *text)
{
	while (*text)
		put_byte(*text++);
}

bool kprof_port_sleep(unsigned milliseconds)
{
	for (uint64_t end = kprof_port_clock() + milliseconds * get_clock_hz() / 1000;
	     kprof_port_clock() < end;)
		;
	return true;
}

/* The table of threads changes only before the first session. */
uintptr_t kprof_threads_lock(void)
{
	return 0;
}

void kprof_threads_unlock(uintptr_t state)
{
	(void)state;
}

/* It keeps every register busy, so its result changes if the entry code fails to save one. */
FUNCTION uintptr_t mix_registers(uintptr_t iterations)
{
	EACH_SUM(DECLARE)
	while (--iterations) {
		EACH_SUM(MIX)
	}
	return a;
}

FUNCTION void run_three_quarters(void)
{
	sink += mix_registers(3000);
}

FUNCTION void run_one_quarter(void)
{
	sink += mix_registers(1000);
}

FUNCTION uintptr_t run_workload(unsigned rounds)
{
	sink = 0;
	while (rounds--) {
		run_three_quarters();
		run_one_quarter();
	}
	return sink;
}

void kernel_main(unsigned cpu)
{
	static const char *const names[] = {"worker", "sleeper"};

	kprof_thread_add(stacks[cpu], names[cpu], (uintptr_t)stacks[cpu],
			 (uintptr_t)stacks[cpu] + STACK_SIZE, KPROF_THREAD_RUNNING);
	if (!start_cpu(cpu)) {
		print_text("no timer\n");
		power_off();
	}
	if (cpu) {
		__atomic_store_n(&is_other_cpu_running, true, __ATOMIC_RELEASE);
		for (;;)
			wait_for_interrupt();
	}
	while (!__atomic_load_n(&is_other_cpu_running, __ATOMIC_ACQUIRE))
		;

	uintptr_t expected = run_workload(1) * ROUNDS;

	/* The timer must start again after a session has ended. */
	if (kprof_init(NULL) || kprof_shell_line("record 0.01") ||
	    kprof_shell_line("start -F 2000"))
		power_off();
	print_text(run_workload(ROUNDS) == expected ? "registers kept\n" : "registers changed\n");
	kprof_shell_line("stop");
	kprof_shell_line("dump");
	kprof_shell_line("stat -e cycles,instructions 0.1");
	power_off();
}
