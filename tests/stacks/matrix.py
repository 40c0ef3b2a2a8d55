"""Runs the checker on every build of the real programs, and prints docs/accuracy.md's table.

usage: PYTHONPATH=tests python3 -m stacks.matrix [-v] [CHOICE]...
Each CHOICE restricts the programs, architectures, compilers, optimisations, frame pointers or
unwind methods. -v prints every run, with the locations of its unwind failures."""

import collections
import concurrent.futures
import itertools
import sys
import tempfile

from bench.programs.build import REAL
from stacks.checker import FRAME_POINTERS, OPTIMISATIONS, Build, check_build
from support.classification import COMPLETE, FALSE
from support.guest import ARCHES, Machine

UNWINDS = ("fp", "dwarf")
CHOICES = (ARCHES, ("gcc", "clang"), OPTIMISATIONS, tuple(FRAME_POINTERS), REAL, UNWINDS)


def list_runs(words):
    chosen = [[each for each in choices if each in words] or choices for choices in CHOICES]
    for arch, compiler, optimisation, frame_pointers, program, unwind in itertools.product(*chosen):
        # Each of these mixtures would compile SQLite again, so they are made at one level.
        if frame_pointers in ("all", "none") or optimisation == "-O2":
            yield Build(program, arch, compiler, optimisation, frame_pointers), unwind


def check_run_in_temporary_directory(run):
    with tempfile.TemporaryDirectory() as directory:
        return check_build(Machine(run[0].arch, directory), *run)


def format_cell(all_counts):
    if not all_counts:
        return ""
    return (f"{min(result_counts.get_share(COMPLETE) for result_counts in all_counts):.2%} / "
            f"{max(result_counts.get_share(FALSE) for result_counts in all_counts):.3%}")


def print_report(words=()):
    """Prints the worst run of each kind, and returns a message for each run outside the bounds."""
    rows = collections.defaultdict(lambda: collections.defaultdict(list))
    failures, expected, samples = [], list(list_runs(words)), 0
    with concurrent.futures.ProcessPoolExecutor() as pool:
        # A build's two runs go to one process, which then disassembles it once.
        all_counts = pool.map(check_run_in_temporary_directory, expected, chunksize=len(UNWINDS))
        for (build, unwind), result_counts in zip(expected, all_counts):
            rows[unwind, build.frame_pointers][build.arch].append(result_counts)
            samples += result_counts.total
            text = f"{unwind}, {build}: {result_counts.format_details()}"
            if "-v" in words:
                print(text, flush=True)
            if not result_counts.meets_bounds(build.get_min_complete_share(unwind)):
                failures.append(text)
    print("| Unwind | Frame pointers |", " | ".join(ARCHES), "|\n|---|---|---|---|")
    for (unwind, frame_pointers), row in sorted(rows.items(), key=lambda item: item[0][0]):
        print("|",
              " | ".join([unwind, frame_pointers,
                          *(format_cell(row[arch]) for arch in ARCHES)]), "|")
    print(
        f"The minimum share of complete stacks and the maximum of false ones, "
        f"in {len(expected)} runs "
        f"with {samples:,} samples.")
    return failures


if __name__ == "__main__":
    known = ["-v", *itertools.chain(*CHOICES)]
    if unknown := [word for word in sys.argv[1:] if word not in known]:
        sys.exit(f"matrix: unknown word '{unknown[0]}'; choose from {', '.join(known)}")
    sys.exit("\n".join(f"FAILS: {text}" for text in print_report(sys.argv[1:])) or 0)
