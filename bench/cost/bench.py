"""Prints what a sample costs, with kprof's figures before Linux's.

usage: python3 -m bench.cost.bench [PART]... [ARCH]... [PROGRAM]... [fp|dwarf] [waits|faults]
Naming architectures, real programs, a way to unwind or a source narrows the parts to those.
"""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Iterable

from bench.cost import measure
from bench.cost.measure import SOURCES, Case
from bench.programs.build import REAL, run_build_command
from support.paths import OBJ

WORK = OBJ / "bench/cost"
UNWINDS = ("fp", "dwarf")
ROUNDS = 25  # at least 10,000 samples of every workload
FEW_ROUNDS = 4  # as in tests/cost
COMPARISON_HEADING = ("| Source | Workload | Samples | Frames | Instructions | Ratio | Bytes "
                      "| Ratio | Of those due |\n" + "|---" * 9 + "|")


def select_choices(choices: Iterable[str]) -> list[str]:
    """Returns the `choices` that are on the command line, or all of them if none is."""
    return [choice for choice in choices if choice in sys.argv[1:]] or list(choices)


def list_real_cases() -> list[Case]:
    return [
        Case(name, unwind=unwind) for unwind in select_choices(UNWINDS)
        for name in select_choices(REAL)]


def compare_with_linux(arch: str, case: Case) -> str:
    rounds = measure.EVENT_ROUNDS.get(case.source, ROUNDS)
    kprof = measure.measure_kprof_cost(arch, WORK / arch, case, rounds)
    linux = measure.measure_linux_cost(arch, case, rounds)
    due_share = "" if case.source in measure.EVENT_ROUNDS else f"{kprof.samples / kprof.due:.1%}"
    assert kprof.checksum == linux.checksum, f"{case} did other work under Linux"
    return (f"| {arch} {case.source} | {case.workload}, {case.unwind} | "
            f"{kprof.samples} / {linux.samples} | "
            f"{kprof.frames / kprof.samples:.1f} / {linux.frames / linux.samples:.1f} | "
            f"{kprof.instructions_per_sample:,.0f} / {linux.instructions_per_sample:,.0f} | "
            f"1/{linux.instructions_per_sample / kprof.instructions_per_sample:.1f} | "
            f"{kprof.bytes_per_sample:.1f} / {linux.bytes_per_sample:,.0f} | "
            f"1/{linux.bytes_per_sample / kprof.bytes_per_sample:.1f} | {due_share} |")


def compare_real_programs(arch: str) -> list[str]:
    return [compare_with_linux(arch, case) for case in list_real_cases()]


def compare_events(arch: str) -> list[str]:
    return [compare_with_linux(arch, Case(name, source))
            for source in select_choices(measure.EVENT_ROUNDS) for name in select_choices(REAL)]


def compare_synthetic_costs(arch: str) -> list[str]:
    return [compare_with_linux(arch, case) for case in measure.list_synthetic_cases(arch)]


def measure_short_runs(arch: str) -> list[str]:
    costs = {case: measure.measure_kprof_cost(arch, WORK / arch, case, FEW_ROUNDS)
             for case in list_real_cases()}
    return [
        f"{arch} {case.workload}, {case.unwind}: {cost.instructions_per_sample:.0f} instructions, "
        f"{cost.bytes_per_sample:.1f} bytes and {cost.frames / cost.samples:.1f} frames a sample, "
        f"over {cost.samples} samples" for case, cost in costs.items()]


def measure_stopped_cost(arch: str) -> list[str]:
    bare = measure.build_kernel_without_profiler(arch, WORK / f"{arch}-bare")
    added = measure.measure_stopped_costs(arch, WORK / arch, bare)
    return [f"{arch}: stopped, it adds {added['switches']:.1f} instructions to a context switch, "
            f"{added['calls']:.1f} to a system call and {added['computing']:.0f} to computing; "
            f"with mpstat on, {added['timed_calls']:.1f} to a system call"]


