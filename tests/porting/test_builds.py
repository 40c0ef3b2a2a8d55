"""The amalgamation, compiled and linked with users' toolchains and flags."""
import re
import shutil

import pytest

from support.matrix import mark_slow_except
from support.paths import AMALGAMATION, PARTS, TOP
from support.process import get_output
from support.toolchains import (BY_NAME, FEATURES, NATIVE, ONE_PER_ISA, PORTING_TESTS, Target,
                                define_macros, link_guest, list_symbols, parametrize_machines)

SOURCE = AMALGAMATION / "kprof.c"
MEMORY = {"memcpy", "memset", "memmove", "memcmp"}
# The port functions that each feature requires, and the features that it selects.
HOOKS = {
    "HEAP": "page_alloc page_free", "BOOT": "HEAP", "THREADS": "lock unlock sleep session",
    "TIMER": "timer", "NMI": "timer_nmi TIMER", "TRAPS": "outer_context",
    "USER": "user_span TRAPS", "PROCESSES": "announce_all", "TASKS": "this_context each_task",
    "PORT_ATOMICS": "atomic_begin atomic_end", "TRACE": "this_context",
    "MPSTAT": "mpstat", "EVENTS": "pin unpin this_context",
    "PMU": "pmu_call pmu_route msr_read msr_write TASKS",
}
STRICT_WARNINGS = ["-Wshadow", "-Wconversion", "-Wsign-conversion", "-Wundef"]
PORTABLE = ["include/kprof", "lib", "prof", "event", "pmu"]
PORTABLE_HELPERS = ["lines", "shell", "threads", "x86_timer"]
FREESTANDING = {"<stdarg.h>", "<stdbool.h>", "<stddef.h>", "<stdint.h>", "<kprof_port_inline.h>"}


def list_portable_files(kern, pattern):
    return {path.resolve() for layer in PORTABLE for path in (kern / layer).rglob(pattern)}


def list_hooks(words):
    return set().union(*(list_hooks(HOOKS.get(word, "").split()) if word.isupper()
                         else {f"kprof_port_{word}"} for word in words))


def check_symbols(path, features):
    needed = list_symbols(path, "--undefined-only") - MEMORY
    required = list_hooks(["describe", "cpu", "clock", "write"])
    assert required <= needed <= required | list_hooks(features), (
        features, needed - list_hooks(features))
    exported = list_symbols(path, "--extern-only", "--defined-only")
    assert "kprof_init" in exported
    assert not {name for name in exported if not name.startswith("kprof_")}


def check_features(machine, directory, features, *flags):
    machine.compile_source(*flags, *define_macros(features), "-c", SOURCE, "-o",
                           directory / "kprof.o")
    check_symbols(directory / "kprof.o", features)


def get_optimization_level(machine, flags):
    """Only clang has -Oz, and only gcc has an -Og of its own."""
    return flags if "clang" in machine.name else flags.replace("-Oz", "-Og")


@parametrize_machines(["-O2"], slow=["-O0", "-O1", "-O3", "-Os", "-Oz"])
def test_minimal_config_needs_four_functions_and_no_library(build_minimal_config, machine, flags):
    check_symbols(build_minimal_config(machine, get_optimization_level(machine, flags)), [])


@parametrize_machines(["-O0"], slow=["-O1", "-O2", "-O3", "-Os", "-Oz"], quick_machines=ONE_PER_ISA)
def test_all_features_need_no_library(tmp_path, machine, flags):
    check_features(machine, tmp_path, FEATURES, get_optimization_level(machine, flags))


# What -O0 leaves of a disabled branch depends on the compiler, not on the architecture.
@pytest.mark.parametrize("name, flags", mark_slow_except(
    [("x86_64-clang", "-O0")],
    [("x86_64-clang", "-O0"), ("x86_64-gcc", "-O0"), ("aarch64-gcc", "-O0"),
     *((name, "-Os") for name in BY_NAME)]))
def test_each_feature_requires_only_its_port_functions(tmp_path, name, flags):
    assert len(FEATURES) > 15
    for feature in FEATURES:
        check_features(BY_NAME[name], tmp_path, [feature], flags)


@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.xdist_group(name))
                                  for name in ("x86_64-gcc", "x86_64-clang")])
def test_minimal_config_is_at_most_14_kb(build_minimal_config, name):
    sizes = re.findall(r"^\.text\S* +(\d+)",
                       get_output("size", "-A", build_minimal_config(BY_NAME[name], "-Os")), re.M)
    print(name, sum(map(int, sizes)))
    assert 0 < sum(map(int, sizes)) <= 14336


@pytest.mark.parametrize("compiler, standard", [
    ("gcc-12", "c11"), ("clang-14", "c11"), ("gcc", "c23"), ("clang-22", "c23")])
