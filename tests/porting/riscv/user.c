/* The program that kernel.c runs in user mode. */
static volatile unsigned sink;

__attribute__((noinline)) void run_user_leaf(void)
{
	for (int i = 0; i < 100; i++)
		sink++;
}

__attribute__((noinline)) void run_user_work(void)
{
	for (int i = 0; i < 1500; i++)
		run_user_leaf();
}

__attribute__((section(".text.start"))) void _start(void)
{
	run_user_work();
	__asm__ volatile("ecall");
}
