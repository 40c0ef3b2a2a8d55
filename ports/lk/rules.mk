# kprof as an LK module. README.md says how to add it.

LOCAL_DIR := $(GET_LOCAL_DIR)
MODULE := $(LOCAL_DIR)

ifneq ($(ARCH),arm64)
$(error kprof's LK module is for arm64, and ARCH is $(ARCH))
endif

KPROF_KB ?= 2048
KPROF_THREADS ?= 256
KPROF_LK_PMU_IRQ ?= 23

MODULE_DEPS += lib/console
MODULE_INCLUDES += $(LOCAL_DIR)/../.. $(LOCAL_DIR)/../parts
MODULE_DEFINES += KPROF_THREADS_MAX=$(KPROF_THREADS) KPROF_LK_PMU_IRQ=$(KPROF_LK_PMU_IRQ) \
	CONFIG_KPROF_STATIC_KB=$(KPROF_KB) CONFIG_KPROF_MAX_CPUS=SMP_MAX_CPUS \
	$(patsubst %,CONFIG_KPROF_%=1,DWARF TIMER THREADS HOTPLUG PROCESSES EVENTS PMU PANIC CHECK)
MODULE_SRCS += $(addprefix $(LOCAL_DIR)/,port.c interrupts.c threads.c events.c \
	../../kprof.c ../parts/kprof_threads.c ../parts/kprof_shell.c)

# The port uses the generic timer that LK does not.
ifeq ($(filter TIMER_ARM_GENERIC_SELECTED=CNTV,$(GLOBAL_DEFINES)),)
MODULE_DEFINES += KPROF_ARM_VIRTUAL_TIMER
endif

# The linker script discards .eh_frame. This puts the unwind tables in .debug_frame, which it keeps.
GLOBAL_COMPILEFLAGS += -fno-asynchronous-unwind-tables -fno-unwind-tables
GLOBAL_LDFLAGS += $(addprefix --wrap=,platform_irq platform_halt arch_context_switch \
	arch_thread_initialize mutex_acquire_timeout malloc calloc realloc memalign)
GLOBAL_LDFLAGS += --build-id=sha1 -T $(LOCAL_DIR)/../parts/kprof_build_id.ld

include make/module.mk
