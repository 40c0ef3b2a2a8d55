"""Times commands in interleaved runs."""
import os
import resource
import time
from dataclasses import dataclass
from pathlib import Path

from bench.programs.build import Argument
from support.process import run_command


@dataclass(frozen=True)
class Timing:
    elapsed: float
    processor: float  # user and system seconds of all threads
    megabytes: float


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_command(command: list[Argument], output: Path) -> Timing:
    """Deletes `output` before the timing starts. Standard output goes to a .printed file."""
    printed = output.with_suffix(".printed")
    output.unlink(missing_ok=True)
    printed.unlink(missing_ok=True)
    with printed.open("wb") as file:
        started, used = time.perf_counter(), get_child_cpu_seconds()
        done = run_command("/usr/bin/time", "-f", "%M", *command, stdout=file, timeout=None,
                           env={**os.environ, "HOME": str(output.parent)})
        return Timing(time.perf_counter() - started, get_child_cpu_seconds() - used,
                      int(done.stderr.split()[-1]) / 1024)


def measure_command_times(runs: int, output: Path, *commands: list[Argument]) -> list[Timing]:
    """Returns each command's best timing. Runs are interleaved, so host load affects all alike."""
    rounds = [[time_command(command, output) for command in commands] for _ in range(runs)]
    return [Timing(min(each.elapsed for each in timings), min(each.processor for each in timings),
                   max(each.megabytes for each in timings)) for timings in zip(*rounds)]
