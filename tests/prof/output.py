"""Reads what prof prints."""

import collections
import re

Summary = collections.namedtuple("Summary", "samples lost size path")
Row = collections.namedtuple("Row", "value unit event running share metric metric_unit")


def parse_summary(text):
    """The line with which record ends."""
    match = re.fullmatch(r"prof: (\d+) samples, (\d+) lost, (\d+) bytes in (.*)",
                         text.splitlines()[-1])
    assert match, text
    return Summary(*map(int, match.groups()[:3]), match[4])


def parse_rows(text):
    """The lines of `stat -x,`, with counts as ints."""
    found = [Row(*line.split(",")) for line in text.splitlines()]
    return [row._replace(value=int(row.value)) if row.value.isdigit() else row for row in found]


def check_failures(machine, failures, **options):
    """`failures` maps each command to its expected exit status and message fragment."""
    results = machine.run_each({command: command for command in failures}, **options)
    wrong = {command: results[command] for command, (status, words) in failures.items()
             if results[command][0] != status or words not in results[command][1]}
    assert not wrong, wrong
