"""The stack space that a kernel must reserve for the profiler, as docs/memory.md states it."""
import re

import pytest

from support.paths import TOP
from support.stack_usage import measure_stack_usage

CORTEX = "arm-linux-gnueabihf-gcc -Os -mthumb -mfloat-abi=soft -mcpu=cortex-"
COMPILERS = {"Cortex-M0": CORTEX + "m0", "Cortex-M3": CORTEX + "m3",
             "RISC-V 64": "riscv64-linux-gnu-gcc -O2 -fno-omit-frame-pointer"}
FEATURES = "STREAM DWARF TRAPS TIMER NAMES TASKS EVENTS FILES STATIC_KB=16".split()
COLUMNS = [("kprof_tick", "kprof_timer_interrupt"),
           ("kprof_start", "kprof_stop", "kprof_poll", "kprof_read", "kprof_dump_console"),
           ("kprof_command", "kprof_write_kpctl")]


@pytest.mark.parametrize("processor", COMPILERS)
def test_documented_stack_usage_matches_build(tmp_path, processor):
    row, = re.findall(rf"^\| {processor}, `-O.` \| (.*) \|$",
                      (TOP / "docs/memory.md").read_text(), re.M)
    measured = measure_stack_usage(tmp_path, COMPILERS[processor], FEATURES, COLUMNS)
    for stated, needed in zip(row.replace(",", "").split(" | "), measured, strict=True):
        assert 0.8 * int(stated) < needed <= int(stated), measured
