"""`make accuracy`: compares profiles of programs/reference_workloads.c with their expected values,
then runs the oracles of tests/stacks on real programs. docs/accuracy.md describes the method."""

import collections
import concurrent.futures
import math
import re
import tempfile
from dataclasses import dataclass

from stacks import matrix, reference_stacks
from support.guest import ARCHES, PROGRAMS, Machine, parse_kpstat, wrap_in_session
from support.perf import INCOMPLETE

PERIOD_US = 50
MAX_STANDARD_ERRORS = 4.5
LOOP_PERIODS = {"the period": 1, "half the period": 2, "a tenth of the period": 10}
OUTERMOST = ("main", "start_program", "_start")

TINY_CALLERS = {
    "add_value_in_leaf": "save_registers", "use_leaf_locals": "save_registers",
    "run_rare_leaf": "return_early", "store_value_in_leaf": "call_leaves",
    "save_registers": "call_leaves", "return_early": "call_leaves", "call_leaves": "run_tiny",
    "clock_ns": "run_tiny", "run_tiny": None}
HARD_LEAVES = {"use_many_registers", "use_large_frame", "memcpy"}
HARD_CALLERS = {**dict.fromkeys(HARD_LEAVES, "call_hard_leaves"), "call_hard_leaves": "run_hard",
                "run_hard": None}
EDGE_WEIGHTS = {("run_caller_a", "run_callee_x"): 1, ("run_caller_a", "run_callee_y"): 2,
                ("run_caller_b", "run_callee_x"): 3, ("run_caller_b", "run_callee_y"): 4}
PHASE_WEIGHTS = {"run_first_phase": 2, "run_second_phase": 1, "wait_until": 2}
KERNEL_CALLERS = {
    "tiny_add_one": "tiny_call_leaf", "tiny_call_leaf": "tiny_call_both",
    "tiny_add_two": "tiny_call_both", "tiny_call_both": "kwork_call_tiny_functions",
    "kwork_call_tiny_functions": None}
INTO_KWORK = ("run_kwork", "sys_kwork", "run_syscall", "account_syscall")
SYSCALL_ENTRY = {"x86_64": "syscall_entry", "aarch64": "user_vectors"}


@dataclass
class Result:
    text: str
    passed: bool
    detail: object = None


def build_expected_stacks(callers, outermost):
    def build_stack(function):
        return (function, *build_stack(callers[function])) if function else outermost
    return {function: build_stack(function) for function in callers}


def check_exact_stacks(stacks, expected, min_count):
    """Start-up and exit are not in `expected`, and count as wrong."""
    wrong = collections.Counter(stack for stack in stacks if stack != expected.get(stack[0]))
    correct = 1 - sum(wrong.values()) / len(stacks)
    return Result(f"{correct:.3%} of {len(stacks):,}", correct >= 0.999
                  and len(stacks) >= min_count, wrong.most_common(5))


def check_marked_stacks(stacks, expected):
    """An incomplete stack may lack callers, but has none that is false."""
    def is_correct_subset(stack):
        rest = iter(expected[stack[0]])
        return stack[-1] == INCOMPLETE and all(function in rest for function in stack[:-1])

    stacks = [stack for stack in stacks if stack[0] in expected]
    inexact = [stack for stack in stacks if stack != expected[stack[0]]]
    wrong = collections.Counter(stack for stack in inexact if not is_correct_subset(stack))
    seen = {stack[0] for stack in stacks} >= HARD_LEAVES
    return Result(f"{sum(wrong.values())} wrong, {len(inexact) / len(stacks):.0%} incomplete",
                  seen and not wrong, wrong.most_common(5))


def check_shares(counts, weights, should_hold=True):
    """Checks the largest deviation of a share from its expected value, in standard errors."""
    total = sum(counts[key] for key in weights)
    shares = {key: weight / sum(weights.values()) for key, weight in weights.items()}
    worst = max(abs(counts[key] / total - share) / math.sqrt(share * (1 - share) / total)
                for key, share in shares.items())
    # Samples outside every key must not hide an error. A run that aliases may lock onto those too.
    covered = not should_hold or total >= 0.97 * sum(counts.values())
    return Result(f"{worst:.1f}", covered and (worst <= MAX_STANDARD_ERRORS) == should_hold, counts)


def count_call_edges(profile):
    """Samples by (caller, callee), as `perf report -g caller` counts them."""
    report = profile.read_report("--no-children", "--no-inline", "-s", "sym", "-g",
                                 "caller,folded,0,count")
    counts = collections.Counter()
    for count, stack in re.findall(r"^(\d+) (\S+)$", report, re.M):
        counts[tuple(stack.split(";")[-2:])] += int(count)
    return counts


def check_wall_time(samples, wall_ns):
    totals = collections.Counter()
    for sample in samples:
        if "run_duty" in sample.stack:
            totals[sample.event, "sleep_7_ms" in sample.stack] += sample.period / wall_ns
    on, off = totals["cpu-clock", False], totals["offcpu-time", True]
    complete = sum(totals.values())
    return Result(f"{on:.1%} + {off:.1%}; all {complete:.1%}",
                  max(abs(complete - 1), abs(on - 0.3), abs(off - 0.7)) <= 0.02, totals)


