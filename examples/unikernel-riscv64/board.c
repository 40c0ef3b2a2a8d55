/* The board's devices, and the memory functions that the compiler and the profiler call. */
#include "kernel.h"

#define FINISHER (*(volatile uint32_t *)0x100000)
#define FINISHER_PASS 0x5555
#define FINISHER_FAIL 0x13333
#define UART ((volatile uint8_t *)0x10000000)
#define UART_STATUS 5
#define UART_TX_EMPTY 0x20

void uart_write_byte(char byte)
{
	if (byte == '\n')
		uart_write_byte('\r');
	while (!(UART[UART_STATUS] & UART_TX_EMPTY))
		continue;
	UART[0] = (uint8_t)byte;
}

void print_text(const char *text)
{
	while (*text)
		uart_write_byte(*text++);
}

void print_number(unsigned number)
{
	if (number >= 10)
		print_number(number / 10);
	uart_write_byte((char)('0' + number % 10));
}

_Noreturn void power_off(const char *failure)
{
	if (failure) {
		print_text(failure);
		print_text("\n");
	}
	for (;;)
		FINISHER = failure ? FINISHER_FAIL : FINISHER_PASS;
}

_Noreturn void handle_unexpected_trap(void)
{
	power_off("unexpected trap");
}

/* The stores are volatile, so that the compiler does not turn a loop into a recursive call. */
void *memset(void *to, int byte, unsigned long size)
{
	for (volatile char *cursor = to; size--;)
		*cursor++ = (char)byte;
	return to;
}

int memcmp(const void *first, const void *second, unsigned long size)
{
	const volatile uint8_t *left = first, *right = second;

	for (; size; size--, left++, right++)
		if (*left != *right)
			return *left - *right;
	return 0;
}

void *memcpy(void *to, const void *from, unsigned long size)
{
	const char *source = from;

	for (volatile char *cursor = to; size--;)
		*cursor++ = *source++;
	return to;
}
