"""Profiles Debian's stripped programs through the POSIX port, and compares with libgcc's stacks.

They have no frame pointers and no symbols. preload.c maps each, with its shared libraries, as
kernel modules."""

import collections
import re
import shlex

from stacks.x86_jumps import create_tail_call_verifier
from support.classification import (COMPLETE, FALSE, MAX_FALSE_SHARE, classify_stacks,
                                    remove_tail_calls)
from support.guest import Profile
from support.paths import KPROF2PERF, OBJ, TOP
from support.perf import MARKERS

PRELOAD = OBJ / "host/stacks/preload.so"
MIN_COMPLETE_SHARE = 0.99
MIN_SAMPLES = 500
WITH_PRELOAD = ["env", f"LD_PRELOAD={PRELOAD}"]
TEXT = OBJ / "amalgamation/kprof.c"
COMMANDS = {
    "perl": [*WITH_PRELOAD, "/usr/bin/perl", "-e", r"""
        @lines = <>;
        for (1 .. 20) {
            my %count;
            for (@lines) { $count{lc $1}++ while /(\w+)/g }
            @ranking = map { sprintf "%s %d", $_, $count{$_} }
                       sort { $count{$b} <=> $count{$a} or $a cmp $b } keys %count;
        }""", TEXT],
    "python": [*WITH_PRELOAD, "/usr/bin/python3", "-c", """if True:
        import argparse, ast, inspect, zlib
        for _ in range(8):
            text = ast.unparse(ast.parse(inspect.getsource(argparse)))
            compile(zlib.decompress(zlib.compress(text.encode())), "", "exec")"""],
    "sqlite3": [*WITH_PRELOAD, "/usr/bin/sqlite3", ":memory:",
                *[f".read '{TOP}/bench/programs/workload.sql'", ".open :memory:"] * 100],
    "xz": [*WITH_PRELOAD, "/usr/bin/xz", "-9e", "--stdout", *[TEXT] * 4],
    "cc1": ["gcc", "-wrapper", ",".join(WITH_PRELOAD), "-O2", "-S", "-o", "/dev/null",
            TEXT],
}
# Some of cc1's frames hold a 50 KB buffer, which exceeds a sparse stack's documented limits. So the
# complete share is checked for all programs together, and for each of the others.
CHECKED_INDIVIDUALLY = [name for name in COMMANDS if name != "cc1"]
RAW_SAMPLE = re.compile(r"PERF_RECORD_SAMPLE\(.*?\): \d+/(\d+):.*\n.*chain.*\n((?:\.{5} .*\n)+)")
PERF_CONTEXT_MAX = 2**64 - 4095


def read_stacks_by_tid(profile):
    """perf's listing names the markers, and its raw records have the addresses as they ran."""
    raw = {int(tid): [address for row in rows.splitlines()
                      if (address := int(row.split()[-1], 16)) < PERF_CONTEXT_MAX]
           for tid, rows in RAW_SAMPLE.findall(profile.run_perf("script", "-D", "-F", "tid"))}
    stacks, locations = {}, {}
    for sample in profile.read_samples():
        frames = list(zip(raw[sample.tid], sample.frames, strict=True))
        stacks[sample.tid] = [frame.symbol if frame.symbol in MARKERS else address
                              for address, frame in frames]
        locations.update((address, f"{frame.dso} {frame.address:#x}") for address, frame in frames)
    return stacks, locations


def meets_bounds(all_counts):
    total = sum((each.counts for each in all_counts), collections.Counter())
    return (total[COMPLETE] >= MIN_COMPLETE_SHARE * total.total()
            and total[FALSE] <= MAX_FALSE_SHARE * total.total())


def check_program(machine, name):
    machine.run_on_host("sh", "-c", shlex.join(map(str, COMMANDS[name])) + " > /dev/null")
    machine.run_on_host(KPROF2PERF, "-i", "dump", "-o", "perf.data", "-k", PRELOAD, "--root", "/")
    stacks, locations = read_stacks_by_tid(Profile(machine, machine.directory / "perf.data"))
    lines = (machine.directory / "reference").read_text().splitlines()
    reference_stacks = [[int(word, 16) for word in lines[tid - 1].split()] for tid in stacks]
    assert len(stacks) >= MIN_SAMPLES
    verify_tail_calls = create_tail_call_verifier((machine.directory / "maps").read_text())
    for stack, reference in zip(stacks.values(), reference_stacks):
        stack[:] = remove_tail_calls(
            stack, reference,
            lambda callee, frames, at: verify_tail_calls(callee, tuple(frames), reference[at]))
    # libgcc stops at assembly that has no CFI, so only that many frames of such a stack have a
    # reference. If they match, the sample counts neither as complete nor as false.
    (entry, _), = collections.Counter(stack[-1] for stack in reference_stacks).most_common(1)
    pairs = [(stack, reference) for stack, reference in zip(stacks.values(), reference_stacks)
             if reference[-1] == entry or stack[:len(reference)] != reference]
    assert len(pairs) >= MIN_COMPLETE_SHARE * len(stacks)
    return classify_stacks(*zip(*pairs), lambda address: locations.get(address, hex(address)))
