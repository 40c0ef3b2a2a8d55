/*
 * Functions whose frames only the unwind tables or the instructions describe: of varying size,
 * realigned, or with arguments on the stack. workload.c calls them if they are linked in.
 * test_tables.py has the tree.
 */
#include <stdarg.h>

#include "kernel.h"

#define FUNCTION __attribute__((noinline)) void
#define LEAF(name, amount)                                                                         \
	FUNCTION name(volatile unsigned *destination)                                              \
	{                                                                                          \
		*destination = (amount);                                                           \
	}

LEAF(store_from_varying, 4)
LEAF(store_from_realigned, 5)
LEAF(store_from_both, 6)
LEAF(store_from_variadic, 7)
LEAF(store_from_switch, 8)
LEAF(store_from_tail_call, 9)

FUNCTION use_varying_frame(unsigned turn)
{
	volatile unsigned words[(turn & 7) + 1];

	store_from_varying(&words[turn & 7]);
	sink++;
}

FUNCTION use_realigned_frame(void)
{
	_Alignas(64) volatile unsigned word = 0;

	store_from_realigned(&word);
	sink++;
}

/* On x86, gcc then finds the frame through a pointer that it saves, by a DWARF expression. */
FUNCTION use_varying_realigned_frame(unsigned turn)
{
	_Alignas(64) volatile unsigned word = 0;
	volatile unsigned words[(turn & 3) + 1];

	store_from_both(&word);
	store_from_both(&words[0]);
	sink++;
}

/* Thumb-1 cannot pop into lr, so this returns through another register. */
FUNCTION read_varargs(int count, ...)
{
	va_list arguments;

	va_start(arguments, count);
	while (count--)
		sink = va_arg(arguments, unsigned);
	va_end(arguments);
	store_from_variadic(&sink);
	sink++;
}

/* With -Os for Thumb-1, gcc calls a helper that returns to the case. */
FUNCTION run_switch(unsigned turn)
{
	/* clang-format off */
	switch (turn & 7) {
	case 0: sink += 3; break;
	case 1: sink ^= 5; break;
	case 2: store_from_switch(&sink); break;
	case 3: sink <<= 1; break;
	case 4: sink |= 64; break;
	case 5: sink &= 99; break;
	case 6: sink >>= 2; break;
	}
	/* clang-format on */
	sink++;
}

FUNCTION make_tail_call(void)
{
	sink++;
	store_from_tail_call(&sink);
}

void run_complex_frames(unsigned turn)
{
	use_varying_frame(turn);
	use_realigned_frame();
	use_varying_realigned_frame(turn);
	read_varargs(2 + (sink & 1), turn, 2, 3, 4, 5, 6, 7, 8, 9, 10);
	run_switch(turn);
	make_tail_call();
	sink++;
}
