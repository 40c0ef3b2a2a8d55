/*
 * Include it at the end of FreeRTOSConfig.h. The trace macros are expanded within the kernel's own
 * files, where a task's control block can be read, and the scheduler is locked.
 */
#ifndef KPROF_FREERTOS_H
#define KPROF_FREERTOS_H

#undef configRECORD_STACK_HIGH_ADDRESS
#define configRECORD_STACK_HIGH_ADDRESS 1

#ifndef __ASSEMBLER__
#include "kprof_threads.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Call it from one task at a time. Starts a session, streams the binary dump through
 * kprof_port_write(), and stops after `milliseconds`. Returns 0 or a negative kprof_status.
 */
int kprof_freertos_record(uint32_t milliseconds, struct kprof_error *error);

/* Initializes kprof. Only a task that calls kprof directly needs it. */
int kprof_freertos_init(struct kprof_error *error);

void kprof_freertos_init_task(const void *task, const volatile uint32_t *saved);
void kprof_freertos_switch_out(const void *task, const volatile uint32_t *saved, bool is_ready);
void kprof_freertos_switch_in(const void *task);
extern struct kprof_software_event kprof_freertos_malloc;

#ifdef __cplusplus
}
#endif

#define KPROF_FREERTOS_ADD_TASK(task)                                                              \
	kprof_thread_add(task, (task)->pcTaskName, (uintptr_t)(task)->pxStack,                     \
			 (uintptr_t)((task)->pxEndOfStack + 1),                                    \
			 strcmp((task)->pcTaskName, configIDLE_TASK_NAME) ? 0 : KPROF_THREAD_IDLE)
#define traceTASK_DELETE(task) kprof_thread_remove(task)
#define traceTASK_SWITCHED_IN() kprof_freertos_switch_in(pxCurrentTCB)

#ifndef CONFIG_KPROF_TASKS
#define traceTASK_CREATE(task) KPROF_FREERTOS_ADD_TASK(task)
#else
#define traceTASK_CREATE(task)                                                                     \
	(KPROF_FREERTOS_ADD_TASK(task), kprof_freertos_init_task(task, (task)->pxTopOfStack))
#define traceTASK_SWITCHED_OUT()                                                                   \
	kprof_freertos_switch_out(                                                                 \
		pxCurrentTCB, pxCurrentTCB->pxTopOfStack,                                          \
		listIS_CONTAINED_WITHIN(&pxReadyTasksLists[pxCurrentTCB->uxPriority],              \
					&pxCurrentTCB->xStateListItem))
/* In an interrupt handler, the interrupted task is not the waker. */
#define traceMOVED_TASK_TO_READY_STATE(task)                                                       \
	kprof_thread_ready(task, xPortIsInsideInterrupt() ? NULL : pxCurrentTCB)
#endif

#ifdef CONFIG_KPROF_EVENTS
#define traceMALLOC(address, size)                                                                 \
	((address) ? kprof_report(&kprof_freertos_malloc, size, 0) : (void)0)
#endif

#endif
#endif
