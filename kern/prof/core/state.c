/* Defines the state that the layers share: see state.h, settings.h and cpu.h. */
#include "state.h"

#include "cpu.h"
#include "settings.h"

struct kprof_session kprof_session;
struct kprof_settings kprof_settings;
struct kprof_cpu kprof_cpus[KPROF_CPU_ENTRIES];
uint32_t kprof_period_us, kprof_jitter_on, kprof_jitter_seed;

#ifdef CONFIG_KPROF_TASKS
uint32_t kprof_switch_watchers;

void kprof_set_switch_hook(enum kprof_switch_hook hook, bool on)
{
	/* Release: pairs with account_context_switch(), which then uses the hook's state. */
	kprof_store_release(&kprof_switch_watchers, on ? kprof_switch_watchers | hook
						       : kprof_switch_watchers & ~(uint32_t)hook);
}
#endif
