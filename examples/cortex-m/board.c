/* The board's devices, and the memory functions that the compiler and the profiler call. */
#include "kernel.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x40004000)
#define UART_CONTROL REGISTER(0x40004008)
#define SYSTICK_CONTROL REGISTER(0xe000e010)
#define SYSTICK_RELOAD REGISTER(0xe000e014)
#define INTERRUPT_CONTROL REGISTER(0xe000ed04)
#define RESET_CONTROL REGISTER(0xe000ed0c)
#define HANDLER_PRIORITIES REGISTER(0xe000ed20)

void board_init(void)
{
	UART_CONTROL = 1;
}

void scheduler_timer_start(void)
{
	HANDLER_PRIORITIES = 0xc0c00000; /* SysTick and PendSV: the lowest priority */
	SYSTICK_RELOAD = CLOCK_HZ / SCHEDULER_HZ;
	SYSTICK_CONTROL = 7; /* enabled, with its interrupt, on the CPU clock */
}

void request_switch(void)
{
	INTERRUPT_CONTROL = 1 << 28; /* PendSV */
}

void uart_write(const char *bytes, size_t length)
{
	while (length--)
		UART_DATA = (uint8_t)*bytes++;
}

_Noreturn void power_off(const char *failure)
{
	while (failure && *failure)
		uart_write(failure++, 1);
	for (;;)
		RESET_CONTROL = 0x05fa0004;
}

/* The stores are volatile, so that the compiler does not turn a loop into a recursive call. */
void *memset(void *to, int byte, size_t size)
{
	volatile char *cursor = to;

	/* Stores words where possible: a sample that outlasts its period causes a missed sample. */
	for (; size >= 4 && !((uintptr_t)cursor & 3); size -= 4, cursor += 4)
		*(volatile uint32_t *)cursor = (uint8_t)byte * 0x01010101u;
	while (size--)
		*cursor++ = (char)byte;
	return to;
}

void *memcpy(void *to, const void *from, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((volatile char *)to)[i] = ((const char *)from)[i];
	return to;
}
