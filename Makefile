# One non-recursive make: each part has a Makefrag, and all output goes to obj/.
# It calls itself only to build for a second architecture. `make help` lists the targets.

ARCHES := x86_64 aarch64
ARCH ?= x86_64
ifeq ($(filter $(ARCH),$(ARCHES)),)
$(error ARCH is '$(ARCH)'; choose one of: $(ARCHES))
endif

VERSION := $(shell sed -n 's/^\#define KPROF_VERSION "\(.*\)"/\1/p' kern/include/kprof/kprof.h)
OBJ ?= obj
HOST_OBJ := $(OBJ)/host
ARCH_OBJ := $(OBJ)/$(ARCH)
# newlib, libpfm4 and other fetched things. Several checkouts can share one such directory.
KPROF_DEPS ?= obj/deps
# Debian's modules belong to Debian's Python, which may not be the first on PATH.
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
# Host code is C23. The profiler and the ports are C11, since users compile them with their kernel's
# toolchain. So is the guest, since Debian's AArch64 cross compiler is gcc 12.
HOST_STANDARD := -std=gnu23
PORTABLE_STANDARD := -std=c11
GUEST_STANDARD := -std=gnu11
HOST_CC ?= $(CC)
HOST_CFLAGS ?= -O2 -g
export KPROF_DEPS OBJ
export PYTHONPATH := tests
export PATH := $(shell KPROF_DEPS='$(KPROF_DEPS)' scripts/tool-path):$(PATH)
WARNINGS := -Wall -Wextra -Werror
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
SUBMAKE = $(MAKE) --no-print-directory $(if $(findstring -j,$(MAKEFLAGS)),,-j$(JOBS))

MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDARY:
.DEFAULT_GOAL := all
ifneq ($(V),1)
.SILENT:
endif

# A prerequisite that has the file $1 made if it is missing, which .SECONDARY would prevent.
force_if_missing = $(if $(wildcard $1),,FORCE)
.PHONY: FORCE

# $(call compiler_stamp,VARIABLE,DIRECTORY,COMPILER[,CHECK]) sets VARIABLE to a file for objects to
# depend on, whose name changes with the compiler. The command CHECK runs before it is created.
define compiler_stamp
$1 := $2/compiler-$(shell $3 -v 2>&1 | sha256sum | cut -c 1-12).stamp
$$($1): $$(call force_if_missing,$$($1))
	$4
	mkdir -p $$(@D)
	rm -f $$(@D)/compiler-*.stamp
	touch $$@
endef
CHECK_COMPILER = scripts/check-compiler $(HOST_CC)
$(eval $(call compiler_stamp,HOST_COMPILER,$(HOST_OBJ),$(HOST_CC),$(CHECK_COMPILER)))

# What a Makefrag may add to:
#   GUEST_TARGETS   built for each architecture
#   HOST_TARGETS    built once, for this machine
#   TEST_TARGETS    built before the tests run
#   UNIT_TESTS      cmocka programs, built and run by `make unit`
#   BENCHMARKS      phony targets that `make bench` runs in turn
#   FUZZERS         libFuzzer programs; see tests/fuzz/Makefrag
#   TIDY_GROUPS     names; clang-tidy reads TIDY_FILES_name with TIDY_FLAGS_name
#   TIDY_NEEDS      generated files that those sources include
#   LAYER_GROUPS    names; LAYERS_name lists directories or files, lowest first, of which none may
#                   include or link to a later one when compiled with LAYER_FLAGS_name
KPROF_DIR := kern
# The portable profiler, from its lowest layer to its highest.
KPROF_PARTS := include/kprof lib prof/core prof/buffer prof/sample prof/trace event pmu \
	pmu/drivers prof/source prof/dump prof/session prof/files
