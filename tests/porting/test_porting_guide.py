"""The listings for optional features in the porting guide. test_frames.py runs the minimal port."""
import re

from porting.test_builds import HOOKS
from support.paths import AMALGAMATION, TOP
from support.process import get_output
from support.toolchains import FEATURES, PORTING_TESTS, define_macros, read_guide_listing

LOG_LINES = r"""
void log_lines(void)
{
    trace_printk("plain %d\n", 1);
    trace_printk_backtrace("traced\n");
    trace_printx("hidden\n");
    printx("hidden\n");
}
"""


def link_at_zero(directory, name):
    """unix/kernel.c samples the leaf at 0x10, after its prologue, with the return address 0x28."""
    functions = ("start", 0, "nop"), ("leaf", 0xc, "nop"), ("main", 0x1f, f"call {name}_leaf")
    (directory / "program.s").write_text("".join(
        f".org {start}; .globl {name}_{role}; .type {name}_{role}, @function; {name}_{role}:"
        f"push %rbp; mov %rsp, %rbp; {body}; pop %rbp; ret;"
        f".size {name}_{role}, . - {name}_{role}\n" for role, start, body in functions))
    get_output("gcc", "-nostdlib", "-static", f"-Wl,-N,-Ttext=0,--build-id=none,-e,{name}_start",
               "program.s", "-o", f"_{name}", cwd=directory)


def test_file_user_stack_and_trace_listings_run(converter):
    directory = converter.directory
    for name in ("proffs.c", "user.c"):
        (directory / name).write_text(read_guide_listing(name))
    (directory / "log.c").write_text('#include "kprof.h"\n' + read_guide_listing("trace.h") +
                                     LOG_LINES)
    get_output("clang", "-Wall", "-Wextra", "-Werror", "-no-pie", "-I", AMALGAMATION, "-I",
               PORTING_TESTS / "unix", *define_macros(["FILES", "USER", "PROCESSES", "TRACE"]),
               *directory.glob("*.c"), PORTING_TESTS / "unix/kernel.c", AMALGAMATION / "kprof.c",
               "-o", directory / "kernel")
    done = converter.run_command("./kernel")
    assert done.returncode == 0 and re.search("error: .*strat", done.stderr)
    assert "cpu0: plain 1" in done.stderr and "cpu0: traced" in done.stderr
    assert "hidden" not in done.stderr

    link_at_zero(directory, "sh")
    link_at_zero(directory, "cat")
    converter.convert_dump(done.stdout, "-k", "kernel", "--map", "cat=_cat", "--map", "sh=_sh")
    assert [(sample.comm, *sample.stack) for sample in converter.read_samples()] == [
        *((name, *kernel, f"{name}_leaf", f"{name}_main") for name in ("sh", "cat")
          for kernel in ([], ["sys_read"], ["handle_disk_interrupt", "sys_read"])),
        ("sh", "sh_leaf", "[incomplete]")]


def test_feature_table_lists_every_port_function():
    page = (TOP / "docs/port-reference.md").read_text()
    rows = dict(re.findall(r"^\| `([A-Z_]+)` \|[^|]*\|([^|]*)\|", page, re.M))
    assert set(rows) == set(FEATURES) - {"CRC_INSTRUCTIONS"}
    for feature, functions in rows.items():
        assert re.findall(r"`(\w+)`", functions) == [
            word for word in HOOKS.get(feature, "").split() if word.islower()]
