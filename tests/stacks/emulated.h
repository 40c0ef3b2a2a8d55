/* What emulator.c and emulated_port.c agree on. */
#ifndef EMULATED_H
#define EMULATED_H

/* The memory: first the program, and the profiler where shadow.py links it; then these. */
#define CODE_END 0x1020000
#define PROFILER_STACK 0x4000000
#define HEAP PROFILER_STACK
#define PROGRAM_STACK_LOW 0x6000000
#define PROGRAM_STACK_HIGH 0x6100000
#define MEMORY_END 0x6101000

/* Given to the profiler's entry in place of a pc. */
#define BEGIN_SESSION 1
#define END_SESSION 2

#endif