AMALGAMATION := $(OBJ)/amalgamation/kprof.c $(OBJ)/amalgamation/kprof.h
include kern/Makefrag ports/Makefrag
include tools/kprof2perf/Makefrag tools/kprof-attach/Makefrag
include examples/reference-os/Makefrag user/prof/Makefrag
include $(filter-out examples/reference-os/%,$(wildcard examples/*/Makefrag))
include $(wildcard bench/*/Makefrag) packaging/Makefrag
include $(filter-out tests/fuzz/Makefrag,$(wildcard tests/*/Makefrag))
include $(wildcard tests/fuzz/Makefrag)

.PHONY: amalgamation all guest host guests unit test test-all test-build demo
.PHONY: coverage bench tidy tidy-files layers lint clean help

all: guest host
guest: $(GUEST_TARGETS)
host: $(HOST_TARGETS)

guests:
	+for arch in $(ARCHES); do $(SUBMAKE) ARCH=$$arch guest || exit; done

amalgamation: $(AMALGAMATION)
$(AMALGAMATION) &: scripts/amalgamate kern/Makefrag $(wildcard $(KPROF_PARTS:%=kern/%/*.[ch]))
	scripts/amalgamate $(@D) $(KPROF_LEAST) \
		$(foreach feature,$(KPROF_FEATURES),--with $(feature) $(KPROF_$(feature)))

test-build: amalgamation host $(TEST_TARGETS) $(UNIT_TESTS) $(FUZZERS)

unit: $(UNIT_TESTS:%=%.run)
$(UNIT_TESTS:%=%.run): %.run: %
	timeout 600 $< >$<.log 2>&1 || { cat $<.log; exit 1; }
	echo "$(<F): $$(grep PASSED $<.log | tr -s ' \n' ' ')"

test: PYTEST_SELECT := -m 'not slow'
test test-all:
	scripts/setup test
	$(CHECK_COMPILER)
	+$(SUBMAKE) guests
	+$(SUBMAKE) test-build
	+$(SUBMAKE) unit fuzz-briefly
	$(PYTHON) -m pytest -q -n $(JOBS) $(PYTEST_SELECT)

demo:
	scripts/setup demo
	$(CHECK_COMPILER)
	+$(SUBMAKE) all
	scripts/demo $(ARCH)

# The host's own tests, on the portable profiler and the conversion library.
COVERAGE := OBJ=$(OBJ)/coverage HOST_CFLAGS='-O0 --coverage'
coverage:
	scripts/setup test
	mkdir -p $(OBJ)/coverage
	find $(OBJ)/coverage -name '*.gcda' -delete
	+$(SUBMAKE) $(COVERAGE) host $(TEST_TARGETS:$(OBJ)/%=$(OBJ)/coverage/%) unit
	$(COVERAGE) $(PYTHON) -m pytest -q -n $(JOBS) -m 'not slow' tests/converter
	for part in 'kern/(lib|prof|event|pmu)/' tools/kprof2perf/; do \
		gcovr $(OBJ)/coverage --filter "$$part" --fail-under-line 95 || exit; done

bench:
	scripts/setup test
	scripts/setup qemu
	+$(SUBMAKE) guests host
	+for benchmark in $(BENCHMARKS); do $(SUBMAKE) $$benchmark || exit; done

# One job per file, so that a large group does not leave the other CPUs idle.
define tidy_group
tidy: $(TIDY_FILES_$1:%=tidy-$1/%)
$(TIDY_FILES_$1:%=tidy-$1/%): tidy-$1/%: $(TIDY_NEEDS)
	clang-tidy --quiet $$* -- $$(TIDY_FLAGS_$1)
endef
$(foreach group,$(TIDY_GROUPS),$(eval $(call tidy_group,$(group))))
tidy-files:
	printf '%s\n' $(foreach group,$(TIDY_GROUPS),$(TIDY_FILES_$(group)))

layers: $(LAYER_GROUPS:%=layer-group-%)
layer-group-%:
	scripts/check-layers $(LAYERS_$*) -- $(CC) $(LAYER_FLAGS_$*)

lint:
	scripts/setup lint
	scripts/lint

clean:
	rm -rf $(filter-out $(KPROF_DEPS),$(wildcard $(OBJ)/*))

help:
	sed -n '/^| `make/s/^| `\([^`]*\)` | \(.*\) |$$/\1\t\2/p' docs/development.md | expand -t 32
