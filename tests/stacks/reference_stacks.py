"""Runs every comparison with a reference stack, and prints docs/accuracy.md's table of them.

usage: PYTHONPATH=tests python3 -m stacks.reference_stacks [-v] [WORD]...
Only the rows whose names contain every WORD run. -v prints the locations of unwind failures."""

import concurrent.futures
import sys
import tempfile

from stacks import debian, shadow
from support.classification import COMPLETE, FALSE
from support.guest import Machine

ROWS = {**{f"{run} | the emulator's": run for run in shadow.RUNS},
        **{f"Debian's {name} | libgcc's": name for name in debian.COMMANDS}}


def check_row(row):
    with tempfile.TemporaryDirectory() as directory:
        if row in debian.COMMANDS:
            result_counts = debian.check_program(Machine("x86_64", directory), row)
            return result_counts, row not in debian.CHECKED_INDIVIDUALLY or debian.meets_bounds([
                result_counts])
        result_counts = shadow.check_run(Machine(row.toolchain.arch, directory), row)
        return result_counts, result_counts.meets_bounds(row.get_min_complete_share())


def print_report(words=()):
    """Returns a message for each row outside the bounds."""
    names = [name for name in ROWS if all(word in name for word in words if word != "-v")]
    failures, debian_counts = [], {}
    print("| Program | Reference | Samples | Complete | False |\n|---|---|---|---|---|")
    with concurrent.futures.ProcessPoolExecutor() as pool:
        for name, (result_counts, good) in zip(names, pool.map(check_row, map(ROWS.get, names))):
            print(f"| {name} | {result_counts.total:,} | {result_counts.get_share(COMPLETE):.2%} | "
                  f"{result_counts.counts[FALSE]} |", flush=True)
            if "-v" in words:
                print(result_counts.format_details())
            if not good:
                failures.append(f"{name}: {result_counts.format_details()}")
            if ROWS[name] in debian.COMMANDS:
                debian_counts[ROWS[name]] = result_counts
    if debian_counts.keys() == debian.COMMANDS.keys() and not debian.meets_bounds(
            debian_counts.values()):
        failures.append("Debian's programs together")
    return failures


if __name__ == "__main__":
    sys.exit("\n".join(f"FAILS: {text}" for text in print_report(sys.argv[1:])) or 0)
