/* The kernel of kernel.h as a Linux process with no library: a signal is its tick. */
#include "kernel.h"

#include "kprof.h"
#include "linux.h"

#define SIGALRM 14
#define SIG_IGN 1
#define SA_SIGINFO 4
#define STACK_SIZE 65536
/* The real time between ticks. The clock counts ticks, so no result depends on it. */
#define PAUSE_US 40

static const struct {
	long write, exit, sigaction, setitimer;
} numbers = {NUMBERS};

static struct thread only_thread;
struct thread *current = &only_thread;
volatile uint32_t ticks;

void restore(void);
__asm__(".text; .globl _start; .type _start, %function; _start:" START "; nop;"
	".size _start, . - _start; .globl restore; restore:" RESTORE);

void console_write(const char *bytes, size_t length)
{
	system_call(numbers.write, 1, (long)bytes, (long)length, 0);
}

_Noreturn void panic(const char *message)
{
	while (*message)
		console_write(message++, 1);
	for (;;)
		system_call(numbers.exit, 1, 0, 0, 0);
}

static void set_timer(void)
{
	static const long once[] = {0, 0, 0, PAUSE_US};

	system_call(numbers.setitimer, 0, (long)once, 0, 0);
}

void stop_ticks(void)
{
	static const long ignore[6] = {SIG_IGN};

	system_call(numbers.sigaction, SIGALRM, (long)ignore, 0, 8);
}

static void handle_tick(int signal, void *info, const uintptr_t *saved)
{
	static const uint8_t indices[] = {SAVED};
	struct trap_frame frame = {saved[indices[0]], saved[indices[1]], saved[indices[2]],
				   saved[indices[3]]};
	uintptr_t recovered = kprof_saved_fp(__builtin_frame_address(0));

	(void)signal;
	(void)info;
	if (SIGNAL_FRAMES)
		recovered = kprof_saved_fp((void *)recovered);
	if (HAS_FRAME_CHAIN && recovered != frame.fp)
		panic("kprof_saved_fp() is not the interrupted frame pointer");
	ticks++;
	profile_tick(&frame);
	set_timer();
}

/* Not main(), which gcc for i386 gives a frame pointer whatever the flags. */
int kernel_main(void)
{
	static const long action[6] = {(long)handle_tick, SA_SIGINFO | SA_RESTORER,
				       SA_RESTORER ? (long)restore : 0};
	uintptr_t on_stack;

	/* Linux has put the arguments above this frame, so the slack can be read. */
	current->stack_high = (uintptr_t)&on_stack + 128;
	current->stack_low = current->stack_high - STACK_SIZE;
	if (system_call(numbers.sigaction, SIGALRM, (long)action, 0, 8))
		panic("no signal handler");
	set_timer();
	profile(workload);
	return (int)system_call(numbers.exit, 0, 0, 0, 0);
}
