# The files and flags that add kprof to a FreeRTOS project on a Cortex-M. README.md has the steps.
# Every file of the project, FreeRTOS's too, is compiled with KPROF_CFLAGS.

KPROF_FREERTOS := $(dir $(lastword $(MAKEFILE_LIST)))
KPROF_ROOT ?= $(KPROF_FREERTOS)../..
KPROF_PARTS := $(KPROF_FREERTOS)../parts

KPROF_KB ?= 5
# The maximum number of live tasks, including the idle and timer tasks.
KPROF_TASKS ?= 12
# Optional features: TASKS adds off-CPU time, and EVENTS adds heap allocations.
KPROF_TIERS ?=

KPROF_SOURCES := $(KPROF_ROOT)/kprof.c $(KPROF_FREERTOS)kprof_freertos.c \
	$(addprefix $(KPROF_PARTS)/kprof_,threads.c cortex_m.c cortex_m_entry.S)
KPROF_CMSDK_SOURCES := $(KPROF_PARTS)/kprof_cmsdk_timer.c

KPROF_CFLAGS := -g -I$(KPROF_ROOT) -I$(KPROF_FREERTOS) -I$(KPROF_PARTS) \
	-DKPROF_THREADS_MAX=$(KPROF_TASKS) $(addprefix -DCONFIG_KPROF_,STATIC_KB=$(KPROF_KB) \
		MAX_CPUS=1 DWARF TIMER TRAPS PROCESSES STREAM PANIC $(KPROF_TIERS))
