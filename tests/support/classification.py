"""Classifies stacks as complete, marked or false, and defines the documented bounds for each.

A stack is a list of addresses and markers, innermost first."""

import collections
import re

from bench.programs.build import run_build_command
from support.perf import INCOMPLETE, MARKERS

COMPLETE = "complete"  # correct, from the leaf to the entry
MARKED = "marked"  # every missing frame is covered by a marker
FALSE = "false"
MAX_FALSE_SHARE = 0.0002


def get_min_complete_share(unwind, has_frame_pointers):
    return 0.995 if unwind == "dwarf" else 0.99 if has_frame_pointers else 0


class ResultCounts:
    def __init__(self):
        self.counts = collections.Counter()
        self.locations = collections.defaultdict(collections.Counter)

    def add(self, result, location=None, count=1):
        self.counts[result] += count
        self.locations[result][location] += count

    @property
    def total(self):
        return self.counts.total()

    def get_share(self, result):
        return self.counts[result] / self.total

    def meets_bounds(self, least):
        return self.get_share(COMPLETE) >= least and self.get_share(FALSE) <= MAX_FALSE_SHARE

    def __str__(self):
        return (f"{self.get_share(COMPLETE):.2%} complete and {self.counts[FALSE]} false "
                f"of {self.total:,}")

    def format_details(self, lines=6):
        return "\n".join([str(self), *(f"  {count} {result}: {location}"
                                       for result in (FALSE, MARKED) for location, count
                                       in self.locations[result].most_common(lines))])


def remove_tail_calls(stack, expected, verify_tail_calls):
    """Returns `stack` without the tail-call frames that an oracle's own evidence confirms.

    For a run of frames that `expected` lacks, `verify_tail_calls(callee, frames, position)` returns
    whether they lie between the frame `callee` and the return address `expected[position]`. A run
    that it rejects remains, and makes the stack false."""
    kept, run = stack[:1], []
    for frame in stack[1:]:
        if frame not in MARKERS and frame not in expected and frame + 1 not in expected:
            run.append(frame)
            continue
        if run and frame not in MARKERS and kept[-1] not in MARKERS:
            positions = range(len(expected)) if {*kept} & {*MARKERS} else [len(kept)]
            if any(expected[at:at + 1] in ([frame], [frame + 1])
                   and verify_tail_calls(kept[-1], run, at) for at in positions):
                run = []
        kept, run = [*kept, *run, frame], []
    return kept + run


def classify_stack(stack, expected):
    """Returns the classification, and the index of the first frame that is marked or false.

    After a marker any number of frames may be missing. One frame there may also be an invalid word
    of a frame chain, which the converter keeps between two markers."""
    # The converter moves a return address back by a byte if it lies just past its function.
    stack = [
        frame if frame in MARKERS or frame in expected or frame + 1 not in expected else frame + 1
        for frame in stack]
    if stack == expected:
        return COMPLETE, None
    positions = {0}  # in `expected`, where the next frame may be
    behind_marker = False
    for index, frame in enumerate(stack):
        if frame in MARKERS:
            positions = set(range(min(positions, default=len(expected)), len(expected) + 1))
            behind_marker = True
            continue
        matches = {at + 1 for at in positions if expected[at:at + 1] == [frame]}
        is_stray = behind_marker and stack[index + 1:index + 2] == [INCOMPLETE]
        if not matches and not is_stray:
            return FALSE, index
        positions, behind_marker = positions if is_stray else matches, False
    if len(expected) not in positions:
        return FALSE, len(stack) - 1
    return MARKED, next(index for index, frame in enumerate(stack) if frame in MARKERS)


def classify_stacks(stacks, reference_stacks, describe):
    result_counts = ResultCounts()
    for stack, expected in zip(stacks, reference_stacks, strict=True):
        result, index = classify_stack(stack, expected)
        location = [] if index is None else stack[max(index - 1, 0):index + 1]
        result_counts.add(
            result,
            " <- ".join(frame if frame in MARKERS else describe(frame) for frame in location))
    return result_counts


def create_address_finder(path):
    """Returns a function from a file offset, as perf prints it, to the link-time address."""
    segments = [[int(number, 16) for number in row] for row in re.findall(
        r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", run_build_command("readelf", "-lW", path))]
    return lambda offset: next((offset - start + address for start, address, size in segments
                                if start <= offset < start + size), offset)


def get_addresses(frames, find_address):
    return [frame.symbol if frame.symbol in MARKERS else
            frame.address if frame.dso == "[unknown]" else find_address(frame.address)
            for frame in frames]
