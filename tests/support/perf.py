"""Parses the text that stock perf prints, and folded stacks."""
import collections
import functools
import re
from dataclasses import dataclass

TRUNCATED, INCOMPLETE = MARKERS = "[truncated]", "[incomplete]"
MISSED_TICKS = "[missed ticks]"
# The arguments of `perf script` whose output parse_script() reads.
SCRIPT_OPTIONS = ("--ns", "--no-inline", "--max-stack", "3000", "-F",
                  "comm,pid,tid,cpu,time,period,event,ip,sym,dso")
SAMPLE = re.compile(r"\s*(.*?) +(-?\d+)/(-?\d+) +\[(\d+)\] +(\d+)\.(\d{9}): +(\d+) +(.*): *")
FRAME = re.compile(r"\s*([0-9a-f]+) (.*) \((.*)\)")


class Frame(collections.namedtuple("Frame", "address symbol dso")):
    @property
    def in_kernel(self):
        return self.address >> 63 == 1


@dataclass
class Sample:
    comm: str
    pid: int
    tid: int
    cpu: int
    time_ns: int
    period: int
    event: str
    frames: list  # innermost first

    @property
    def time(self):
        return self.time_ns / 10**9

    @functools.cached_property
    def stack(self):
        return tuple(frame.symbol for frame in self.frames)

    @property
    def addresses(self):
        return [frame.address for frame in self.frames]

    @property
    def leaf(self):
        return self.frames[0].symbol

    @property
    def user_stack(self):
        return tuple(frame.symbol for frame in self.frames if not frame.in_kernel)


@functools.lru_cache(1 << 16)
def parse_frame(line):
    address, symbol, dso = FRAME.fullmatch(line).groups()
    return Frame(int(address, 16), symbol, dso)


def parse_script(text, with_missed_ticks=False):
    """Returns the samples that the profiler kept, and on request the extra ones of missed ticks."""
    samples = []
    for header, *lines in (each.split("\n") for each in text.strip().split("\n\n") if each):
        match = SAMPLE.fullmatch(header)
        assert match, f"unexpected sample header from perf script: {header}"
        comm, *numbers, event = match.groups()
        pid, tid, cpu, seconds, nanoseconds, period = map(int, numbers)
        samples.append(Sample(comm, pid, tid, cpu, seconds * 10**9 + nanoseconds, period, event,
                              list(map(parse_frame, lines))))
    return [sample for sample in samples
            if with_missed_ticks or sample.stack[:1] != (MISSED_TICKS,)]


def parse_folded(text):
    """Returns the weights by (comm, outermost frame, ..., innermost frame)."""
    weights = collections.Counter()
    for line in text.splitlines():
        stack, weight = line.rsplit(" ", 1)
        weights[tuple(stack.split(";"))] += int(weight)
    return weights


def parse_shares(report):
    """Returns the first percentage of each symbol's line in the output of `perf report`."""
    return {name: float(share) for share, name in
            re.findall(r"^ +([\d.]+)% .*\[[k.]\] (\S+)", report, re.M)}


def strip_tip(report):
    """Removes the random tip at the end of a report, which a test's pattern could match."""
    return re.sub(r"^# \(Tip: .*\n", "", report, flags=re.M)


def count_leaves(samples):
    return collections.Counter(sample.leaf for sample in samples)