def test_amalgamation_builds_and_runs_as_c11_and_c23(converter, compiler, standard):
    machine = Target(f"x86_64-{compiler}", f"{compiler} -mgeneral-regs-only", NATIVE.qemu)
    flags = f"-std={standard}", "-fno-omit-frame-pointer"
    check_features(machine, converter.directory, FEATURES, *flags)
    machine.compile_source(*flags, *define_macros(FEATURES), "-I", PARTS, "-fsyntax-only",
                           *(PARTS / f"kprof_{name}.c" for name in PORTABLE_HELPERS))
    kernel = link_guest(machine, converter.directory, SOURCE, "-O1", *flags)
    converter.convert_dump(get_output(NATIVE.qemu, "-singlestep", kernel).encode(), "-k", kernel)
    assert ("run_frameless_leaf", "call_leaves", "save_registers") in {
        sample.stack[:3] for sample in converter.read_samples()}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_header_compiles_as_cpp(tmp_path, compiler):
    (tmp_path / "host.cc").write_text("""
        #include "kprof.h"
        unsigned kprof_port_cpu() { return 0; }
        void on_switch(kprof_task *from, kprof_task *to) { kprof_task_switched(from, to); }
        void on_tick() { kprof_context context = {}; kprof_tick(&context); kprof_pmu_tick(); }
    """)
    for standard in ("c++11", "c++23"):
        get_output(compiler, f"-std={standard}", "-ffreestanding", "-Wall", "-Wextra", "-Werror",
                   "-pedantic", *STRICT_WARNINGS, "-Wold-style-cast",
                   "-Wzero-as-null-pointer-constant", "-I", AMALGAMATION, "-c", "host.cc",
                   cwd=tmp_path)
        assert list_symbols(tmp_path / "host.o") >= {
            "kprof_port_cpu", "kprof_tick", "kprof_pmu_tick", "kprof_task_switched_slow"}


@pytest.mark.parametrize("name", ["x86_64-gcc", "x86_64-clang", "thumb-gcc", "aarch64-clang",
                                  "riscv32-clang"])
def test_headers_pass_strict_warnings(tmp_path, name):
    ours = ["kprof.h", "kprof_threads.h", "kprof_shell.h", "kprof_lines.h"]
    ours.append({"x86_64": "kprof_x86_timer.h", "aarch64": "kprof_arm_timer.h",
                 "riscv32": "kprof_riscv_timer.h", "thumb": "kprof_cortex_m.h"}[name.split("-")[0]])
    (tmp_path / "host.c").write_text("".join(f'#include "{header}"\n' for header in ours))
    for language in (["-xc"], ["-xc++", "-std=c++17"])[:1 + ("clang" in name)]:
        BY_NAME[name].compile_source(*language, "-pedantic", *STRICT_WARNINGS, "-I",
                                     TOP / "ports/parts", "-fsyntax-only", tmp_path / "host.c")
    BY_NAME[name].compile_source("-Wshadow", "-Wmissing-prototypes", "-Wredundant-decls",
                                 "-fsyntax-only", *define_macros(FEATURES), SOURCE)


@pytest.mark.parametrize("name", ["x86_64-gcc", "aarch64-clang"])
def test_renamed_config_renames_every_symbol(tmp_path, name):
    flags = *define_macros([*FEATURES, "RENAMED"]), "-c", SOURCE, "-o", tmp_path / "kprof.o"
    BY_NAME[name].compile_source(*flags)
    names = list_symbols(tmp_path / "kprof.o", "--extern-only") - MEMORY
    assert {"kprof_read_renamed", "kprof_port_cpu_renamed", "kprof_cpus_renamed"} <= names
    assert [symbol for symbol in names if not symbol.endswith("_renamed")] == []


def test_kernel_with_conflicting_symbols_is_profiled(converter):
    own = converter.directory / "own.c"
    own.write_text("int kprof_cpus = 1;\n" + "".join(
        f"void kprof_{name}(void) {{ __builtin_trap(); }}\n" for name in ("init", "start", "tick")))
    kernel = link_guest(NATIVE, converter.directory, SOURCE, own, "-fno-omit-frame-pointer",
                        *define_macros(["RENAMED"]))
    converter.convert_dump(get_output(NATIVE.qemu, "-singlestep", kernel).encode(), "-k", "kernel")
    assert any(sample.stack[:3] == ("run_frameless_leaf", "call_leaves", "save_registers")
               for sample in converter.read_samples())


@pytest.mark.parametrize("name", ["i386-gcc", "x86_64-clang", "arm-eabi-clang"])
def test_amalgamation_builds_with_custom_stdint(tmp_path, name):
    for header in ("stdint.h", "stddef.h", "stdbool.h", "stdarg.h"):
        (tmp_path / header).write_text('#include "custom_stdint.h"\n')
    flags = "-nostdinc", "-I", tmp_path, "-I", PORTING_TESTS
    check_features(BY_NAME[name], tmp_path, FEATURES, *flags)
    if name == "i386-gcc":
        BY_NAME[name].compile_source(*flags, "-I", TOP / "kern/include", "-fsyntax-only",
                                     *define_macros(FEATURES),
                                     *list_portable_files(TOP / "kern", "*.c"))


def find_foreign_includes(kern):
    """Parses the sources as text, to cover every architecture and feature."""
    ours = list_portable_files(kern, "*.[ch]")
    return {name for path in ours
            for name in re.findall(r"^\s*#\s*include\s*(\S+)", path.read_text(), re.M)
            if name not in FREESTANDING and
            ((path.parent if name[0] == '"' else kern / "include") / name[1:-1]).resolve()
            not in ours}


def test_portable_code_includes_no_foreign_header(tmp_path):
    assert find_foreign_includes(TOP / "kern") == set()
    kern = shutil.copytree(TOP / "kern", tmp_path / "kern")
    with open(kern / "prof/buffer/ring.c", "a") as file:
        file.write('#ifdef __arm__\n#include "../../os/os.h"\n# include <machine.h>\n#endif\n')
    assert find_foreign_includes(kern) == {'"../../os/os.h"', "<machine.h>"}
