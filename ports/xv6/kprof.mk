# Adds kprof to xv6's kernel. Include it from the Makefile, between the list of objects and the
# rule that links them. README.md has the other steps.

KPROF_XV6 := $(dir $(lastword $(MAKEFILE_LIST)))
KPROF_ROOT ?= $(KPROF_XV6)../..
# Static, since xv6's tests count free pages. It holds a few minutes of samples from three CPUs.
KPROF_KB ?= 16384

KPROF_FILES := kprof kprof_lines kprof_shell $(addprefix kprof_riscv_,timer nmi entry) \
	$(basename $(notdir $(wildcard $(KPROF_XV6)*.c)))
OBJS += $(KPROF_FILES:%=kernel/%.o)

# The Makefile does not set CPPFLAGS, and passes it to every compilation.
CPPFLAGS += -I$(KPROF_ROOT) -I$(KPROF_XV6) -I$(KPROF_XV6)../parts \
	$(addprefix -DCONFIG_KPROF_,STATIC_KB=$(KPROF_KB) TIMER USER PROCESSES TASKS \
		EVENTS PANIC HOTPLUG CHECK)

kernel/kprof.o: CFLAGS += -O2
kernel/%.o: $(KPROF_ROOT)/%.c
	$(COMPILE.c) -o $@ $<
kernel/%.o: $(KPROF_XV6)%.c
	$(COMPILE.c) -o $@ $<
kernel/%.o: $(KPROF_XV6)../parts/%.c
	$(COMPILE.c) -o $@ $<
kernel/%.o: $(KPROF_XV6)../parts/%.S
	$(COMPILE.c) -o $@ $<