def record_profiles(machine, samples):
    """Makes every profile in one boot, and returns what the guest printed."""
    ms = samples * PERIOD_US // 1000 + 10  # jitter makes the count vary
    runs = {name: (f"known {name} {ms}",) for name in ("tiny", "mix", "recursion", "callers")}
    runs["frameless"] = (f"frameless tiny {ms}",)
    runs["hard"], runs["hard_frameless"] = (f"known hard {ms}",), (f"frameless hard {ms}",)
    runs["kernel"] = (f"kwork tiny {ms}",)
    for jitter, time in (("on", ms), ("off", ms // 4)):
        for divisor in LOOP_PERIODS.values():
            runs[f"paced{divisor}{jitter}"] = (
                f"PERIOD={PERIOD_US * 1000 // divisor} && known paced {time}", f"jitter {jitter}")
    runs["duty"] = (f"known duty {2 * ms}", "jitter on", "offcpu on")
    source = PROGRAMS / "reference_workloads.c"
    machine.compile_source(source, name="known")
    machine.compile_source(source, "-momit-leaf-frame-pointer", name="frameless")
    return machine.run_script(
        *(wrap_in_session(command, f"timer period {PERIOD_US}", *settings, name=name)
          for name, (command, *settings) in runs.items()), icount=True).stdout


def measure_accuracy(machine, samples):
    """A Result for each row of the table."""
    def read_samples(name):
        return [sample for sample in machine.convert_dump(name).read_samples()
                if sample.comm in ("known", "frameless", "kwork") and sample.user_stack]

    def read_stacks(name):
        return [sample.user_stack for sample in read_samples(name)]

    def count_stacks(name, key):
        return collections.Counter(map(key, read_stacks(name)))

    def get_phase(stack):
        return next((function for function in stack if function in PHASE_WEIGHTS), None)

    wall_ns = parse_kpstat(record_profiles(machine, samples))["wall_ns"]
    tiny = build_expected_stacks(TINY_CALLERS, OUTERMOST)
    hard = build_expected_stacks(HARD_CALLERS, OUTERMOST)
    kernel = build_expected_stacks(KERNEL_CALLERS,
                                   (*INTO_KWORK, SYSCALL_ENTRY[machine.arch], "kwork", *OUTERMOST))
    kernel_stacks = [sample.stack for sample in read_samples("kernel")
                     if "kwork_call_tiny_functions" in sample.stack or sample.leaf in kernel]
    levels = {(("recurse_even", "recurse_odd") * 5)[-level:] + ("run_recursion", *OUTERMOST): level
              for level in range(1, 11)}
    results = {
        "Exact stacks: tiny functions": check_exact_stacks(read_stacks("tiny"), tiny, samples),
        "Exact stacks: the same, frameless leaves":
            check_exact_stacks(read_stacks("frameless"), tiny, samples),
        "Exact stacks: tiny kernel functions": check_exact_stacks(kernel_stacks, kernel, samples),
        "Hard leaves": check_marked_stacks(read_stacks("hard"), hard),
        "Hard leaves, frameless": check_marked_stacks(read_stacks("hard_frameless"), hard),
        "Error: mix of 20 functions":
            check_shares(count_stacks("mix", lambda stack: stack[0]),
                         {f"run_part{n + 9}": n * n for n in range(1, 21)}),
        "Error: recursion, by depth": check_shares(count_stacks("recursion", tuple), levels),
        "Error: callers and callees":
            check_shares(count_call_edges(machine.convert_dump("callers")), EDGE_WEIGHTS),
    }
    for jitter, note in (("on", ""), ("off", ", jitter off (must fail)")):
        for pace, divisor in LOOP_PERIODS.items():
            results[f"Error: loop at {pace}{note}"] = check_shares(
                count_stacks(f"paced{divisor}{jitter}", get_phase), PHASE_WEIGHTS, jitter == "on")
    results["Computing + asleep, of wall time"] = check_wall_time(read_samples("duty"), wall_ns)
    return results


def measure_arch(arch):
    with tempfile.TemporaryDirectory() as directory:
        return measure_accuracy(Machine(arch, directory), 20000)


def main():
    with concurrent.futures.ProcessPoolExecutor() as pool:
        columns = list(pool.map(measure_arch, ARCHES))
    print("| Measure |", " | ".join(ARCHES), "|\n|---|---|---|")
    for name in columns[0]:
        cells = (column[name].text + ("" if column[name].passed else " FAILS")
                 for column in columns)
        print(f"| {name} |", " | ".join(cells), "|")
    failures = [f"{name}: {result.detail}" for column in columns
                for name, result in column.items() if not result.passed]
    for oracle in (matrix, reference_stacks):
        print()
        failures += oracle.print_report()
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
