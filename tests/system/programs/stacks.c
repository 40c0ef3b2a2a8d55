/* Invalid frame pointers and unusual stacks. */
#include <malloc.h>
#include <pthread.h>

#include "work.h"

#define ITERATIONS 20000

/* Spins with `fp` in the frame pointer register. Its CFI describes an ordinary frame. */
void spin_with_fp(uintptr_t fp, unsigned long iterations);
/* Calls `function` on the stack that ends at `top`, preserving the frame chain. */
void call_on_stack(void (*function)(void), char *top);

#ifdef __x86_64__
#define KERNEL_DATA 0xffffffff80200000
#define DEVICE 0xffffffffffe00000
#define BEGIN(name)                                                                                \
	".globl " name "; .type " name ", @function; " name ": .cfi_startproc; pushq %rbp;"        \
	".cfi_def_cfa_offset 16; .cfi_offset rbp, -16; movq %rsp, %rbp; .cfi_def_cfa_register "    \
	"rbp;"
#define END(name) "popq %rbp; .cfi_def_cfa rsp, 8; ret; .cfi_endproc; .size " name ", . - " name ";"
#define SPIN "movq %rdi, %rbp; 1: decq %rsi; jnz 1b;"
#define SWITCH "movq %rsi, %rsp; call *%rdi; movq %rbp, %rsp;"
#else
#define KERNEL_DATA 0xffffff8040200000
#define DEVICE 0xffffff8009000000
#define BEGIN(name)                                                                                \
	".globl " name "; .type " name ", %function; " name ": .cfi_startproc;"                    \
	"stp x29, x30, [sp, -16]!; mov x29, sp; .cfi_def_cfa x29, 16; .cfi_offset x29, -16;"       \
	".cfi_offset x30, -8;"
#define END(name) "ldp x29, x30, [sp], 16; ret; .cfi_endproc; .size " name ", . - " name ";"
#define SPIN "mov x29, x0; 1: subs x1, x1, 1; b.ne 1b;"
#define SWITCH "mov sp, x1; blr x0; mov sp, x29;"
#endif

__asm__(".text;" BEGIN("spin_with_fp") SPIN END("spin_with_fp"));
__asm__(".text;" BEGIN("call_on_stack") SWITCH END("call_on_stack"));

static void spin_with_fp_for_ms(uintptr_t fp, unsigned long ms)
{
	FOR_MS(ms)
	spin_with_fp(fp, ITERATIONS);
}

KEEP void run_null(unsigned long ms)
{
	spin_with_fp_for_ms(0, ms);
}

KEEP void run_unmapped(unsigned long ms)
{
	spin_with_fp_for_ms(0x1234567000, ms);
}

KEEP void run_misaligned(unsigned long ms)
{
	spin_with_fp_for_ms((uintptr_t)__builtin_frame_address(0) + 1, ms);
}

KEEP void run_cyclic(unsigned long ms)
{
	static volatile uintptr_t record[2];

	record[0] = (uintptr_t)record;
	record[1] = (uintptr_t)run_cyclic + 4;
	spin_with_fp_for_ms((uintptr_t)record, ms);
}

/* Without its top bits this would be a good frame. */
KEEP void run_noncanonical(unsigned long ms)
{
	spin_with_fp_for_ms((uintptr_t)__builtin_frame_address(0) | 1UL << 55, ms);
}

KEEP void run_kernel(unsigned long ms)
{
	spin_with_fp_for_ms(KERNEL_DATA, ms);
}

KEEP void run_device(unsigned long ms)
{
	spin_with_fp_for_ms(DEVICE, ms);
}

/* Each iteration points at another page that is mapped and has never been touched. */
KEEP void run_untouched(unsigned long ms)
{
	char *page = map_pages(100000);
	long before = sysconf(_SC_AVPHYS_PAGES);

	FOR_MS(ms)
	spin_with_fp((uintptr_t)(page += PAGE), ITERATIONS);
	printf("pages_used %ld\n", before - sysconf(_SC_AVPHYS_PAGES));
}

static char *contested;
static volatile bool finished;

static void map_contested_page(void)
{
	*(volatile char *)mmap(contested, PAGE, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) = 0;
}

/* A page that is freed soon holds something else: the second one here is all 0x5a. */
static void *repeat_remap(void *unused)
{
	pin_to_cpu(1);
	while (!finished) {
		char *other;

		map_contested_page();
		spin_instructions(rand() % 4 * 10UL * ITERATIONS + 2);
		munmap(contested, PAGE);
		other = map_pages(1);
		memset(other, 0x5a, PAGE);
		munmap(other, PAGE);
	}
	return unused;
}

static inline __attribute__((always_inline)) void spin_on_contested_page(unsigned long samples)
{
	while (get_kpstat_value(read_kpstat(), "cpu0_taken") < (long)samples)
		spin_with_fp((uintptr_t)contested, 100UL * ITERATIONS);
}

/* The page is first absent and then present, since the race itself may always go one way. */
KEEP void run_vanishing(unsigned long samples)
{
	pthread_t thread;

	contested = (char *)0x100000000;
	pin_to_cpu(0);
	spin_on_contested_page(samples / 10);
	map_contested_page();
	spin_on_contested_page(get_kpstat_value(read_kpstat(), "cpu0_taken") + samples / 10);
	CHECK(!pthread_create(&thread, NULL, repeat_remap, NULL));
	spin_on_contested_page(samples);
	finished = true;
	pthread_join(thread, NULL);
}

KEEP void spin_on_heap_stack(void)
{
	spin_instructions(ITERATIONS);
}

KEEP void run_on_heap(void)
{
	spin_on_heap_stack();
}

static char *second_stack;

KEEP void run_on_first_stack(void)
{
	call_on_stack(run_on_heap, second_stack);
}

/* From the main stack to one on the heap, and from there to a higher one. */
KEEP void run_switched(unsigned long ms)
{
	char *stacks = memalign(16, 8 * PAGE);

	CHECK(stacks);
	second_stack = stacks + 8 * PAGE;
	FOR_MS(ms)
	call_on_stack(run_on_first_stack, stacks + 4 * PAGE);
	free(stacks);
}

MAIN(MODE(null), MODE(unmapped), MODE(misaligned), MODE(cyclic), MODE(noncanonical), MODE(kernel),
     MODE(device), MODE(untouched), MODE(vanishing), MODE(switched))
