"""A kernel that builds with Kconfig and make, and includes the profiler's own fragments."""
import re

import kconfiglib

from support.paths import TOP
from support.process import get_output
from support.toolchains import (FEATURES, NATIVE, PORTING_TESTS, define_macros, list_symbols,
                                read_guide_listing)


def load_config(directory, features):
    (directory / "Kconfig").write_text(read_guide_listing("Kconfig"))
    config = kconfiglib.Kconfig(str(directory / "Kconfig"))
    for feature in features:
        config.syms[f"KPROF_{feature}"].set_value("y")
    assert not config.warnings
    return config


def test_kernel_builds_with_kconfig_and_makefrag(converter, monkeypatch):
    directory = converter.directory
    (directory / "kprof").symlink_to(TOP)
    monkeypatch.chdir(directory)
    config = load_config(directory, ["FILES", "PANIC"])
    config.write_config(".config")
    config.write_autoconf("autoconf.h")
    (directory / "port.c").write_text(read_guide_listing("port.c"))
    (directory / "Makefile").write_text(
        f"SOURCES := port.c $(wildcard {PORTING_TESTS}/guest/*.c)\n"
        f"CFLAGS := -g -ffreestanding -mgeneral-regs-only -Wall -Wextra -Werror\n"
        f"CFLAGS += -I. -I{PORTING_TESTS}/guest\n"
        f"{read_guide_listing('Makefile')}"
        "kernel:\n\tgcc $(CFLAGS) -nostdlib -static $(SOURCES) -o $@\n")
    # Here the headers are <kprof/port.h> and <kprof/kprof.h>.
    (directory / "kprof.h").write_text("#include <kprof/port.h>\n")
    get_output("make", env={"PATH": converter.environment["PATH"]})
    names = list_symbols(directory / "kernel")
    assert {"kprof_file_open", "kprof_dump_panic"} <= names and "kprof_trace_text" not in names
    converter.convert_dump(
        get_output(NATIVE.qemu, "-singlestep", "kernel").encode(), "-k", "kernel")
    assert any(sample.stack[:3] == ("run_frameless_leaf", "call_leaves", "save_registers")
               for sample in converter.read_samples())


def test_macros_select_same_features_as_kconfig(tmp_path, monkeypatch):
    (tmp_path / "kprof").symlink_to(TOP)
    monkeypatch.chdir(tmp_path)
    for feature in FEATURES:
        options = load_config(tmp_path, [feature]).syms
        defined = dict(re.findall(r"#define CONFIG_(KPROF_\w+) (\d+)", get_output(
            "gcc", "-E", "-dM", *define_macros([feature]), TOP / "kern/include/kprof/config.h")))
        chosen = {name: option.str_value.replace("y", "1") for name, option in options.items()
                  if name.startswith("KPROF_") and option.str_value not in ("n", "")}
        assert chosen.items() <= defined.items(), feature
        assert not [name for name in FEATURES if f"KPROF_{name}" in defined.keys() - chosen]
