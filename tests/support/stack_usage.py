"""Computes the profiler's worst-case stack usage from gcc's frame sizes and call graph."""
import functools
import re

from support.paths import AMALGAMATION
from support.process import get_output

# A call instruction and the target of its relocation. Any other edge of the graph is a tail call.
CALL = re.compile(r"\t(?:callq?|bl)\s[^\n]*\n\s+\w+: +R_\w+\s+(?:\.text\.(?:unlikely\.)?)?([\w.]+)")


def measure_stack_usage(directory, compiler, features, entry_groups, tail_calls=False):
    """Returns, for each group of entry points, the bytes of its deepest chain of direct calls.

    With `tail_calls` (x86-64 and AArch64), a caller's frame is released before a jump to a callee.
    """
    path = directory / "kprof.o"
    get_output(*compiler.split(), "-ffreestanding", "-fno-pic", "-fcallgraph-info=su",
               "-ffunction-sections", *(f"-DCONFIG_KPROF_{feature}" for feature in features),
               "-c", AMALGAMATION / "kprof.c", "-o", path)
    graph = re.sub(r'"[^"]*kprof\.c:(?=\D)', '"', path.with_suffix(".ci").read_text())
    frame_sizes = dict(re.findall(r'title: "([^"]+)" label: "[^"]*?(\d+) bytes', graph))
    edges = set(re.findall(r'sourcename: "([^"]+)" targetname: "([^"]+)"', graph))
    calls = edges
    if tail_calls:
        listing = get_output("llvm-objdump", "-dr", "--no-show-raw-insn", path)
        calls = {(caller.removesuffix(".cold"), callee)
                 for caller, body in re.findall(r"<([\w.]+)>:\n(.*?)(?:\n\n|\Z)", listing, re.S)
                 for callee in CALL.findall(body)}

    @functools.cache
    def get_depth(name):
        size = int(frame_sizes.get(name, 0))
        return max([size, *(get_depth(callee) + size * ((caller, callee) in calls)
                            for caller, callee in edges if caller == name)])

    return [max(map(get_depth, entries)) for entries in entry_groups]
