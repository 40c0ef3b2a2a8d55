/* Functions with every kind of frame. emulator.py samples this program at each instruction. */
#define FUNCTION __attribute__((noinline))

volatile long sink[16];
long (*volatile indirect)(long);

FUNCTION void kprof_init(void)
{
}

FUNCTION long leaf(long n)
{
	return n * 3 + sink[0];
}

FUNCTION long loop_in_leaf(long n)
{
	for (long i = 0; i < n; i++)
		sink[i & 7] += i;
	return n;
}

FUNCTION long spill_registers(long n)
{
#define LOAD(i) long v##i = sink[(i) % 16]
#define LOAD4(i)                                                                                   \
	LOAD(i##0);                                                                                \
	LOAD(i##1);                                                                                \
	LOAD(i##2);                                                                                \
	LOAD(i##3)
#define STORE4(i) sink[0] = v##i##0, sink[1] = v##i##1, sink[2] = v##i##2, sink[3] = v##i##3
	LOAD4(1);
	LOAD4(2);
	LOAD4(3);
	LOAD4(4);
	LOAD4(5);
	LOAD4(6);
	LOAD4(7);
	LOAD4(8);
	STORE4(1), STORE4(2), STORE4(3), STORE4(4), STORE4(5), STORE4(6), STORE4(7), STORE4(8);
	return n;
}

FUNCTION long use_large_leaf_frame(long n)
{
	volatile long buffer[400];

	buffer[n] = n;
	return buffer[n] + 1;
}

FUNCTION long call_with_large_frame(long n)
{
	volatile long buffer[700];

	buffer[n] = leaf(n);
	return buffer[n] + leaf(n + 1);
}

FUNCTION long return_early(long n)
{
	if (__builtin_expect(n < 2, 0))
		return sink[1];
	return leaf(n) + loop_in_leaf(n);
}

FUNCTION long make_tail_call(long n)
{
	if (n & 1)
		return leaf(n + 1);
	return leaf(loop_in_leaf(n) + n);
}

FUNCTION long make_indirect_tail_call(long n)
{
	return indirect(indirect(n) + n);
}

FUNCTION long call_recursively(long n)
{
	if (n)
		sink[2] = call_recursively(n - 1);
	return sink[3];
}

FUNCTION long call_with_alloca(long n)
{
	volatile long *buffer = __builtin_alloca((n & 7) * sizeof(long) + sizeof(long));

	buffer[0] = leaf(n);
	return buffer[0] + leaf(n + 1);
}

FUNCTION long dispatch_switch(long n)
{
	switch (n) {
	case 0:
		return leaf(5) + 1;
	case 1:
		return sink[4] + 7;
	case 2:
		return loop_in_leaf(1) * 5;
	case 3:
		return sink[5] ^ sink[6];
	case 4:
		return leaf(sink[7]);
	case 5:
		return leaf(1) - leaf(2);
	default:
		return 0;
	}
}

/* The first iteration has made no call, so the return address is still in the link register. */
FUNCTION long run_switch_loop(long n)
{
	for (;; n++) {
		switch (n) {
		case 0:
			sink[11] = leaf(n);
			break;
		case 1:
			sink[12] += 3;
			break;
		case 2:
			sink[13] ^= n;
			break;
		case 3:
			sink[14] = sink[11];
			break;
		case 4:
			sink[11] -= 9;
			break;
		case 5:
			sink[12] = 1;
			break;
		default:
			return sink[12];
		}
	}
}

FUNCTION _Noreturn void loop_forever(void)
{
	for (;;)
		sink[8]++;
}

/* Its last instruction is a call, so its return address is in the next function. */
FUNCTION _Noreturn void call_noreturn(void)
{
	sink[9] = leaf(1);
	loop_forever();
}

FUNCTION void entry(void)
{
	indirect = leaf;
	sink[10] = spill_registers(sink[15]) + use_large_leaf_frame(sink[15]) +
		   call_with_large_frame(sink[15]);
	sink[10] = call_recursively(sink[15] + 2) + call_with_alloca(sink[15] + 2) +
		   make_indirect_tail_call(1);
	for (long i = sink[15]; i < 7; i++)
		sink[10] = dispatch_switch(i) + (i < 3 ? return_early(i) + make_tail_call(i) : 0);
	sink[10] = run_switch_loop(sink[15]);
	call_noreturn();
}

#if defined(__thumb__) && !defined(__thumb2__)
/* GCC calls this for a switch. The table follows the call, and the helper returns to a case. */
__asm__(".syntax unified; .text; .thumb_func; .type __gnu_thumb1_case_uqi, %function;"
	"__gnu_thumb1_case_uqi: push {r2, r3}; mov r3, lr; subs r3, #1; ldrb r2, [r3, r0];"
	"adds r2, r2, r2; add lr, r2; pop {r2, r3}; bx lr;"
	".size __gnu_thumb1_case_uqi, . - __gnu_thumb1_case_uqi");
#endif
