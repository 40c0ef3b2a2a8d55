/*
 * The kernel of kernel.h on a bare Cortex-M, QEMU's MPS2. SysTick is its tick, and also interrupts
 * a handler that the workload raises, so that some stacks lead through an exception's frame.
 *
 * With CONFIG_KPROF_TRAPS the workload runs on the process stack, as an RTOS's threads do.
 * Otherwise all runs on the main stack.
 */
#include "kernel.h"
#include "kprof.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x40004000)
#define UART_CONTROL REGISTER(0x40004008)
#define SYSTICK_CONTROL REGISTER(0xe000e010)
#define SYSTICK_RELOAD REGISTER(0xe000e014)
#define SYSTICK_COUNT REGISTER(0xe000e018)
#define INTERRUPT_CONTROL REGISTER(0xe000ed04)
#define RESET_CONTROL REGISTER(0xe000ed0c)
#define SVC_PRIORITY REGISTER(0xe000ed1c)
#define COPROCESSOR_ACCESS REGISTER(0xe000ed88)
#define CLEAR_PENDING_TICK (1 << 25)
#define REQUEST_RESET 0x05fa0004
#define STACK_WORDS 4096
#define FUNCTION __attribute__((noinline)) void

/* Bits of EXC_RETURN, and of the stacked xPSR. */
#define FROM_PROCESS_STACK 4
#define WITHOUT_FLOATS 16
#define PADDED 0x200

struct exception_frame {
	uint32_t r0, r1, r2, r3, r12, lr, pc, xpsr;
	uint32_t floats[18];
};

_Alignas(8) uint32_t main_stack[STACK_WORDS], process_stack[STACK_WORDS];
static struct thread on_main_stack = {(uintptr_t)main_stack, (uintptr_t)&main_stack[STACK_WORDS]};
static struct thread on_process_stack = {(uintptr_t)process_stack,
					 (uintptr_t)&process_stack[STACK_WORDS]};
struct thread *current;
volatile uint32_t ticks;
/* What the handler below interrupted, while it runs. */
uint32_t handler_return;

#ifdef CONFIG_KPROF_TRAPS
#define CHOOSE_STACK                                                                               \
	"ldr r0, =process_stack + 16384; msr psp, r0; movs r0, 2; msr control, r0; isb;"
#else
#define CHOOSE_STACK
#endif

#define ASSEMBLY(name, body)                                                                       \
	void name(void);                                                                           \
	__asm__(".syntax unified; .cfi_sections .debug_frame; .text; .globl " #name ";"            \
		".thumb_func; .type " #name ", %function;" #name ": .cfi_startproc;" body          \
		"; .cfi_endproc; .size " #name ", . - " #name "; .ltorg")

ASSEMBLY(_start, ".cfi_undefined lr;" CHOOSE_STACK "bl kernel_main; bl power_off");
ASSEMBLY(tick_entry, "mov r0, lr; mov r1, sp; mov r2, r7; ldr r3, =handle_tick; bx r3");
/* One has an odd number of words on its stack, so the processor pads that exception's frame. */
ASSEMBLY(raise_aligned, "svc 0; bx lr");
ASSEMBLY(raise_padded, "push {lr}; .cfi_def_cfa_offset 4; .cfi_offset lr, -4; svc 0; pop {pc}");

void console_write(const char *bytes, size_t length)
{
	while (length--)
		UART_DATA = (uint8_t)*bytes++;
}

_Noreturn void power_off(void)
{
	for (;;)
		RESET_CONTROL = REQUEST_RESET;
}

_Noreturn void panic(const char *message)
{
	while (*message)
		console_write(message++, 1);
	power_off();
}

static void handle_fault(void)
{
	panic("a fault\n");
}

void stop_ticks(void)
{
	SYSTICK_CONTROL = 0;
}

static const struct exception_frame *get_process_stack_frame(void)
{
	const struct exception_frame *frame;

	__asm__ volatile("mrs %0, psp" : "=r"(frame));
	return frame;
}

static struct trap_frame read_exception_frame(const struct exception_frame *frame,
					      uint32_t exc_return)
{
	const uint32_t *end = exc_return & WITHOUT_FLOATS ? frame->floats : (uint32_t *)(frame + 1);

	return (struct trap_frame){.pc = frame->pc,
				   .lr = frame->lr,
				   .sp = (uintptr_t)(end + !!(frame->xpsr & PADDED))};
}

void handle_tick(uint32_t exc_return, const struct exception_frame *on_main, uintptr_t r7)
{
	static uint32_t seed;
	bool in_thread = exc_return & FROM_PROCESS_STACK;
	struct trap_frame frame =
		read_exception_frame(in_thread ? get_process_stack_frame() : on_main, exc_return);

	frame.fp = r7;
	current = in_thread ? &on_process_stack : &on_main_stack;
	ticks++;
	profile_tick(&frame);
	/* The workload gets a varying time from now, so ticks fall on each of its instructions. */
	seed = seed * 1103515245 + 12345;
	SYSTICK_RELOAD = 2000 + (seed >> 20);
	SYSTICK_COUNT = 0;
	INTERRUPT_CONTROL = CLEAR_PENDING_TICK;
}

#ifdef CONFIG_KPROF_TRAPS
/* The outer context of a handler on the main stack is the thread that it interrupted. */
bool kprof_port_outer_context(struct kprof_context *context)
{
	if (context->stack_low != on_main_stack.stack_low)
		return false;

	struct trap_frame thread = read_exception_frame(get_process_stack_frame(), handler_return);

	context->pc = thread.pc, context->sp = thread.sp, context->lr = thread.lr;
	context->fp = context->flags = 0;
	context->stack_low = on_process_stack.stack_low;
	context->stack_high = on_process_stack.stack_high;
	return true;
}
#endif

FUNCTION run_handler_callee(void)
{
	for (int i = 0; i < 10; i++)
		sink++;
}

FUNCTION handle_svc(void)
{
	run_handler_callee();
	sink++;
}

void raise_exceptions(void)
{
#ifdef __ARM_FP
	/* From here on, each exception frame includes the floating-point registers. */
	__asm__ volatile("vmov s0, r0" : : : "s0");
	handler_return = 0;
#else
	handler_return = WITHOUT_FLOATS;
#endif
	raise_aligned();
	raise_padded();
	sink++;
}

/* It returns, since clang saves no return address in a function that does not. */
void kernel_main(void)
{
	COPROCESSOR_ACCESS = 0xf << 20;
	UART_CONTROL = 1;
	SVC_PRIORITY = 0xc0000000; /* below SysTick's */
	SYSTICK_RELOAD = 2000;
	SYSTICK_CONTROL = 7; /* on, with its interrupt, at the processor's clock */
	profile(workload);
	stop_ticks();
}

__attribute__((section(".vectors"), used)) static const void *const vectors[16] = {
	&main_stack[STACK_WORDS], _start, [3] = handle_fault, [11] = handle_svc, [15] = tick_entry};
