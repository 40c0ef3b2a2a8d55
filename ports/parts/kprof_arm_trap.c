/* The C handler of kprof_arm_entry.S: see kprof_arm_timer.h. */
#include "kprof_arm_timer.h"

void kprof_arm_trap(uintptr_t pc, uintptr_t fp, uintptr_t sp, uintptr_t lr)
{
	struct kprof_context context = {.pc = pc, .fp = fp, .sp = sp, .lr = lr};

	kprof_arm_host_describe(&context);
	kprof_arm_timer_serve(&context);
}