def measure_long_run(arch: str) -> list[str]:
    short, long = (measure.measure_kprof_cost(arch, WORK / arch, Case("lua"), rounds)
                   for rounds in (ROUNDS, 10 * ROUNDS))
    return [
        f"{arch}: {short.instructions_per_sample:.0f} instructions a sample over {short.samples} "
        f"samples, {long.instructions_per_sample:.0f} over {long.samples}"]


def measure_worst_case(arch: str) -> list[str]:
    result, = measure.parse_results(
        measure.run_in_guest(arch, WORK / arch, "worst_probe", "worst_probe"))
    return [f"{arch}: the longest interrupt took {result['longest']} instructions; the deepest "
            f"path uses {measure.measure_sampler_stack(arch, WORK / arch)} bytes of stack"]


def measure_breakdown(arch: str) -> list[str]:
    """Tracing is slow, so this measures only the first selected program."""
    name = select_choices(REAL)[0]
    cases = [Case(name, source) for source in measure.EVENT_ROUNDS if source in sys.argv]
    rows = []
    for case in cases or [Case(name, unwind=unwind) for unwind in select_choices(UNWINDS)]:
        rounds = min(2, measure.EVENT_ROUNDS.get(case.source, 2))
        each = measure.measure_cost_by_function(arch, WORK / arch, case, rounds)
        rows.append(f"{arch} {name}, {case.source}, {case.unwind}: " + ", ".join(
            f"{name} {count:.1f}" for name, count in each.items() if count >= 0.5) +
            f"; all {sum(each.values()):.0f}")
    return rows


def measure_streaming(arch: str) -> list[str]:
    """Four busy CPUs miss most ticks on a small host, so idle CPUs under -icount test full rate."""
    record = "prof record -a -F 10000 -o /host/stream --"
    others = "".join(f"demo 60000 > /tmp/{number} & " for number in range(3))
    rows = []
    for name, commands, options in (("busy", f"{others}{record} demo 60000; wait", ""),
                                    ("idle", f"{record} sleep 60", "--icount")):
        text = measure.run_in_guest(arch, WORK / arch, "kprof_probe",
                                    f"{commands}; cat /prof/kpstat", "--smp", 4, *options.split())
        stat = dict(re.findall(r"^(\w+) (\d+)$", text, re.M))
        rows.append(f"{arch}: streaming 60 s at 10 kHz on 4 {name} cores took {stat['taken']} "
                    f"samples, lost {stat['lost']} and reported {stat['missed_ticks']} missed "
                    "ticks")
    return rows


def measure_thread_scaling() -> str:
    times, = measure.parse_results(run_build_command(OBJ / "bench/threads_probe"))
    one, two, control_one, control_two = (int(time) / 1000 for time in times.values())
    return (f"host: {one:.1f} ns a sample with one thread, {two:.1f} with two: ratio "
            f"{two / one:.2f}. Threads that share nothing: ratio {control_two / control_one:.2f}")


def run_on_each_arch(benchmark: Callable[[str], list[str]], at_once: int) -> None:
    with ThreadPoolExecutor(at_once) as pool:
        for lines in pool.map(benchmark, select_choices(SOURCES)):
            print("\n".join(lines), flush=True)


def main() -> None:
    benchmarks = {
        "real": compare_real_programs, "events": compare_events,
        "synthetic": compare_synthetic_costs, "quick": measure_short_runs,
        "stopped": measure_stopped_cost, "long": measure_long_run, "worst": measure_worst_case,
        "breakdown": measure_breakdown, "stream": measure_streaming}
    known = [*benchmarks, "threads", *SOURCES, *REAL, *UNWINDS, *measure.EVENT_ROUNDS]
    for word in sys.argv[1:]:
        if word not in known:
            sys.exit(f"bench.py: unknown word '{word}'; choose from {', '.join(known)}")
    for name in select_choices([*benchmarks, "threads"]):
        if name == "threads":
            print(measure_thread_scaling())
            continue
        if name in ("real", "events", "synthetic"):
            print(COMPARISON_HEADING)
        # Streaming runs in real time, so only one architecture runs at a time.
        run_on_each_arch(benchmarks[name], 1 if name == "stream" else 2)


if __name__ == "__main__":
    main()
